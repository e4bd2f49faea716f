"""What the keypoint regressors are trained to minimise: the sum of some named, weighted losses."""

import torch
from torch import Tensor
from torch.nn import functional as F

from dynacam.pipeline.fitting.bones import BONES
from dynacam.pipeline.fitting.pose_space import SHAPE_VALUES, Rig
from dynacam.pipeline.fitting.regressors.encoding import frame_features
from dynacam.pipeline.fitting.regressors.frame_network import FrameRegressor, Guess
from dynacam.pipeline.fitting.regressors.randomness import as_tensor
from dynacam.pipeline.fitting.regressors.samples import Batch
from dynacam.pipeline.fitting.regressors.track_network import TrackGuess, TrackRegressor
from dynacam.pipeline.precision import trains_in_bfloat16

POINTS_WEIGHT_PER_M, BONES_WEIGHT_PER_M, MOTION_WEIGHT_PER_M = 10, 14, 10
"""The weights of the mean error of the keypoints, of the bones, and of the keypoints' moves from frame to frame."""
ORIENTATION_WEIGHT = 3
"""The weight of the mean absolute error of the orientation's matrix."""
POSE_WEIGHT_PER_RAD, CODE_WEIGHT = 4, 0.2
"""The weights of the joints' mean axis-angle error, and of the pose code's mean absolute error."""
GAIT_WEIGHT, CONTACT_WEIGHT = 2, 0.7
"""The weights of the mean absolute error of velocity and up, and of the contacts' cross entropy."""
SPREAD_WEIGHT, FLOW_WEIGHT = 0.08, 0.05
"""The weights of each error's negative log likelihood under its spread, and of the body's under the flow."""
MIN_FRAME_POINTS = 5
"""The frame regressor learns only from frames with this many keypoints."""


def _fastest_precision(device: torch.device) -> torch.autocast:
    return torch.autocast(device.type, torch.bfloat16, enabled=trains_in_bfloat16(device.type))


def _surprise(error: Tensor, spread: Tensor) -> Tensor:
    """Give Laplace's negative log likelihood, |e| / b + log b, under which b learns the mean absolute error."""
    return error.detach().abs() / spread + spread.log()


def _turn(R_true: Tensor, R_guessed: Tensor) -> Tensor:
    """Give the axis-angle (..., 3) from the guessed orientation to the true one."""
    R = (R_true[..., None, :] * R_guessed.detach()[..., None, :, :]).sum(-1)
    sine = (R - R.mT).flatten(-2)[..., [7, 2, 3]] / 2
    angle = torch.atan2(sine.norm(dim=-1), (R.diagonal(dim1=-2, dim2=-1).sum(-1) - 1) / 2)
    return F.normalize(sine, dim=-1) * angle[..., None]


def _mean(values: Tensor, counted: Tensor) -> Tensor:
    """Average values over the entries that are counted, and over their own further axes."""
    return (values.reshape(*counted.shape, -1).mean(-1) * counted).sum() / counted.sum().clamp(min=1)


def _body_losses(
    guess: Guess | TrackGuess, R_true: Tensor, code: Tensor, counted: Tensor, rig: Rig
) -> dict[str, Tensor]:
    joint_errors = ((guess.code - code) @ rig.space.basis).unflatten(-1, (23, 3))
    return {
        "orientation": ORIENTATION_WEIGHT * _mean((guess.R_view_root - R_true).abs(), counted),
        "pose": POSE_WEIGHT_PER_RAD * _mean(joint_errors.norm(dim=-1), counted),
        "code": CODE_WEIGHT * _mean((guess.code - code).abs(), counted),
    }


def track_losses(network: TrackRegressor, batch: Batch, rig: Rig) -> dict[str, Tensor]:
    """Give the track regressor's losses on one batch."""
    exists = batch.seen.exists
    with _fastest_precision(exists.device):
        guess: TrackGuess = network(batch.seen)
    points, velocity, up = guess.points - batch.points, guess.velocity_m_s - batch.velocity_m_s, guess.up - batch.up
    bones = (points.mT @ as_tensor(BONES.T)).mT
    contact = F.binary_cross_entropy_with_logits(guess.contact_logit, batch.contact, reduction="none")
    surprises = (
        _surprise(_turn(batch.R_view_root, guess.R_view_root), guess.orientation_spread_rad),
        _surprise(guess.code - batch.code, guess.code_spread),
        _surprise(bones, guess.bone_spread_m),
        _surprise(velocity, guess.velocity_spread_m_s),
        _surprise(up, guess.up_spread),
    )
    reported = (batch.seen.confidence > 0) & exists[..., None]
    return _body_losses(guess, batch.R_view_root, batch.code, exists, rig) | {
        "points": POINTS_WEIGHT_PER_M * _mean(points.norm(dim=-1), exists),
        "bones": BONES_WEIGHT_PER_M * _mean(bones.norm(dim=-1), exists),
        "motion": MOTION_WEIGHT_PER_M * _mean(points.diff(dim=1).norm(dim=-1), exists[:, 1:] & exists[:, :-1]),
        "gait": GAIT_WEIGHT * _mean(torch.cat([velocity, up], -1).abs(), exists),
        "contact": CONTACT_WEIGHT * _mean(contact, exists),
        "spread": SPREAD_WEIGHT * torch.stack([_mean(surprise, exists) for surprise in surprises]).sum(),
        "keypoints": SPREAD_WEIGHT
        * _mean(_surprise(batch.keypoint_error_m, guess.keypoint_spread_m[..., None]), reported),
    }


def frame_losses(network: FrameRegressor, batch: Batch, rig: Rig) -> dict[str, Tensor]:
    """Give the frame regressor's losses on a batch whose sequences have one frame."""
    seen, R_true, code = batch.seen, batch.R_view_root[:, 0], batch.code[:, 0]
    counted = seen.exists[:, 0] & ((seen.confidence[:, 0] > 0).sum(1) >= MIN_FRAME_POINTS)
    with _fastest_precision(code.device):
        guess: Guess = network(frame_features(seen.xy[:, 0], seen.confidence[:, 0], seen.cue_depth_m[:, 0]))
    points = rig.pose(guess.R_view_root, guess.code, torch.zeros(SHAPE_VALUES), torch).points
    true_points = rig.pose(R_true, code, torch.zeros(SHAPE_VALUES), torch).points
    change = torch.cat([_turn(R_true, guess.R_view_root), code - guess.code.detach()], 1)
    latent = network.to_latent(change, Guess(*(value.detach() for value in vars(guess).values())))
    return _body_losses(guess, R_true, code, counted, rig) | {
        "points": POINTS_WEIGHT_PER_M * _mean((points - true_points).norm(dim=-1), counted),
        "spread": SPREAD_WEIGHT * _mean(_surprise(change, guess.spread), counted),
        "flow": FLOW_WEIGHT * _mean(latent.square() / 2 + network.log_scale, counted),
    }
