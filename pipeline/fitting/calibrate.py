"""Find the up direction, and the focal length if need be, from how people stand and walk.

This is a small least-squares problem over sampled rows. Its residuals are the methods of `_Problem`, in which
ρ is `_cauchy_residual`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.optimize import least_squares

from dynacam.pipeline.cameras.lens import PRIOR_LOG_FOCAL_SIGMA
from dynacam.pipeline.fitting.evidence import Evidence
from dynacam.pipeline.fitting.ground import CLEAR_CONFIDENCE, STATURE_SPREAD, standing_weight
from dynacam.pipeline.fitting.lift import Lifted
from dynacam.pipeline.fitting.pnp import translation
from dynacam.pipeline.geometry import rotations
from dynacam.pipeline.labels import groups
from dynacam.pipeline.skeleton import ANKLES, SHOULDERS, SOLES, among_points

_SAMPLE_STEP_S = 0.25
"""Rows that are this far apart have independent errors."""
_MAX_SAMPLES, _MIN_SAMPLES_PER_TRACK, _STEP_GROWTH = 1500, 2, 1.5
"""The step grows by this factor until there are no more samples than the first number, or the second per track."""

_FLAT_PITCH_SIGMA_RAD, _FLAT_ROLL_SIGMA_RAD = 0.35, 0.06
"""How far a flat camera usually is from level."""
_PANORAMA_TILT_SIGMA_RAD = 0.05
"""How far a panorama usually is from level, in pitch and in roll."""
_PITCH_BIAS_SIGMA_RAD = 0.06
"""How far the regressor's up direction may be pitched in all rows alike."""
_OUTLIER_SIGMAS = 1.5
"""The scale of the Cauchy loss."""

_SOLE_SIGMA_M = 0.03
"""The error of a sole's height on the body."""
_SIZE_SIGMA = 0.035
"""The relative error of a body's apparent size, and so of its distance."""
_OTHER_FLOOR_SIGMAS = 3
"""A row this far from its track's median height has half its weight in the track's floor."""
_FLOOR_VARIANCE_FACTOR, _MAX_FLOOR_SAMPLES = 2, 30
"""Each of a track's n rows weighs 1 / √(first + n / second) on its flat floor, so a long track's say is bounded."""
_HALF_TRUST_SAMPLES = 2
"""A track with this many standing rows has half a vote on the shared ground."""
_FLOOR_DIFFERENCE_SIGMA_M = 0.06
"""The error of the difference between two people's floors, apart from their statures."""
_OTHER_GROUND_SIGMAS = 2.5
"""Two floors that differ by much more than this are not one ground."""

_MAX_POSTURE_SAMPLES = 6
"""One person's posture and gait count as at most this many rows, since their habits do not average out."""
_UPRIGHT_LENGTH_M, _UPRIGHT_COSINE = 1.17, 0.97
"""Someone is upright if the line from ankles to shoulders is this long, and this near to the predicted up."""
_LEAN_SIGMA_RAD = 0.06
"""How far an upright person leans to the side."""
_ROLL_SPREAD_SCALE, _PITCH_SPREAD_SCALE, _VELOCITY_SPREAD_SCALE = 3, 1.5, 2
"""These multiply the errors that the regressor expects of its own up direction and velocity."""
_STRIDE_SAMPLES, _STRIDE_RANGE_S = 4, (0.6, 4.0)
"""A walked distance is measured between samples this many apart, if the time between them is in this range."""

_ROUNDS = 3
"""The rows are reweighted and the problem is solved this many times."""
_MAX_EVALUATIONS, _STEP_TOLERANCE, _COST_TOLERANCE = 20, 1e-3, 1e-4
"""A round ends after this many evaluations, or at a relative step or gain that is this small."""
_BOUND, _TYPICAL_STEP = 1.6, 0.1
"""The greatest size and the usual change of every unknown, in radians or as a logarithm."""
_MIN_INFORMATION = 1e-3
"""Is added to each unknown's inverse variance, which keeps its uncertainty finite."""

_SOLES, _ANKLES, _SHOULDERS = (among_points(part) for part in (SOLES, ANKLES, SHOULDERS))


@dataclass(frozen=True)
class Calibration:
    up: np.ndarray
    """(3,): the direction against gravity, in the world."""
    up_spread_rad: float
    focal_factor: float
    """The best focal length over the present one."""
    log_focal_spread: float
    """The standard deviation of that factor's logarithm, or 0 if it was not sought."""


class _Unknowns(NamedTuple):
    pitch_rad: float
    roll_rad: float = 0.0
    pitch_bias_rad: float = 0.0
    """An error of the regressor's up direction that all rows share."""
    log_focal_factor: float = 0.0

    @property
    def up(self) -> np.ndarray:
        return np.asarray(-rotations.from_angles(0, self.pitch_rad, self.roll_rad)[:, 1])

    @property
    def focal_factor(self) -> float:
        return float(np.exp(self.log_focal_factor))


class _Placed(NamedTuple):
    """The sampled bodies, placed under one value of the unknowns."""

    evidence: Evidence
    up_view: np.ndarray
    root_m: np.ndarray
    """(N, 3): the hips in each row's view."""
    height_m: np.ndarray
    """(N,): the camera's height above each row's lowest sole."""


def sample_rows(track: np.ndarray, evidence: Evidence) -> np.ndarray:
    """Choose seen rows that are far enough apart in time to have independent errors."""
    seen = np.flatnonzero(evidence.seen)
    step_s = _SAMPLE_STEP_S
    while True:
        slots = np.column_stack([track[seen], evidence.time_s[seen] // step_s])
        rows = seen[np.unique(slots, axis=0, return_index=True)[1]]
        if len(rows) <= max(_MAX_SAMPLES, _MIN_SAMPLES_PER_TRACK * len(groups(track))):
            return rows
        step_s *= _STEP_GROWTH


def _cauchy_residual(residual: np.ndarray) -> np.ndarray:
    """Give ρ(r) = ±c √log(1 + r² / c²), whose square is the Cauchy loss."""
    return np.sign(residual) * _OUTLIER_SIGMAS * np.sqrt(np.log1p(np.square(residual / _OUTLIER_SIGMAS)))


def _height_sigma_m(height_m: np.ndarray) -> np.ndarray:
    return np.asarray(np.hypot(_SOLE_SIGMA_M, _SIZE_SIGMA * height_m))


class _Problem:
    """The residuals of the calibration, each divided by its standard deviation."""

    def __init__(
        self, evidence_at: Callable[[float], Evidence], lifted: Lifted, track: np.ndarray, panoramic: bool
    ) -> None:
        self._evidence_at, self._lifted = evidence_at, lifted
        self._pitch_sigma_rad = _PANORAMA_TILT_SIGMA_RAD if panoramic else _FLAT_PITCH_SIGMA_RAD
        self._roll_sigma_rad = _PANORAMA_TILT_SIGMA_RAD if panoramic else _FLAT_ROLL_SIGMA_RAD
        evidence = evidence_at(1.0)
        clear = evidence.confidence > CLEAR_CONFIDENCE

        _, self._track, counts = np.unique(track, return_inverse=True, return_counts=True)
        self._posture_weight = 1 / np.sqrt(1 + counts[self._track] / _MAX_POSTURE_SAMPLES)
        self._flat_weight = 1 / np.sqrt(_FLOOR_VARIANCE_FACTOR + counts[self._track] / _MAX_FLOOR_SAMPLES)
        self._standing = clear[:, _ANKLES].all(1) * standing_weight(lifted.contact)
        self._on_floor = self._standing

        axis = lifted.points[:, _SHOULDERS].mean(1) - lifted.points[:, _ANKLES].mean(1)
        self._upright = (
            (np.linalg.norm(axis, axis=1) > _UPRIGHT_LENGTH_M)
            & ((rotations.unit(axis) * lifted.up).sum(1) > _UPRIGHT_COSINE)
            & clear[:, _ANKLES + _SHOULDERS].all(1)
        )

        ahead = np.minimum(np.arange(len(track)) + _STRIDE_SAMPLES, len(track) - 1)
        span_s, (shortest_s, longest_s) = evidence.time_s[ahead] - evidence.time_s, _STRIDE_RANGE_S
        self._stride_start = np.flatnonzero((track[ahead] == track) & (span_s > shortest_s) & (span_s < longest_s))
        self._stride_end = ahead[self._stride_start]

    def _place(self, x: _Unknowns) -> _Placed:
        evidence, up = self._evidence_at(x.focal_factor), x.up
        up_view = evidence.R_view_world @ up
        points = self._lifted.points @ self._lifted.levelling(up_view).mT
        root = translation(points, evidence.xy, self._lifted.inliers)
        height = -rotations.rotate(points[:, _SOLES] + root[:, None], up_view).min(1) - evidence.origin_m @ up
        return _Placed(evidence, up_view, root, height)

    def reweight(self, x: _Unknowns) -> None:
        """Take each track's floor from the rows that stand near its median height."""
        height = self._place(x).height_m
        median = np.array([np.median(height[rows]) for rows in groups(self._track).values()])[self._track]
        outlier_m = _OTHER_FLOOR_SIGMAS * _height_sigma_m(median)
        self._on_floor = self._standing / (1 + np.square((height - median) / outlier_m))

    def residuals(self, x: _Unknowns) -> np.ndarray:
        placed = self._place(x)
        standing_rows = np.bincount(self._track, self._on_floor)
        floor_m = np.bincount(self._track, self._on_floor * placed.height_m) / (standing_rows + 1e-9)
        return np.concatenate(
            [
                self._flat_floor(placed, floor_m),
                self._shared_ground(floor_m, standing_rows),
                self._roll(placed),
                self._pitch(placed, x),
                self._gait(placed, x),
                self._priors(x),
            ]
        )

    def _flat_floor(self, placed: _Placed, floor_m: np.ndarray) -> np.ndarray:
        """Each person walks on a level floor: r = ρ((height − the track's floor) / σ), for each standing row."""
        own = floor_m[self._track]
        return _cauchy_residual((placed.height_m - own) / _height_sigma_m(own)) * self._standing * self._flat_weight

    def _shared_ground(self, floor_m: np.ndarray, standing_rows: np.ndarray) -> np.ndarray:
        """Everyone puts the camera at the same height, but for their own stature.

        r[i]² = trust[i] · Σ trust[j] d² / (1 + d² / c²) / Σ trust[j] for each track i,  d = (floor[j] − floor[i]) / σ

        The loss is bounded, so that someone on a roof does not tilt the ground towards themselves.
        """
        trust = standing_rows / (standing_rows + _HALF_TRUST_SAMPLES)
        sigma_m = np.hypot(_FLOOR_DIFFERENCE_SIGMA_M, STATURE_SPREAD * np.hypot(floor_m, floor_m[:, None]))
        squared = np.square((floor_m - floor_m[:, None]) / sigma_m)
        loss = squared / (1 + squared / _OTHER_GROUND_SIGMAS**2)
        return np.asarray(np.sqrt((loss * trust).sum(1) * trust / (trust.sum() + 1e-9) + 1e-12))

    def _roll(self, placed: _Placed) -> np.ndarray:
        """People do not lean sideways.

        For an upright person, r = ρ(n · up / σ), where n is normal to the rays through ankles and shoulders.
        For the others, r = ρ((up − predicted up)_x / σ) in the row's view.
        """
        ends = np.stack([placed.evidence.xy[:, part].mean(1) for part in (_ANKLES, _SHOULDERS)])
        rays = np.pad(ends, ((0, 0), (0, 0), (0, 1)), constant_values=1)
        lean = (rotations.unit(np.cross(*rays)) * placed.up_view).sum(1) / _LEAN_SIGMA_RAD
        predicted = (placed.up_view - self._lifted.up)[:, 0] / (_ROLL_SPREAD_SCALE * self._lifted.up_spread[:, 0])
        return _cauchy_residual(np.where(self._upright, lean, predicted)) * self._posture_weight

    def _pitch(self, placed: _Placed, x: _Unknowns) -> np.ndarray:
        """People are seen from as high as the regressor says: r = ρ(((up − predicted up)_z + pitch bias) / σ)."""
        error = (placed.up_view - self._lifted.up)[:, 2] + x.pitch_bias_rad
        return _cauchy_residual(error / (_PITCH_SPREAD_SCALE * self._lifted.up_spread[:, 2])) * self._posture_weight

    def _gait(self, placed: _Placed, x: _Unknowns) -> np.ndarray:
        """Someone who comes or goes covers the distance that their gait says.

        r = ρ((change of depth − predicted velocity · time) / (σ √focal factor)), for each stride
        """
        evidence, lifted, start, end = placed.evidence, self._lifted, self._stride_start, self._stride_end
        world = rotations.rotate(evidence.R_view_world.mT, placed.root_m) + evidence.origin_m
        moved_m = ((world[end] - world[start]) * evidence.R_view_world[start, 2]).sum(1)
        span_s, middle = evidence.time_s[end] - evidence.time_s[start], (start + end) // 2
        walked_m = lifted.velocity_m_s[[start, middle, middle, end], 2].mean(0) * span_s
        sigma_m = np.hypot(
            _VELOCITY_SPREAD_SCALE * lifted.velocity_spread_m_s[middle, 2] * span_s,
            _SIZE_SIGMA * placed.root_m[start, 2] / x.focal_factor,
        )
        error = (moved_m - walked_m) / (sigma_m * np.exp(x.log_focal_factor / 2))
        return _cauchy_residual(error) * self._posture_weight[start]

    def _priors(self, x: _Unknowns) -> np.ndarray:
        """Every unknown is near zero: r = ρ(x / σ) for pitch and roll, and r = x / σ for the others."""
        tilt = np.array([x.pitch_rad / self._pitch_sigma_rad, x.roll_rad / self._roll_sigma_rad])
        others = [x.pitch_bias_rad / _PITCH_BIAS_SIGMA_RAD, x.log_focal_factor / PRIOR_LOG_FOCAL_SIGMA]
        return np.append(_cauchy_residual(tilt), others)


def calibrate(
    evidence_at: Callable[[float], Evidence], lifted: Lifted, track: np.ndarray, panoramic: bool, find_focal: bool
) -> Calibration:
    """Calibrate from sampled rows. `evidence_at` gives them under a multiple of the present focal length."""
    problem = _Problem(evidence_at, lifted, track, panoramic)
    predicted_up = rotations.rotate(evidence_at(1.0).R_view_world.mT, lifted.up)
    x = _Unknowns(pitch_rad=0.0 if panoramic else np.arcsin(np.median(predicted_up[:, 2])))
    for _ in range(_ROUNDS):
        problem.reweight(x)
        fit = least_squares(
            lambda values: problem.residuals(_Unknowns(*values)),
            x if find_focal else (x.pitch_rad, x.roll_rad, x.pitch_bias_rad),
            bounds=(-_BOUND, _BOUND),
            xtol=_STEP_TOLERANCE,
            ftol=_COST_TOLERANCE,
            x_scale=_TYPICAL_STEP,
            max_nfev=_MAX_EVALUATIONS,
        )
        x = _Unknowns(*fit.x)
    covariance = np.linalg.inv(fit.jac.T @ fit.jac + _MIN_INFORMATION * np.eye(len(fit.x)))
    spread = _Unknowns(*np.sqrt(np.diag(covariance)))
    up_spread_rad = float(np.hypot(spread.pitch_rad, spread.roll_rad))
    return Calibration(x.up, up_spread_rad, x.focal_factor, float(spread.log_focal_factor))
