"""Find the scale of a travelling camera's path from the ground at people's feet, and from their gait."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.linalg import solveh_banded
from scipy.ndimage import median_filter
from scipy.stats import median_abs_deviation

from dynacam.pipeline.fitting.gait import Scale, Stances, stances_of
from dynacam.pipeline.fitting.ground import CLEAR_CONFIDENCE
from dynacam.pipeline.fitting.lift_people import LiftedTrack
from dynacam.pipeline.geometry import rotations
from dynacam.pipeline.odometry.estimate import CameraEstimate
from dynacam.pipeline.odometry.scale import ground_at_feet
from dynacam.pipeline.skeleton import ANKLES, SOLES, among_points

_SOLES, _ANKLES = among_points(SOLES), among_points(ANKLES)
_MIN_FEET, _MAX_INDEPENDENT_FEET = 3, 6
"""The ground shows the scale if it is found at this many feet. More than that many count as no more."""
_FEET_FLOOR, _GAIT_FLOOR = 0.04, 0.1
"""Neither the ground nor gait gives the scale to a smaller share than these."""
MAX_SLOPE_DEG = 45
"""A steeper surface at people's feet is no ground. It may be a thing beside them, or a reflection."""
_REACH_M = 2.5
"""The ground is fitted to points that seem no further from the foot than this."""
_WINDOW_S, _MIN_WINDOWS = 1.5, 4
"""The scale is measured in stretches of this length, if a shot has so many."""
_DRIFT_PER_WINDOW = 0.12
"""The usual change of the scale's logarithm from one stretch to the next."""
_JUMP_S, _JUMP_M_S = 0.7, 1.5
"""A step is a fault of the odometry if its velocity differs from the median over this time by more than this."""


def stances_under(tracks: list[LiftedTrack], frame: np.ndarray, found: CameraEstimate) -> Stances:
    """Measure everyone's stances. `frame` is that of each observed row."""
    return Stances.joined([stances_of(track, found.centre[frame[track.rows]]) for track in tracks])


class Travel(NamedTuple):
    """What the people say of an estimate of a travelling camera."""

    scale: Scale
    slope_deg: float
    """The usual slope of the tracked surface at their feet, or NaN if none is tracked there. A surface without parallax
    faces the camera, at somewhat under 90°. One whose near and far are exchanged has more."""


def _by_ground(tracks: list[LiftedTrack], frame: np.ndarray, found: CameraEstimate) -> Travel:
    assert found.depths is not None
    measured = []
    for track in tracks:
        clear = (track.evidence.confidence[:, _ANKLES] > CLEAR_CONFIDENCE).all(1)
        lifted, own = track.lifted.rows(clear), frame[track.rows[clear]]
        R_camera_view = found.R_camera_world[own] @ track.evidence.R_view_world[clear].mT
        soles = lifted.points[:, _SOLES] + lifted.root_m[:, None]
        foot_m = rotations.rotate(
            R_camera_view, soles[np.arange(len(own)), rotations.rotate(soles, lifted.up).argmin(1)]
        )
        plane, up = ground_at_feet(found.depths, own, foot_m, _REACH_M), rotations.rotate(R_camera_view, lifted.up)
        measured.append(np.column_stack([np.vecdot(plane, foot_m), -np.vecdot(rotations.unit(plane), up)]))
    scales, cosines = (known := np.concatenate(measured))[np.isfinite(known[:, 0])].T
    if len(scales) < _MIN_FEET:
        return Travel(Scale(0.0, np.inf), np.nan)
    value = float(np.median(scales))
    scatter = median_abs_deviation(scales, scale="normal") / np.sqrt(min(len(scales), _MAX_INDEPENDENT_FEET))
    slope_deg = float(np.degrees(np.arccos(np.median(cosines).clip(-1, 1))))
    sigma = float(np.hypot(scatter, _FEET_FLOOR * value)) + 1e-9 if slope_deg < MAX_SLOPE_DEG else np.inf
    return Travel(Scale(value, sigma), slope_deg)


def _by_gait(tracks: list[LiftedTrack], frame: np.ndarray, found: CameraEstimate) -> Scale:
    speed = np.linalg.norm(np.diff(found.centre, axis=0), axis=1).mean() * tracks[0].evidence.fps
    value, sigma = stances_under(tracks, frame, found).scale(speed)
    return Scale(value, float(np.hypot(sigma, _GAIT_FLOOR * value)) + 1e-9)


def measure_travel(tracks: list[LiftedTrack], frame: np.ndarray, found: CameraEstimate) -> Travel:
    """Weigh the two measures by their precision. If they disagree beyond their errors, the result is less sure."""
    ground = _by_ground(tracks, frame, found)
    values, sigmas = np.array([ground.scale, _by_gait(tracks, frame, found)]).T
    precision = sigmas**-2 + 1e-18
    value = precision @ values / precision.sum()
    sigma = np.sqrt(max(precision @ np.square(values - value), 1) / precision.sum())
    return ground._replace(scale=Scale(float(value), float(sigma)))


def _during(tracks: list[LiftedTrack], is_inside: np.ndarray) -> list[LiftedTrack]:
    """Cut tracks down to the observed rows that a mask marks."""
    cut = ((track, is_inside[track.rows]) for track in tracks)
    return [LiftedTrack(t.rows[own], t.evidence.rows(own), t.lifted.rows(own)) for t, own in cut if own.any()]


def _log_drift(tracks: list[LiftedTrack], frame: np.ndarray, found: CameraEstimate, window: np.ndarray) -> np.ndarray:
    """Give the scale's logarithm in each stretch, against the whole shot's. `window` is each frame's stretch.

    Each measure is compared with its own value for the whole shot, so that its bias is not taken for drift. The result
    minimises Σ ((drift − log(measure / whole)) / σ)² + Σ (change of drift / _DRIFT_PER_WINDOW)².
    """
    count = window[-1] + 1
    precision, pull = np.full(count, 1e-6), np.zeros(count)
    for measure in (lambda some: _by_ground(some, frame, found).scale, lambda some: _by_gait(some, frame, found)):
        if not np.isfinite((whole := measure(tracks)).sigma) or whole.value <= 0:
            continue
        for k in range(count):
            if (some := _during(tracks, window[frame] == k)) and (own := measure(some)).value > 0:
                precision[k] += (weight := (own.value / own.sigma) ** 2)
                pull[k] += weight * np.log(own.value / whole.value)
    stiffness, neighbours = _DRIFT_PER_WINDOW**-2, np.r_[1, np.full(count - 2, 2), 1]
    return np.asarray(solveh_banded([np.full(count, -stiffness), precision + stiffness * neighbours], pull))


def at_one_scale(
    tracks: list[LiftedTrack], frame: np.ndarray, found: CameraEstimate, time_s: np.ndarray, scale: float
) -> CameraEstimate:
    """Take the jumps out of a path of about this scale, and if it is long, the drift of that scale."""
    assert found.depths is not None
    dt_s, drift = np.diff(time_s)[:, None], np.zeros(len(time_s))
    if (count := int(np.ptp(time_s) / _WINDOW_S)) >= _MIN_WINDOWS:
        place = np.linspace(0, count, len(time_s), endpoint=False)
        drift = np.interp(place, np.arange(count) + 0.5, _log_drift(tracks, frame, found, place.astype(int)))
    velocity = np.diff(found.centre, axis=0) / dt_s * np.exp(drift[1:, None])
    usual = median_filter(velocity, (int(_JUMP_S / np.median(dt_s)) | 1, 1), mode="mirror")
    jumps = abs(scale) * np.linalg.norm(velocity - usual, axis=1, keepdims=True) > _JUMP_M_S
    centre = np.cumsum(np.vstack([found.centre[0], np.where(jumps, usual, velocity) * dt_s]), axis=0)
    nearer = found.depths.inverse_distance / np.exp(drift[found.depths.frame])
    return replace(found, centre=centre, depths=replace(found.depths, inverse_distance=nearer))
