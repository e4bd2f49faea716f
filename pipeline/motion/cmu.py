"""Correct the posture that CMU's skeletons give their captures.

Their legs are a little too long for the markers, so a straight leg comes out bent: over all subjects, people who
stand still have a median of 27° of knee bend. Their ankles also lie too far back, so the same people lean forward
by 6.6° from ankles to shoulders, where about 2° is usual.
"""

import numpy as np

from dynacam.pipeline.geometry import rotations

_HIPS, _KNEES, _ANKLES = [1, 2], [4, 5], [7, 8]
_STRAIGHT_PERCENTILE, _MAX_FALSE_BEND_RAD = 15, np.radians(25)
"""A capture's knees are taken to be straight at this percentile of their bend, if it is no more than this."""
_LEAST_BEND_SHARE = 0.25
"""A knee keeps at least this share of its bend."""
_THIGH_SHARE = 0.55
"""The thigh takes this share of a change of bend, which keeps the ankle in the same direction from the hip."""
_FALSE_LEAN_RAD = np.radians(3.5)
"""The whole body is pitched back by this angle."""


def is_cmu(joint_names: list[str]) -> bool:
    """Say whether a skeleton, given by its joints' names in lower case, is one of CMU's."""
    return {"lhipjoint", "lowerback"} <= set(joint_names)


def straightened(pose: np.ndarray) -> np.ndarray:
    """Take the false bend and lean out of a capture's poses (T, 24, 3). The feet keep their angle to the floor.

    A leg that is too long by the factor 1 / cos(δ / 2) shows a true bend θ as about √(θ² + δ²).
    """
    bend = pose[:, _KNEES, 0]
    false_bend = np.clip(np.percentile(bend, _STRAIGHT_PERCENTILE), 0, _MAX_FALSE_BEND_RAD)
    change = np.sqrt(np.maximum(bend**2 - false_bend**2, (_LEAST_BEND_SHARE * bend) ** 2)) - np.abs(bend)
    pitch = np.zeros_like(pose)
    pitch[:, 0, 0] = -_FALSE_LEAN_RAD
    pitch[:, _HIPS, 0], pitch[:, _KNEES, 0] = -_THIGH_SHARE * change, change
    R = rotations.exp(pose) @ rotations.exp(pitch)
    pitch[:, _ANKLES, 0] = _FALSE_LEAN_RAD - (1 - _THIGH_SHARE) * change
    R[:, _ANKLES] = rotations.exp(pitch[:, _ANKLES]) @ R[:, _ANKLES]
    return rotations.log(R)
