"""`llmfold run`: points a program at a proxy of its own, runs it, and reports."""
