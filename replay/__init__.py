"""Everything that reads a recording: analysis, exports and the inspector."""
