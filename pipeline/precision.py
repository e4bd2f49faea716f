"""Choose PyTorch's precision: full for labels and predictions, and the fastest for training."""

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


def trains_in_bfloat16(device_type: str) -> bool:
    """Say whether a device has bfloat16 of its own. One that only emulates it is faster without it."""
    import torch

    if device_type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.cpu._is_avx512_bf16_supported()
