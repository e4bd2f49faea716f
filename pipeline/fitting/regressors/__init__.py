"""The shipped networks from 2D keypoints to a body, with the code that trains them."""
