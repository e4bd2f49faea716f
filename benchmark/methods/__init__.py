"""Methods that turn a video into bodies and world paths."""
