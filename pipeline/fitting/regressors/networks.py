"""Networks from 2D keypoints to a body: one sees a single frame, the other a second of a track.

Both work in the axes of an upright view aimed at the person, so they need no camera of their own.
"""

from dataclasses import dataclass
from functools import cache

import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional as F

from dynacam.pipeline.files import ASSETS
from dynacam.pipeline.fitting.pose_space import DIMENSIONS
from dynacam.pipeline.skeleton import POINTS, SOLES

FRAME_WEIGHTS, TRACK_WEIGHTS = ASSETS / "frame_regressor.safetensors", ASSETS / "track_regressor.safetensors"
WINDOW_S = (-0.55, -0.35, -0.2, -0.1, 0.0, 0.1, 0.2, 0.35, 0.55)
"""The times, about a row's own, of the frames that the track regressor sees."""
FLOW_SIZE = 3 + DIMENSIONS
"""The flow acts on a turn of the orientation and on the pose code."""

# The shipped weights depend on all of these. A change to any of them needs new training.
_WIDTH, _COUPLING_WIDTH = 512, 96
"""The number of hidden units in a residual block, and in a coupling layer of the flow."""
_FRAME_BLOCKS, _TRACK_BLOCKS, _COUPLINGS = 2, 3, 4
"""The number of residual blocks in each network, and of coupling layers in the flow."""
_MAX_OFFSET, _MAX_TRAVEL = 4, 8
"""Keypoints about their centre, and that centre's travel, are clipped at these multiples of the person's radius."""
_MAX_CUE_M, _CUE_GAIN_PER_M = 1, 3
"""The depth cue is clipped at this distance and multiplied by this gain, which makes it as large as other inputs."""
_LOG_SPREAD_OFFSET = 1
"""Is subtracted from the logarithm of each spread, so that an untrained network starts at 1/e."""


def features(xy: Tensor, confidence: Tensor, offset_s: Tensor, cue_depth_m: Tensor) -> Tensor:
    """Make the input of either network, free of the person's size and place in the image.

    `xy` (N, W, P, 2) lies on the view's image plane, `confidence` (N, W, P) is 0 for a missing point, `offset_s`
    (N, W) is each frame's time from the middle one, and `cue_depth_m` (N, P) is the pose model's own depth in the
    middle frame, or NaN.
    """
    known = confidence > 0
    weight = known[..., None].to(xy.dtype)
    count = weight.sum(2, keepdim=True)
    xy = torch.where(known[..., None], xy, 0)
    centres, present = xy.sum(2, keepdim=True) / count.clamp(min=1), (count > 0).to(xy.dtype)
    local = (xy - centres) * weight
    scale = (local.square().sum((1, 2, 3), keepdim=True) / count.sum(1, keepdim=True).clamp(min=1)).sqrt() + 1e-9
    middle = xy.shape[1] // 2
    mean = (centres * present).sum(1, keepdim=True) / present.sum(1, keepdim=True).clamp(min=1)
    origin = torch.where(present[:, middle : middle + 1] > 0, centres[:, middle : middle + 1], mean)
    travel = ((centres - origin) * present / scale).clamp(-_MAX_TRAVEL, _MAX_TRAVEL)
    cue = _CUE_GAIN_PER_M * cue_depth_m.nan_to_num().clamp(-_MAX_CUE_M, _MAX_CUE_M)
    has_cue = cue_depth_m.isfinite().any(1, keepdim=True).to(xy.dtype)
    parts = [(local / scale).clamp(-_MAX_OFFSET, _MAX_OFFSET), (confidence - 1) / 2, travel, offset_s, cue, has_cue]
    return torch.cat([part.flatten(1) for part in parts], 1)


def _rotation(six: Tensor) -> Tensor:
    """Turn two axes (N, 6) into rotation matrices, by making them orthonormal."""
    x = F.normalize(six[:, :3], dim=1)
    z = F.normalize(torch.linalg.cross(x, six[:, 3:]), dim=1)
    return torch.stack([x, torch.linalg.cross(z, x), z], -1)


@dataclass(frozen=True)
class Guess:
    """A network's estimate of N bodies."""

    R_view_root: Tensor
    code: Tensor
    spread: Tensor
    """(N, 35): the expected error of the orientation, about the view's axes, and of the code."""
    context: Tensor
    """The last hidden layer, which the flow and the gait head read."""


class Regressor(nn.Module):
    """A residual multilayer perceptron from `features` of some frames to the middle frame's body."""

    def __init__(self, frames: int, blocks: int) -> None:
        super().__init__()
        per_frame = 3 * len(POINTS) + 3  # Each point's x, y and confidence, then the travel in x and y, and the time.
        self.entry = nn.Linear(frames * per_frame + len(POINTS) + 1, _WIDTH)
        self.blocks = nn.ModuleList(
            nn.Sequential(nn.LayerNorm(_WIDTH), nn.Linear(_WIDTH, _WIDTH), nn.ReLU(), nn.Linear(_WIDTH, _WIDTH))
            for _ in range(blocks)
        )
        self.norm, self.head = nn.LayerNorm(_WIDTH), nn.Linear(_WIDTH, 6 + DIMENSIONS + FLOW_SIZE)

    def forward(self, inputs: Tensor) -> Guess:
        hidden = self.entry(inputs)
        for block in self.blocks:
            hidden = hidden + block(hidden)
        context = self.norm(hidden.float())
        with torch.autocast("cpu", enabled=False):
            six, code, log_spread = self.head(context).split([6, DIMENSIONS, FLOW_SIZE], 1)
            return Guess(_rotation(six), code, (log_spread - _LOG_SPREAD_OFFSET).exp(), context)


class _Coupling(nn.Module):
    """Shifts half of the values by a function of the others. It keeps volume, and leaves zero at zero."""

    def __init__(self, layer: int) -> None:
        super().__init__()
        self.register_buffer("moved", (torch.arange(FLOW_SIZE) >> (layer // 2) & 1 == layer % 2).float())
        self.condition = nn.Linear(_WIDTH, _COUPLING_WIDTH)
        self.inner = nn.Linear(FLOW_SIZE, _COUPLING_WIDTH, bias=False)
        self.outer = nn.Linear(_COUPLING_WIDTH, FLOW_SIZE, bias=False)
        nn.init.zeros_(self.outer.weight)

    def forward(self, values: Tensor, context: Tensor) -> Tensor:
        moved, condition = self.get_buffer("moved"), self.condition(context)
        return moved * self.outer(F.silu(condition + self.inner(values * (1 - moved))) - F.silu(condition))


class FrameRegressor(Regressor):
    """Sees one frame. It has a conditional normalising flow over bodies, whose latent zero is the guess itself."""

    def __init__(self) -> None:
        super().__init__(frames=1, blocks=_FRAME_BLOCKS)
        self.couplings = nn.ModuleList(_Coupling(layer) for layer in range(_COUPLINGS))
        self.log_scale = nn.Parameter(torch.zeros(FLOW_SIZE))

    def from_latent(self, latent: Tensor, guess: Guess) -> Tensor:
        """Map latents (N, 35) to a turn of the guessed orientation and a change of its code."""
        values = latent * self.log_scale.exp()
        for coupling in self.couplings:
            values = values + coupling(values, guess.context)
        return values * guess.spread

    def to_latent(self, change: Tensor, guess: Guess) -> Tensor:
        """Invert `from_latent`."""
        values = change / guess.spread
        for coupling in reversed(self.couplings):
            values = values - coupling(values, guess.context)
        return values / self.log_scale.exp()


@dataclass(frozen=True)
class Gait:
    """The estimates that need several frames."""

    contact_logit: Tensor
    """(N, 4), per sole point."""
    velocity_m_s: Tensor
    """(N, 3) of the hips, in the view's axes, for a person of the mean shape."""
    up: Tensor
    spread: Tensor
    """(N, 6): the expected error of the velocity and of the up direction."""


_GAIT_SIZES = [len(SOLES), 3, 3, 6]
"""The length of each field of `Gait`."""


class TrackRegressor(Regressor):
    """Sees the frames of `WINDOW_S`, and also estimates the gait."""

    def __init__(self) -> None:
        super().__init__(frames=len(WINDOW_S), blocks=_TRACK_BLOCKS)
        self.gait_head = nn.Linear(_WIDTH, sum(_GAIT_SIZES))

    def gait(self, guess: Guess) -> Gait:
        contact, velocity, up, log_spread = self.gait_head(guess.context).split(_GAIT_SIZES, 1)
        return Gait(contact, velocity, F.normalize(up, dim=1), (log_spread - _LOG_SPREAD_OFFSET).exp())


@cache
def load_frame_regressor() -> FrameRegressor:
    network = FrameRegressor()
    network.load_state_dict(load_file(FRAME_WEIGHTS))
    return network.eval().requires_grad_(False)


@cache
def load_track_regressor() -> TrackRegressor:
    network = TrackRegressor()
    network.load_state_dict(load_file(TRACK_WEIGHTS))
    return network.eval().requires_grad_(False)
