"""A camera whose centre stays put: it turns and zooms, or it is a window that slides and scales."""

from dataclasses import dataclass

import numpy as np

from dynacam.pipeline.geometry import rotations
from dynacam.pipeline.geometry.cameras import Pinhole, Size

TURNING, SLIDING = [0, 1, 2, 3], [3, 4, 5]
"""The free ones among three angles, the zoom and two shifts."""
_MIN_POINTS = 8
_ITERATIONS = 5


@dataclass(frozen=True)
class View:
    camera: Pinhole
    R_camera_world: np.ndarray

    def rays_world(self, pixels: np.ndarray) -> np.ndarray:
        return self.camera.rays(pixels) @ self.R_camera_world

    def project(self, rays_world: np.ndarray) -> np.ndarray:
        return self.camera.project(rays_world @ self.R_camera_world.T)

    def changed(self, by: np.ndarray) -> View:
        K, middle = self.camera.K.copy(), (np.array(self.camera.size) - 1) / 2
        K[:2, 2] -= middle
        K[:2] *= np.exp(by[3])
        K[:2, 2] += middle + by[4:]
        return View(Pinhole(K, self.camera.size), rotations.exp(by[:3]) @ self.R_camera_world)


def fit_view(
    view: View, rays_world: np.ndarray, pixels: np.ndarray, weight: np.ndarray, free: list[int], noise_px: float
) -> tuple[View, np.ndarray]:
    """The view near this one in which the rays fall on their pixels, and each point's distance from its own."""
    ahead = rays_world @ view.R_camera_world[2] > 0.05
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
        # Whoever moves differently from most of the picture is not background.
        apart = np.linalg.norm(error - (np.median(error[weight > 0], axis=0) if iteration == 0 else 0), axis=1)
        trust = weight / (1 + (apart / max(np.median(apart[weight > 0]), noise_px)) ** 2) ** 2
        columns = np.hstack(list(jacobian[:, free]))
        weighted, step = columns * np.tile(trust, 2), np.zeros(6)
        step[free] = np.linalg.solve(weighted @ columns.T + 1e-9 * np.eye(len(free)), weighted @ error.T.ravel())
        view = view.changed(step)
    distance[ahead] = np.linalg.norm(pixels - view.project(rays_world), axis=1)
    return view, distance


def robust_cost(distance_px: np.ndarray, weight: np.ndarray, noise_px: float) -> float:
    return float(weight @ np.log1p(np.minimum(distance_px / noise_px, 10) ** 2) / max(weight.sum(), 1e-9))


class ViewTracker:
    """Follows both explanations from frame to frame, and believes the one that has fitted better so far."""

    def __init__(self, K_first: np.ndarray, size: Size, noise_px: float) -> None:
        self._views, self._costs = [View(Pinhole(K_first, size), np.eye(3))] * 2, np.zeros(2)
        self._noise_px = noise_px

    @property
    def view(self) -> View:
        return self._views[self._costs.argmin()]

    def advance(self, before_px: np.ndarray, after_px: np.ndarray, weight: np.ndarray) -> np.ndarray:
        """Take in one frame's matches. Gives where each `after_px` was before, had it been background."""
        earlier = list(self._views)
        for k, free in enumerate((TURNING, SLIDING)):
            rays = earlier[k].rays_world(before_px)
            self._views[k], distance = fit_view(earlier[k], rays, after_px, weight, free, self._noise_px)
            self._costs[k] += robust_cost(distance, weight, self._noise_px)
        expected = earlier[self._costs.argmin()].project(self.view.rays_world(after_px))
        return np.where(np.isnan(expected), before_px, expected)
