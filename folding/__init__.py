"""The record: canonical JSON, the fold, the store and the wire APIs. No network."""
