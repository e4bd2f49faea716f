"""Estimate every frame's view from tracked points, for a camera whose centre stays put."""

from dataclasses import dataclass

import numpy as np

from dynacam.pipeline.geometry.cameras import Pinhole
from dynacam.pipeline.labels import groups
from dynacam.pipeline.odometry.points import Sightings, working_scale
from dynacam.pipeline.odometry.views import SLIDING, TURNING, View, fit_view, robust_cost

NOISE_PX = 0.3
"""The noise of a tracked point, in pixels of the reduced image in which it is tracked."""


@dataclass(frozen=True)
class Views:
    """The intrinsics and rotation of a camera in every frame."""

    camera: Pinhole
    """The camera, with one K per frame."""
    R_camera_world: np.ndarray
    cost: float
    """The mean robust reprojection cost of a frame. Parallax raises it."""


def _follow(seen: Sightings, first: Pinhole, frames: int, free: list[int]) -> Views:
    """Fit each frame's view in turn, varying only the `free` parameters.

    Each point keeps the ray of its first sighting, so error builds up only as points are replaced.
    """
    view, views, costs = View(first, np.eye(3)), [], [0.0]
    rays, noise_px = np.full((seen.point.max(initial=-1) + 1, 3), np.nan), NOISE_PX * working_scale(first.size)
    by_frame = groups(seen.frame)
    for frame in range(frames):
        rows = by_frame.get(frame, np.zeros(0, int))
        points, pixels = seen.point[rows], seen.pixel[rows]
        if (old := np.isfinite(rays[points, 0])).any():
            weight = np.ones(old.sum())
            view, distance = fit_view(view, rays[points[old]], pixels[old], weight, free, noise_px)
            costs.append(robust_cost(distance, weight, noise_px))
        rays[points[~old]] = view.rays_world(pixels[~old])
        views.append(view)
    K, R = np.array([view.camera.K for view in views]), np.array([view.R_camera_world for view in views])
    return Views(Pinhole(K, first.size), R, float(np.mean(costs)))


def fixed_centre_views(seen: Sightings, first: Pinhole, frames: int) -> Views:
    """Fit both a turning camera and a sliding window, starting from the camera `first`, and return the better."""
    return min((_follow(seen, first, frames, free) for free in (TURNING, SLIDING)), key=lambda views: views.cost)
