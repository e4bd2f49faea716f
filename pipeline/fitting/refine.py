"""Solve one track as a whole, in the world, by banded Gauss-Newton steps.

A track is solved for a person of the mean stature. From a fixed camera every other stature looks the same, so the
true one is a plain scaling afterwards, and no term here can gain by shrinking the person.
"""

from copy import copy

import numpy as np
from scipy.ndimage import gaussian_filter1d, median_filter
from scipy.special import expit, logit

from dynacam.pipeline.fitting.banded import NormalEquations, Reduced, solve_together
from dynacam.pipeline.fitting.evidence import Evidence
from dynacam.pipeline.fitting.jacobian import FRAME_UNKNOWNS, linearise
from dynacam.pipeline.fitting.lift import Lifted, mend_sides
from dynacam.pipeline.fitting.pose_space import Rig
from dynacam.pipeline.geometry import rotations
from dynacam.pipeline.skeleton import ANKLES, SOLES, among_points

# Standard deviations of terms that are each counted once per MEMORY_S, the time over which errors hang together.
MEMORY_S = 0.1
PRIOR_POSE = 1.7
PRIOR_TURN = 1.0
PRIOR_VELOCITY = 3.0
"""These three multiply the regressor's own expected error."""
LEVEL_ACCELERATION_M_S2 = 1.5
VERTICAL_ACCELERATION_M_S2 = 4.0
TURN_ACCELERATION_RAD_S2 = 8.0
JOINT_ACCELERATION_RAD_S2 = 32.0
SLIDE_M_S = 0.06
HOLD_M_S = 0.02
CONTACT_HEIGHT_M = 0.016
LOWEST_HEIGHT_M = 0.04
SHAPE = 0.3

RAY_OUTLIER = 2.0
"""In standard deviations: where a keypoint's weight has halved."""
STILL_M_S = 0.45
"""A fitted sole slower than this counts in favour of contact."""
TILT_BIAS_RAD = 0.025
"""No amount of walking shows the ground's tilt better than this."""
WINDOW_FRAMES = 1200
_MARGIN_S = 2.5

_SOLES, _ANKLES = among_points(SOLES), among_points(ANKLES)
_SHARED, _LEVEL = 13, 10
"""Ten shape values, the camera's height above this person's floor, and the two tilts of the ground that all share."""


def _cauchy(squared: np.ndarray, scale: float) -> np.ndarray:
    """The square root of the weight that makes least squares minimise a Cauchy loss."""
    return 1 / np.sqrt(1 + squared / scale**2)


def _tilts(up: np.ndarray) -> np.ndarray:
    """(2, 3): two level directions."""
    right = rotations.unit(np.array([1.0, 0, 0]) - up[0] * up)
    return np.stack([right, np.cross(up, right)])


class TrackFit:
    def __init__(
        self, evidence: Evidence, lifted: Lifted, rig: Rig, up: np.ndarray, gait_doubt: float = PRIOR_VELOCITY
    ) -> None:
        self.evidence, self.lifted, self._rig, self._gait_doubt = evidence, lifted, rig, gait_doubt
        self.level_m: float | None = None
        """The camera's height above the floor that this person mostly stands on, once known."""
        self.contact = lifted.contact * evidence.seen[:, None]
        self._dt = np.diff(evidence.time_s)
        self._per_s = 1 / np.median(self._dt)
        self._share = np.sqrt(np.minimum(np.gradient(evidence.time_s) / MEMORY_S, 1.5))
        self._slide_m_s = SLIDE_M_S
        self.set_up(up)

        trust = (evidence.seen + 1e-3) / (lifted.spread[:, :3].sum(1) ** 2)
        self.R_root = rotations.nearest(self._smoothed(self._R_prior, trust, 0.08))
        self.code, self.betas = self._smoothed(lifted.code, trust, 0.03), np.zeros(10)
        root = rotations.rotate(evidence.R_view_world.mT, lifted.root_m)
        distance = median_filter(np.linalg.norm(root, axis=1), 2 * int(0.3 * self._per_s) + 1, mode="nearest")
        self._distance_m = self._smoothed(distance, evidence.seen + 1e-3, 0.15)
        self.root = evidence.origin_m + rotations.unit(root) * self._distance_m[:, None]

    def _smoothed(self, values: np.ndarray, weight: np.ndarray, sigma_s: float) -> np.ndarray:
        weight = weight.reshape(-1, *[1] * (values.ndim - 1))
        top, bottom = (
            gaussian_filter1d(v, sigma_s * self._per_s, axis=0, mode="nearest") for v in (values * weight, weight)
        )
        return np.asarray(top / bottom)

    def set_up(self, up: np.ndarray) -> None:
        self.up, R_view_world = up, self.evidence.R_view_world
        R_world_view = R_view_world.mT @ self.lifted.levelling(R_view_world @ up)
        self._R_prior = R_world_view @ self.lifted.R_view_root
        self._velocity_prior = rotations.rotate(R_world_view, self.lifted.velocity_m_s)

    @property
    def points(self) -> np.ndarray:
        """(T, P, 3) in the world."""
        parts = (slice(start, start + WINDOW_FRAMES) for start in range(0, len(self.root), WINDOW_FRAMES))
        about_hips = [self._rig.pose(self.R_root[rows], self.code[rows], self.betas)[2] for rows in parts]
        return np.asarray(np.concatenate(about_hips) + self.root[:, None])

    @property
    def sight(self) -> np.ndarray:
        """From the camera to the root."""
        return self.root - self.evidence.origin_m

    def in_view(self, points: np.ndarray) -> np.ndarray:
        return (points - self.evidence.origin_m[:, None]) @ self.evidence.R_view_world.mT

    def mend_sides(self) -> None:
        self.evidence = mend_sides(self.evidence, self.in_view(self.points))

    def hold_feet(self) -> None:
        """Decide the contacts, by the regressor and by how still each point now is; then hold them hard."""
        speed = np.linalg.norm(np.gradient(self.points[:, _SOLES], self.evidence.time_s, axis=0), axis=-1)
        log_odds = logit(self.lifted.contact.clip(1e-3, 1 - 1e-3)) + (STILL_M_S - speed) / 0.1
        self.contact, self._slide_m_s = expit(log_odds) * self.evidence.seen[:, None], HOLD_M_S

    def _part(self, rows: np.ndarray) -> TrackFit:
        part = copy(self)
        part.evidence, part.lifted, part._dt = self.evidence.rows(rows), self.lifted.rows(rows), self._dt[rows[:-1]]
        for name in ("root", "R_root", "code", "contact", "_share", "_distance_m", "_R_prior", "_velocity_prior"):
            setattr(part, name, getattr(self, name)[rows])
        return part

    def equations(self, leniency: float) -> Reduced:
        """A long track is taken in overlapping windows, which share its shape and floor, so memory stays bounded."""
        count, margin, parts = len(self.root), int(_MARGIN_S * self._per_s) + 2, []
        for core in np.array_split(np.arange(count), -(-count // WINDOW_FRAMES)):
            rows = np.arange(max(core[0] - margin, 0), min(core[-1] + 1 + margin, count))
            parts.append((self._part(rows)._equations(leniency), core - rows[0]))
        return Reduced.joined(parts)

    def _equations(self, leniency: float) -> Reduced:
        points, by_frame, by_shape = linearise(self._rig, self.R_root, self.code, self.betas)
        points += self.root[:, None]
        by_shared = np.pad(by_shape, ((0, 0), (0, 0), (0, 0), (0, _SHARED - 10)))
        system = NormalEquations(len(points), FRAME_UNKNOWNS, _SHARED)
        self._add_rays(system, points, by_frame, by_shared, leniency)
        self._add_priors(system)
        self._add_smoothness(system)
        soles = points[:, _SOLES], by_frame[:, _SOLES], by_shared[:, _SOLES]
        self._add_contacts(system, *soles, leniency)
        if self.level_m is not None:
            self._add_ground(system, *soles, self.level_m, leniency)
        return system.reduce()

    def apply(self, step: np.ndarray, shared: np.ndarray) -> None:
        def limited(change: np.ndarray, limit: np.ndarray | float) -> np.ndarray:
            return change * np.minimum(1, limit / (np.linalg.norm(change, axis=1) + 1e-12))[:, None]

        self.root = self.root + limited(step[:, :3], 0.25 * np.linalg.norm(self.sight, axis=1))
        self.R_root = rotations.exp(limited(step[:, 3:6], 0.7)) @ self.R_root
        self.code, self.betas = self.code + limited(step[:, 6:], 4.0), self.betas + shared[:10]
        if self.level_m is not None:
            self.level_m += shared[_LEVEL]
        self.set_up(rotations.unit(self.up + shared[-2:] @ _tilts(self.up)))

    def _add_rays(
        self, system: NormalEquations, points: np.ndarray, by_frame: np.ndarray, by_shared: np.ndarray, leniency: float
    ) -> None:
        R = self.evidence.R_view_world
        local = self.in_view(points)
        weight = 1 / self.evidence.sigma(self._distance_m)
        error = self.evidence.errors(local)
        weight *= _cauchy(np.square(error).sum(-1) * weight**2, RAY_OUTLIER * leniency) * self._share[:, None]
        depth = np.maximum(local[..., 2:], 0.05)
        project = (R[:, None, :2] - (local[..., :2] / depth)[..., None] * R[:, None, 2:]) * (weight[..., None] / depth)[
            ..., None
        ]
        count = len(points)
        system.add(
            (error * weight[..., None]).reshape(count, -1),
            (project @ by_shared).reshape(count, -1, _SHARED),
            (project @ by_frame).reshape(count, -1, FRAME_UNKNOWNS),
        )

    def _add_priors(self, system: NormalEquations) -> None:
        lifted, R_view_world, count = self.lifted, self.evidence.R_view_world, len(self.root)
        share = (self._share * np.where(self.evidence.seen, 1, 0.3))[:, None]
        change, weight = self.code - lifted.code, 1 / (PRIOR_POSE * lifted.spread[:, 3:])
        weight = weight * share * _cauchy(np.square(change * weight), 3.0)
        system.add_diagonal(6, change * weight, weight)

        turn = rotations.rotate(R_view_world, rotations.log(self.R_root @ self._R_prior.mT))
        weight = 1 / (PRIOR_TURN * lifted.spread[:, :3])
        weight = weight * share * _cauchy(np.square(turn * weight).sum(1, keepdims=True), 3.0)
        system.add(
            turn * weight,
            np.zeros((count, 3, _SHARED)),
            np.pad(R_view_world * weight[..., None], ((0, 0), (0, 0), (3, 0))),
        )

        # The gait tells how fast someone comes or goes, which their size in the image barely does.
        along, dt = R_view_world[1:, 2:], self._dt[:, None]
        miss = rotations.rotate(
            along, np.diff(self.root, axis=0) / dt - (self._velocity_prior[1:] + self._velocity_prior[:-1]) / 2
        )
        weight = 1 / (self._gait_doubt * lifted.velocity_spread[1:, 2:] + 0.05)
        weight = weight * share[1:] * _cauchy(np.square(miss * weight), 1.5)
        slope = along * (weight / dt)[..., None]
        system.add(miss * weight, np.zeros((count - 1, 1, _SHARED)), -slope, slope)

        # A long track repeats its pose model's biases rather than averaging them out, so the prior grows with it.
        strength = np.sqrt(1 + np.square(self._share).sum() * MEMORY_S) / SHAPE
        on_shape = np.vstack([strength * np.eye(10), 1e4 * self._rig.stature_slope])
        system.add_shared(on_shape @ self.betas, np.pad(on_shape, ((0, 0), (0, _SHARED - 10))))
        # A little damping, for whatever nothing else holds.
        system.add_shared(np.zeros(_SHARED), 0.05 * np.eye(_SHARED))
        system.add_diagonal(0, np.zeros((count, FRAME_UNKNOWNS)), np.full((count, FRAME_UNKNOWNS), 0.05))

    def _add_smoothness(self, system: NormalEquations) -> None:
        before, after, share = 1 / self._dt[:-1, None], 1 / self._dt[1:, None], self._share[1:-1, None]
        rate = 2 / (self._dt[:-1] + self._dt[1:])[:, None]
        slopes = [before * rate, -(before + after) * rate, after * rate]

        def acceleration(steps: np.ndarray) -> np.ndarray:
            return (steps[1:] * after - steps[:-1] * before) * rate

        vertical = np.outer(self.up, self.up)
        whiten = vertical / VERTICAL_ACCELERATION_M_S2 + (np.eye(3) - vertical) / LEVEL_ACCELERATION_M_S2
        miss = acceleration(np.diff(self.root, axis=0)) @ whiten
        weight = share * np.sqrt(_cauchy(np.square(miss).sum(1, keepdims=True), 1.5))
        system.add(
            miss * weight,
            np.zeros((len(miss), 3, _SHARED)),
            *((slope * weight)[..., None] * whiten for slope in slopes),
        )

        turns = rotations.log(self.R_root[1:] @ self.R_root[:-1].mT)
        per_code = np.linalg.norm(self._rig.space.basis, axis=1) ** 0.5 / JOINT_ACCELERATION_RAD_S2
        whiten = np.concatenate([np.full(3, 1 / TURN_ACCELERATION_RAD_S2), per_code])
        miss = acceleration(np.hstack([turns, np.diff(self.code, axis=0)]))
        weight = share * whiten * np.sqrt(_cauchy(np.square(miss * whiten), 1.5))
        system.add_diagonal(3, miss * weight, *(slope * weight for slope in slopes))

    def _add_contacts(
        self, system: NormalEquations, soles: np.ndarray, by_frame: np.ndarray, by_shared: np.ndarray, leniency: float
    ) -> None:
        dt, count = self._dt[:, None, None], len(soles) - 1
        velocity = np.diff(soles, axis=0) / dt
        weight = np.minimum(self.contact[1:], self.contact[:-1]) ** 2 * self._share[1:, None] / self._slide_m_s
        weight = (weight * _cauchy(np.square(velocity).sum(-1), 0.2 * leniency))[..., None]
        slope = (weight / dt)[..., None]
        system.add(
            (velocity * weight).reshape(count, -1),
            (np.diff(by_shared, axis=0) * slope).reshape(count, -1, _SHARED),
            (-by_frame[:-1] * slope).reshape(count, -1, FRAME_UNKNOWNS),
            (by_frame[1:] * slope).reshape(count, -1, FRAME_UNKNOWNS),
        )

    def _add_ground(
        self,
        system: NormalEquations,
        soles: np.ndarray,
        by_frame: np.ndarray,
        by_shared: np.ndarray,
        level_m: float,
        leniency: float,
    ) -> None:
        """A sole near the floor is drawn onto it; one that is clearly above or below it is left alone."""
        height = soles @ self.up + level_m - self._rig.sole_clearance_m
        lowest = height == height.min(1, keepdims=True)
        near_lowest = np.exp(-np.square((height - height.min(1, keepdims=True)) / 0.04))
        weight = np.hypot(self.contact * near_lowest / CONTACT_HEIGHT_M, lowest / LOWEST_HEIGHT_M)
        visible = np.where(self.evidence.confidence[:, _ANKLES].any(1), 1, 0.3) * self._share
        reach_m = np.hypot(0.05, 0.02 * level_m) * leniency
        weight = weight * visible[:, None] * _cauchy(np.square(height), reach_m) ** 2
        shared = self.up @ by_shared
        shared[..., _LEVEL], shared[..., -2:] = 1, soles @ _tilts(self.up).T
        system.add(height * weight, shared * weight[..., None], self.up @ by_frame * weight[..., None])


def step_all(fits: list[TrackFit], up_prior: np.ndarray, up_spread_rad: float, leniency: float = 1.0) -> None:
    """One step for every track and for the ground's tilt. `leniency` widens the robust losses, for a poor start."""
    systems, up = [fit.equations(leniency) for fit in fits], fits[0].up
    prior = np.column_stack([np.eye(2), _tilts(up) @ up_prior]) / up_spread_rad**2
    for fit, system, shared in zip(fits, systems, solve_together(systems, prior, TILT_BIAS_RAD), strict=True):
        fit.apply(system.frame_steps(shared), shared)
