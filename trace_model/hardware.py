"""Where, and at which precision, the network runs."""

import torch


def device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def precision() -> str:
    """Accelerate's name for it. A processor that only emulates bfloat16 is faster without."""
    if torch.cuda.is_available():
        return "bf16" if torch.cuda.is_bf16_supported(including_emulation=False) else "fp16"
    return "bf16" if torch.cpu._is_avx512_bf16_supported() else "no"


def autocast() -> torch.autocast:
    name = precision()
    return torch.autocast(device().type, torch.float16 if name == "fp16" else torch.bfloat16, enabled=name != "no")
