"""Compute the training losses."""
