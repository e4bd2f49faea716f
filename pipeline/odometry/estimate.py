"""An estimate of a moving camera, and how well it explains the background."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from dynacam.pipeline.geometry.cameras import Camera
from dynacam.pipeline.odometry.views import robust_cost
from dynacam.pipeline.table import Table

_AGREE_SIGMAS = 12
"""A point that is missed by less than this many times its noise counts as followed."""


class Agreement(NamedTuple):
    """How well cameras explain the tracked points."""

    cost: float
    """The mean robust reprojection cost of a frame. Parallax that the cameras do not allow for raises it."""
    followed: np.ndarray
    """(T − 1,): the number of points that carry each frame's camera on to the next."""

    @classmethod
    def of(cls, errors_sigma: Sequence[np.ndarray]) -> Self:
        """Sum up the points' errors in each frame after the first, which are in units of their noise."""
        costs = [robust_cost(error, np.ones(len(error)), 1.0) for error in errors_sigma]
        return cls(float(np.mean(costs or [0])), np.array([(error < _AGREE_SIGMAS).sum() for error in errors_sigma]))

    @property
    def squared_error(self) -> float:
        """The square of a typical point's error, in units of its noise."""
        return float(np.expm1(self.cost))


@dataclass(frozen=True)
class Depths(Table):
    """The background's points as some frames see them, with a row for each sighting."""

    frame: np.ndarray
    ray: np.ndarray
    """(N, 3): the unit direction in that frame's camera."""
    inverse_distance: np.ndarray


@dataclass(frozen=True)
class CameraEstimate:
    """A camera for each frame, at an arbitrary scale. The world is the first frame's camera."""

    camera: Camera
    """It has one K for each frame if it zooms or slides."""
    R_camera_world: np.ndarray
    centre: np.ndarray
    """(T, 3)"""
    agreement: Agreement
    depths: Depths | None = None
    """At the scale of `centre`. A camera whose centre stays put shows none."""
    log_focal_spread: float = 0.0
    """The standard deviation of the focal length's logarithm, or 0 if that was not sought."""

    @property
    def cost(self) -> float:
        return self.agreement.cost
