"""Find the focal length from how well each one explains a moving camera's background."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from dynacam.pipeline.cameras.lens import PRIOR_LOG_FOCAL_SIGMA

STEP = 0.25
"""Focal lengths are tried at this spacing of their logarithm."""
MAX_LOG_FOCAL_SPREAD = 0.15
"""The motion gives the focal length if it leaves its logarithm less uncertain than this."""
_STEPS = range(-3, 8)
"""The steps from the assumed lens that may be best. From 60°, they reach 101° and 11°."""
_MASQUERADE = 0.3
"""This share of the points' typical error may be of a kind that another focal length would explain."""
_INDEPENDENT_S = 4.0
"""Stretches of this length have errors of their own."""


class Focal(NamedTuple):
    log_factor: float
    """The logarithm of the focal length over the assumed one."""
    spread: float

    @property
    def from_motion(self) -> bool:
        return self.spread < MAX_LOG_FOCAL_SPREAD


def likeliest_focal(squared_error: Callable[[int], float], duration_s: float = 0.0) -> Focal:
    """Go downhill from the assumed lens, and fit a parabola. `squared_error` is the points' at a number of steps.

    Errors of tracking are too alike to average out, so the evidence grows only with the shot's length:

        χ² = stretches · log(squared error) / _MASQUERADE² + (log factor / PRIOR_LOG_FOCAL_SIGMA)²
    """

    weight = max(duration_s / _INDEPENDENT_S, 1) / _MASQUERADE**2

    @cache
    def chi_squared(steps: int) -> float:
        return float(weight * np.log(squared_error(steps) + 1e-9) + (steps * STEP / PRIOR_LOG_FOCAL_SIGMA) ** 2)

    best = 0
    while (lower := min((k for k in (best, best - 1, best + 1) if k in _STEPS), key=chi_squared)) != best:
        best = lower
    before, here, after = map(chi_squared, (best - 1, best, best + 1))
    curvature = max(before + after - 2 * here, 2 * (STEP / PRIOR_LOG_FOCAL_SIGMA) ** 2)
    offset = float(np.clip((before - after) / (2 * curvature), -1, 1))
    return Focal(STEP * (best + offset), STEP * float(np.sqrt(2 / curvature)))
