"""How keypoints enter the networks, and how rotations and spreads leave them.

The shipped weights depend on every number here. A change needs new training.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from dynacam.pipeline.skeleton import POINTS

FRAME_FEATURES = 5 * len(POINTS) + 1
"""Each point's x, y, confidence, presence and depth cue, and whether there is a cue."""
TRACK_FEATURES = FRAME_FEATURES + 6
"""Also the travel in x and y, the growth, the time step, the angular size, and whether that is known."""

_SIZE_FRAMES = 15
"""A person's radius in the picture is a mean over this many frames."""
_MAX_OFFSET = 4
"""Keypoints about their centre are clipped at this multiple of that radius."""
_MAX_CUE_M, _CUE_GAIN_PER_M = 1, 3
"""The depth cue is clipped at this distance and multiplied by this gain, which makes it as large as other inputs."""
_TRAVEL_GAIN_S, _MAX_TRAVEL, _STEP_GAIN_PER_S, _SIZE_GAIN_PER_RAD = 0.3, 6, 10, 5
"""These do the same for the travel in radii per second, the time step and the angular size."""
_LOG_SPREAD_OFFSET = 1
"""Is subtracted from the logarithm of each spread, so that an untrained network starts at 1/e."""


class Sightings(NamedTuple):
    """N sequences of T frames. Each frame has its own upright view, aimed at the person."""

    xy: Tensor
    """(N, T, P, 2), on the view's image plane at distance 1."""
    confidence: Tensor
    """(N, T, P); 0 for a missing point."""
    cue_depth_m: Tensor
    """(N, T, P): the pose model's own depth of each point behind the hips, or NaN."""
    previous_axis_xy: Tensor
    """(N, T, 2): where the axis of the previous frame's view meets this one's image plane, at the person's distance."""
    camera_growth: Tensor
    """(N, T): the logarithm of the factor by which the camera's own known travel has enlarged the person since then."""
    step_s: Tensor
    """(N, T): the time since the previous frame."""
    lens_known: Tensor
    """(N,): whether angles can be trusted, so that the person's size says how strong the perspective is."""
    exists: Tensor
    """(N, T): false for the padding of a shorter sequence."""


def _centred(xy: Tensor, confidence: Tensor) -> tuple[Tensor, Tensor]:
    """Give the centre (..., 1, 2) of the known points, and those points about it. The others are zero."""
    known = (confidence > 0)[..., None]
    centre = torch.where(known, xy, 0).sum(-2, keepdim=True) / known.sum(-2, keepdim=True).clamp(min=1)
    return centre, torch.where(known, xy - centre, 0)


def _of_each_frame(offsets: Tensor, confidence: Tensor, cue_depth_m: Tensor) -> list[Tensor]:
    known = confidence > 0
    cue = _CUE_GAIN_PER_M * cue_depth_m.nan_to_num().clamp(-_MAX_CUE_M, _MAX_CUE_M) * known
    has_cue = (cue_depth_m.isfinite() & known).any(-1, keepdim=True)
    return [offsets.clamp(-_MAX_OFFSET, _MAX_OFFSET).flatten(-2), confidence - 1, ~known, cue, has_cue]


def frame_features(xy: Tensor, confidence: Tensor, cue_depth_m: Tensor) -> Tensor:
    """Describe N single frames, free of the person's size and place. The arguments are as in `Sightings`."""
    offsets = _centred(xy, confidence)[1]
    radius = (offsets.square().sum((1, 2)) / (confidence > 0).sum(1).clamp(min=1)).sqrt() + 1e-9
    return torch.cat(_of_each_frame(offsets / radius[:, None, None], confidence, cue_depth_m), -1)


def track_features(seen: Sightings) -> Tensor:
    """Describe every frame of N sequences, and how the person moved since the frame before."""

    def nearby(values: Tensor) -> Tensor:
        return F.avg_pool1d(values, _SIZE_FRAMES, stride=1, padding=_SIZE_FRAMES // 2)

    confidence = seen.confidence * seen.exists[..., None]
    (centre, offsets), count = _centred(seen.xy, confidence), (confidence > 0).sum(-1).float()
    radius = (nearby(offsets.square().sum((2, 3))) / (nearby(count) + 1e-9)).sqrt()[..., None] + 1e-9

    follows = (count > 0) & F.pad(count > 0, (1, -1))
    per_s = (follows / seen.step_s)[..., None]
    travel = (centre - centre.roll(1, 1))[:, :, 0] - seen.previous_axis_xy
    growth = (radius / radius.roll(1, 1)).log() - seen.camera_growth[..., None]
    motion = torch.cat([_TRAVEL_GAIN_S * travel / radius, growth], -1) * per_s
    lens_known = seen.lens_known[:, None, None].expand_as(radius)
    parts = [
        *_of_each_frame(offsets / radius[..., None], confidence, seen.cue_depth_m),
        motion.clamp(-_MAX_TRAVEL, _MAX_TRAVEL),
        (_STEP_GAIN_PER_S * seen.step_s[..., None]).clamp(max=_MAX_TRAVEL),
        _SIZE_GAIN_PER_RAD * radius * lens_known,
        lens_known,
    ]
    return torch.cat(parts, -1)


def rotation_from_axes(six: Tensor) -> Tensor:
    """Turn two axes (..., 6) into rotation matrices, by making them orthonormal."""
    x = F.normalize(six[..., :3], dim=-1)
    z = F.normalize(torch.linalg.cross(x, six[..., 3:]), dim=-1)
    return torch.stack([x, torch.linalg.cross(z, x), z], -1)


def spread_from_log(log_spread: Tensor) -> Tensor:
    """Turn a network's raw output into an expected absolute error."""
    return (log_spread - _LOG_SPREAD_OFFSET).exp()
