"""Estimate every frame's view from tracked points, for a camera whose centre stays put."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from dynacam.pipeline.geometry.cameras import Camera, Pinhole
from dynacam.pipeline.labels import groups
from dynacam.pipeline.odometry.estimate import Agreement, CameraEstimate
from dynacam.pipeline.odometry.points import Sightings, noise_px
from dynacam.pipeline.odometry.views import View, fit_rotation, fit_view

type _Fit[Lens: Camera] = Callable[[View[Lens], np.ndarray, np.ndarray], tuple[View[Lens], np.ndarray]]
"""Takes the last view, rays in the world and their pixels. Gives the next view, and each pixel's error."""


def _follow[Lens: Camera](
    seen: Sightings, first: Lens, frames: int, fit: _Fit[Lens]
) -> tuple[list[View[Lens]], CameraEstimate]:
    """Fit each frame's view in turn.

    Each point keeps the ray of its first sighting, so error builds up only as points are replaced.
    """
    views, errors_px, by_frame = [View(first, np.eye(3))], [], groups(seen.frame)
    rays = np.full((seen.point.max(initial=-1) + 1, 3), np.nan)
    for frame in range(frames):
        rows = by_frame.get(frame, np.zeros(0, int))
        points, pixels = seen.point[rows], seen.pixel[rows]
        old = np.isfinite(rays[points, 0])
        if frame:
            view, error_px = fit(views[-1], rays[points[old]], pixels[old])
            views.append(view)
            errors_px.append(error_px)
        rays[points[~old]] = views[-1].rays_world(pixels[~old])
    R, agreement = (
        np.array([view.R_camera_world for view in views]),
        Agreement.of([e / noise_px(first) for e in errors_px]),
    )
    return views, CameraEstimate(first, R, np.zeros((frames, 3)), agreement)


def turning_views(seen: Sightings, camera: Camera, frames: int) -> CameraEstimate:
    """Fit a camera that only turns. It may be a panorama."""

    def fit(view: View[Camera], rays_world: np.ndarray, pixels: np.ndarray) -> tuple[View[Camera], np.ndarray]:
        noise_rad = noise_px(camera) / camera.px_per_rad
        R, error_rad = fit_rotation(view.R_camera_world, rays_world, camera.rays(pixels), noise_rad)
        return View(camera, R), error_rad * camera.px_per_rad

    return _follow(seen, camera, frames, fit)[1]


def zooming_views(seen: Sightings, first: Pinhole, frames: int, free: list[int]) -> CameraEstimate:
    """Fit a camera whose intrinsics change too. `free` is TURNING or SLIDING."""
    ideal = Pinhole(first.K, first.size)
    seen = replace(seen, pixel=ideal.project(first.rays(seen.pixel)))

    def fit(view: View, rays_world: np.ndarray, pixels: np.ndarray) -> tuple[View, np.ndarray]:
        return fit_view(view, rays_world, pixels, np.ones(len(pixels)), free, noise_px(first))

    views, found = _follow(seen, ideal, frames, fit)
    K = np.array([view.camera.K for view in views])
    return replace(found, camera=replace(first, K=K))
