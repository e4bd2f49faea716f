"""Fit the view of a camera whose centre stays put: it turns and zooms, or it is a window that slides and scales."""

from dataclasses import dataclass

import numpy as np

from dynacam.pipeline.geometry import rotations
from dynacam.pipeline.geometry.cameras import Camera, Pinhole, Size

TURNING, SLIDING = [0, 1, 2, 3], [3, 4, 5]
"""Which of a view's six parameters are free: three angles (0 to 2), the log of the zoom (3) and two shifts (4, 5)."""
_MIN_POINTS = 8
_ITERATIONS = 5
_MIN_FORWARD = 0.05
"""Rays with a smaller component along the optical axis are left out."""
_MAX_ERROR_SIGMAS = 10


@dataclass(frozen=True)
class View[Lens: Camera = Pinhole]:
    """One frame's intrinsics and rotation."""

    camera: Lens
    R_camera_world: np.ndarray

    def rays_world(self, pixels: np.ndarray) -> np.ndarray:
        return self.camera.rays(pixels) @ self.R_camera_world

    def project(self, rays_world: np.ndarray) -> np.ndarray:
        return self.camera.project(rays_world @ self.R_camera_world.T)

    def changed(self: View[Pinhole], by: np.ndarray) -> View:
        """Apply a step (6,): an axis-angle, the log of a zoom about the image's centre, and a shift in pixels."""
        K, middle = self.camera.K.copy(), (np.array(self.camera.size) - 1) / 2
        K[:2, 2] -= middle
        K[:2] *= np.exp(by[3])
        K[:2, 2] += middle + by[4:]
        return View(Pinhole(K, self.camera.size), rotations.exp(by[:3]) @ self.R_camera_world)


def _background_weight(error: np.ndarray, usual: float, noise: float) -> np.ndarray:
    """Give Geman and McClure's weights: what moves differently from most of the picture is not background."""
    return 1 / (1 + (error / max(usual, noise)) ** 2) ** 2


def fit_view(
    view: View, rays_world: np.ndarray, pixels: np.ndarray, weight: np.ndarray, free: list[int], noise_px: float
) -> tuple[View, np.ndarray]:
    """Adjust a view so that rays (N, 3) project onto their pixels (N, 2), by robust Gauss-Newton.

    Return the new view and each point's reprojection error in pixels, which is infinite for a point that is not ahead.
    With too few points, the view is unchanged and all errors are infinite.
    """
    ahead = rays_world @ view.R_camera_world[2] > _MIN_FORWARD
    distance = np.full(len(pixels), np.inf)
    rays_world, pixels, weight = rays_world[ahead], pixels[ahead], weight[ahead]
    if np.count_nonzero(weight) < _MIN_POINTS:
        return view, distance
    for iteration in range(_ITERATIONS):
        rays = rays_world @ view.R_camera_world.T
        (x, y), found = (rays[:, :2] / rays[:, 2:]).T, view.camera.project(rays)
        jacobian = np.empty((2, 6, len(x)))
        jacobian[:, :3] = [[-x * y, 1 + x * x, -y], [-1 - y * y, x * y, x]]
        jacobian[:, :3] *= view.camera.K.diagonal()[:2, None, None]
        jacobian[:, 3], jacobian[:, 4:] = (found - (np.array(view.camera.size) - 1) / 2).T, np.eye(2)[..., None]
        error = pixels - found
        apart = np.linalg.norm(error - (np.median(error[weight > 0], axis=0) if iteration == 0 else 0), axis=1)
        robust_weight = weight * _background_weight(apart, np.median(apart[weight > 0]), noise_px)
        columns = np.hstack(list(jacobian[:, free]))
        weighted, step = columns * np.tile(robust_weight, 2), np.zeros(6)
        step[free] = np.linalg.solve(weighted @ columns.T + 1e-9 * np.eye(len(free)), weighted @ error.T.ravel())
        view = view.changed(step)
    distance[ahead] = np.linalg.norm(pixels - view.project(rays_world), axis=1)
    return view, distance


def fit_rotation(
    R: np.ndarray, rays_world: np.ndarray, rays: np.ndarray, noise_rad: float
) -> tuple[np.ndarray, np.ndarray]:
    """Find the rotation that takes unit rays (N, 3) in the world to those that a camera saw, by robust Kabsch steps.

    Return it with each ray's error in radians. With too few rays, it is `R` and all errors are infinite.
    """
    if len(rays) < _MIN_POINTS:
        return R, np.full(len(rays), np.inf)
    error = rays - rays_world @ R.T
    apart = np.linalg.norm(error - np.median(error, axis=0), axis=1)
    for _ in range(_ITERATIONS):
        R = rotations.nearest(rays.T * _background_weight(apart, np.median(apart), noise_rad) @ rays_world)
        apart = np.linalg.norm(rays - rays_world @ R.T, axis=1)
    return R, apart


def robust_cost(distance_px: np.ndarray, weight: np.ndarray, noise_px: float) -> float:
    """Return the weighted mean Cauchy loss, log(1 + (distance / noise)²), with large distances capped."""
    return float(
        weight @ np.log1p(np.minimum(distance_px / noise_px, _MAX_ERROR_SIGMAS) ** 2) / max(weight.sum(), 1e-9)
    )


class ViewTracker:
    """Tracks both a turning camera and a sliding window, and reports the one that has fitted better so far."""

    def __init__(self, K_first: np.ndarray, size: Size, noise_px: float) -> None:
        self._views, self._costs = [View(Pinhole(K_first, size), np.eye(3))] * 2, np.zeros(2)
        self._noise_px = noise_px

    @property
    def view(self) -> View:
        return self._views[self._costs.argmin()]

    def advance(self, before_px: np.ndarray, after_px: np.ndarray, weight: np.ndarray) -> np.ndarray:
        """Take in one frame's matches (N, 2). Return where each `after_px` was before, had it been background."""
        earlier = list(self._views)
        for k, free in enumerate((TURNING, SLIDING)):
            rays = earlier[k].rays_world(before_px)
            self._views[k], distance = fit_view(earlier[k], rays, after_px, weight, free, self._noise_px)
            self._costs[k] += robust_cost(distance, weight, self._noise_px)
        expected = earlier[self._costs.argmin()].project(self.view.rays_world(after_px))
        return np.where(np.isnan(expected), before_px, expected)
