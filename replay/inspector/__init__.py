"""The web inspector. It draws what the rest of `replay` computes."""
