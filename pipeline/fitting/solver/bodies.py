"""The terms that tie the body to the observers that see in three dimensions."""

import numpy as np

from dynacam.pipeline.fitting.bones import BONES
from dynacam.pipeline.fitting.settings import FitSettings
from dynacam.pipeline.fitting.solver.priors import prior_weight
from dynacam.pipeline.fitting.solver.term import FrameResiduals, Linearisation, cauchy
from dynacam.pipeline.geometry import rotations
from dynacam.pipeline.geometry.alignment import similarity
from dynacam.pipeline.skeleton import LIMBS, among_points

_LIMBS = among_points(LIMBS)


def predicted_bones(at: Linearisation, settings: FitSettings) -> FrameResiduals:
    """Each bone stays near the regressor's, along each axis of the view.

        e = R_view_world bone − predicted bone
        w = g / σ · cauchy(|e / σ|², bone_outlier_sigmas),  σ = bone_prior_scale · predicted spread

    The predicted depths are levelled by `up`. The Jacobian leaves that out, and is otherwise exact.
    """
    state, frames, R_view_world = at.state, len(at.state), at.state.evidence.R_view_world
    predicted = BONES @ state.lifted.points
    predicted[..., 2] = (predicted @ (R_view_world @ state.R_world_levelled).mT)[..., 2]
    error = BONES @ at.points @ R_view_world.mT - predicted
    weight = 1 / (np.array(settings.bone_prior_scale) * state.lifted.bone_spread_m)
    weight = weight * cauchy(np.square(error * weight).sum(-1, keepdims=True), settings.bone_outlier_sigmas)

    def of_bones(of_points: np.ndarray) -> np.ndarray:
        in_world = (BONES @ of_points.reshape(*of_points.shape[:2], -1)).reshape(*error.shape, -1)
        return (R_view_world[:, None] @ in_world).reshape(frames, 3 * len(BONES), -1)

    weight = weight.reshape(frames, -1) * prior_weight(state, settings)
    return FrameResiduals(
        error.reshape(frames, -1), weight, [of_bones(at.points_by_frame)], of_bones(at.points_by_shared)
    )


def given_limbs(at: Linearisation, settings: FitSettings) -> FrameResiduals | None:
    """The limb joints have the shape that another program gave them, wherever it put them and however it turned them.

        e = joint − given joint, after the similarity that best takes the given joints to the body's
        w = f / σ · cauchy(mean |e / σ|², given_outlier_sigmas),  σ = given_joint_sigma_m

    The robust weight is the frame's, since a program that is lost is wrong in every joint. The Jacobian leaves out
    the changes that a similarity can follow, and is exact where e is zero.
    """
    state, frames = at.state, len(at.state)
    known = np.isfinite(state.lifted.given_limbs).all((1, 2))
    if not known.any():
        return None
    limbs = at.points[:, _LIMBS]
    given = np.where(known[:, None, None], state.lifted.given_limbs, limbs)
    error = limbs - similarity(given, limbs)(given)
    robust = cauchy(np.square(error).sum(-1).mean(1) / settings.given_joint_sigma_m**2, settings.given_outlier_sigmas)
    weight = known * state.frame_weight * robust / settings.given_joint_sigma_m

    offsets = limbs - limbs.mean(1, keepdims=True)
    shifts = np.broadcast_to(np.eye(3), (*offsets.shape, 3))
    similarities = np.concatenate([shifts, rotations.skew(offsets), offsets[..., None]], -1)
    followed = np.linalg.qr(similarities.reshape(frames, 3 * len(_LIMBS), -1)).Q

    def unfollowed(of_points: np.ndarray) -> np.ndarray:
        jacobian = of_points[:, _LIMBS].reshape(frames, 3 * len(_LIMBS), -1)
        return np.asarray(jacobian - followed @ (followed.mT @ jacobian))

    by_frame, by_shared = unfollowed(at.points_by_frame), unfollowed(at.points_by_shared)
    return FrameResiduals(error.reshape(frames, -1), weight[:, None], [by_frame], by_shared)
