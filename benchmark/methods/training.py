"""Fit and save the small networks of the re-implemented baselines."""

import argparse
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import save_file
from torch import Tensor, nn


def fit(network: nn.Module, loss_of: Callable[[], Tensor], steps: int, rate: float) -> None:
    """Minimise `loss_of()` with AdamW, under a one-cycle schedule that peaks at the learning rate `rate`."""
    optimiser = torch.optim.AdamW(network.parameters(), rate, weight_decay=0.05, fused=True)
    schedule, losses = torch.optim.lr_scheduler.OneCycleLR(optimiser, rate, total_steps=steps, pct_start=0.1), []
    for step in range(1, steps + 1):
        optimiser.zero_grad()
        (loss := loss_of()).backward()
        nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        optimiser.step()
        schedule.step()
        losses.append(loss.item())
        if step % (steps // 8) == 0:
            print(f"{type(network).__name__}, step {step}: {np.mean(losses[-steps // 8 :]):.4f}", flush=True)


def save(network: nn.Module, path: Path) -> None:
    """Save a network's weights at half precision."""
    save_file({name: value.half() for name, value in network.state_dict().items()}, path)


def run_script(train: Callable[[Path, np.random.Generator], None], purpose: str, name: str, about: str) -> None:
    """Call `train` with fixed seeds, on the folder that the command line gives. `name` and `about` describe that."""
    parser = argparse.ArgumentParser(description=purpose)
    parser.add_argument("folder", type=Path, metavar=name, help=about)
    folder = parser.parse_args().folder
    torch.manual_seed(0)
    train(folder, np.random.default_rng(0))
