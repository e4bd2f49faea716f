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
from dynacam.pipeline.odometry.views import ANGLES_ONLY, View, fit_view, robust_cost

KEYFRAME_S = 0.13
_WINDOW, _FINAL_WINDOW = 10, 40
"""How many keyframes are adjusted after each new one, and in the longer adjustment that is made now and then."""
_DEPTH_PRIOR, _STEP_PRIOR = 0.3, 3.0
"""Inverse standard deviations of inverse depths about 1, and of the camera's step between keyframes.

These weak priors fix the scale, and little else.
"""
_MIN_FORWARD = 0.05
"""Points that are less far in front of a camera than this, as `in_camera` scales them, are left out."""
_MAX_INVERSE_DISTANCE, _DAMPING = 20, 1e-3


@dataclass(frozen=True)
class Odometry:
    """A camera's estimated path, and the points that it was estimated from."""

    R_camera_world: np.ndarray
    centre: np.ndarray
    """(T, 3): the camera's position, at an arbitrary scale."""
    cost: float
    """The mean robust reprojection cost of a frame."""
    sightings: Sightings
    """The adjusted points' sightings in keyframes."""
    inverse_depth: np.ndarray
    """Each sighting's inverse depth along its own camera's axis, at the scale of `centre`."""


class _Bundle:
    """The keyframes' poses and the points' inverse distances. A point's host is the keyframe that first saw it."""

    def __init__(self, seen: Sightings, camera: Pinhole, keyframes: int) -> None:
        """Start with every camera at the origin. Here `seen.frame` counts keyframes."""
        self.camera, self.noise_px = camera, NOISE_PX * working_scale(camera.size)
        _, first, point = np.unique(seen.point, return_index=True, return_inverse=True)
        self.host, self.ray = seen.frame[first], camera.rays(seen.pixel[first])
        self.seen = Sightings(seen.frame, point, seen.pixel).rows(seen.frame > self.host[point])
        self.R, self.centre = np.tile(np.eye(3), (keyframes, 1, 1)), np.zeros((keyframes, 3))
        self.inverse_distance = np.ones(len(first))
        """Each point's inverse distance from its host, along its ray."""

    def between(self, start: int, stop: int) -> Sightings:
        return self.seen.rows(np.arange(*np.searchsorted(self.seen.frame, [start, stop])))

    def directions(self, point: np.ndarray, centre: np.ndarray) -> np.ndarray:
        """Return the world vectors from `centre` to the points, each scaled by the point's inverse distance."""
        host = self.host[point]
        ray_world = rotations.rotate(self.R[host].mT, self.ray[point])
        return ray_world + self.inverse_distance[point, None] * (self.centre[host] - centre)

    def in_camera(self, seen: Sightings) -> np.ndarray:
        return rotations.rotate(self.R[seen.frame], self.directions(seen.point, self.centre[seen.frame]))

    def extend(self, frame: int) -> None:
        """Initialise a new keyframe: its centre by constant velocity, and its rotation by fitting its points."""
        seen = self.between(frame, frame + 1)
        self.centre[frame] = 2 * self.centre[frame - 1] - self.centre[max(frame - 2, 0)]
        rays, view = self.directions(seen.point, self.centre[frame]), View(self.camera, self.R[frame - 1])
        view, _ = fit_view(view, rays, seen.pixel, np.ones(len(seen)), ANGLES_ONLY, self.noise_px)
        self.R[frame] = view.R_camera_world
        # Points that are seen for the second time start at the older points' median.
        older = self.inverse_distance[seen.point[self.host[seen.point] < frame - 1]]
        self.inverse_distance[seen.point[self.host[seen.point] == frame - 1]] = np.median(older) if len(older) else 1.0

    def adjust(self, start: int, stop: int) -> None:
        """Take one Gauss-Newton step for the keyframes in this range, and for the points that they see.

        The residual is (pixel − projection) / noise, with a Cauchy weight. Each pose has six unknowns: a rotation, then
        a centre. The points are eliminated by the Schur complement.
        """
        seen = self.between(max(start - _WINDOW, 0), stop)
        seen = seen.rows(self.in_camera(seen)[:, 2] > _MIN_FORWARD)
        if not len(seen):
            return
        points, point = np.unique(seen.point, return_inverse=True)
        host, R, local, count = self.host[seen.point], self.R[seen.frame], self.in_camera(seen), stop - start
        error = (seen.pixel - self.camera.project(local)) / self.noise_px
        weight = 1 / np.sqrt(1 + np.square(error).sum(1) / 4)[:, None]

        # The weighted projection's derivatives, by the point in the camera and then by each unknown.
        project = np.concatenate([np.tile(np.eye(2), (len(seen), 1, 1)), -local[:, :2, None] / local[:, 2:, None]], 2)
        project *= (self.camera.K.diagonal()[:2] * weight / local[:, 2:] / self.noise_px)[..., None]
        by_centre = project @ R * self.inverse_distance[seen.point, None, None]
        by_host_turn = project @ R @ self.R[host].mT @ rotations.skew(self.ray[seen.point])
        by_inverse_distance = rotations.rotate(project @ R, self.centre[host] - self.centre[seen.frame])

        # Poses outside the range get the last slot, which is never solved for.
        jacobian = np.concatenate([-project @ rotations.skew(local), -by_centre, by_host_turn, by_centre], 2)
        slots = np.stack([np.where(frames >= start, frames - start, count) for frames in (seen.frame, host)], 1)
        columns, size = (6 * slots[..., None] + np.arange(6)).reshape(-1, 12), 6 * (count + 1)
        error = error * weight

        def summed(index: np.ndarray, values: np.ndarray, length: int) -> np.ndarray:
            return np.bincount(index.ravel(), values.ravel(), length)

        # The normal equations, H @ step = g, in blocks for the poses and the points. H_points is diagonal.
        H_poses = summed(columns[:, :, None] * size + columns[:, None], jacobian.mT @ jacobian, size * size)
        H_poses = H_poses.reshape(size, size)[:-6, :-6]
        coupling = rotations.rotate(jacobian.mT, by_inverse_distance)
        H_mixed = summed(point[:, None] * size + columns, coupling, len(points) * size).reshape(-1, size)[:, :-6]
        H_points = summed(point, np.square(by_inverse_distance).sum(1), len(points)) + _DEPTH_PRIOR**2
        g_poses = summed(columns, rotations.rotate(jacobian.mT, error), size)[:-6]
        depth_prior = _DEPTH_PRIOR**2 * (1 - self.inverse_distance[points])
        g_points = summed(point, (by_inverse_distance * error).sum(1), len(points)) + depth_prior

        step_jacobian = np.kron(np.eye(count) - np.eye(count, k=-1), np.eye(3, 6, 3)) * _STEP_PRIOR
        g_poses -= step_jacobian.T @ np.diff(self.centre[start - 1 : stop], axis=0).ravel() * _STEP_PRIOR
        schur = H_poses + step_jacobian.T @ step_jacobian - (H_mixed.T / H_points) @ H_mixed
        step = np.linalg.solve(schur + _DAMPING * np.eye(6 * count), g_poses - H_mixed.T @ (g_points / H_points))

        point_step = (g_points - H_mixed @ step) / H_points
        self.inverse_distance[points] = np.clip(self.inverse_distance[points] + point_step, 0, _MAX_INVERSE_DISTANCE)
        step = step.reshape(-1, 6)
        self.R[start:stop] = rotations.exp(step[:, :3]) @ self.R[start:stop]
        self.centre[start:stop] += step[:, 3:]


def odometry(seen: Sightings, camera: Pinhole, time_s: np.ndarray) -> Odometry:
    """Estimate the camera's pose in every frame from tracked points. The world is the first frame's camera."""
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

    # Between keyframes the centre is interpolated, and the rotation fitted.
    centre = make_interp_spline(time_s[keys], bundle.centre, k=min(len(keys) - 1, 1))(time_s)
    R, point_ids, costs = np.tile(np.eye(3), (len(time_s), 1, 1)), np.unique(in_keys.point), [0.0]
    by_frame = groups(seen.frame)
    for frame in range(1, len(time_s)):
        own = seen.rows(by_frame.get(frame, np.zeros(0, int)))
        own = own.rows(np.isin(own.point, point_ids, kind="table"))
        point, key = np.searchsorted(point_ids, own.point), np.searchsorted(keys, frame, "right") - 1
        weight, view = (keys[bundle.host[point]] < frame).astype(float), View(camera, bundle.R[key])
        view, distance = fit_view(
            view, bundle.directions(point, centre[frame]), own.pixel, weight, ANGLES_ONLY, bundle.noise_px
        )
        R[frame] = view.R_camera_world
        costs.append(robust_cost(distance, weight, bundle.noise_px))
    adjusted = bundle.seen
    inverse_depth = bundle.inverse_distance[adjusted.point] / np.maximum(bundle.in_camera(adjusted)[:, 2], 1e-3)
    sightings = Sightings(keys[adjusted.frame], adjusted.point, adjusted.pixel)
    return Odometry(R, centre, float(np.mean(costs)), sightings, inverse_depth)
