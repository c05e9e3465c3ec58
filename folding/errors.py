"""Failures that a person can act on. The CLI prints them as one line."""


class LlmfoldError(Exception):
    """A wrong call: a bad flag, file or name."""

    exit_code = 2


class DamagedError(LlmfoldError):
    """A recording lacks something, or does not match its own hashes."""

    exit_code = 1
