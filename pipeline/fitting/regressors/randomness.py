"""Random tensors for training, on PyTorch's default device."""

import math

import numpy as np
import torch
from torch import Tensor

type Shape = int | tuple[int, ...]


def as_tensor(array: np.ndarray) -> Tensor:
    """Give an array in single precision."""
    return torch.tensor(array, dtype=torch.float32)


def uniform(shape: Shape, low: float, high: float) -> Tensor:
    return low + (high - low) * torch.rand(shape)


def log_uniform(shape: Shape, low: float, high: float) -> Tensor:
    return uniform(shape, math.log(low), math.log(high)).exp()


def chance(shape: Shape, probability: float | Tensor) -> Tensor:
    return torch.rand(shape) < probability


def wandering(time_s: Tensor, memory_s: float, *shape: int) -> Tensor:
    """Give standard normal noise (N, T, *shape) at the times (N, T), which stays alike for about `memory_s`."""
    kernel = (-(time_s[:, :, None] - time_s[:, None]).abs() / memory_s).exp()
    white = torch.randn(*time_s.shape, math.prod(shape))
    return (kernel / kernel.norm(dim=-1, keepdim=True) @ white).view(*time_s.shape, *shape)


def episodes(time_s: Tensor, memory_s: float, share: Tensor, *shape: int) -> Tensor:
    """Give a mask (N, T, *shape) that is true in runs of frames, which make up `share` of the time."""
    return torch.special.ndtr(wandering(time_s, memory_s, *shape)) < share
