"""Score methods against the truth and against each other. Start with `evaluate.evaluate`."""
