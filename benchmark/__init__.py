"""Score methods against truth and against each other. `evaluate.evaluate` is the way in."""
