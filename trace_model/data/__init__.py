"""Turn datasets into training samples."""
