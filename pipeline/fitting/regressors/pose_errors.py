"""Simulate the errors of a 2D pose model, for training. A chance is a probability, and a range is sampled uniformly."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from dynacam.pipeline.fitting.evidence import expected_error_m
from dynacam.pipeline.fitting.sides import swapped_order
from dynacam.pipeline.fitting.trust import MIN_CONFIDENCE
from dynacam.pipeline.skeleton import ARMS, LEGS, POINTS, SOLES, among_points

_DIFFICULTY = torch.tensor([2.0 if k in (*ARMS, *LEGS) else 0.7 for k in POINTS])
"""Multiplies each point's errors and their chances: arms and legs are harder than trunk and head."""

_LOGIT_MEAN = 3.6
"""The mean log odds of an easy point's confidence."""
_PERSON_LOGIT_SIGMA, _POINT_LOGIT_SIGMA, _FRAME_LOGIT_SIGMA = 0.9, 0.9, 0.6
"""Those log odds vary by this much between people, fall by about this much for a point, and flicker by this much."""

_LOG_NOISE_RANGE = (-0.7, 0.6)
"""The range of the logarithm of a sample's noise level, which multiplies the expected error."""
_STEADY_SHARE, _FLICKER_SHARE = 0.45, 0.55
"""The sizes of the error that stays through a window and of the one that changes, over the expected error."""
_GROSS_CHANCE, _GROSS_STEADY_GAIN, _GROSS_FLICKER_GAIN = 0.01, 5, 6
"""Either kind of error is gross this often, and then grows by that many times its size."""
_WIDTH_RANGE = (0.95, 1.05)
"""The picture is stretched sideways by such a factor."""

_SWAPS = torch.tensor([swapped_order(part) for part in ([], LEGS, ARMS, POINTS)])
_SWAP_SHARES = torch.tensor([0.0, 0.65, 0.1, 0.25])
"""A swap of left and right affects nothing, the legs, the arms or everything this often."""
_FRAME_SWAP_CHANCE = 0.03
"""A single frame is swapped this often, at a noise level of one."""
_LASTING_SWAP_CHANCE, _LONE_FRAME_SWAP_CHANCE = 0.1, 0.03
"""A run of frames is swapped this often in a window of several frames, and in a window of one."""
_SWAP_REACH_RANGE_FRAMES = (0.6, 5)
"""Such a run reaches this far to either side of its middle."""

_MISSING_CHANCE = 0.01
"""A point is missing from a whole window this often."""
_FEET_CHANCE = 0.65
"""The pose model gives toes and heels this often."""
_CUT_OFF_CHANCE, _CUT_BELOW_CHANCE, _CUT_RANGE_M = 0.1, 0.6, (-0.1, 0.8)
"""A line hides part of the person this often. It is horizontal that often, and lies at such a distance."""
_GAP_CHANCE, _GAP_REACH_RANGE_FRAMES, _GAP_MARGIN_FRAMES = 0.2, (0, 3.5), 2
"""A run of frames is missing this often. It has such a reach, and its middle may be that far outside the window."""

_CUE_CHANCE, _CUE_FLIP_CHANCE = 0.55, 0.04
"""The pose model gives depths this often, and then has them back to front that often."""
_CUE_TILT_SHARE_RANGE, _CUE_TILT_SIGMA_RAD = (0, 1.1), 0.17
"""The depths miss such a share of the camera's pitch, and are tilted by noise of this size."""
_CUE_GAIN_RANGE, _CUE_LEG_GAIN_RANGE = (0.7, 1.1), (0.3, 1.0)
"""All depths are multiplied by the first, and those of the legs also by the second."""
_CUE_SIGMA_RANGE_M, _CUE_LEG_SIGMA_M = (0.025, 0.07), 0.1
"""Each depth has noise of such a size, and the legs share an offset of that size."""


class Estimated(NamedTuple):
    xy: Tensor
    confidence: Tensor
    """(N, W, P); 0 for a missing point."""
    order: Tensor
    """(N, W, P): which true point each estimated one is."""


def uniform(shape: int | tuple[int, ...], low: float, high: float) -> Tensor:
    return low + (high - low) * torch.rand(shape)


def chance(shape: int | tuple[int, ...], probability: float | Tensor) -> Tensor:
    return torch.rand(shape) < probability


def _confidence(count: int, frames: int) -> Tensor:
    person = _PERSON_LOGIT_SIGMA * torch.randn(count, 1, 1)
    point = _DIFFICULTY * _POINT_LOGIT_SIGMA * torch.randn(count, 1, len(POINTS)).abs()
    return torch.sigmoid(_LOGIT_MEAN + person - point + _FRAME_LOGIT_SIGMA * torch.randn(count, frames, len(POINTS)))


def _noisy(xy: Tensor, confidence: Tensor, noise_level: Tensor) -> Tensor:
    count, frames, points = confidence.shape
    steady = torch.randn(count, 1, points, 2)
    steady *= 1 + _GROSS_STEADY_GAIN * chance((count, 1, points, 1), _GROSS_CHANCE * _DIFFICULTY[:, None])
    gross = chance((count, frames, points), _GROSS_CHANCE * noise_level * _DIFFICULTY)[..., None]
    noise = _STEADY_SHARE * steady + _FLICKER_SHARE * torch.randn(xy.shape) * (1 + _GROSS_FLICKER_GAIN * gross)
    stretch = torch.cat([uniform((count, 1, 1, 1), *_WIDTH_RANGE), torch.ones(count, 1, 1, 1)], -1)
    return (xy + (noise_level * expected_error_m(confidence))[..., None] * noise) * stretch


def _swapped_orders(count: int, frames: int, noise_level: Tensor) -> Tensor:
    """Swap sides in single frames, and in runs of frames."""

    def swaps(columns: int) -> Tensor:
        return torch.multinomial(_SWAP_SHARES, count * columns, replacement=True).view(count, columns)

    from_middle = (torch.arange(frames) - uniform((count, 1), 0, frames - 1)).abs()
    in_run = from_middle < uniform((count, 1), *_SWAP_REACH_RANGE_FRAMES)
    in_run &= chance((count, 1), _LASTING_SWAP_CHANCE if frames > 1 else _LONE_FRAME_SWAP_CHANCE)
    lasting = torch.where(in_run, swaps(1), 0)
    single = chance((count, frames), _FRAME_SWAP_CHANCE * noise_level[..., 0] ** 2)
    return _SWAPS[torch.where(single, swaps(frames), lasting)]


def _known(xy: Tensor, confidence: Tensor) -> Tensor:
    """Choose the points that the pose model reports."""
    count, frames, points = confidence.shape
    known = (confidence > MIN_CONFIDENCE) & ~chance((count, 1, points), _MISSING_CHANCE * _DIFFICULTY)
    known[..., among_points(SOLES)] &= chance((count, 1, 1), _FEET_CHANCE)
    # The image's edge, or something in front, hides all that lies beyond a line.
    angle = torch.where(chance(count, _CUT_BELOW_CHANCE), 0.0, uniform(count, 0, 2 * np.pi))[:, None, None]
    beyond = xy[..., 0] * angle.sin() + xy[..., 1] * angle.cos() > uniform((count, 1, 1), *_CUT_RANGE_M)
    known &= ~(beyond & chance((count, 1, 1), _CUT_OFF_CHANCE))
    if frames > 1:
        middle = uniform((count, 1), -_GAP_MARGIN_FRAMES, frames - 1 + _GAP_MARGIN_FRAMES)
        gap = (torch.arange(frames) - middle).abs() < uniform((count, 1), *_GAP_REACH_RANGE_FRAMES)
        known &= ~(gap & chance((count, 1), _GAP_CHANCE))[..., None]
    return known


def as_estimated(xy: Tensor) -> Estimated:
    """Add noise, gross errors, left-right swaps and missing points to keypoints (N, W, P, 2) in metres."""
    count, frames = xy.shape[:2]
    confidence = _confidence(count, frames)
    noise_level = uniform((count, 1, 1), *_LOG_NOISE_RANGE).exp()
    xy = _noisy(xy, confidence, noise_level)
    order = _swapped_orders(count, frames, noise_level)
    confidence = confidence * _known(xy, confidence)
    return Estimated(xy.gather(2, order[..., None].expand_as(xy)), confidence.gather(2, order), order)


def as_depth_cue(points: Tensor, down_rad: Tensor) -> Tensor:
    """Give the depths (N, P) that BlazePose would report for points (N, P, 3) in a view, or NaN.

    They are shrunken, noisy, worst for the legs, and blind to much of the angle by which the camera looks down.
    """
    count, legs = len(points), torch.tensor([k in LEGS for k in POINTS])
    tilt = down_rad * uniform(count, *_CUE_TILT_SHARE_RANGE) + _CUE_TILT_SIGMA_RAD * torch.randn(count)
    depth = (points[..., 2] - points[..., 1] * tilt[:, None]) * uniform((count, 1), *_CUE_GAIN_RANGE)
    depth = depth * torch.where(legs, uniform((count, 1), *_CUE_LEG_GAIN_RANGE), 1)
    depth = depth + uniform((count, 1), *_CUE_SIGMA_RANGE_M) * _DIFFICULTY * torch.randn(depth.shape)
    depth = depth + _CUE_LEG_SIGMA_M * torch.randn(count, 1) * legs
    given = chance((count, 1), _CUE_CHANCE)
    return torch.where(given, torch.where(chance((count, 1), _CUE_FLIP_CHANCE), -depth, depth), torch.nan)
