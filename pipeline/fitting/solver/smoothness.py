"""The terms that penalise acceleration. They work in seconds, so frames need not be evenly spaced."""

from typing import NamedTuple

import numpy as np

from dynacam.pipeline.fitting.jacobian import CODE, TURN
from dynacam.pipeline.fitting.settings import FitSettings
from dynacam.pipeline.fitting.solver.term import DiagonalResiduals, FrameResiduals, Linearisation, pseudo_huber
from dynacam.pipeline.geometry import rotations


class _Acceleration(NamedTuple):
    value: np.ndarray
    """(T − 2, D), at every frame but the first and the last."""
    slopes: list[np.ndarray]
    """Its derivatives (T − 2, 1) by the value in the previous frame, the frame itself and the next."""


def _acceleration(changes: np.ndarray, dt_s: np.ndarray) -> _Acceleration:
    """Give a = 2 (Δ[t] / dt[t] − Δ[t−1] / dt[t−1]) / (dt[t−1] + dt[t]) from the changes Δ (T − 1, D) of a value."""
    before, after = 1 / dt_s[:-1, None], 1 / dt_s[1:, None]
    rate = 2 / (dt_s[:-1] + dt_s[1:])[:, None]
    slopes = [before * rate, -(before + after) * rate, after * rate]
    return _Acceleration((changes[1:] * after - changes[:-1] * before) * rate, slopes)


def root_smoothness(at: Linearisation, settings: FitSettings) -> FrameResiduals:
    """The hips accelerate little, and less along the ground than up and down.

        e = vertical acceleration / vertical_acceleration_sigma_m_s2
            + horizontal acceleration / horizontal_acceleration_sigma_m_s2
        w = f · pseudo_huber(|e|², acceleration_outlier_sigmas)

    The Jacobian leaves out that `up` decides what is vertical, and is otherwise exact.
    """
    state = at.state
    vertical = np.outer(state.up, state.up)
    whiten = (
        vertical / settings.vertical_acceleration_sigma_m_s2
        + (np.eye(3) - vertical) / settings.horizontal_acceleration_sigma_m_s2
    )
    acceleration = _acceleration(np.diff(state.root, axis=0), state.dt_s)
    error = acceleration.value @ whiten
    robust = pseudo_huber(np.square(error).sum(1, keepdims=True), settings.acceleration_outlier_sigmas)
    by_frames = [slope[..., None] * whiten for slope in acceleration.slopes]
    return FrameResiduals(error, state.frame_weight[1:-1, None] * robust, by_frames)


def orientation_smoothness(at: Linearisation, settings: FitSettings) -> DiagonalResiduals:
    """The body's rate of turn changes slowly, about each axis of the world.

        e = angular acceleration, from the turns log(R_root[t+1] R_root[t]ᵀ)
        w = f / σ · pseudo_huber((e / σ)², acceleration_outlier_sigmas),  σ = turn_acceleration_sigma_rad_s2

    The Jacobian treats turns as vectors that add, which is exact where neighbouring frames have one orientation.
    """
    state = at.state
    error, slopes = _acceleration(rotations.log(state.R_root[1:] @ state.R_root[:-1].mT), state.dt_s)
    weight = 1 / settings.turn_acceleration_sigma_rad_s2
    robust = pseudo_huber(np.square(error * weight), settings.acceleration_outlier_sigmas)
    return DiagonalResiduals(error, state.frame_weight[1:-1, None] * weight * robust, TURN, slopes)


def pose_smoothness(at: Linearisation, settings: FitSettings) -> DiagonalResiduals:
    """Each component of the pose code accelerates little, and less if it moves the joints far.

        e = acceleration of the component
        w = f / σ · pseudo_huber((e / σ)², acceleration_outlier_sigmas)
        σ = joint_acceleration_sigma_rad_s2 / √(the length of the component's basis vector)

    The Jacobian is exact.
    """
    state = at.state
    error, slopes = _acceleration(np.diff(state.code, axis=0), state.dt_s)
    weight = np.linalg.norm(state.rig.space.basis, axis=1) ** 0.5 / settings.joint_acceleration_sigma_rad_s2
    robust = pseudo_huber(np.square(error * weight), settings.acceleration_outlier_sigmas)
    return DiagonalResiduals(error, state.frame_weight[1:-1, None] * weight * robust, CODE, slopes)
