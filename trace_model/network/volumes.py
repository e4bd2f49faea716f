"""Compose the 3D centre, localisation and motion offset maps, each from a front view and a bird's-eye view."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from dynacam.trace_model.canvas import Canvas, depth_anchors
from dynacam.trace_model.network.blocks import BirdsEye, Block, Block3d, blocks, zeroed
from dynacam.trace_model.settings import Architecture

MAX_PEOPLE = 64
_INITIAL_LOGIT = -4.0
"""The heat maps start training at this logit."""
_TYPICAL_SCALE = 0.3


@dataclass(frozen=True)
class Cells:
    """These are indices into the volumes, one for each person."""

    picture: Tensor
    depth: Tensor
    row: Tensor
    column: Tensor


@dataclass(frozen=True)
class Volume:
    """This three-channel volume is stored as the two views whose sum it is.

    `front` (N, 3, h, w) is repeated at every depth, and `above` (N, 3, D, w) at every height.
    """

    front: Tensor
    above: Tensor

    def patches(self, cells: Cells) -> Tensor:
        """Return the patch (M, 3, 5, 5, 5) around each cell. Only these are read, so the whole is never built."""
        near = torch.arange(-2, 3, device=self.front.device)
        depth, row, column = (
            (index[:, None] + near).clamp(0, size - 1)
            for index, size in zip(
                (cells.depth, cells.row, cells.column), (self.above.shape[2], *self.front.shape[2:]), strict=True
            )
        )
        picture, column = cells.picture[:, None, None], column[:, None]
        front, above = self.front[picture, :, row[..., None], column], self.above[picture, :, depth[..., None], column]
        return (front[:, None] + above[:, :, None]).movedim(-1, 1)


@dataclass(frozen=True)
class Centres:
    """These are the detection head's outputs: centre heat maps as logits, and the localisation volume."""

    front_logit: Tensor
    """(N, h, w)"""
    logit: Tensor
    """(N, D, h, w)"""
    localisation: Volume

    def peaks(self, threshold: float, reach: int) -> tuple[Cells, Tensor]:
        """Find the volume's local maxima above `threshold`, and return their cells and confidences.

        The front view gives each one's confidence, and the volume gives its depth.
        """
        heat = self.logit.sigmoid()
        heat = heat / heat.amax(1, keepdim=True).clamp_min(1e-12) * self.front_logit.sigmoid()[:, None]
        around = F.max_pool2d(heat, 2 * reach + 1, 1, reach)
        around = F.max_pool2d(around.transpose(1, 2), (5, 1), 1, (2, 0)).transpose(1, 2)
        confidence, place = (heat * (heat == around)).flatten(1).topk(MAX_PEOPLE)
        picture, rank = torch.nonzero(confidence > threshold, as_tuple=True)
        return Cells(picture, *torch.unravel_index(place[picture, rank], heat.shape[1:])), confidence[picture, rank]


class Detection(nn.Module):
    """This head finds people's centres in 3D, and gives each a coarse position."""

    anchors: Tensor

    def __init__(self, design: Architecture) -> None:
        super().__init__()
        self._canvas, self._stride = Canvas(design.canvas), design.stride
        self.register_buffer("anchors", torch.tensor(depth_anchors(design.depth_bins)).float(), persistent=False)
        self.front = nn.Sequential(Block(design.channels, design.head_channels), nn.Conv2d(design.head_channels, 7, 1))
        rows = design.canvas[1] // design.stride
        self.above = BirdsEye(design.channels, 7, rows, design.bird_channels, 2, design.depth_bins)
        self.centre_block, self.localisation_block = Block3d(1), Block3d(3)

    def forward(self, features: Tensor) -> Centres:
        front = self.front(features).float()
        heat = front[:, :1] + _INITIAL_LOGIT
        above = self.above(features, torch.cat([heat.detach().sigmoid(), front[:, 1:]], 1))
        volume = heat[:, :, None] + F.logsigmoid(above[:, :1, :, None])
        with torch.autocast(features.device.type, enabled=False):
            volume = self.centre_block(F.pad(volume, (2,) * 6, value=_INITIAL_LOGIT))
        return Centres(heat[:, 0], volume[:, 0], Volume(front[:, 1:4], F.pad(above[:, 1:], (0, 0, 0, 0, 0, 2))))

    def cell_pixels(self, cells: Cells) -> Tensor:
        return (torch.stack([cells.column, cells.row], -1) + 0.5) * self._stride - 0.5

    def locate(self, centres: Centres, cells: Cells) -> Tensor:
        """Read coarse position codes (M, 3) from the localisation volume."""
        offset = self.localisation_block(centres.localisation.patches(cells)).flatten(1)
        px_per_m = _TYPICAL_SCALE * self._canvas.unit_px * offset[:, 0].clamp(-4, 4).exp()
        pixels = self.cell_pixels(cells) + self._stride * offset[:, [2, 1]]
        code: Tensor = self._canvas.code_of(pixels, px_per_m, torch)
        return code


class MotionOffset(nn.Module):
    """This head predicts the volume from which each person's motion since the previous frame is read."""

    def __init__(self, design: Architecture) -> None:
        super().__init__()
        inputs, width = design.channels + 2, design.head_channels
        self.front = nn.Sequential(*blocks(inputs, width, design.blocks["motion"]), zeroed(nn.Conv2d(width, 3, 1)))
        rows = design.canvas[1] // design.stride
        self.above = BirdsEye(inputs, 3, rows, design.bird_channels, 1, design.depth_bins)
        self.block = Block3d(3)

    def forward(self, features: Tensor) -> Volume:
        front = self.front(features).float()
        return Volume(front, self.above(features, front).expand(-1, 3, -1, -1))

    def read(self, volume: Volume, cells: Cells) -> Tensor:
        value: Tensor = self.block(volume.patches(cells)).flatten(1)
        return value
