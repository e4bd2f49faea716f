"""A person's corrections to the labels, and the page on which they are made."""
