"""Estimate a camera's motion from tracked points, or from the people that it sees."""
