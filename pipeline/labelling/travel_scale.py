"""Find the scale of a travelling camera's path from the ground at people's feet, and from their gait."""

import numpy as np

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
_SIGMA_PER_DEVIATION = 1.48
"""A normal variable's standard deviation over its median absolute deviation."""


def stances_under(tracks: list[LiftedTrack], frame: np.ndarray, found: CameraEstimate) -> Stances:
    """Measure everyone's stances. `frame` is that of each observed row."""
    return Stances.joined([stances_of(track, found.centre[frame[track.rows]]) for track in tracks])


def _by_feet(tracks: list[LiftedTrack], frame: np.ndarray, found: CameraEstimate) -> Scale:
    assert found.depths is not None
    scales = []
    for track in tracks:
        lifted, evidence, own = track.lifted, track.evidence, frame[track.rows]
        soles = lifted.points[:, _SOLES] + lifted.root_m[:, None]
        lowest = soles[np.arange(len(own)), rotations.rotate(soles, lifted.up).argmin(1)]
        foot_m = rotations.rotate(found.R_camera_world[own] @ evidence.R_view_world.mT, lowest)
        clear = (evidence.confidence[:, _ANKLES] > CLEAR_CONFIDENCE).all(1)
        scales.append(ground_at_feet(found.depths, own[clear], foot_m[clear]))
    known = np.concatenate(scales)
    if len(known := known[np.isfinite(known)]) < _MIN_FEET:
        return Scale(0.0, np.inf)
    value = float(np.median(known))
    scatter = _SIGMA_PER_DEVIATION * np.median(np.abs(known - value)) / np.sqrt(min(len(known), _MAX_INDEPENDENT_FEET))
    return Scale(value, float(np.hypot(scatter, _FEET_FLOOR * value)) + 1e-9)


def _by_gait(tracks: list[LiftedTrack], frame: np.ndarray, found: CameraEstimate) -> Scale:
    speed = np.linalg.norm(np.diff(found.centre, axis=0), axis=1).mean() * tracks[0].evidence.fps
    value, sigma = stances_under(tracks, frame, found).scale(speed)
    return Scale(value, float(np.hypot(sigma, _GAIT_FLOOR * value)) + 1e-9)


def travel_scale(tracks: list[LiftedTrack], frame: np.ndarray, found: CameraEstimate) -> Scale:
    """Weigh the two measures by their precision. If they disagree by more than their errors, the result is less sure."""
    values, sigmas = np.array([measure(tracks, frame, found) for measure in (_by_feet, _by_gait)]).T
    precision = sigmas**-2 + 1e-18
    value = precision @ values / precision.sum()
    return Scale(float(value), float(np.sqrt(max(precision @ np.square(values - value), 1) / precision.sum())))
