"""Propagate image features over time."""

import torch
from torch import Tensor, nn
from torchvision.ops import DeformConv2d

from dynacam.trace_model.network.blocks import blocks, zeroed
from dynacam.trace_model.settings import Architecture

_WIDTH = 32


class _ConvGru(nn.Module):
    def __init__(self, inputs: int) -> None:
        super().__init__()
        self.gates = nn.Conv2d(inputs + _WIDTH, 2 * _WIDTH, 3, padding=1)
        self.candidate = nn.Conv2d(inputs + _WIDTH, _WIDTH, 3, padding=1)

    def forward(self, x: Tensor, state: Tensor) -> Tensor:
        update, reset = self.gates(torch.cat([x, state], 1)).sigmoid().chunk(2, 1)
        mixed: Tensor = state + update * (self.candidate(torch.cat([x, reset * state], 1)).tanh() - state)
        return mixed


class Propagation(nn.Module):
    """This module computes F + ConvGRU(F) + a deformable convolution steered by the change in the features F."""

    def __init__(self, design: Architecture) -> None:
        super().__init__()
        self.narrow = nn.Identity() if design.channels == _WIDTH else nn.Conv2d(design.channels, _WIDTH, 1)
        self.layers = nn.ModuleList([_ConvGru(_WIDTH), _ConvGru(_WIDTH)])
        last = zeroed(nn.Conv2d(_WIDTH, 18 * design.offset_groups, 3, padding=1))
        self.offsets = nn.Sequential(*blocks(_WIDTH, _WIDTH, design.blocks["offset"]), last)
        self.deform = DeformConv2d(design.deform_channels, _WIDTH, 3, padding=1)
        self.widen = zeroed(nn.Conv2d(_WIDTH, design.channels, 1))

    def _step(self, x: Tensor, states: list[Tensor]) -> list[Tensor]:
        return [x := layer(x, state) for layer, state in zip(self.layers, states, strict=True)]

    def forward(self, features: Tensor, batch: int, carried: list[Tensor]) -> Tensor:
        """Propagate `features`, which hold `batch` runs of frames one after another.

        `carried` is the recurrent state. It is empty at a video's start, and is updated in place.
        """
        narrow = self.narrow(features)
        frames = narrow.unflatten(0, (batch, -1)).unbind(1)
        previous, *states = carried or [frames[0], *self._step(frames[0], [torch.zeros_like(frames[0])] * 2)]
        recurrent = []
        for frame in frames:
            states = self._step(frame, states)
            recurrent.append(states[-1])
        carried[:] = frames[-1], *states
        offsets = self.offsets(narrow - torch.stack([previous, *frames[:-1]], 1).flatten(0, 1))
        deformed = self.deform(narrow[:, : self.deform.in_channels].float(), offsets.float())
        propagated: Tensor = features + self.widen(torch.stack(recurrent, 1).flatten(0, 1) + deformed)
        return propagated
