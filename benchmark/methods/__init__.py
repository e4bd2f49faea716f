"""Define and run the methods that turn a video into bodies and world paths."""
