"""Extract image features with HRNet-32, as published, or with the first three stages of ResNet-18."""

from typing import Any

import timm
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from dynacam.trace_model.network.blocks import convolution


class Backbone(nn.Module):
    """A backbone turns RGB images with values from 0 to 255 into feature maps.

    `trunk` holds the pretrained weights, under timm's names.
    """

    hub_repo: str
    trunk: Any
    mean: Tensor
    spread: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("mean", 255 * torch.tensor(timm.data.IMAGENET_DEFAULT_MEAN)[:, None, None])
        self.register_buffer("spread", 255 * torch.tensor(timm.data.IMAGENET_DEFAULT_STD)[:, None, None])

    def normalised(self, images: Tensor) -> Tensor:
        return ((images - self.mean) / self.spread).contiguous(memory_format=torch.channels_last)


class HrNet32(Backbone):
    """This backbone returns HRNet-32's finest branch: 32 channels at stride 4."""

    hub_repo = "timm/hrnet_w32.ms_in1k"

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.trunk = trunk = timm.models.hrnet.hrnet_w32()
        # Only the finest branch is read, so the classifier and the last fusion into coarser branches go.
        trunk.incre_modules = trunk.downsamp_modules = trunk.final_layer = trunk.classifier = None
        trunk.stage4[-1].fuse_layers = trunk.stage4[-1].fuse_layers[:1]
        self._features = trunk.forward_features

    def forward(self, images: Tensor) -> Tensor:
        features: Tensor = self._features(self.normalised(images))[0]
        return features


class ResNet18(Backbone):
    """This backbone merges ResNet-18's second and third stages at stride 8.

    The stem and first stage stay frozen, because their features are general and they cost by far the most to train.
    """

    hub_repo = "timm/resnet18.a1_in1k"

    def __init__(self, channels: int) -> None:
        super().__init__()
        whole = timm.models.resnet.resnet18()
        names = "conv1", "bn1", "layer1", "layer2", "layer3"
        self.trunk = nn.ModuleDict({name: getattr(whole, name) for name in names})
        for name in names[:3]:
            self.trunk[name].requires_grad_(False)
        self.fine, self.coarse = convolution(128, channels, 1)[:2], convolution(256, channels, 1)[:2]
        self.merge = convolution(channels, channels)

    def _stage(self, name: str, x: Tensor, frozen: bool) -> Tensor:
        stage = self.trunk[name]
        if not frozen:
            x = stage(x)
            return x
        for block in stage:
            shortcut = x if block.downsample is None else _folded(x, *block.downsample)
            x = _folded(_folded(x, block.conv1, block.bn1).relu_(), block.conv2, block.bn2).add_(shortcut).relu_()
        return x

    def forward(self, images: Tensor) -> Tensor:
        stem = _pooled(_folded(self.normalised(images), self.trunk["conv1"], self.trunk["bn1"]))
        fine = self._stage("layer2", self._stage("layer1", stem, True), not self.training)
        coarse = self.coarse(self._stage("layer3", fine, not self.training))
        features: Tensor = self.merge(F.relu(self.fine(fine) + F.interpolate(coarse, scale_factor=2.0)))
        return features


def _folded(x: Tensor, conv: Any, norm: Any) -> Tensor:
    """Apply a convolution and a frozen batch norm in one pass."""
    gain = norm.weight * (norm.running_var + norm.eps).rsqrt()
    weight, bias = conv.weight * gain[:, None, None, None], norm.bias - norm.running_mean * gain
    return F.conv2d(x, weight, bias, conv.stride, conv.padding)


def _pooled(x: Tensor) -> Tensor:
    """Apply ReLU and 3×3 max pooling at stride 2. PyTorch's own pooling also finds indices, at many times the cost."""
    rows = x[:, :, ::2].maximum(x[:, :, 1::2])
    rows[:, :, 1:].clamp_min_(x[:, :, 1:-1:2])
    out = rows[..., ::2].maximum(rows[..., 1::2])
    out[..., 1:].clamp_min_(rows[..., 1:-1:2])
    return out.relu_()


BACKBONES = {"hrnet32": HrNet32, "resnet18": ResNet18}
