"""Sparse odometry, for a camera of fixed intrinsics that may travel or only turn. It may be a panorama.

As in DPVO, a point is a ray of the frame that first saw it, with an inverse distance, and the latest poses are adjusted
in a sliding window. Inverse distance lets a point lie at infinity, so pure rotation is no special case, and no first
pair of frames is needed.
"""

from copy import copy
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.interpolate import make_interp_spline

from dynacam.pipeline.geometry import rotations
from dynacam.pipeline.geometry.cameras import Camera
from dynacam.pipeline.labels import groups
from dynacam.pipeline.odometry.estimate import Agreement, CameraEstimate, Depths
from dynacam.pipeline.odometry.points import Sightings, noise_px
from dynacam.pipeline.odometry.views import fit_rotation, robust_cost
from dynacam.pipeline.table import Table

KEYFRAME_S = 0.13
_WINDOW, _FINAL_WINDOW = 10, 40
"""How many keyframes are adjusted after each new one, and in the longer adjustment that is made now and then."""
_DEPTH_PRIOR, _STEP_PRIOR = 0.3, 3.0
"""Inverse standard deviations of inverse distances about their usual ones, and of the camera's step between keyframes.

These weak priors fix the scale, and little else.
"""
_LEVEL_USUAL, _USUAL_PER_DROP, _USUAL_RANGE = 0.6, 4.0, (0.2, 3.0)
"""Over a ground, the usual inverse distance is the first at the picture's middle, and grows so fast with a ray's y."""
_MIN_FORWARD = 0.05
"""Points that are less far along their observed ray than this, as `in_camera` scales them, are left out."""
_MAX_INVERSE_DISTANCE, _DAMPING, _SETTLING_STEPS = 20, 1e-3, 8
_STRAY_FACTOR = 12
"""A point is stray if its mean error is this many times the usual one."""
_RESTART_EVERY, _POOR_COST, _COST_RISE = 8, 1.3, 0.2
"""After every so many keyframes, a window is tried again if its cost is above this, and has risen by that much."""
_TRIAL_DIRECTIONS, _TRIAL_STEP, _MIN_USUAL = np.array([[0, 0, 1], [0, 0, -1], [1, 0, 0], [-1, 0, 0]]), 0.01, 0.05
"""A trial starts with steps of this share of the points' usual distance, whose inverse counts as at least the last."""


@dataclass(frozen=True)
class _Rays(Table):
    """The sightings of points in the keyframes after their hosts."""

    frame: np.ndarray
    point: np.ndarray
    R_ray_camera: np.ndarray
    """(N, 3, 3): its last row is the observed ray."""


class Bundle:
    """The keyframes' poses and the points' inverse distances. A point's host is the keyframe that first saw it."""

    def __init__(self, points: Sightings, camera: Camera, time_s: np.ndarray, over_ground: bool = False) -> None:
        """Start with every camera at the origin.

        Points start equally far, or with `over_ground` nearer where they are lower. Under an even start, a solution in
        which near and far are exchanged is as easy to reach as the true one.
        """
        firsts = np.unique((time_s - time_s[0]) // KEYFRAME_S, return_index=True)[1]
        self.points, self.time_s, self.keys = points, time_s, np.union1d(firsts, [len(time_s) - 1])
        in_keys = points.in_frames(self.keys)
        self._ids, self._first, point = np.unique(in_keys.point, return_index=True, return_inverse=True)
        self.sightings = Sightings(in_keys.frame, point, in_keys.pixel)
        """Here `frame` counts keyframes, and `point` counts the points that they see."""
        self.host = in_keys.frame[self._first]
        self.R, self.centre = np.tile(np.eye(3), (len(self.keys), 1, 1)), np.zeros((len(self.keys), 3))
        self.stray = np.zeros(len(self.host), bool)
        """The points that are plainly no background. An adjustment of the whole would turn the cameras to suit them."""
        self.use_lens(camera)
        ground_like = np.clip(_LEVEL_USUAL + _USUAL_PER_DROP * self.ray[:, 1], *_USUAL_RANGE)
        self._usual = ground_like if over_ground else np.ones(len(self.host))
        self._typical = np.median(self._usual) if len(self.host) else 1.0
        self.inverse_distance = self._usual.copy()
        """Each point's inverse distance from its host, along its ray."""

    def use_lens(self, camera: Camera) -> None:
        frame, point, rays = self.sightings.frame, self.sightings.point, camera.rays(self.sightings.pixel)
        self.camera, self.noise_rad, self.ray = camera, noise_px(camera) / camera.px_per_rad, rays[self._first]
        self.seen = _Rays(frame, point, rotations.look_along(rays)).rows(frame > self.host[point])

    def between(self, start: int, stop: int) -> _Rays:
        return self.seen.rows(np.arange(*np.searchsorted(self.seen.frame, [start, stop])))

    def directions(self, point: np.ndarray, centre: np.ndarray) -> np.ndarray:
        """Return the world vectors from `centre` to the points, each scaled by the point's inverse distance."""
        host = self.host[point]
        ray_world = rotations.rotate(self.R[host].mT, self.ray[point])
        return ray_world + self.inverse_distance[point, None] * (self.centre[host] - centre)

    def in_camera(self, seen: _Rays) -> np.ndarray:
        return rotations.rotate(self.R[seen.frame], self.directions(seen.point, self.centre[seen.frame]))

    def _turn(self, frame: int) -> None:
        """Fit a keyframe's rotation to its points, given its centre."""
        seen = self.between(frame, frame + 1)
        rays_world = rotations.unit(self.directions(seen.point, self.centre[frame]))
        self.R[frame] = fit_rotation(self.R[frame - 1], rays_world, seen.R_ray_camera[:, 2], self.noise_rad)[0]

    def extend(self, frame: int) -> None:
        """Initialise a new keyframe: its centre by constant velocity, and its rotation by fitting its points."""
        seen = self.between(frame, frame + 1)
        self.centre[frame] = 2 * self.centre[frame - 1] - self.centre[max(frame - 2, 0)]
        self._turn(frame)
        # Points that are seen for the second time start at the older points' scale.
        older, newer = seen.point[self.host[seen.point] < frame - 1], seen.point[self.host[seen.point] == frame - 1]
        scale = np.median(self.inverse_distance[older] / self._usual[older]) if len(older) else 1.0
        self.inverse_distance[newer] = scale * self._usual[newer]

    def adjust(self, start: int, stop: int) -> None:
        """Take one Gauss-Newton step for the keyframes in this range, and for the points that they see.

        The residual is the point's offset from its observed ray over the noise, with a Cauchy weight. Each pose has six
        unknowns: a rotation, then a centre. The points are eliminated by the Schur complement.
        """
        seen = self.between(max(start - _WINDOW, 0), stop)
        seen = seen.rows(np.vecdot(self.in_camera(seen), seen.R_ray_camera[:, 2]) > _MIN_FORWARD)
        if not len(seen):
            return
        points, point = np.unique(seen.point, return_inverse=True)
        host, R, local, count = self.host[seen.point], self.R[seen.frame], self.in_camera(seen), stop - start
        along = rotations.rotate(seen.R_ray_camera, local)
        error = -along[:, :2] / along[:, 2:] / self.noise_rad
        weight = 1 / np.sqrt(1 + np.square(error).sum(1) / 4)[:, None]

        # The weighted projection's derivatives, by the point in the camera and then by each unknown.
        project = np.concatenate([np.tile(np.eye(2), (len(seen), 1, 1)), -along[:, :2, None] / along[:, 2:, None]], 2)
        project = project @ seen.R_ray_camera * (weight / along[:, 2:] / self.noise_rad)[..., None]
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
        depth_prior = _DEPTH_PRIOR**2 * (self._usual[points] - self.inverse_distance[points])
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

    def errors_rad(self, seen: _Rays) -> np.ndarray:
        return np.asarray(np.linalg.norm(rotations.unit(self.in_camera(seen)) - seen.R_ray_camera[:, 2], axis=1))

    def _cost(self, start: int, stop: int) -> float:
        seen = self.between(start, stop)
        return robust_cost(self.errors_rad(seen), np.ones(len(seen)), self.noise_rad)

    def _restarted(self, start: int, stop: int, direction: np.ndarray) -> Self:
        """Solve some keyframes again, starting from steady travel in a direction of the camera before them."""
        trial, fresh = copy(self), (self.host >= start - 1) & (self.host < stop)
        trial.R, trial.centre, trial.inverse_distance = self.R.copy(), self.centre.copy(), self.inverse_distance.copy()
        older = self.inverse_distance[self.between(start - 1, start).point]
        usual = max(np.median(older), _MIN_USUAL) if len(older) else 1.0
        trial.inverse_distance[fresh] = usual * self._usual[fresh] / self._typical
        for frame in range(start, stop):
            trial.centre[frame] = trial.centre[frame - 1] + direction @ self.R[start - 1] * _TRIAL_STEP / usual
            trial._turn(frame)
        for _ in range(_SETTLING_STEPS):
            trial.adjust(start, stop)
        return trial

    def travel(self) -> Self:
        """Give the bundle with the keyframes' poses, which are found one after the other.

        A turn and a move across the view look alike at first, so the first window, and any that is poorly explained, is
        tried from other starts.
        """
        bundle, last, cost = self, len(self.keys) - 1, 0.0
        for frame in range(1, last + 1):
            window = max(frame + 1 - _WINDOW, 1), frame + 1
            bundle.extend(frame)
            for _ in range(2):
                bundle.adjust(*window)
            if frame % _RESTART_EVERY == 0 or frame == last:
                if frame <= _RESTART_EVERY or bundle._cost(*window) > max(_POOR_COST, cost + _COST_RISE):
                    trials = [bundle._restarted(*window, direction) for direction in _TRIAL_DIRECTIONS]
                    bundle = min([bundle, *trials], key=lambda trial: trial._cost(*window))
                cost = bundle._cost(*window)
            if frame % _FINAL_WINDOW == 0 or frame == last:
                for _ in range(_SETTLING_STEPS):
                    bundle.adjust(max(frame + 1 - _FINAL_WINDOW, 1), frame + 1)
        error_rad, point, count = bundle.errors_rad(bundle.seen), bundle.seen.point, len(bundle.host)
        usual_rad = max(np.median(error_rad) if len(point) else 0, bundle.noise_rad)
        bundle.stray = np.bincount(point, error_rad - _STRAY_FACTOR * usual_rad, count) > 0
        return bundle

    def triangulate(self) -> None:
        """Give each point the inverse distance ρ that minimises Σ |observed ray × (ray + ρ · baseline)|²."""
        seen, host = self.seen, self.host[self.seen.point]
        across = seen.R_ray_camera[:, :2] @ self.R[seen.frame]
        ray = rotations.rotate(across @ self.R[host].mT, self.ray[seen.point])
        baseline = rotations.rotate(across, self.centre[host] - self.centre[seen.frame])
        mixed, squared = (np.bincount(seen.point, np.vecdot(baseline, v), len(self.host)) for v in (ray, baseline))
        self.inverse_distance = np.clip(-mixed / (squared + 1e-12), 0, None)

    def estimate(self, T_world_camera: np.ndarray | None = None) -> CameraEstimate:
        """Give every frame its camera, unless those are given. Centres are interpolated, and rotations fitted."""
        time_s, frames = self.time_s, len(self.time_s)
        centre = make_interp_spline(time_s[self.keys], self.centre, k=3 if len(self.keys) > 3 else 1)(time_s)
        R = self.R[np.searchsorted(self.keys, np.arange(frames), "right") - 1]
        if T_world_camera is not None:
            R, centre = T_world_camera[:, :3, :3].mT, T_world_camera[:, :3, 3]

        known = self.points.rows(np.isin(self.points.point, self._ids, kind="table"))
        point, rays = np.searchsorted(self._ids, known.point), self.camera.rays(known.pixel)
        by_frame, errors_rad = groups(known.frame), []
        for frame in range(1, frames):
            rows = by_frame.get(frame, np.zeros(0, int))
            rows = rows[self.keys[self.host[point[rows]]] < frame]
            rays_world = rotations.unit(self.directions(point[rows], centre[frame]))
            if T_world_camera is None:
                R[frame] = fit_rotation(R[frame], rays_world, rays[rows], self.noise_rad)[0]
            errors_rad.append(np.linalg.norm(rays_world @ R[frame].T - rays[rows], axis=1))

        local = self.in_camera(self.seen)
        inverse_distance = self.inverse_distance[self.seen.point] / np.maximum(np.linalg.norm(local, axis=1), 1e-3)
        depths = Depths(self.keys[self.seen.frame], self.seen.R_ray_camera[:, 2], inverse_distance)
        return CameraEstimate(self.camera, R, centre, Agreement.of([e / self.noise_rad for e in errors_rad]), depths)


def odometry(seen: Sightings, camera: Camera, time_s: np.ndarray) -> CameraEstimate:
    """Estimate the camera's pose in every frame from tracked points, with no adjustment of the whole."""
    return Bundle(seen, camera, time_s).travel().estimate()
