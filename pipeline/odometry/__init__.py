"""A moving camera, estimated from what it sees."""
