"""The stage that gives each frame of a shot its camera."""
