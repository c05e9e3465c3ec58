"""Sends a recorded request again, and compares the replies."""
