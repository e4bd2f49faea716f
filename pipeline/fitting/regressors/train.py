"""Train the shipped keypoint regressors on the training subjects of some motion folders.

python -m dynacam.pipeline.fitting.regressors.train track MOTIONS...
python -m dynacam.pipeline.fitting.regressors.train frame MOTIONS...

`space` makes the pose space again. Both regressors and TRACE's shipped weights depend on it.
"""

import argparse
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from dynacam.pipeline.body.model import load_body
from dynacam.pipeline.fitting.pose_space import POSE_SPACE_FILE, PoseSpace, Rig
from dynacam.pipeline.fitting.regressors.encoding import Sightings
from dynacam.pipeline.fitting.regressors.frame_network import FRAME_WEIGHTS, FrameRegressor
from dynacam.pipeline.fitting.regressors.losses import frame_losses, track_losses
from dynacam.pipeline.fitting.regressors.performances import FPS, Captures
from dynacam.pipeline.fitting.regressors.samples import Batch, sample
from dynacam.pipeline.fitting.regressors.track_network import TRACK_WEIGHTS, TrackRegressor
from dynacam.pipeline.motion.library import motion_files, read_motion
from dynacam.pipeline.precision import trains_in_bfloat16

BATCHES_PER_DRAW = 4
"""This many batches are drawn at once, which is faster."""
WARM_UP_SHARE = 0.02
"""The learning rate rises linearly to its peak over this share of the steps, and then falls linearly."""
WEIGHT_DECAY, ADAM_BETAS, MAX_GRADIENT_NORM = 0.05, (0.9, 0.98), 1.0
"""Muon trains the blocks' matrices and AdamW the rest, with these settings. The gradient is clipped at this length."""
STEPS_PER_REPORT = 1000

CREDIT = "Trained on data from mocap.cs.cmu.edu, which was created with funding from NSF EIA-0196217."


@dataclass(frozen=True)
class Recipe:
    """How one network is trained."""

    network: Callable[[], nn.Module]
    losses: Callable[[Any, Batch, Rig], dict[str, Tensor]]
    weights: Path
    steps: int
    sequences: int
    """The number of sequences in a batch."""
    frames: int
    peak_learning_rate: float


RECIPES = {
    "track": Recipe(
        TrackRegressor, track_losses, TRACK_WEIGHTS, steps=9_000, sequences=72, frames=32, peak_learning_rate=4e-3
    ),
    "frame": Recipe(
        FrameRegressor, frame_losses, FRAME_WEIGHTS, steps=2_500, sequences=1024, frames=1, peak_learning_rate=1e-3
    ),
}


def _batches(captures: Captures, recipe: Recipe) -> Iterator[Batch]:
    while True:
        seen, *truth = vars(sample(captures, BATCHES_PER_DRAW * recipe.sequences, recipe.frames)).values()
        for part in range(BATCHES_PER_DRAW):
            rows = slice(part * recipe.sequences, (part + 1) * recipe.sequences)
            yield Batch(Sightings(*(values[rows] for values in seen)), *(values[rows] for values in truth))


def _optimisers(network: nn.Module) -> list[torch.optim.Optimizer]:
    """Muon works in bfloat16, and is very slow where that is emulated. AdamW then takes its place."""
    others = dict(network.named_parameters())
    names = [
        name for name in others if name.startswith("blocks") and name.endswith("weight") and others[name].ndim == 2
    ]
    matrices = [others.pop(name) for name in names]
    return [
        torch.optim.Muon(matrices, weight_decay=WEIGHT_DECAY, adjust_lr_fn="match_rms_adamw")
        if trains_in_bfloat16(matrices[0].device.type)
        else torch.optim.AdamW(matrices, weight_decay=WEIGHT_DECAY, betas=ADAM_BETAS, fused=True),
        torch.optim.AdamW(others.values(), weight_decay=0, betas=ADAM_BETAS, fused=True),
    ]


def train(network: nn.Module, recipe: Recipe, captures: Captures, shares: Iterable[float]) -> None:
    """Take one step for each of `shares`, which says from 0 to 1 how much of the training is done."""
    optimisers = _optimisers(network)
    for step, share, batch in zip(count(), shares, _batches(captures, recipe)):
        terms = recipe.losses(network, batch, captures.rig)
        network.zero_grad()
        torch.stack(list(terms.values())).sum().backward()
        nn.utils.clip_grad_norm_(network.parameters(), MAX_GRADIENT_NORM)
        for optimiser in optimisers:
            optimiser.param_groups[0]["lr"] = recipe.peak_learning_rate * min(share / WARM_UP_SHARE, 1 - share)
            optimiser.step()
        if step % STEPS_PER_REPORT == 0:
            print(step, *(f"{name} {value.item():.3f}" for name, value in terms.items()), flush=True)


def save(network: nn.Module, path: Path) -> None:
    """Store a network's weights in half precision, with the captures' credit."""
    save_file({name: value.half().cpu() for name, value in network.state_dict().items()}, path, {"credit": CREDIT})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("what", choices=["space", *RECIPES])
    parser.add_argument("motions", type=Path, nargs="+")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--resume", action="store_true", help="go on from the shipped weights, at half the rate")
    args = parser.parse_args()
    body = load_body()
    motions = [read_motion(path, body) for folder in args.motions for path in motion_files(folder, "train")]
    motions = [motion.at(np.arange(0, motion.duration_s, 1 / FPS)) for motion in motions]
    if args.what == "space":
        space = PoseSpace.of(np.concatenate([m.pose for motion in motions for m in (motion, motion.mirrored())]))
        np.savez(POSE_SPACE_FILE, mean=space.mean, basis=space.basis)
        return

    torch.manual_seed(args.resume)
    torch.set_default_device(args.device)
    recipe = RECIPES[args.what]
    network = recipe.network()
    if args.resume:
        network.load_state_dict(load_file(recipe.weights))
        recipe = replace(recipe, peak_learning_rate=recipe.peak_learning_rate / 2)
    train(network, recipe, Captures(motions, body), np.arange(recipe.steps) / recipe.steps)
    save(network, recipe.weights)


if __name__ == "__main__":
    main()
