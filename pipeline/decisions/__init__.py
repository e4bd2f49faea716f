"""A user's corrections to labels, and the stage that applies them."""
