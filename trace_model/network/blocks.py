"""Define the layers that the heads share."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F


def zeroed[Layer: nn.Module](layer: Layer) -> Layer:
    """Set a layer's parameters to zero, so that adding it as a residual does not disturb what has been learnt."""
    for parameter in layer.parameters():
        nn.init.zeros_(parameter)
    return layer


def convolution(inputs: int, outputs: int, kernel: int = 3) -> nn.Sequential:
    """Build a convolution followed by batch norm and ReLU."""
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2, bias=False), nn.BatchNorm2d(outputs), nn.ReLU(True)
    )


class Block(nn.Module):
    """This is a residual block of two 3×3 convolutions."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.main = nn.Sequential(*convolution(inputs, outputs), *convolution(outputs, outputs)[:2])
        self.shortcut = nn.Identity() if inputs == outputs else nn.Conv2d(inputs, outputs, 1)

    def forward(self, x: Tensor) -> Tensor:
        return F.relu(self.main(x) + self.shortcut(x))


def blocks(inputs: int, outputs: int, count: int) -> nn.Sequential:
    return nn.Sequential(*(Block(outputs if k else inputs, outputs) for k in range(count)))


def mlp(inputs: int, hidden: int, outputs: int) -> nn.Sequential:
    """Build a perceptron with two hidden layers, whose output starts near zero."""
    last = nn.Linear(hidden, outputs)
    nn.init.normal_(last.weight, std=1e-3)
    nn.init.zeros_(last.bias)
    return nn.Sequential(nn.Linear(inputs, hidden), nn.ReLU(True), nn.Linear(hidden, hidden), nn.ReLU(True), last)


class BirdsEye(nn.Module):
    """This branch folds image height into channels, and returns bird's-eye maps (N, outputs, depth, width)."""

    def __init__(self, inputs: int, extra: int, rows: int, hidden: int, outputs: int, depth: int) -> None:
        super().__init__()
        self.reduce = nn.Sequential(convolution(inputs, 16, 1), convolution(16, 16), convolution(16, 16, 1))
        widths = [(16 + extra) * rows, hidden, hidden, hidden, hidden, outputs * depth]
        layers: list[nn.Module] = []
        for a, b in pairwise(widths):
            layers += [nn.Conv1d(a, b, 3, padding=1, bias=False), nn.BatchNorm1d(b), nn.ReLU(True)]
        self.along_width = nn.Sequential(*layers, zeroed(nn.Conv1d(widths[-1], widths[-1], 3, padding=1)))
        self._outputs = outputs

    def forward(self, features: Tensor, front: Tensor) -> Tensor:
        folded = torch.cat([self.reduce(features), front], 1).flatten(1, 2)
        return self.along_width(folded).unflatten(1, (self._outputs, -1)).float()


class Block3d(nn.Module):
    """This is a residual block over a volume.

    It has no padding, so each side loses two cells, and a 5×5×5 patch gives the value at its centre.
    """

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.first, self.second = nn.Conv3d(channels, channels, 3), zeroed(nn.Conv3d(channels, channels, 3))

    def forward(self, volume: Tensor) -> Tensor:
        return volume[..., 2:-2, 2:-2, 2:-2] + self.second(F.leaky_relu(self.first(volume), 0.1))
