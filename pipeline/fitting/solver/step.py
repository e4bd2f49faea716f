"""The list of terms, and one Gauss-Newton step on their sum."""

from collections.abc import Iterator

import numpy as np

from dynacam.pipeline.fitting.calibrate import Calibration
from dynacam.pipeline.fitting.jacobian import CODE, FRAME_UNKNOWNS, ROOT, TURN
from dynacam.pipeline.fitting.settings import FitSettings
from dynacam.pipeline.fitting.solver import bodies, damping, feet, priors, rays, smoothness
from dynacam.pipeline.fitting.solver.banded import NormalEquations, Reduced, solve_together
from dynacam.pipeline.fitting.solver.state import SHARED_UNKNOWNS, TrackState, tilt_axes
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
    states: list[TrackState], calibration: Calibration, robust_scale: float, settings: FitSettings
) -> list[TrackState]:
    """Take one step for every track and for the ground's tilt, which they share.

    The calibration is the tilt's prior, with the residual (up − calibrated up) / up_spread_rad.
    """
    systems = [_track_equations(state, robust_scale, settings) for state in states]
    towards_prior = tilt_axes(states[0].up) @ calibration.up
    tilt_prior = np.column_stack([np.eye(2), towards_prior]) / calibration.up_spread_rad**2
    shared_steps = solve_together(systems, tilt_prior, settings.ground_tilt_floor_rad)
    return [
        state.moved(_limited(system.frame_steps(shared_step), state, settings), shared_step)
        for state, system, shared_step in zip(states, systems, shared_steps, strict=True)
    ]
