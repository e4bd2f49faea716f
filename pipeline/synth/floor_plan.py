"""Find room on a scene's floor for people and props."""

from dataclasses import replace

import numpy as np

from dynacam.pipeline.geometry import rotations
from dynacam.pipeline.geometry.cameras import Camera
from dynacam.pipeline.motion.sequence import UP, Motion
from dynacam.pipeline.synth.layouts import Layout

_PLACEMENT_TRIES = 200
_CAMERA_CLEARANCE_M = 1.8


class FloorPlan:
    """Finds each person a place where they are in view and walk through nothing."""

    def __init__(
        self, layout: Layout, camera: Camera, R: np.ndarray, position_m: np.ndarray, rng: np.random.Generator
    ) -> None:
        self._layout, self._camera, self._R, self._position_m, self._rng = layout, camera, R, position_m, rng
        self._taken = [(position_m[:, ::2], _CAMERA_CLEARANCE_M)]

    def reserve(self, path_m: np.ndarray, radius_m: float) -> None:
        self._taken.append((path_m[..., ::2], radius_m))

    def is_free(self, path_m: np.ndarray, radius_m: float = 0.0) -> bool:
        return all(np.linalg.norm(path_m[..., ::2] - other, axis=-1).min() > r + radius_m for other, r in self._taken)

    def place(self, motion: Motion, radius_m: float, across_seam: bool) -> Motion:
        """Try random places and headings for a motion, and reserve the best.

        A try scores up to 1 each for staying in view, for keeping clear of others and, if alone, for staying near.
        """
        rng, best, best_score = self._rng, motion, -np.inf
        for _ in range(_PLACEMENT_TRIES):
            bearing = rng.uniform(-0.5, 0.5) * np.radians(self._layout.fov_deg[0] if self._layout.fov_deg else 360)
            heading = rng.uniform(0, 2 * np.pi)
            if across_seam:
                bearing, heading = np.pi, rng.choice([-1, 1]) * rng.uniform(1.0, 2.1)
            spot = rng.uniform(*self._layout.distance_m) * np.array([np.sin(bearing), 0, np.cos(bearing)])
            turned = motion.turned(rotations.exp(UP * heading))
            placed = replace(turned, root_m=turned.root_m + spot)
            ends = placed.root_m[:, None] + np.outer([-1.0, 0.9], UP) - self._position_m[:, None]
            pixels = self._camera.project(ends @ self._R.mT)
            framed = ((pixels >= -1) & (pixels < self._camera.size)).all((1, 2)).mean()
            near = np.linalg.norm(ends, axis=-1).max() < 1.2 * self._layout.distance_m[1] or self._layout.people > 1
            score = framed + self.is_free(placed.root_m, radius_m) + near
            if score > best_score:
                best, best_score = placed, score
            if score > 2.9:
                break
        self.reserve(best.root_m, radius_m + 0.3)
        return best
