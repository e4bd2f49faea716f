"""The network from a track's 2D keypoints to a body in every frame, with the error that it expects of each estimate.

It is a stack of dilated convolutions over time, so it takes a track of any length. Every estimate is in the axes of
its frame's view.
"""

from dataclasses import dataclass
from functools import cache

import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional as F

from dynacam.pipeline.files import ASSETS
from dynacam.pipeline.fitting.bones import BONES
from dynacam.pipeline.fitting.pose_space import DIMENSIONS
from dynacam.pipeline.fitting.regressors.encoding import (
    TRACK_FEATURES,
    Sightings,
    rotation_from_axes,
    spread_from_log,
    track_features,
)
from dynacam.pipeline.skeleton import POINTS, SOLES

TRACK_WEIGHTS = ASSETS / "track_regressor.safetensors"
USUAL_STEP_S = 1 / 15
"""The network is trained on frames that are about this far apart, or further."""

# The shipped weights depend on all of these. A change to any of them needs new training.
_WIDTH, _GATE_WIDTH = 224, 256
"""The number of values that describe a frame, and the number of gated units in a block."""
_DILATIONS = (1, 2, 4, 1, 8, 2, 1)
"""Each block mixes a frame with the two that lie this many frames before and after it."""
_POINT_UNIT_M, _SPREAD_UNIT_M = 0.3, 0.1
"""Points and their spreads are predicted in these units, which makes them as large as the other outputs."""
_ESTIMATE_SIZES = [6, DIMENSIONS, 3 * len(POINTS), len(SOLES), 3, 3]
_SPREAD_SIZES = [3, DIMENSIONS, 3 * len(BONES), 3, 3, len(POINTS)]


@dataclass(frozen=True)
class TrackGuess:
    """Estimates for N sequences of T frames, for a person of the mean stature. A spread is a mean absolute error."""

    R_view_root: Tensor
    orientation_spread_rad: Tensor
    """(N, T, 3), about the view's axes."""
    code: Tensor
    code_spread: Tensor
    points: Tensor
    """(N, T, P, 3): the keypoints about the hips, with the person's own proportions."""
    bone_spread_m: Tensor
    """(N, T, B, 3), of the bones between those points."""
    contact_logit: Tensor
    """(N, T, 4), for each sole point."""
    velocity_m_s: Tensor
    velocity_spread_m_s: Tensor
    up: Tensor
    up_spread: Tensor
    keypoint_spread_m: Tensor
    """(N, T, P): how far each observed keypoint is expected to be wrong along an image axis, in metres on the body."""


class _Block(nn.Module):
    """Mixes each value with the same value in two other frames, and then the values of a frame with each other."""

    def __init__(self, dilation: int) -> None:
        super().__init__()
        self._dilation = dilation
        self.norm = nn.LayerNorm(_WIDTH)
        self.neighbours = nn.Parameter(torch.randn(3, _WIDTH) / 2)
        self.inner, self.outer = nn.Linear(_WIDTH, 2 * _GATE_WIDTH), nn.Linear(_GATE_WIDTH, _WIDTH)
        nn.init.zeros_(self.outer.weight)

    def forward(self, hidden: Tensor, exists: Tensor) -> Tensor:
        now, reach = self.norm(hidden) * exists[..., None], self._dilation
        padded, (before, own, after) = F.pad(now, (0, 0, reach, reach)), self.neighbours
        gate, value = self.inner(before * padded[:, : -2 * reach] + own * now + after * padded[:, 2 * reach :]).chunk(
            2, -1
        )
        return hidden + self.outer(F.silu(gate) * value)


class TrackRegressor(nn.Module):
    """Sees over a second before and after each frame."""

    def __init__(self) -> None:
        super().__init__()
        self.entry = nn.Linear(TRACK_FEATURES, _WIDTH)
        self.blocks = nn.ModuleList(_Block(dilation) for dilation in _DILATIONS)
        self.norm, self.head = nn.LayerNorm(_WIDTH), nn.Linear(_WIDTH, sum(_ESTIMATE_SIZES + _SPREAD_SIZES))

    def forward(self, seen: Sightings) -> TrackGuess:
        hidden = self.entry(track_features(seen)).float()
        for block in self.blocks:
            hidden = block(hidden, seen.exists)
        with torch.autocast(hidden.device.type, enabled=False):
            estimates, spreads = self.head(self.norm(hidden)).split([sum(_ESTIMATE_SIZES), sum(_SPREAD_SIZES)], -1)
            six, code, points, contact, velocity, up = estimates.split(_ESTIMATE_SIZES, -1)
            of_turn, of_code, of_bones, of_velocity, of_up, of_keypoints = spread_from_log(spreads).split(
                _SPREAD_SIZES, -1
            )
            return TrackGuess(
                R_view_root=rotation_from_axes(six),
                orientation_spread_rad=of_turn,
                code=code,
                code_spread=of_code,
                points=_POINT_UNIT_M * points.unflatten(-1, (-1, 3)),
                bone_spread_m=_SPREAD_UNIT_M * of_bones.unflatten(-1, (-1, 3)),
                contact_logit=contact,
                velocity_m_s=velocity,
                velocity_spread_m_s=of_velocity,
                up=F.normalize(up, dim=-1),
                up_spread=of_up,
                keypoint_spread_m=_SPREAD_UNIT_M * of_keypoints,
            )


@cache
def load_track_regressor() -> TrackRegressor:
    network = TrackRegressor()
    network.load_state_dict(load_file(TRACK_WEIGHTS))
    return network.eval().requires_grad_(False)
