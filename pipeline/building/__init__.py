"""The stages of a build, as plain functions."""
