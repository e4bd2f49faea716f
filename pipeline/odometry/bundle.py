"""Sparse odometry with bundle adjustment, for a camera of fixed intrinsics that may travel or only turn.

As in DPVO, a point is a pixel of the frame that first saw it, with an inverse depth, and the latest poses are adjusted
in a sliding window. Inverse depth lets a point lie at infinity, so pure rotation is no special case.
"""

from dataclasses import dataclass

import numpy as np
from scipy.interpolate import make_interp_spline

from dynacam.pipeline.geometry import rotations
from dynacam.pipeline.geometry.cameras import Pinhole
from dynacam.pipeline.labels import groups
from dynacam.pipeline.odometry.fixed_centre import NOISE_PX
from dynacam.pipeline.odometry.points import Sightings, working_scale
from dynacam.pipeline.odometry.views import TURNING, View, fit_view, robust_cost

KEYFRAME_S = 0.13
_WINDOW, _FINAL_WINDOW = 10, 40
_DEPTH_PRIOR, _STEP_PRIOR = 0.3, 3.0
"""Inverse spreads of inverse depths about 1, and of the step between keyframes. They fix the scale, and little else."""


@dataclass(frozen=True)
class Odometry:
    R_camera_world: np.ndarray
    centre: np.ndarray
    """(T, 3), at an arbitrary scale."""
    cost: float
    sightings: Sightings
    """In keyframes, of the points that were adjusted."""
    inverse_depth: np.ndarray
    """Of each sighting, along its own camera's axis, at the scale of `centre`."""


class _Bundle:
    def __init__(self, seen: Sightings, camera: Pinhole, keyframes: int) -> None:
        """`seen.frame` counts keyframes here."""
        self.camera, self.noise_px = camera, NOISE_PX * working_scale(camera.size)
        _, first, point = np.unique(seen.point, return_index=True, return_inverse=True)
        self.host, self.ray = seen.frame[first], camera.rays(seen.pixel[first])
        self.seen = Sightings(seen.frame, point, seen.pixel).rows(seen.frame > self.host[point])
        self.R, self.centre = np.tile(np.eye(3), (keyframes, 1, 1)), np.zeros((keyframes, 3))
        self.nearness = np.ones(len(first))
        """Inverse distance along the ray."""

    def between(self, start: int, stop: int) -> Sightings:
        return self.seen.rows(np.arange(*np.searchsorted(self.seen.frame, [start, stop])))

    def directions(self, point: np.ndarray, centre: np.ndarray) -> np.ndarray:
        """From `centre` to the points, in the world, times their nearness."""
        host = self.host[point]
        return rotations.rotate(self.R[host].mT, self.ray[point]) + self.nearness[point, None] * (
            self.centre[host] - centre
        )

    def in_camera(self, seen: Sightings) -> np.ndarray:
        return rotations.rotate(self.R[seen.frame], self.directions(seen.point, self.centre[seen.frame]))

    def extend(self, frame: int) -> None:
        """Guess a new keyframe: it goes on as before, and turns as its points demand."""
        seen, self.centre[frame] = (
            self.between(frame, frame + 1),
            2 * self.centre[frame - 1] - self.centre[max(frame - 2, 0)],
        )
        rays, view = self.directions(seen.point, self.centre[frame]), View(self.camera, self.R[frame - 1])
        self.R[frame] = fit_view(view, rays, seen.pixel, np.ones(len(seen)), TURNING[:3], self.noise_px)[
            0
        ].R_camera_world
        older = self.nearness[seen.point[self.host[seen.point] < frame - 1]]
        self.nearness[seen.point[self.host[seen.point] == frame - 1]] = np.median(older) if len(older) else 1.0

    def adjust(self, start: int, stop: int) -> None:
        """One Gauss-Newton step for the keyframes in this range, and for the points that they see."""
        seen = self.between(max(start - _WINDOW, 0), stop)
        seen = seen.rows(self.in_camera(seen)[:, 2] > 0.05)
        if not len(seen):
            return
        points, point = np.unique(seen.point, return_inverse=True)
        host, R, local, count = self.host[seen.point], self.R[seen.frame], self.in_camera(seen), stop - start
        error = (seen.pixel - self.camera.project(local)) / self.noise_px
        weight = 1 / np.sqrt(1 + np.square(error).sum(1) / 4)[:, None]
        project = np.concatenate([np.tile(np.eye(2), (len(seen), 1, 1)), -local[:, :2, None] / local[:, 2:, None]], 2)
        project *= (self.camera.K.diagonal()[:2] * weight / local[:, 2:] / self.noise_px)[..., None]
        by_centre = project @ R * self.nearness[seen.point, None, None]
        by_host_turn = project @ R @ self.R[host].mT @ rotations.skew(self.ray[seen.point])
        by_nearness = rotations.rotate(project @ R, self.centre[host] - self.centre[seen.frame])

        # Poses outside the range get the last slot, which is never solved for.
        jacobian = np.concatenate([-project @ rotations.skew(local), -by_centre, by_host_turn, by_centre], 2)
        slots = np.stack([np.where(frames >= start, frames - start, count) for frames in (seen.frame, host)], 1)
        columns, size = (6 * slots[..., None] + np.arange(6)).reshape(-1, 12), 6 * (count + 1)
        error = error * weight

        def summed(index: np.ndarray, values: np.ndarray, length: int) -> np.ndarray:
            return np.bincount(index.ravel(), values.ravel(), length)

        poses = summed(columns[:, :, None] * size + columns[:, None], jacobian.mT @ jacobian, size * size).reshape(
            size, size
        )
        mixed = summed(point[:, None] * size + columns, rotations.rotate(jacobian.mT, by_nearness), len(points) * size)
        mixed = mixed.reshape(-1, size)[:, :-6]
        pull = summed(columns, rotations.rotate(jacobian.mT, error), size)[:-6]
        firmness = summed(point, np.square(by_nearness).sum(1), len(points)) + _DEPTH_PRIOR**2
        point_pull = summed(point, (by_nearness * error).sum(1), len(points)) + _DEPTH_PRIOR**2 * (
            1 - self.nearness[points]
        )

        differences = np.kron(np.eye(count) - np.eye(count, k=-1), np.eye(3, 6, 3)) * _STEP_PRIOR
        pull -= differences.T @ np.diff(self.centre[start - 1 : stop], axis=0).ravel() * _STEP_PRIOR
        reduced = poses[:-6, :-6] + differences.T @ differences - (mixed.T / firmness) @ mixed
        step = np.linalg.solve(reduced + 1e-3 * np.eye(6 * count), pull - mixed.T @ (point_pull / firmness))
        self.nearness[points] = np.clip(self.nearness[points] + (point_pull - mixed @ step) / firmness, 0, 20)
        step = step.reshape(-1, 6)
        self.R[start:stop], self.centre[start:stop] = (
            rotations.exp(step[:, :3]) @ self.R[start:stop],
            self.centre[start:stop] + step[:, 3:],
        )


def odometry(seen: Sightings, camera: Pinhole, time_s: np.ndarray) -> Odometry:
    keys = np.unique(np.r_[np.unique((time_s - time_s[0]) // KEYFRAME_S, return_index=True)[1], len(time_s) - 1])
    in_keys = seen.rows(np.isin(seen.frame, keys))
    bundle = _Bundle(Sightings(np.searchsorted(keys, in_keys.frame), in_keys.point, in_keys.pixel), camera, len(keys))
    for frame in range(1, len(keys)):
        bundle.extend(frame)
        for _ in range(2):
            bundle.adjust(max(frame + 1 - _WINDOW, 1), frame + 1)
        if frame % _FINAL_WINDOW == 0 or frame == len(keys) - 1:
            for _ in range(8):
                bundle.adjust(max(frame + 1 - _FINAL_WINDOW, 1), frame + 1)

    # Between keyframes the centre is interpolated, and the turn fitted.
    centre = make_interp_spline(time_s[keys], bundle.centre, k=min(len(keys) - 1, 1))(time_s)
    R, names, costs = np.tile(np.eye(3), (len(time_s), 1, 1)), np.unique(in_keys.point), [0.0]
    by_frame = groups(seen.frame)
    for frame in range(1, len(time_s)):
        own = seen.rows(by_frame.get(frame, np.zeros(0, int)))
        own = own.rows(np.isin(own.point, names, kind="table"))
        point, key = np.searchsorted(names, own.point), np.searchsorted(keys, frame, "right") - 1
        weight, view = (keys[bundle.host[point]] < frame).astype(float), View(camera, bundle.R[key])
        view, distance = fit_view(
            view, bundle.directions(point, centre[frame]), own.pixel, weight, TURNING[:3], bundle.noise_px
        )
        R[frame] = view.R_camera_world
        costs.append(robust_cost(distance, weight, bundle.noise_px))
    adjusted = bundle.seen
    inverse_depth = bundle.nearness[adjusted.point] / np.maximum(bundle.in_camera(adjusted)[:, 2], 1e-3)
    sightings = Sightings(keys[adjusted.frame], adjusted.point, adjusted.pixel)
    return Odometry(R, centre, float(np.mean(costs)), sightings, inverse_depth)
