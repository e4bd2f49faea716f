"""The term that ties the body to the observed keypoints."""

import numpy as np

from dynacam.pipeline.fitting.evidence import MIN_DEPTH_M
from dynacam.pipeline.fitting.settings import FitSettings
from dynacam.pipeline.fitting.solver.state import TRAVEL, TrackState
from dynacam.pipeline.fitting.solver.term import FrameResiduals, Linearisation, cauchy
from dynacam.pipeline.geometry import rotations

_SIGMA_PER_SPREAD = np.sqrt(np.pi / 2)
"""A normal variable's standard deviation over its mean absolute value."""


def _expected_error(state: TrackState) -> np.ndarray:
    """Give the geometric mean (T, P) of the errors that the pose model's confidence and the regressor suggest."""
    evidence, distance_m = state.evidence, state.initial_distance_m
    predicted = _SIGMA_PER_SPREAD * state.lifted.keypoint_spread_m / distance_m[:, None]
    return np.asarray(np.sqrt(evidence.sigma(distance_m) * np.hypot(predicted, 1 / evidence.px_per_rad[:, None])))


def rays(at: Linearisation, settings: FitSettings) -> FrameResiduals:
    """Each keypoint of the body lies on the ray along which it was seen.

        p = R_view_world (point − camera centre)
        e = (p_x, p_y) / p_z − observed xy
        w = f / σ · cauchy(|e / σ|², k · ray_outlier_sigmas)
        σ = ray_scale · the keypoint's expected error

    The Jacobian is exact for points that are at least `MIN_DEPTH_M` deep.
    """
    state, evidence, frames = at.state, at.state.evidence, len(at.state)
    in_view = evidence.in_view(at.points)
    error = evidence.errors(in_view)
    weight = 1 / (settings.ray_scale * _expected_error(state))
    robust = cauchy(np.square(error).sum(-1) * weight**2, settings.ray_outlier_sigmas * at.robust_scale)
    weight = weight * robust * state.frame_weight[:, None]

    depth, R = np.maximum(in_view[..., 2:], MIN_DEPTH_M), evidence.R_view_world[:, None]
    by_point = (R[..., :2, :] - (in_view[..., :2] / depth)[..., None] * R[..., 2:, :]) / depth[..., None]
    by_shared = by_point @ at.points_by_shared
    by_shared[..., TRAVEL] = -rotations.rotate(by_point, evidence.origin_m[:, None])
    error = error.reshape(frames, -1)
    return FrameResiduals(
        error,
        np.repeat(weight, 2, axis=1),
        by_frames=[(by_point @ at.points_by_frame).reshape(*error.shape, -1)],
        by_shared=by_shared.reshape(*error.shape, -1),
    )
