"""Publish a dataset without its pixels, and make those again."""
