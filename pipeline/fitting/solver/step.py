"""The list of terms, and one Gauss-Newton step on their sum."""

from collections.abc import Iterator

import numpy as np

from dynacam.pipeline.fitting.calibrate import Calibration
from dynacam.pipeline.fitting.jacobian import CODE, FRAME_UNKNOWNS, ROOT, TURN
from dynacam.pipeline.fitting.settings import FitSettings
from dynacam.pipeline.fitting.solver import bodies, damping, feet, priors, rays, smoothness
from dynacam.pipeline.fitting.solver.banded import NormalEquations, Reduced, solve_together
from dynacam.pipeline.fitting.solver.state import SHARED_UNKNOWNS, TRAVEL, TrackState, tilt_axes
from dynacam.pipeline.fitting.solver.term import Linearisation, Term

TERMS: tuple[Term, ...] = (
    rays.rays,
    bodies.predicted_bones,
    bodies.given_limbs,
    priors.pose_prior,
    priors.orientation_prior,
    priors.velocity_prior,
    priors.shape_prior,
    priors.stature_prior,
    damping.shared_damping,
    damping.frame_damping,
    smoothness.root_smoothness,
    smoothness.orientation_smoothness,
    smoothness.pose_smoothness,
    feet.contact,
    feet.ground,
)

_FIXED_SPREAD = 1e-4
"""A prior this tight holds its unknown in place."""
_MIN_MARGIN_FRAMES = 2
"""Windows overlap by at least as many frames as a term reaches over."""


def normal_equations(at: Linearisation, settings: FitSettings) -> NormalEquations:
    """Sum all terms."""
    system = NormalEquations(len(at.state), FRAME_UNKNOWNS, SHARED_UNKNOWNS)
    for term in TERMS:
        if (residuals := term(at, settings)) is not None:
            residuals.add_to(system)
    return system


def windows(state: TrackState, settings: FitSettings) -> Iterator[tuple[TrackState, np.ndarray]]:
    """Cut a track into overlapping windows. Each comes with those of its frames that are its own."""
    frames, margin = len(state), int(settings.window_margin_s * state.evidence.fps) + _MIN_MARGIN_FRAMES
    for own in np.array_split(np.arange(frames), -(-frames // settings.window_frames)):
        rows = np.arange(max(own[0] - margin, 0), min(own[-1] + 1 + margin, frames))
        yield state.window(rows), own - rows[0]


def _track_equations(state: TrackState, robust_scale: float, settings: FitSettings) -> Reduced:
    """Build a track's equations window by window. The windows share its shape and floor."""
    return Reduced.joined(
        [
            (normal_equations(Linearisation.of(window, robust_scale), settings).reduce(), own)
            for window, own in windows(state, settings)
        ]
    )


def _limited(frame_step: np.ndarray, state: TrackState, settings: FitSettings) -> np.ndarray:
    """Shorten each frame's move, turn and change of pose to what the linearisation can be trusted for."""
    max_move_m = settings.max_root_step_per_distance * np.linalg.norm(state.root_from_camera, axis=1)
    limited = frame_step.copy()
    for unknowns, limit in ((ROOT, max_move_m), (TURN, settings.max_turn_step_rad), (CODE, settings.max_code_step)):
        length = np.linalg.norm(frame_step[:, unknowns], axis=1)
        limited[:, unknowns] *= np.minimum(1, limit / (length + 1e-12))[:, None]
    return limited


def gauss_newton_step(
    states: list[TrackState], calibration: Calibration, travel_spread: float, robust_scale: float, settings: FitSettings
) -> list[TrackState]:
    """Take one step for every track, and for the ground's tilt and the scale of the camera's path, which they share.

    The priors on those have the residuals (up − calibrated up) / up_spread_rad and log(travel_factor) / travel_spread.
    """
    systems = [_track_equations(state, robust_scale, settings) for state in states]
    towards_prior = [*tilt_axes(states[0].up) @ calibration.up, -np.log(states[0].travel_factor)]
    spreads = np.array([calibration.up_spread_rad, calibration.up_spread_rad, max(travel_spread, _FIXED_SPREAD)])
    prior = np.column_stack([np.eye(3), towards_prior]) / spreads[:, None] ** 2
    floors = np.array([settings.ground_tilt_floor_rad, settings.ground_tilt_floor_rad, settings.travel_floor])
    moved = []
    for state, system, shared_step in zip(states, systems, solve_together(systems, prior, floors), strict=True):
        # A person who keeps their place before a rescaled camera has not moved, as far as the limits go.
        frame_step, carried_m = system.frame_steps(shared_step), shared_step[TRAVEL] * state.evidence.origin_m
        frame_step[:, ROOT] -= carried_m
        frame_step = _limited(frame_step, state, settings)
        frame_step[:, ROOT] += carried_m
        moved.append(state.moved(frame_step, shared_step))
    return moved
