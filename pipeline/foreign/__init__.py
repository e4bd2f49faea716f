"""Read the files that other programs write."""
