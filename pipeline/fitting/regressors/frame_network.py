"""The network from one frame's 2D keypoints to a body, which the paper's fitters start from.

It works in the axes of an upright view aimed at the person, so it needs no camera of its own.
"""

from dataclasses import dataclass
from functools import cache

import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional as F

from dynacam.pipeline.files import ASSETS
from dynacam.pipeline.fitting.pose_space import DIMENSIONS
from dynacam.pipeline.fitting.regressors.encoding import FRAME_FEATURES, rotation_from_axes, spread_from_log

FRAME_WEIGHTS = ASSETS / "frame_regressor.safetensors"
FLOW_SIZE = 3 + DIMENSIONS
"""The flow acts on a turn of the orientation and on the pose code."""

# The shipped weights depend on all of these. A change to any of them needs new training.
_WIDTH, _COUPLING_WIDTH = 512, 96
"""The number of hidden units in a residual block, and in a coupling layer of the flow."""
_BLOCKS, _COUPLINGS = 2, 4
"""The number of residual blocks, and of coupling layers in the flow."""


@dataclass(frozen=True)
class Guess:
    """A network's estimate of N bodies."""

    R_view_root: Tensor
    code: Tensor
    spread: Tensor
    """(N, 35): the expected error of the orientation, about the view's axes, and of the code."""
    context: Tensor
    """The last hidden layer, which the flow reads."""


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


class FrameRegressor(nn.Module):
    """A residual multilayer perceptron, with a normalising flow over bodies whose latent zero is the guess itself."""

    def __init__(self) -> None:
        super().__init__()
        self.entry = nn.Linear(FRAME_FEATURES, _WIDTH)
        self.blocks = nn.ModuleList(
            nn.Sequential(nn.LayerNorm(_WIDTH), nn.Linear(_WIDTH, _WIDTH), nn.ReLU(), nn.Linear(_WIDTH, _WIDTH))
            for _ in range(_BLOCKS)
        )
        self.norm, self.head = nn.LayerNorm(_WIDTH), nn.Linear(_WIDTH, 6 + DIMENSIONS + FLOW_SIZE)
        self.couplings = nn.ModuleList(_Coupling(layer) for layer in range(_COUPLINGS))
        self.log_scale = nn.Parameter(torch.zeros(FLOW_SIZE))

    def forward(self, inputs: Tensor) -> Guess:
        """Estimate N bodies from their `frame_features`."""
        hidden = self.entry(inputs)
        for block in self.blocks:
            hidden = hidden + block(hidden)
        context = self.norm(hidden.float())
        with torch.autocast(context.device.type, enabled=False):
            six, code, log_spread = self.head(context).split([6, DIMENSIONS, FLOW_SIZE], 1)
            return Guess(rotation_from_axes(six), code, spread_from_log(log_spread), context)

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


@cache
def load_frame_regressor() -> FrameRegressor:
    network = FrameRegressor()
    network.load_state_dict(load_file(FRAME_WEIGHTS))
    return network.eval().requires_grad_(False)
