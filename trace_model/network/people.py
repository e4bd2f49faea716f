"""Define the mesh and world heads, which compute feature maps and regress each person's values from them."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from dynacam.pipeline.fitting.pose_space import load_pose_space
from dynacam.pipeline.geometry import rotations
from dynacam.trace_model.canvas import Canvas
from dynacam.trace_model.network.blocks import Block, blocks, mlp
from dynacam.trace_model.settings import Architecture

_REACH_M = (0.42, 0.8)
"""The outermost sampling points lie this far from the hips, across and down."""
_FACING_CAMERA = (1.0, 0.0, 0.0, -1.0, 0.0, 0.0)


class Taps(nn.Module):
    """This module samples feature maps at a person's centre cell, or on a grid that is scaled to the person."""

    grid_m: Tensor

    def __init__(self, design: Architecture) -> None:
        super().__init__()
        self._canvas, self.count = Canvas(design.canvas), design.taps[0] * design.taps[1]
        axes = [torch.linspace(-reach, reach, n) for reach, n in zip(_REACH_M, design.taps, strict=True)]
        self.register_buffer("grid_m", torch.cartesian_prod(*axes), persistent=False)

    def places(self, cell_pixels: Tensor, code: Tensor) -> Tensor:
        """Return each person's sampling points as pixels (M, taps, 2)."""
        if self.count == 1:
            return cell_pixels[:, None]
        hips: Tensor = self._canvas.pixels_of(code, torch)
        return hips[:, None] + self.grid_m * code[:, None, :1] * self._canvas.unit_px

    def forward(self, maps: Tensor, picture: Tensor, pixels: Tensor) -> Tensor:
        """Sample each person's picture at their `pixels`, and return (M, channels × taps)."""
        grid = (2 * pixels + 1) / pixels.new_tensor(self._canvas.size) - 1
        order = torch.arange(len(picture), device=picture.device)
        slot = ((picture[:, None] == picture) & (order[:, None] > order)).sum(1)
        padded = grid.new_zeros(len(maps), int(slot.max()) + 1 if len(slot) else 1, *grid.shape[1:])
        padded[picture, slot] = grid
        return F.grid_sample(maps.float(), padded, align_corners=False)[picture, :, slot].flatten(1)


class MeshHead(nn.Module):
    """This head regresses each person's orientation, pose, shape and refined position."""

    mean_6d: Tensor

    def __init__(self, design: Architecture, taps: int) -> None:
        super().__init__()
        width, hidden = design.head_channels, design.mlp_channels
        self.maps = blocks(design.channels, width, design.blocks["mesh"])
        self.gather: nn.Module = nn.Identity()
        if taps > 1:
            self.gather = nn.Sequential(nn.Linear(taps * width, hidden), nn.LayerNorm(hidden), nn.ReLU(True))
            width = hidden
        self.depth_embedding = nn.Embedding(design.depth_bins, width)
        nn.init.zeros_(self.depth_embedding.weight)
        self.orientation, self.pose = mlp(width, hidden, 6), mlp(width, hidden, 21 * 6)
        self.shape, self.place = mlp(width, hidden, 10), mlp(width + 3, hidden, 3)
        mean = rotations.exp(load_pose_space().mean.reshape(23, 3)[:21])[..., :2].ravel()
        self.register_buffer("mean_6d", torch.tensor([*_FACING_CAMERA, *mean], dtype=torch.float32))

    def forward(self, sampled: Tensor, depth: Tensor, code: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return 6D rotations (M, 22, 6), shapes (M, 10) and refined position codes (M, 3).

        The first rotation is the body's orientation in the frame of the viewing ray.
        """
        feature = self.gather(sampled) + self.depth_embedding(depth)
        turns = torch.cat([self.orientation(feature), self.pose(feature)], 1) + self.mean_6d
        change, scale = 0.3 * self.place(torch.cat([feature, code], 1)), code[:, :1]
        refined = torch.cat([scale * change[:, :1].clamp(-2, 2).exp(), code[:, 1:] + scale * change[:, 1:]], 1)
        return turns.unflatten(1, (22, 6)), self.shape(feature), refined


class WorldHead(nn.Module):
    """This head regresses each person's world velocity, and a correction to their orientation."""

    def __init__(self, design: Architecture, taps: int) -> None:
        super().__init__()
        width = design.head_channels
        self.trunk = blocks(design.channels + 2, width, design.blocks["world"] - 1)
        self.step_maps, self.turn_maps = Block(width, width), Block(width, width)
        self.step = mlp(taps * (width + 2) + 3 + 22 * 6, design.mlp_channels // 2, 3)
        self.turn = mlp(taps * width, design.mlp_channels // 6, 6)

    def maps(self, features: Tensor) -> tuple[Tensor, Tensor]:
        shared = self.trunk(features)
        return self.step_maps(shared), self.turn_maps(shared)

    def velocity(self, sampled: Tensor, flow_m_s: Tensor, turns_6d: Tensor, root: Tensor) -> Tensor:
        """Return velocities (M, 3) in metres per second, in the frame of the viewing ray.

        The pose is an input because it says much about the velocity: walkers go where they face.
        """
        velocity: Tensor = self.step(
            torch.cat([sampled, flow_m_s.clamp(-6, 6), turns_6d.flatten(1), F.normalize(root, dim=1)], 1)
        )
        return velocity
