"""Networks from 2D keypoints to a body: one sees a single frame, the other a second of a track.

Both work in the axes of an upright view aimed at the person, so they need no camera of their own.
"""

from collections.abc import Iterator
from contextlib import contextmanager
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
FLOW_SIZE = 3 + DIMENSIONS
_WIDTH = 512


def features(xy: Tensor, confidence: Tensor, offset_s: Tensor, cue_depth_m: Tensor) -> Tensor:
    """The input of either network, free of the person's size and place in the image.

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
    travel = ((centres - origin) * present / scale).clamp(-8, 8)
    cue = [3 * cue_depth_m.nan_to_num().clamp(-1, 1), cue_depth_m.isfinite().any(1, keepdim=True).to(xy.dtype)]
    parts = [(local / scale).clamp(-4, 4), (confidence - 1) / 2, travel, offset_s, *cue]
    return torch.cat([part.flatten(1) for part in parts], 1)


def _rotation(six: Tensor) -> Tensor:
    x = F.normalize(six[:, :3], dim=1)
    z = F.normalize(torch.linalg.cross(x, six[:, 3:]), dim=1)
    return torch.stack([x, torch.linalg.cross(z, x), z], -1)


@dataclass(frozen=True)
class Guess:
    R_view_root: Tensor
    code: Tensor
    spread: Tensor
    """(N, 35): the expected error of the orientation, about the view's axes, and of the code."""
    context: Tensor


class Regressor(nn.Module):
    def __init__(self, frames: int, blocks: int) -> None:
        super().__init__()
        self.entry = nn.Linear(frames * (3 * len(POINTS) + 3) + len(POINTS) + 1, _WIDTH)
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
            return Guess(_rotation(six), code, (log_spread - 1).exp(), context)


class _Coupling(nn.Module):
    """Shifts half of the values by a function of the others. It keeps volume, and leaves zero at zero."""

    def __init__(self, layer: int) -> None:
        super().__init__()
        self.register_buffer("moved", (torch.arange(FLOW_SIZE) >> (layer // 2) & 1 == layer % 2).float())
        self.condition, self.inner = nn.Linear(_WIDTH, 96), nn.Linear(FLOW_SIZE, 96, bias=False)
        self.outer = nn.Linear(96, FLOW_SIZE, bias=False)
        nn.init.zeros_(self.outer.weight)

    def forward(self, values: Tensor, context: Tensor) -> Tensor:
        moved, condition = self.get_buffer("moved"), self.condition(context)
        return moved * self.outer(F.silu(condition + self.inner(values * (1 - moved))) - F.silu(condition))


class FrameRegressor(Regressor):
    """With a conditional normalising flow over orientation and pose, whose latent zero is the guess itself."""

    def __init__(self) -> None:
        super().__init__(frames=1, blocks=2)
        self.couplings = nn.ModuleList(_Coupling(layer) for layer in range(4))
        self.log_scale = nn.Parameter(torch.zeros(FLOW_SIZE))

    def from_latent(self, latent: Tensor, guess: Guess) -> Tensor:
        """(N, 35): a turn of the guessed orientation, and a change of its code."""
        values = latent * self.log_scale.exp()
        for coupling in self.couplings:
            values = values + coupling(values, guess.context)
        return values * guess.spread

    def to_latent(self, change: Tensor, guess: Guess) -> Tensor:
        values = change / guess.spread
        for coupling in reversed(self.couplings):
            values = values - coupling(values, guess.context)
        return values / self.log_scale.exp()


@dataclass(frozen=True)
class Gait:
    """What only a moving track shows."""

    contact_logit: Tensor
    """(N, 4), per sole point."""
    velocity_m_s: Tensor
    """(N, 3) of the hips, in the view's axes, for a person of the mean shape."""
    up: Tensor
    spread: Tensor
    """(N, 6): the expected error of the velocity and of the up direction."""


class TrackRegressor(Regressor):
    def __init__(self) -> None:
        super().__init__(frames=len(WINDOW_S), blocks=3)
        self.gait_head = nn.Linear(_WIDTH, len(SOLES) + 12)

    def gait(self, guess: Guess) -> Gait:
        contact, velocity, up, log_spread = self.gait_head(guess.context).split([len(SOLES), 3, 3, 6], 1)
        return Gait(contact, velocity, F.normalize(up, dim=1), (log_spread - 1).exp())


@contextmanager
def one_thread() -> Iterator[None]:
    """Sums that are split among threads round differently, and labels must not depend on the number of workers."""
    usual = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(usual)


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
