"""A scripted model and a small agent, so that a first recording needs no key and no network."""
