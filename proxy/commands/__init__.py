"""One module per command. Each parses flags, calls the code that does the work, and prints."""
