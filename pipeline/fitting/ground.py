"""Find one ground for everyone, and each person's stature from where they meet it.

The ground and each person's floors are given as distances below the camera, for people of the mean stature.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

MEAN_STATURE_M = 1.70
"""People are taken to be this tall on average."""
STATURE_SPREAD = 0.05
"""The standard deviation of adults' statures, as a share of the mean."""
MIN_CAMERA_HEIGHT_M = 0.2
"""Under a lower camera, the ground says nothing about scale."""
CLEAR_CONFIDENCE = 0.4
"""A keypoint above this confidence is clear enough to show where someone stands, or how they lean."""
_AIRBORNE_WEIGHT, _PLANTED_WEIGHT = 0.3, 0.7
"""What any frame says about the floor, and what a surely planted sole adds."""

_MAX_FLOORS = 3
"""One person stands on at most this many floors."""
_MIN_REMAINING_SHARE = 0.1
"""Further floors are sought while more than this share of a person's standing time is unexplained."""
_FLOOR_CANDIDATES, _GROUND_CANDIDATES = 41, 101
"""The numbers of evenly spaced percentiles that are tried as a floor and as the ground."""
_SOLE_SIGMA_M, _SOLE_SIGMA_SHARE = 0.06, 0.06
"""The error of one frame's sole height has a fixed part, and a part that is this share of the camera's height."""
_ON_FLOOR_SIGMAS, _OFF_FLOOR_SIGMAS = 2, 3
"""Soles nearer than the first are averaged into a floor. Only those beyond the second can make another."""

_FLOOR_SIGMA_M = 0.04
"""The error of a whole floor's height, apart from the person's stature."""
_PLATFORM_LIKELIHOOD, _STAGE_LIKELIHOOD, _STAGE_SPAN_M = 0.15, 0.01, 1.5
"""The likelihood of a floor far above the ground, where that of one on it is 1. It is the second if the person walks
further than that on it, since such a floor is more often the ground, with children on it."""
_CHILD_LIKELIHOOD, _PIT_LIKELIHOOD = 0.12, 0.04
"""The likelihood of a floor that is as far below the ground as a child's would seem, and of one that is further."""
_MIN_GROUND_LIKELIHOOD = 0.2
"""Floors that are likelier than this are averaged into the ground."""
_HALF_WEIGHT_S = 1.0
"""A floor that is stood on for this long has half a vote on the ground."""

_SHORTEST, _TALLEST = 0.6, 1.14
"""The statures that may share the ground, over the mean. Anyone who would be taller stands on something."""
_ON_GROUND_MARGIN_M = 0.05
"""A floor may be this much outside that range and still be the ground."""
_STATURE_FLOOR_SIGMA_M = 0.02
"""The error of a solved floor's height, when a stature is taken from it."""
_TILT_ERROR_SHARE = 0.1
"""This share of the calibration's uncertainty about the tilt adds to that error, in proportion to distance."""
_CHILD_SIGMAS = 2
"""The stature prior is widened until a short person is no more than this many standard deviations from the mean."""


def standing_weight(contact: np.ndarray) -> np.ndarray:
    """Give how much each row says about the floor, from its soles' contact probabilities (N, 4)."""
    return np.asarray(_AIRBORNE_WEIGHT + _PLANTED_WEIGHT * contact.max(1))


class Floor(NamedTuple):
    below_camera_m: float
    duration_s: float
    """How long the person stands on it."""
    span_m: float
    """How far they walk on it."""


@dataclass(frozen=True)
class SoleHeights:
    """Where one track's lowest sole is in each row."""

    below_camera_m: np.ndarray
    weight_s: np.ndarray
    """Each row's duration, times how surely it shows the person standing."""
    root_m: np.ndarray
    """(N, 3): where the hips are."""
    distance_m: float
    """The person's median distance from the camera."""
    feet_seen: bool
    """False if the soles are only guessed from the rest of the body. They then say nothing of ground or stature."""

    def floors(self) -> list[Floor]:
        """Find the floors that the person stands on, as the modes of the heights. The most used comes first."""
        found: list[Floor] = []
        weight = self.weight_s
        candidates = np.percentile(self.below_camera_m, np.linspace(0, 100, _FLOOR_CANDIDATES))[:, None]
        sigmas = np.abs(self.below_camera_m - candidates) / np.hypot(_SOLE_SIGMA_M, _SOLE_SIGMA_SHARE * candidates)
        while weight.sum() > _MIN_REMAINING_SHARE * self.weight_s.sum() and len(found) < _MAX_FLOORS:
            from_mode = sigmas[(np.exp(-np.square(sigmas) / 2) @ weight).argmax()]
            near = weight * (from_mode < _ON_FLOOR_SIGMAS)
            if not near.any():
                break
            span_m = float(np.linalg.norm(np.ptp(self.root_m[near > 0], axis=0)))
            found.append(Floor(float(np.average(self.below_camera_m, weights=near)), float(near.sum()), span_m))
            weight = weight * (from_mode >= _OFF_FLOOR_SIGMAS)
        return found


def _likelihood(ground_m: float, floor_m: np.ndarray, span_m: np.ndarray) -> np.ndarray:
    """Give exp(−((floor − ground) / σ)² / 2), plus a constant that allows for platforms or for children."""
    adult = np.exp(-np.square((floor_m - ground_m) / np.hypot(_FLOOR_SIGMA_M, STATURE_SPREAD * ground_m)) / 2)
    above = np.where(span_m > _STAGE_SPAN_M, _STAGE_LIKELIHOOD, _PLATFORM_LIKELIHOOD)
    below = np.where(floor_m < ground_m / _SHORTEST, _CHILD_LIKELIHOOD, _PIT_LIKELIHOOD)
    return np.asarray(adult + np.where(floor_m < ground_m, above, below))


def shared_ground(tracks: list[SoleHeights]) -> float | None:
    """Find the camera's height above the ground, which maximises Σ weight · log likelihood over everyone's floors."""
    floors = [floor for track in tracks if track.feet_seen for floor in track.floors()]
    if not floors:
        return None
    floor_m, duration_s, span_m = np.array(floors).T
    weight = duration_s / (duration_s + _HALF_WEIGHT_S)
    candidates = np.percentile(floor_m, np.linspace(0, 100, _GROUND_CANDIDATES), method="nearest")
    best = max(candidates, key=lambda ground_m: weight @ np.log(_likelihood(ground_m, floor_m, span_m)))
    agrees = _likelihood(best, floor_m, span_m) > _MIN_GROUND_LIKELIHOOD
    return float(np.average(floor_m, weights=weight * agrees + 1e-9 * (floor_m == best)))


def _is_ground(floor_m: float, ground_m: float) -> bool:
    """Say whether some plausible stature would put this floor on the ground."""
    return ground_m / _TALLEST - _ON_GROUND_MARGIN_M < floor_m < ground_m / _SHORTEST + _ON_GROUND_MARGIN_M


def own_floor(track: SoleHeights, ground_m: float | None) -> float | None:
    """Give the person's floor on the shared ground if they ever stand on it, or else their most used one."""
    floors = track.floors()
    on_ground = [floor for floor in floors if ground_m is not None and _is_ground(floor.below_camera_m, ground_m)]
    return max(on_ground or floors, key=lambda floor: floor.duration_s).below_camera_m if floors else None


def stands_on_ground(track: SoleHeights, floor_m: float | None, ground_m: float | None) -> bool:
    """Say whether the ground fixes this person's distance. It cannot under a low camera."""
    if floor_m is None or ground_m is None or not track.feet_seen:
        return False
    return min(floor_m, ground_m) >= MIN_CAMERA_HEIGHT_M and _is_ground(floor_m, ground_m)


def stature_scale(floor_m: float, distance_m: float, ground_m: float, up_spread_rad: float) -> float:
    """Estimate the stature, over the mean, of someone on the ground: the scaling that brings their floor onto it.

    log scale = log(ground / floor) · spread² / (spread² + noise²)
    """
    measured = np.log(ground_m / floor_m)
    noise = np.hypot(_STATURE_FLOOR_SIGMA_M, _TILT_ERROR_SHARE * up_spread_rad * distance_m) / ground_m
    # Far below the mean, a child is likelier than so large an error.
    spread = max(STATURE_SPREAD, -measured / _CHILD_SIGMAS)
    return float(np.exp(measured * spread**2 / (spread**2 + noise**2)))
