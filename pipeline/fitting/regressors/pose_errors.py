"""Simulate the errors of a 2D pose model, for training.

The sizes follow BlazePose on synthetic scenes and on Pose2Sim's tuning views, and are varied widely to stand for other
models. Most of an error lasts for a second or more, so it does not average out. A chance is a probability, and a
range is sampled uniformly, or uniformly in its logarithm if it is of a factor.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from dynacam.pipeline.fitting.regressors.randomness import as_tensor, chance, episodes, log_uniform, uniform, wandering
from dynacam.pipeline.fitting.sides import swapped_order
from dynacam.pipeline.skeleton import ARMS, HIPS, LEGS, POINTS, SHOULDERS, SOLES, among_points

_CHAINS = ([3, 4], [6, 7], [10, 11, 22, 24], [13, 14, 19, 21])
"""The keypoints of each arm and leg."""
_PARENTS = {4: 3, 7: 6, 11: 10, 14: 13, 22: 11, 24: 11, 19: 14, 21: 14, 17: 0, 18: 0}
"""A keypoint shares some of the error of this other one."""
_SHARED_WITH_PARENT, _SHARED_WITH_ALL = 0.6, 0.35
_COVERS = ((SHOULDERS, HIPS, 0.17), ([9], [10], 0.09), ([12], [13], 0.09), ([10], [11], 0.07), ([13], [14], 0.07))
"""The parts that hide what is behind them: trunk, thighs and shins, each with its two ends and its radius in metres."""
_COVER_DEPTH_M, _COVER_EDGE_M, _FAR_SIDE_M = 0.08, 0.03, 0.25
"""A point is hidden from this far behind a part, with an edge this soft, or that far behind its counterpart."""

_TRUNK_LOGIT, _LIMB_LOGIT, _HIDDEN_LOGIT_RANGE = 4.8, 3.0, (1.5, 5.5)
"""The log odds that a point of the trunk or of a limb is seen clearly, and how much being hidden takes from them."""
_PERSON_LOGIT_SIGMA, _POINT_LOGIT_SIGMA, _WANDERING_LOGIT_SIGMA = 0.6, 0.6, 0.7
_LEAST_CONFIDENCE_RANGE, _GREATEST_CONFIDENCE_RANGE = (0.15, 0.6), (0.75, 1.2)
"""A model maps that probability onto a range of confidences with such ends. None is above 1."""
_CONSTANT_CONFIDENCE_CHANCE, _MIN_CONFIDENCE = 0.05, 0.2
"""This often, all points have full confidence. A point with less than that is missing."""

_CLEAR_ERROR_M, _UNCLEAR_ERROR_M = 0.0145, 0.05
"""The error along an axis of a point that is seen clearly, and what a point that is not adds."""
_NOISE_RANGE, _EXACT_CHANCE, _EXACT_NOISE_RANGE = (0.5, 1.7), 0.04, (0.05, 0.5)
"""A person's errors are multiplied by such a factor, or this often by that smaller one."""
_STEADY_SHARE, _SLOW_SHARE, _FLICKER_SHARE = 0.45, 0.75, 0.4
"""The sizes of the error that never changes, of the one that wanders and of the one that is new in each frame."""
_SLOW_MEMORY_S, _FAST_MEMORY_S, _LOG_SIZE_SIGMA = 0.3, 0.1, 0.35
"""Errors wander over the first time, and failures last the second. An error's own size wanders by this much."""
_ASPECT_RANGE = (0.97, 1.03)
"""The picture is stretched sideways by such a factor."""

_FAILING_RANGE = (0.1, 5.0)
"""A person's failures are such a number of times as common as the shares below say."""
_LOST_LIMB_SHARE, _UNCLEAR_LOST_LIMB_SHARE, _LOST_POSE_SHARE = 0.008, 0.1, 0.003
"""A limb is lost for this share of the time, and more if it is unclear. The whole pose is lost for that share."""
_LOST_SIGMA_M, _ONTO_COUNTERPART_CHANCE, _LOST_LOGIT_RANGE = 0.13, 0.5, (0.0, 4.0)
"""A lost point lands about this far away, or this often on its counterpart. Its log odds fall by so much."""
_SWAPPED_SHARES = ((LEGS, 0.025), (ARMS, 0.006), (POINTS, 0.012))
"""Left and right are exchanged among these points for this share of the time."""

_MISSING_CHANCE, _FEET_CHANCE = 0.005, 0.6
"""A point is always missing this often. The model gives toes and heels that often."""
_CUT_OFF_CHANCE, _CUT_BELOW_CHANCE, _CUT_RANGE_M, _CUT_SIGMA_M = 0.18, 0.7, (-0.25, 0.8), 0.15
"""A line hides part of the person this often. It is horizontal that often, lies at such a distance, and wanders."""
_GUESSED_CHANCE, _CUT_MEMORY_S = 0.35, 1.5
"""This often, the model guesses at what lies beyond the line, rather than leaving it out."""
_GAP_CHANCE, _GAP_SHARE_RANGE = 0.25, (0.02, 0.35)
"""This often, runs of frames are missing, for such a share of the time."""

_CUE_CHANCE, _CUE_FLIP_SHARE = 0.5, 0.02
"""The model gives depths this often, and has them back to front for this share of the time."""
_CUE_TILT_SHARE_RANGE, _CUE_TILT_SIGMA_RAD = (0, 0.9), 0.14
"""The depths miss such a share of the camera's pitch, and are tilted by noise of this size."""
_CUE_GAIN_RANGE, _CUE_LEG_GAIN_RANGE = (0.55, 1.1), (0.5, 1.15)
"""All depths are multiplied by the first, and those of the legs also by the second."""
_CUE_TRUNK_SIGMA_M, _CUE_LIMB_SIGMA_M, _CUE_NOISE_RANGE = 0.035, 0.075, (0.6, 1.6)
"""Each depth has noise of this size, times such a factor."""


class Estimated(NamedTuple):
    xy_m: Tensor
    """(N, T, P, 2): the keypoints in the picture, in metres on the body."""
    confidence: Tensor
    cue_depth_m: Tensor


def _among(keypoints: list[int]) -> Tensor:
    return torch.tensor([k in keypoints for k in POINTS])


def _hidden(points: Tensor) -> Tensor:
    """Say from 0 to 1 how far each limb point (N, T, P, 3) is hidden by the person's own body."""
    behind_counterpart_m = points[..., 2] - points[..., swapped_order(POINTS), 2]
    hidden = torch.sigmoid((behind_counterpart_m - _FAR_SIDE_M) / _COVER_DEPTH_M) * _among(ARMS)
    for *ends, radius_m in _COVERS:
        start, end = (points[..., among_points(keypoints), :].mean(-2, keepdim=True) for keypoints in ends)
        along = ((points - start) * (end - start))[..., :2].sum(-1) / ((end - start)[..., :2].square().sum(-1) + 1e-6)
        offset = points - torch.lerp(start, end, along.clamp(0, 1)[..., None])
        inside_m = torch.minimum(radius_m - offset[..., :2].norm(dim=-1), offset[..., 2] - _COVER_DEPTH_M)
        hidden = hidden.maximum(torch.sigmoid(inside_m / _COVER_EDGE_M))
    return hidden * _among(ARMS + LEGS)


def _shared(noise: Tensor) -> Tensor:
    """Make the noise (N, T, P, D) of neighbouring keypoints alike."""
    mixing = np.eye(len(POINTS)) + _SHARED_WITH_ALL / np.sqrt(len(POINTS))
    for child, parent in _PARENTS.items():
        mixing[POINTS.index(child)] += _SHARED_WITH_PARENT * mixing[POINTS.index(parent)]
    return (noise.mT @ as_tensor(mixing.T / np.linalg.norm(mixing, axis=1) ** 0.5)).mT


def _noise(time_s: Tensor, axes: int) -> Tensor:
    """Give noise (N, T, P, axes) of about unit size, with heavy tails."""
    count = len(time_s)
    noise = _STEADY_SHARE * torch.randn(count, 1, len(POINTS), axes)
    noise = noise + _SLOW_SHARE * wandering(time_s, _SLOW_MEMORY_S, len(POINTS), axes)
    noise = noise + _FLICKER_SHARE * log_uniform((count, 1, 1, 1), *_NOISE_RANGE) * torch.randn(noise.shape)
    return _shared(noise) * (_LOG_SIZE_SIGMA * wandering(time_s, _SLOW_MEMORY_S, len(POINTS), 1)).exp()


def _clarity_logit(points: Tensor, time_s: Tensor) -> Tensor:
    """Give the log odds (N, T, P) that the model sees each point clearly."""
    count = len(points)
    logit = torch.where(_among(ARMS + LEGS), _LIMB_LOGIT, _TRUNK_LOGIT) + _PERSON_LOGIT_SIGMA * torch.randn(count, 1, 1)
    noise = _POINT_LOGIT_SIGMA * torch.randn(count, 1, len(POINTS), 1)
    noise = noise + _WANDERING_LOGIT_SIGMA * wandering(time_s, _SLOW_MEMORY_S, len(POINTS), 1)
    return logit + _shared(noise)[..., 0] - uniform((count, 1, 1), *_HIDDEN_LOGIT_RANGE) * _hidden(points)


def _cut_off(points: Tensor, time_s: Tensor) -> Tensor:
    """Mark the points (N, T, P) beyond the picture's edge, or behind something."""
    count = len(points)
    angle = uniform((count, 1, 1), 0, 2 * np.pi) * ~chance((count, 1, 1), _CUT_BELOW_CHANCE)
    line_m = uniform((count, 1, 1), *_CUT_RANGE_M)
    line_m = line_m + _CUT_SIGMA_M * torch.randn(count, 1, 1) * wandering(time_s, _CUT_MEMORY_S, 1)
    beyond = points[..., 0] * angle.sin() + points[..., 1] * angle.cos() > line_m
    return beyond & chance((count, 1, 1), _CUT_OFF_CHANCE)


def _with_failures(
    points: Tensor, logit: Tensor, guessed: Tensor, time_s: Tensor, failing: Tensor
) -> tuple[Tensor, Tensor]:
    """Lose limbs and whole poses at times. Give the points (N, T, P, 3) and their log odds."""
    count, chains = len(points), torch.stack([_among(chain) for chain in _CHAINS]).float()
    unclear = torch.sigmoid(-logit) @ chains.T / chains.sum(1)
    share = failing * (_LOST_LIMB_SHARE + _UNCLEAR_LOST_LIMB_SHARE * unclear)
    lost_limb = episodes(time_s, _SLOW_MEMORY_S, share, len(chains)).float() @ chains > 0
    lost = lost_limb | guessed | episodes(time_s, _FAST_MEMORY_S, failing * _LOST_POSE_SHARE, 1)
    onto_counterpart = lost_limb & (chance((count, 1, len(chains)), _ONTO_COUNTERPART_CHANCE).float() @ chains > 0)
    astray = (points + _LOST_SIGMA_M * _noise(time_s, 3)).where(lost[..., None], points)
    points = points[:, :, swapped_order(POINTS)].where(onto_counterpart[..., None], astray)
    return points, logit - lost * uniform((count, 1, 1), *_LOST_LOGIT_RANGE)


def _confidence(clarity: Tensor, left_out: Tensor, time_s: Tensor) -> Tensor:
    count = len(clarity)
    least = uniform((count, 1, 1), *_LEAST_CONFIDENCE_RANGE)
    confidence = torch.lerp(least, uniform((count, 1, 1), *_GREATEST_CONFIDENCE_RANGE).clamp(max=1), clarity)
    confidence = confidence.where(~chance((count, 1, 1), _CONSTANT_CONFIDENCE_CHANCE), 1)
    gap_share = uniform((count, 1, 1), *_GAP_SHARE_RANGE) * chance((count, 1, 1), _GAP_CHANCE)
    missing = left_out | (confidence < _MIN_CONFIDENCE) | chance((count, 1, len(POINTS)), _MISSING_CHANCE)
    missing = (
        missing | _among(SOLES) & ~chance((count, 1, 1), _FEET_CHANCE) | episodes(time_s, _SLOW_MEMORY_S, gap_share, 1)
    )
    return confidence * ~missing


def _depth_cue(points: Tensor, down_rad: Tensor, time_s: Tensor, failing: Tensor) -> Tensor:
    """Give depths (N, T, P) that are shrunken, noisy, and blind to much of the angle by which the camera looks down."""
    each = (len(points), 1, 1)
    tilt = down_rad[..., None] * uniform(each, *_CUE_TILT_SHARE_RANGE) + _CUE_TILT_SIGMA_RAD * torch.randn(each)
    gain = uniform(each, *_CUE_GAIN_RANGE) * uniform(each, *_CUE_LEG_GAIN_RANGE).where(_among(LEGS), 1)
    sigma_m = torch.where(_among(ARMS + LEGS), _CUE_LIMB_SIGMA_M, _CUE_TRUNK_SIGMA_M) * log_uniform(
        each, *_CUE_NOISE_RANGE
    )
    steady = _shared(torch.randn(len(points), 1, len(POINTS), 1))
    depth = gain * (points[..., 2] - points[..., 1] * tilt) + sigma_m * (_noise(time_s, 1) + steady)[..., 0] / 2**0.5
    depth = depth - depth[..., among_points(HIPS)].mean(-1, keepdim=True)
    depth = (-depth).where(episodes(time_s, _SLOW_MEMORY_S, failing * _CUE_FLIP_SHARE, 1), depth)
    return depth.where(chance(each, _CUE_CHANCE), torch.nan)


def as_estimated(points: Tensor, down_rad: Tensor, time_s: Tensor) -> Estimated:
    """Give what a pose model would report of people whom a camera sees from `down_rad` (N, T) above.

    `points` (N, T, P, 3) holds each keypoint's place in the picture and its depth, in metres from the hips.
    """
    each = (len(points), 1, 1)
    exact = chance(each, _EXACT_CHANCE)
    noise_level = log_uniform(each, *_EXACT_NOISE_RANGE).where(exact, log_uniform(each, *_NOISE_RANGE))
    failing = log_uniform(each, *_FAILING_RANGE) * noise_level
    cut_off, guesses = _cut_off(points, time_s), chance(each, _GUESSED_CHANCE)
    points, logit = _with_failures(points, _clarity_logit(points, time_s), cut_off & guesses, time_s, failing)

    clarity = torch.sigmoid(logit)
    sigma_m = noise_level * (_CLEAR_ERROR_M + _UNCLEAR_ERROR_M * (1 - clarity))
    xy_m = points[..., :2] + sigma_m[..., None] * _noise(time_s, 2)
    xy_m[..., 0] *= uniform(each, *_ASPECT_RANGE)
    confidence, cue = _confidence(clarity, cut_off & ~guesses, time_s), _depth_cue(points, down_rad, time_s, failing)
    reported = torch.cat([xy_m, confidence[..., None], cue[..., None]], -1)
    for keypoints, share in _SWAPPED_SHARES:
        swapped = episodes(time_s, _FAST_MEMORY_S, share * log_uniform(each, *_FAILING_RANGE) * ~exact, 1)
        reported = reported[:, :, swapped_order(keypoints)].where(swapped[..., None], reported)
    return Estimated(reported[..., :2], reported[..., 2], reported[..., 3])
