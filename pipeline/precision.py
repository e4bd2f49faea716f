"""Keep PyTorch from lowering the precision of a network that makes labels or predictions."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def full_float32() -> Iterator[None]:
    """Run convolutions in true float32. On CUDA, PyTorch would otherwise round their inputs to ten bits (TF32)."""
    import torch

    convolutions = torch.backends.cudnn.conv  # type: ignore[attr-defined]
    usual, convolutions.fp32_precision = convolutions.fp32_precision, "ieee"
    try:
        yield
    finally:
        convolutions.fp32_precision = usual
