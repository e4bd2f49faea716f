"""What can be said of the SMPL family's skeletons without their model files."""

from typing import Literal

import numpy as np

Family = Literal["SMPL", "SMPL-X"]
"""SMPL-H has SMPL's skeleton. SMPL-X's arms slope differently at rest, so the same rotations give it another pose."""
BODY_JOINTS = 22
"""The number of leading joints that the family shares: SMPL's, without its hands."""

# fmt: off
_REST_CM = {
    "SMPL": (
        (0, -22, 3), (7, -31, 2), (-7, -31, 2), (0, -11, 0), (10, -69, 2), (-11, -70, 2), (0, 2, 0), (9, -109, -3),
        (-9, -109, -3), (0, 7, 3), (11, -114, 9), (-12, -114, 10), (0, 29, -1), (8, 20, -1), (-8, 19, -1), (0, 35, 4),
        (17, 23, -1), (-18, 23, -2), (43, 21, -4), (-43, 21, -4), (68, 22, -4), (-68, 22, -5),
    ),
    "SMPL-X": (
        (0, -35, 1), (6, -44, -1), (-6, -46, -1), (0, -24, -2), (12, -82, -2), (-10, -82, -3), (1, -11, -2),
        (7, -123, -6), (-9, -123, -5), (0, -6, 1), (12, -128, 6), (-13, -129, 7), (-1, 11, -2), (4, 3, 0), (-5, 3, -1),
        (1, 27, 0), (16, 9, -2), (-15, 8, -2), (42, 1, -6), (-42, 4, -5), (67, 4, -6), (-67, 4, -6),
    ),
}
# fmt: on
_HIPS_OUTWARD, _HIPS_UPWARD = 0.45, 0.18
"""Where COCO's hip keypoints lie from SMPL's hip joints, which sit low and close together.

The first is a share of half the distance between the joints, and the second of the way from their midpoint to joint 0.
They come to 3.0 cm and 1.7 cm, as measured on SMPL meshes with the COCO regressor that GVHMR publishes.
"""
_NARROW_HIPS = 0.46
"""In thigh lengths. SMPL's hip joints are about 0.36 apart, and COCO's hip keypoints 0.54."""


def typical_rest_joints_m(family: Family) -> np.ndarray:
    """Return the body's joints (22, 3) at rest for the mean shape, to the nearest centimetre."""
    return np.array(_REST_CM[family]) / 100


def coco_hip_weights(joints: np.ndarray) -> np.ndarray:
    """Return the weights (2, 3) that give the left and right hip keypoints from the first three joints.

    `joints` (N, J, 3) are in SMPL's order. If their hips are as wide as COCO's already, those stay as they are.
    """
    width, thigh = (np.linalg.norm(joints[:, 1] - joints[:, other], axis=1) for other in (2, 4))
    known = np.isfinite(width + thigh)
    if not known.any() or np.median(width[known]) >= _NARROW_HIPS * np.median(thigh[known]):
        return np.eye(3)[1:]
    to_middle = -(_HIPS_OUTWARD + _HIPS_UPWARD) / 2
    return np.array([_HIPS_UPWARD, to_middle, to_middle]) + (1 + _HIPS_OUTWARD) * np.eye(3)[1:]
