"""The orders of keypoints and joints, and conversions between them. Indices are BODY-25's unless named otherwise."""

from collections.abc import Sequence

import numpy as np

# fmt: off
BODY25 = (
    "nose", "neck", "right_shoulder", "right_elbow", "right_wrist", "left_shoulder", "left_elbow", "left_wrist",
    "pelvis", "right_hip", "right_knee", "right_ankle", "left_hip", "left_knee", "left_ankle",
    "right_eye", "left_eye", "right_ear", "left_ear",
    "left_big_toe", "left_small_toe", "left_heel", "right_big_toe", "right_small_toe", "right_heel",
)
BONES = (
    (0, 1), (1, 2), (2, 3), (3, 4), (1, 5), (5, 6), (6, 7), (1, 8), (8, 9), (9, 10), (10, 11), (8, 12), (12, 13),
    (13, 14), (0, 15), (0, 16), (15, 17), (16, 18), (14, 19), (14, 21), (19, 21), (11, 22), (11, 24), (22, 24),
)
SMPL_JOINTS = (
    "pelvis", "left_hip", "right_hip", "spine1", "left_knee", "right_knee", "spine2", "left_ankle", "right_ankle",
    "spine3", "left_foot", "right_foot", "neck", "left_collar", "right_collar", "head", "left_shoulder",
    "right_shoulder", "left_elbow", "right_elbow", "left_wrist", "right_wrist", "left_hand", "right_hand",
)
SMPL_PARENTS = (-1, 0, 0, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 9, 9, 12, 13, 14, 16, 17, 18, 19, 20, 21)
H36M17 = (
    "pelvis", "right_hip", "right_knee", "right_ankle", "left_hip", "left_knee", "left_ankle", "spine", "thorax",
    "nose", "head", "left_shoulder", "left_elbow", "left_wrist", "right_shoulder", "right_elbow", "right_wrist",
)
TRACE44 = (
    *SMPL_JOINTS, "nose", "right_eye", "left_eye", "right_ear", "left_ear", "left_big_toe", "left_small_toe",
    "left_heel", "right_big_toe", "right_small_toe", "right_heel", *(f"regressed_{k}" for k in range(9)),
)
# fmt: on

REGRESSED_HIPS = [36, 35]
"""The left and right hips that TRACE regresses from the mesh, as indices into TRACE44."""
NECK, PELVIS = 1, 8
SHOULDERS, HIPS, KNEES, ANKLES = [2, 5], [9, 12], [10, 13], [11, 14]
MIDPOINTS = {NECK: SHOULDERS, PELVIS: HIPS}
FACE = [0, 15, 16, 17, 18]
FEET = [19, 20, 21, 22, 23, 24]
LEGS = [*KNEES, *ANKLES, *FEET]
ARMS = [3, 4, 6, 7]
LIMBS = [2, 3, 4, 5, 6, 7, 9, 10, 11, 12, 13, 14]
SOLES = [19, 21, 22, 24]
"""The points that touch the ground: left toe and heel, then right toe and heel."""
POINTS = [*LIMBS, 0, 17, 18, *SOLES]
"""The keypoints that fits use: limbs, nose, ears and soles. Other sets of points are indexed in this order."""
COCO17 = [0, 16, 15, 18, 17, 5, 2, 6, 3, 7, 4, 12, 9, 13, 10, 14, 11]
"""The BODY-25 index of each COCO keypoint."""


def _mirror(names: tuple[str, ...]) -> list[int]:
    other = {"left": "right", "right": "left"}
    return [names.index("_".join(other.get(word, word) for word in name.split("_"))) for name in names]


MIRROR = _mirror(BODY25)
"""For each keypoint, the index of its counterpart on the other side."""
SMPL_MIRROR = _mirror(SMPL_JOINTS)

# fmt: off
_SWUNG_BY = {
    "elbow": "shoulder", "wrist": "elbow", "hand": "wrist", "knee": "hip", "ankle": "knee",
    "foot": "ankle", "big_toe": "ankle", "small_toe": "ankle", "heel": "ankle",
}
# fmt: on
"""For each point of a limb, the joint on the same side whose rotation places it."""


def placing_joint(point: str) -> int:
    """Return the SMPL joint whose rotation places a named point: the head for the face, and the root for the trunk."""
    side, _, part = point.partition("_")
    if part in _SWUNG_BY:
        return SMPL_JOINTS.index(f"{side}_{_SWUNG_BY[part]}")
    return SMPL_JOINTS.index("head") if point in (BODY25[k] for k in FACE) else 0


def reordered(points: np.ndarray, names: Sequence[str], wanted: Sequence[str]) -> np.ndarray:
    """Reorder points (..., P, C) from `names` to `wanted`. Those that `names` lacks are NaN."""
    padded = np.concatenate([points, np.full_like(points[..., :1, :], np.nan, float)], -2)
    return padded[..., [names.index(name) if name in names else -1 for name in wanted], :]


def as_body25(points: np.ndarray, names: Sequence[str]) -> np.ndarray:
    """Reorder points to BODY-25. Neck and pelvis become midpoints, even if the set has points with those names."""
    found = reordered(points, names, BODY25)
    for middle, ends in MIDPOINTS.items():
        found[..., middle, :] = found[..., ends, :].mean(-2)
    return found


def swapped(points: list[int]) -> list[int]:
    """Return the BODY-25 order with left and right exchanged among `points` only."""
    return [MIRROR[k] if k in points else k for k in range(25)]


def among_points(keypoints: list[int]) -> list[int]:
    """Return the positions in POINTS of these BODY-25 keypoints, skipping those that it lacks."""
    return [POINTS.index(k) for k in keypoints if k in POINTS]
