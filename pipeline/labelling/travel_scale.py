"""Find the scale of a travelling camera's path from the ground at people's feet, and from their gait."""

from typing import NamedTuple

import numpy as np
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
_REACH_M = 2.5
"""The ground is fitted to points that seem no further from the foot than this."""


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
    scale = Scale(value, float(np.hypot(scatter, _FEET_FLOOR * value)) + 1e-9)
    return Travel(scale, float(np.degrees(np.arccos(np.median(cosines).clip(-1, 1)))))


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
