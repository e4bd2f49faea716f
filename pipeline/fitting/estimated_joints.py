"""Say which joints' rotations the keypoints show."""

import numpy as np

from dynacam.pipeline.fitting.evidence import Evidence
from dynacam.pipeline.skeleton import BODY25, POINTS, SMPL_JOINTS, among_points

_MAX_UNSEEN_S = 0.3
"""A joint still counts as estimated this long before and after a frame that shows it."""
_SHOWN_BY = {
    **dict.fromkeys(("pelvis", "spine1", "spine2", "spine3"), ("shoulder", "hip")),
    **dict.fromkeys(("neck", "head"), ("nose", "ear")),
    "collar": ("shoulder",),
    "shoulder": ("elbow",),
    "elbow": ("wrist",),
    "hip": ("knee",),
    "knee": ("ankle",),
    "ankle": ("toe",),
}
"""The keypoints that a joint's rotation moves, any of which shows it. None shows a hand or the toes, and
`wrists` looks after the wrists."""


def _keypoints_of(joint: str) -> list[int]:
    side, _, part = joint.rpartition("_")
    return among_points(
        [k for k in POINTS if BODY25[k].startswith(side) and BODY25[k].endswith(_SHOWN_BY.get(part, ()))]
    )


def estimated_joints(evidence: Evidence) -> np.ndarray:
    """Give the mask (N, 24) of the joints that are estimated in each row of one track."""
    shown = np.stack([evidence.confidence[:, _keypoints_of(joint)].any(1) for joint in SMPL_JOINTS], 1)
    so_far = np.pad(shown.cumsum(0), ((1, 0), (0, 0)))
    first = np.searchsorted(evidence.time_s, evidence.time_s - _MAX_UNSEEN_S)
    last = np.searchsorted(evidence.time_s, evidence.time_s + _MAX_UNSEEN_S, "right")
    return np.asarray(so_far[last] > so_far[first])
