"""The terms that hold the state near the regressor's predictions and near the mean shape."""

import numpy as np

from dynacam.pipeline.fitting.jacobian import CODE, TURN
from dynacam.pipeline.fitting.settings import FitSettings
from dynacam.pipeline.fitting.solver.state import SHAPE, SHARED_UNKNOWNS, TrackState
from dynacam.pipeline.fitting.solver.term import (
    DiagonalResiduals,
    FrameResiduals,
    Linearisation,
    SharedResiduals,
    cauchy,
)
from dynacam.pipeline.geometry import rotations

_BETAS_BY_SHARED = np.eye(SHARED_UNKNOWNS)[SHAPE]


def prior_weight(state: TrackState, settings: FitSettings) -> np.ndarray:
    """Give g (T, 1): the frame's weight f, times `unseen_prior_weight` where the frame has no keypoints."""
    return np.asarray(state.frame_weight * np.where(state.evidence.seen, 1, settings.unseen_prior_weight))[:, None]


def pose_prior(at: Linearisation, settings: FitSettings) -> DiagonalResiduals:
    """The pose code stays near the regressor's, component by component.

        e = code − predicted code
        w = g / σ · cauchy((e / σ)², prior_outlier_sigmas),  σ = pose_prior_scale · predicted spread

    The Jacobian is exact.
    """
    state = at.state
    error = state.code - state.lifted.code
    weight = 1 / (settings.pose_prior_scale * state.lifted.code_spread)
    robust = cauchy(np.square(error * weight), settings.prior_outlier_sigmas)
    return DiagonalResiduals(error, weight * prior_weight(state, settings) * robust, CODE)


def orientation_prior(at: Linearisation, settings: FitSettings) -> FrameResiduals:
    """The orientation stays near the regressor's, about each axis of the view.

        e = R_view_world log(R_root R_predictedᵀ)
        w = g / σ · cauchy(|e / σ|², prior_outlier_sigmas),  σ = orientation_prior_scale · predicted spread

    The Jacobian takes the logarithm's derivative to be the identity, which is exact where e is zero. It leaves out
    that the prediction is levelled by `up`, so this term does not pull on the ground's tilt.
    """
    state, R_view_world = at.state, at.state.evidence.R_view_world
    R_predicted = state.R_world_levelled @ state.lifted.R_view_root
    error = rotations.rotate(R_view_world, rotations.log(state.R_root @ R_predicted.mT))
    weight = 1 / (settings.orientation_prior_scale * state.lifted.orientation_spread_rad)
    robust = cauchy(np.square(error * weight).sum(1, keepdims=True), settings.prior_outlier_sigmas)
    by_frame = np.zeros((len(state), 3, TURN.stop))
    by_frame[..., TURN] = R_view_world
    return FrameResiduals(error, weight * prior_weight(state, settings) * robust, [by_frame])


def velocity_prior(at: Linearisation, settings: FitSettings) -> FrameResiduals:
    """A person comes or goes as fast as their gait says, which their size in the image barely shows.

        e = line of sight · ((root[t+1] − root[t]) / dt − mean predicted velocity of the two frames)
        w = g / σ · cauchy((e / σ)², velocity_outlier_sigmas)
        σ = velocity_prior_scale · predicted spread + velocity_prior_floor_m_s

    The Jacobian leaves out that the prediction is levelled by `up`, and is otherwise exact.
    """
    state = at.state
    line_of_sight, dt_s = state.evidence.R_view_world[1:, 2:], state.dt_s[:, None]
    predicted = rotations.rotate(state.R_world_levelled, state.lifted.velocity_m_s)
    error = rotations.rotate(line_of_sight, np.diff(state.root, axis=0) / dt_s - (predicted[1:] + predicted[:-1]) / 2)
    spread_m_s = state.lifted.velocity_spread_m_s[1:, 2:]
    weight = 1 / (settings.velocity_prior_scale * spread_m_s + settings.velocity_prior_floor_m_s)
    robust = cauchy(np.square(error * weight), settings.velocity_outlier_sigmas)
    slope = line_of_sight / dt_s[..., None]
    return FrameResiduals(error, weight * prior_weight(state, settings)[1:] * robust, [-slope, slope])


def shape_prior(at: Linearisation, settings: FitSettings) -> SharedResiduals:
    """The shape stays near that of a usual adult.

        e = betas − usual shape
        w = √(1 + the track's duration in seconds) / shape_sigma

    The weight grows with the track, because a long track repeats its pose model's biases rather than averaging them
    out. The Jacobian is exact.
    """
    duration_s = np.square(at.state.frame_weight).sum() * settings.correlation_time_s
    error = at.state.betas - at.state.rig.usual_shape
    return SharedResiduals(error, np.sqrt(1 + duration_s) / settings.shape_sigma, _BETAS_BY_SHARED)


def stature_prior(at: Linearisation, settings: FitSettings) -> SharedResiduals:
    """The body keeps the mean stature, since one camera cannot tell size from distance.

        e = stature − mean stature = stature_slope · betas
        w = 1 / stature_sigma_m

    The Jacobian is exact.
    """
    slope = at.state.rig.stature_slope[None]
    return SharedResiduals(slope @ at.state.betas, 1 / settings.stature_sigma_m, slope @ _BETAS_BY_SHARED)
