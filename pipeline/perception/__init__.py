"""Detect and track the people in a video, and estimate their 2D keypoints."""
