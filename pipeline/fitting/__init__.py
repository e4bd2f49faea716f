"""Turn tracked keypoints into bodies in the world.

A shot goes through three stages: `lift_people`, `solve` and `judge`. `paper` holds the paper's recipe.
"""
