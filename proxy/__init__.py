"""Everything on the wire, and the `llmfold` command."""
