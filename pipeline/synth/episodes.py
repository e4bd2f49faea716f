"""Recognise the stretches of a capture in which someone sits down or takes stairs."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from dynacam.pipeline.body.model import Body
from dynacam.pipeline.motion.sequence import Motion, leg_length_m, sole_clearance_m
from dynacam.pipeline.skeleton import SOLES

_SEATED_LEGS, _STANDING_LEGS = (0.55, 0.9), 1.0
"""The height of the hips when seated, and their least height when standing, in leg lengths."""
_MAX_SHIFT_M = 0.12
"""How far someone who is seated may move their hips."""
_MIN_CLIMB_M, _LEVEL_M = 0.35, 0.08
"""A flight of stairs rises by at least the first. Heights that differ by less than the second are one level."""
_MIN_STRAIGHTNESS = 0.85


@dataclass(frozen=True)
class Episode:
    word: str
    """The start of a word in the description of a capture that may hold the episode."""
    is_shown_by: Callable[[Motion, Body], bool]


def _lowest_sole_m(motion: Motion, body: Body) -> np.ndarray:
    return np.asarray((motion.keypoints(body)[:, SOLES, 1] - sole_clearance_m(body)).min(1))


def _sits_down(motion: Motion, body: Body) -> bool:
    """Test whether someone stands for the first quarter and is seated for the last, with a foot on the floor."""
    quarter, hips_legs = max(len(motion.time_s) // 4, 1), motion.root_m[:, 1] / leg_length_m(body)
    return bool(
        hips_legs[:quarter].min() > _STANDING_LEGS
        and _SEATED_LEGS[0] < hips_legs[-1] < _SEATED_LEGS[1]
        and np.linalg.norm(np.ptp(motion.root_m[-quarter:], axis=0)) < _MAX_SHIFT_M
        and np.abs(_lowest_sole_m(motion, body)).max() < _LEVEL_M
    )


def _takes_stairs(motion: Motion, body: Body, direction: int) -> bool:
    """Test whether someone goes straight up from the floor. With a `direction` of −1, it is down to the floor."""
    path_m = motion.root_m[::direction]
    if path_m[-1, 1] - path_m[0, 1] < _MIN_CLIMB_M:
        return False
    height_m, walked_m = (
        _lowest_sole_m(motion, body)[::direction],
        np.linalg.norm(np.diff(path_m[:, ::2], axis=0), axis=1),
    )
    return bool(
        abs(height_m[0]) < _LEVEL_M
        and height_m[-1] > _MIN_CLIMB_M
        and (np.maximum.accumulate(height_m) - height_m).max() < _LEVEL_M
        and np.linalg.norm(path_m[-1, ::2] - path_m[0, ::2]) > _MIN_STRAIGHTNESS * walked_m.sum()
    )


EPISODES = {
    "sit_down": Episode("sit", _sits_down),
    "upstairs": Episode("stair", partial(_takes_stairs, direction=1)),
    "downstairs": Episode("stair", partial(_takes_stairs, direction=-1)),
}
