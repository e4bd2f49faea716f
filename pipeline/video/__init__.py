"""Read, inspect and write video."""
