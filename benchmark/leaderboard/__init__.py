"""Rank results, and show the ranking."""
