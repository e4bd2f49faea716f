"""Choose the network's device and its training precision. Prediction always runs in float32."""

import torch

from dynacam.pipeline.precision import trains_in_bfloat16


def device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def precision() -> str:
    """Return the training precision, as Accelerate names it."""
    if trains_in_bfloat16(device().type):
        return "bf16"
    return "fp16" if torch.cuda.is_available() else "no"
