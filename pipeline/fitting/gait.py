"""Measure a camera's travel by people's feet: whoever stands or walks has a foot that does not move."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dynacam.pipeline.fitting.ground import CLEAR_CONFIDENCE
from dynacam.pipeline.fitting.lift_people import LiftedTrack
from dynacam.pipeline.geometry import rotations
from dynacam.pipeline.skeleton import ANKLES, among_points
from dynacam.pipeline.table import Table

_ANKLES = among_points(ANKLES)
_STANCE_S, _INDEPENDENT_S = 0.2, 0.3
"""A foot is compared with itself the first time later. Comparisons that are the second apart are independent."""
_SIGMA_M, _SIGMA_SHARE = 0.03, 0.1
"""A planted ankle seems to move this far across the view, and by this share of its move relative to the camera."""
_DEPTH_SIGMA_M, _DEPTH_SIGMA_SHARE = 0.06, 0.012
"""Along the line of sight it seems to move this far, and by this share of its distance."""
_BIAS_SIGMAS = 0.2
"""This part of those errors does not average out, as an ankle rolls forward over its foot."""
_RAISED_M = 0.06
"""An ankle that is this much above the other one pays 1 for being taken as planted."""
_SPEEDS_M_S = np.r_[0, np.geomspace(0.01, 15, 160)]
"""The camera's mean speeds that are tried."""


class Scale(NamedTuple):
    """Metres per unit of a camera's path, for people of the body's mean stature."""

    value: float
    sigma: float


@dataclass(frozen=True)
class Stances(Table):
    """Both ankles of a person, at two moments. Vectors are in the later moment's view, and in units of their error."""

    move: np.ndarray
    """(N, 2, 3): each ankle's move relative to the camera."""
    camera_move: np.ndarray
    """(N, 2, 3): what the camera's move adds to that, at a scale of 1."""
    raised_m: np.ndarray
    """(N, 2): how far each ankle is above the lower one."""
    weight: np.ndarray
    """The share of an independent comparison that each counts as."""

    def misfit(self, scale: float) -> float:
        """Give Σ weight · the least over both ankles of log(1 + |move + scale · camera move|²) + raised²."""
        squared = np.square(self.move + scale * self.camera_move).sum(-1)
        return float(self.weight @ (np.log1p(squared) + np.square(self.raised_m / _RAISED_M)).min(1))

    def scale(self, speed: float) -> Scale:
        """Give the mean and deviation of the scale under exp(−misfit). `speed` is the camera's, at a scale of 1."""
        if not len(self):
            return Scale(0.0, np.inf)
        scales = _SPEEDS_M_S / max(speed, 1e-12)
        misfit = np.array([self.misfit(scale) for scale in scales])
        chance = np.exp(misfit.min() - misfit) * np.gradient(scales)
        mean = np.average(scales, weights=chance)
        of_bias = _BIAS_SIGMAS / np.sqrt(np.square(self.camera_move).sum(-1).mean() + 1e-18)
        return Scale(float(mean), float(np.sqrt(np.average(np.square(scales - mean), weights=chance) + of_bias**2)))


def stances_of(track: LiftedTrack, centre: np.ndarray) -> Stances:
    """Measure one track. `centre` (N, 3) is the camera's in each of its rows, at any scale."""
    evidence, lifted = track.evidence, track.lifted
    step, clear = max(round(_STANCE_S * evidence.fps), 1), (evidence.confidence[:, _ANKLES] > CLEAR_CONFIDENCE).all(1)
    first = np.flatnonzero(clear[:-step] & clear[step:])
    later, ankles = first + step, lifted.points[:, _ANKLES]
    rays = np.pad(evidence.xy[:, _ANKLES], ((0, 0), (0, 0), (0, 1)), constant_values=1)
    depth_m = (ankles + lifted.root_m[:, None])[..., 2:]
    before_m = (rays * depth_m @ evidence.R_view_world)[first]

    def in_later_view(vectors: np.ndarray) -> np.ndarray:
        """Split vectors in the world into the part that leaves an ankle's later ray, and the depth along that ray."""
        in_view = vectors @ evidence.R_view_world[later].mT
        return np.asarray(in_view - rays[later] * [1, 1, 0] * in_view[..., 2:])

    move_m = depth_m[later] * [0, 0, 1] - in_later_view(before_m)
    across_m = np.hypot(_SIGMA_M, _SIGMA_SHARE * np.linalg.norm(move_m[..., :2], axis=-1, keepdims=True))
    sigma_m = np.concatenate([across_m, across_m, _DEPTH_SIGMA_M + _DEPTH_SIGMA_SHARE * depth_m[later]], -1)
    camera_move = in_later_view((centre[later] - centre[first])[:, None])
    height_m = rotations.rotate(ankles, lifted.up)[first + step // 2]
    weight = np.full(len(first), min(1 / (_INDEPENDENT_S * evidence.fps), 1))
    return Stances(move_m / sigma_m, camera_move / sigma_m, height_m - height_m.min(1, keepdims=True), weight)
