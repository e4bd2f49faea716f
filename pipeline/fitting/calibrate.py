"""Find the up direction, and the focal length if need be, from how people stand and walk."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.optimize import least_squares

from dynacam.pipeline.fitting.evidence import Evidence
from dynacam.pipeline.fitting.ground import STATURE_SPREAD
from dynacam.pipeline.fitting.lift import Lifted
from dynacam.pipeline.fitting.pnp import translation
from dynacam.pipeline.geometry import rotations
from dynacam.pipeline.labels import groups
from dynacam.pipeline.skeleton import ANKLES, SHOULDERS, SOLES, among_points

FOCAL_SPREAD = 0.35
"""Of the logarithm of the focal length about its prior."""
_SIZE_ERROR, _SOLE_ERROR_M = 0.035, 0.03
_LEAN_RAD, _TILT_BIAS_RAD = 0.06, 0.06
_STEP_S, _STRIDE_S = 0.25, 1.0
_MAX_SAMPLES = 1500
_SOLES, _ANKLES, _SHOULDERS = (among_points(part) for part in (SOLES, ANKLES, SHOULDERS))


@dataclass(frozen=True)
class Calibration:
    up: np.ndarray
    up_spread_rad: float
    focal_factor: float
    focal_spread: float


def sample_rows(track: np.ndarray, evidence: Evidence) -> np.ndarray:
    """Seen rows, far enough apart in time to have errors of their own."""
    seen = np.flatnonzero(evidence.seen)
    step_s = _STEP_S
    while True:
        slots = np.column_stack([track[seen], evidence.time_s[seen] // step_s])
        rows = seen[np.unique(slots, axis=0, return_index=True)[1]]
        if len(rows) <= max(_MAX_SAMPLES, 2 * len(groups(track))):
            return rows
        step_s *= 1.5


def _softened(residual: np.ndarray, scale: float = 1.5) -> np.ndarray:
    """Its square is the Cauchy loss."""
    return np.sign(residual) * scale * np.sqrt(np.log1p(np.square(residual / scale)))


class _Problem:
    """Unknowns: the camera's pitch and roll, a bias in the regressor's tilt, and the logarithm of the focal factor."""

    def __init__(
        self, evidence_at: Callable[[float], Evidence], lifted: Lifted, track: np.ndarray, tilt_spread_rad: float
    ) -> None:
        self._evidence_at, self._lifted, self._tilt_spread_rad = evidence_at, lifted, tilt_spread_rad
        evidence = evidence_at(1.0)
        _, self._track, counts = np.unique(track, return_inverse=True, return_counts=True)
        # One person's habits of posture do not average out.
        self._own_share = 1 / np.sqrt(1 + counts[self._track] / 6)
        self._share = 1 / np.sqrt(2 + counts[self._track] / 30)
        self._footed = (evidence.confidence[:, _ANKLES] > 0.4).all(1) * (0.3 + 0.7 * lifted.contact.max(1))
        axis = lifted.points[:, _SHOULDERS].mean(1) - lifted.points[:, _ANKLES].mean(1)
        self._upright = (np.linalg.norm(axis, axis=1) > 1.17) & ((rotations.unit(axis) * lifted.up).sum(1) > 0.97)
        self._upright &= (evidence.confidence[:, _ANKLES + _SHOULDERS] > 0.4).all(1)
        ahead = np.minimum(np.arange(len(track)) + round(_STRIDE_S / _STEP_S), len(track) - 1)
        span_s = evidence.time_s[ahead] - evidence.time_s
        self._from = np.flatnonzero((track[ahead] == track) & (span_s > 0.6 * _STRIDE_S) & (span_s < 4 * _STRIDE_S))
        self._to = ahead[self._from]
        self._weight = self._footed

    def _heights(self, evidence: Evidence, up: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The camera's height above each row's lowest sole, and each row's root."""
        up_view = evidence.R_view_world @ up
        points = self._lifted.points @ self._lifted.levelling(up_view).mT
        root = translation(points, evidence.xy, self._lifted.inliers)
        return -rotations.rotate(points[:, _SOLES] + root[:, None], up_view).min(1) - evidence.origin_m @ up, root

    def _levels(self, height: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        total = np.bincount(self._track, self._weight)
        return np.bincount(self._track, self._weight * height) / (total + 1e-9), total

    def reweigh(self, x: np.ndarray) -> None:
        """Keep to the rows of each track that stand on its usual level."""
        height = self._heights(self._evidence_at(np.exp(x[3])), up_of(x))[0]
        usual = np.array([np.median(height[rows]) for rows in groups(self._track).values()])[self._track]
        self._weight = self._footed / (
            1 + np.square((height - usual) / (3 * np.hypot(_SOLE_ERROR_M, _SIZE_ERROR * usual)))
        )

    def residuals(self, x: np.ndarray) -> np.ndarray:
        evidence, lifted, up = self._evidence_at(np.exp(x[3])), self._lifted, up_of(x)
        up_view = evidence.R_view_world @ up
        height, root = self._heights(evidence, up)

        levels, totals = self._levels(height)
        own = levels[self._track]
        flat = _softened((height - own) / np.hypot(_SOLE_ERROR_M, _SIZE_ERROR * own)) * self._footed * self._share
        # Everyone who shares the ground puts the camera at the same height, but for their own stature.
        trust = totals / (totals + 2)
        apart = (levels - levels[:, None]) / np.hypot(
            2 * _SOLE_ERROR_M, STATURE_SPREAD * np.hypot(levels, levels[:, None])
        )
        shared = np.sqrt((np.square(_softened(apart)) * trust).sum(1) * trust / (trust.sum() + 1e-9) + 1e-12)

        ends = np.pad(
            np.stack([evidence.xy[:, part].mean(1) for part in (_ANKLES, _SHOULDERS)]),
            ((0, 0), (0, 0), (0, 1)),
            constant_values=1,
        )
        lean = (rotations.unit(np.cross(*ends)) * up_view).sum(1) / _LEAN_RAD
        sideways = np.where(self._upright, lean, (up_view - lifted.up)[:, 0] / (3 * lifted.up_spread[:, 0]))
        tilt = ((up_view - lifted.up)[:, 2] + x[2]) / (1.5 * lifted.up_spread[:, 2])
        posture = [_softened(r) * self._own_share for r in (sideways, tilt)]

        # Someone walking towards the camera covers the distance that their gait says.
        a, b, along = self._from, self._to, evidence.R_view_world[self._from, 2]
        world = rotations.rotate(evidence.R_view_world.mT, root) + evidence.origin_m
        span_s = evidence.time_s[b] - evidence.time_s[a]
        middle = (a + b) // 2
        walked = lifted.velocity_m_s[[a, middle, middle, b], 2].mean(0) * span_s
        spread = np.hypot(2 * lifted.velocity_spread[middle, 2] * span_s, _SIZE_ERROR * root[a, 2] / np.exp(x[3]))
        pace = (
            _softened((((world[b] - world[a]) * along).sum(1) - walked) / (spread * np.exp(x[3] / 2)))
            * self._own_share[a]
        )

        priors = x / [self._tilt_spread_rad, min(self._tilt_spread_rad, 0.06), _TILT_BIAS_RAD, FOCAL_SPREAD]
        return np.concatenate([flat, shared, *posture, pace, _softened(priors[:2]), priors[2:]])


def up_of(x: np.ndarray) -> np.ndarray:
    return np.asarray(-rotations.from_angles(0, x[0], x[1])[:, 1])


def calibrate(
    evidence_at: Callable[[float], Evidence], lifted: Lifted, track: np.ndarray, panoramic: bool, find_focal: bool
) -> Calibration:
    """`evidence_at` gives the sampled rows under a multiple of the present focal length."""
    problem = _Problem(evidence_at, lifted, track, 0.05 if panoramic else 0.35)
    guessed = rotations.rotate(evidence_at(1.0).R_view_world.mT, lifted.up)
    x = np.array([0.0 if panoramic else np.arcsin(np.median(guessed[:, 2])), 0, 0, 0])
    free = 4 if find_focal else 3
    for _ in range(3):
        problem.reweigh(x)
        fit = least_squares(
            lambda v: problem.residuals(np.append(v, [0] * (4 - free))),
            x[:free],
            bounds=(-1.6, 1.6),
            xtol=1e-3,
            ftol=1e-4,
            x_scale=0.1,
            max_nfev=20,
        )
        x[:free] = fit.x
    spread = np.sqrt(np.diag(np.linalg.inv(fit.jac.T @ fit.jac + 1e-3 * np.eye(free))))
    return Calibration(
        up_of(x), float(np.hypot(*spread[:2])), float(np.exp(x[3])), float(spread[3]) if find_focal else 0.0
    )
