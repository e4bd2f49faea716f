"""Render clips from a source, and derive their labels."""
