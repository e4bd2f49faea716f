"""A body's keypoints as bones: the vectors between them, whose errors are far less alike than those of the points."""

import numpy as np

from dynacam.pipeline.skeleton import BODY25, POINTS

_ENDS = (
    ("right_hip", "left_hip"),
    ("right_shoulder", "left_shoulder"),
    ("hips", "shoulders"),
    *(
        (f"{side}_{start}", f"{side}_{end}")
        for start, end in (("shoulder", "elbow"), ("elbow", "wrist"), ("hip", "knee"), ("knee", "ankle"))
        for side in ("right", "left")
    ),
    ("shoulders", "ears"),
    ("right_ear", "left_ear"),
    ("ears", "nose"),
    *((f"{side}_ankle", f"{side}_{end}") for end in ("big_toe", "heel") for side in ("right", "left")),
)
"""Where each bone starts and ends. A plural is the midpoint of a pair."""
LIMB_BONES = slice(0, 11)
"""The bones between the twelve limb joints."""


def _shares(end: str) -> np.ndarray:
    names = (f"left_{end[:-1]}", f"right_{end[:-1]}") if end.endswith("s") else (end,)
    return np.array([BODY25[k] in names for k in POINTS]) / len(names)


BONES = np.array([_shares(end) - _shares(start) for start, end in _ENDS])
"""(B, P): `BONES @ points` gives the bones of keypoints (..., P, 3)."""
