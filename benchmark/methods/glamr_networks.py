"""Define GLAMR's two conditional VAEs, re-implemented at half the published widths and 15 frames per second."""

from functools import cache
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from dynacam.pipeline.body import kinematics
from dynacam.pipeline.body.model import load_body
from dynacam.pipeline.geometry import rotations

WEIGHTS = Path(__file__).parents[1] / "assets" / "glamr.safetensors"
RATE_HZ = 15
PAST, CURRENT, FUTURE = 10, 30, 10
WINDOW = PAST + CURRENT + FUTURE
_WIDTH, _LATENT = 128, 64


def local_joints(pose: np.ndarray) -> np.ndarray:
    """Return joints 1 to 23 (..., 69) of a mean-shaped body that faces +z, from their rotations (..., 23, 3)."""
    R = rotations.exp(np.pad(pose.reshape(-1, 23, 3), ((0, 0), (1, 0), (0, 0))))
    return np.asarray(kinematics.forward(R, load_body().joint_basis[..., 0])[1][:, 1:].reshape(*pose.shape[:-2], 69))


class _Latent(nn.Module):
    """This module adds one latent code to a whole sequence.

    The code's prior comes from the context. In training, its posterior also sees the answer.
    """

    def __init__(self, answer: int) -> None:
        super().__init__()
        self.prior, self.posterior = nn.Linear(_WIDTH, 2 * _LATENT), nn.Linear(_WIDTH, 2 * _LATENT)
        self.mix = nn.Sequential(nn.Linear(_WIDTH + answer, _WIDTH), nn.GELU())
        self.out = nn.Linear(_LATENT, _WIDTH)

    def forward(self, context: Tensor, answer: Tensor | None) -> tuple[Tensor, Tensor]:
        """Return the context with the code added, and the KL divergence.

        Without an answer, the code is the prior's mean.
        """
        mean, log_spread = self.prior(context.mean(1)).chunk(2, -1)
        if answer is None:
            return context + self.out(mean)[:, None], mean.new_zeros(())
        own, own_log_spread = self.posterior(self.mix(torch.cat([context, answer], -1)).mean(1)).chunk(2, -1)
        prior, posterior = (
            torch.distributions.Normal(m, s.exp()) for m, s in ((mean, log_spread), (own, own_log_spread))
        )
        # Half of each batch gets the prior's mean, which is what inference uses.
        code = torch.where(torch.arange(len(own))[:, None] % 2 == 0, posterior.rsample(), mean)
        return context + self.out(code)[:, None], torch.distributions.kl_divergence(posterior, prior).sum(1).mean()


def _transformer() -> nn.Module:
    layer = nn.TransformerEncoderLayer(_WIDTH, 4, 2 * _WIDTH, 0.0, batch_first=True, norm_first=True)
    return nn.TransformerEncoder(layer, 2, enable_nested_tensor=False)


class Infiller(nn.Module):
    """This transformer VAE fills in the poses of frames in which a person was not seen."""

    def __init__(self) -> None:
        super().__init__()
        self.entry, self.time = nn.Linear(70, _WIDTH), nn.Parameter(0.1 * torch.randn(WINDOW, _WIDTH))
        self.encoder, self.latent, self.decoder = _transformer(), _Latent(69), _transformer()
        self.exit = nn.Linear(_WIDTH, 69)
        nn.init.zeros_(self.exit.weight)

    def forward(self, pose: Tensor, seen: Tensor, answer: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Return the completed poses and the KL divergence.

        `pose` (B, WINDOW, 69) must already be interpolated where it is not `seen` (B, WINDOW).
        """
        context = self.encoder(self.entry(torch.cat([pose, seen[..., None].to(pose)], -1)) + self.time)
        context, divergence = self.latent(context, answer)
        return pose + self.exit(self.decoder(context)), divergence


class Trajectory(nn.Module):
    """This LSTM VAE predicts a person's trajectory from their local joints, as 11 values for each frame.

    They are the step in the heading's frame (2, in metres per second), the height, the orientation without heading (6),
    and the change of heading (its cosine, and its sine times a third of the frame rate).
    """

    def __init__(self) -> None:
        super().__init__()
        self.entry = nn.Sequential(nn.Linear(2 * 69, 2 * _WIDTH), nn.GELU(), nn.Linear(2 * _WIDTH, _WIDTH))
        self.encoder, self.latent = nn.LSTM(_WIDTH, _WIDTH // 2, 2, batch_first=True, bidirectional=True), _Latent(11)
        self.exit = nn.Sequential(nn.Linear(_WIDTH, 2 * _WIDTH), nn.GELU(), nn.Linear(2 * _WIDTH, 11))

    def forward(self, joints: Tensor, answer: Tensor | None = None) -> tuple[Tensor, Tensor]:
        entered = self.entry(torch.cat([3 * joints, 15 * joints.diff(dim=1, prepend=joints[:, :1])], -1))
        context, divergence = self.latent(entered + self.encoder(entered)[0], answer)
        return self.exit(context), divergence


def heading_of(R_world_body: np.ndarray) -> np.ndarray:
    """Return the angle about y, in radians, whose removal brings a rotation closest to the identity."""
    return np.asarray(
        np.arctan2(R_world_body[..., 0, 2] - R_world_body[..., 2, 0], R_world_body[..., 0, 0] + R_world_body[..., 2, 2])
    )


def trajectory_values(root_m: np.ndarray, orientation: np.ndarray) -> np.ndarray:
    """Compute the values (T, 11) that `Trajectory` predicts, from a motion in a y-up world."""
    R = rotations.exp(orientation)
    heading = np.unwrap(heading_of(R))
    R_heading_world, turn = rotations.exp(np.outer(-heading, [0, 1, 0])), np.gradient(heading)
    step = rotations.rotate(R_heading_world, np.gradient(root_m, axis=0))[:, ::2] * RATE_HZ
    return np.column_stack(
        [step, root_m[:, 1], (R_heading_world @ R)[..., :2].reshape(-1, 6), np.cos(turn), np.sin(turn) * RATE_HZ / 3]
    )


def networks() -> nn.ModuleDict:
    return nn.ModuleDict({"infiller": Infiller(), "trajectory": Trajectory()})


@cache
def trained() -> nn.ModuleDict:
    """Load both networks with their shipped weights."""
    both = networks()
    both.load_state_dict(load_file(WEIGHTS))
    return both.eval().requires_grad_(False)
