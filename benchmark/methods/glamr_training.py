"""Train both networks of the GLAMR re-implementation, and replace their shipped weights.

Run it as `python -m dynacam.benchmark.methods.glamr_training MOTIONS`.
"""

from pathlib import Path

import numpy as np
import torch
from scipy.ndimage import gaussian_filter1d
from torch import Tensor, nn

from dynacam.benchmark.methods import glamr_networks as glamr
from dynacam.benchmark.methods.training import fit, run_script, save
from dynacam.pipeline import load_body
from dynacam.pipeline.fitting.pose_space import load_pose_space
from dynacam.pipeline.labelling.steadying import resampled
from dynacam.pipeline.motion import procedural
from dynacam.pipeline.motion.library import motion_files, read_motion

KL_WEIGHT = 0.001
LIMB_JOINTS = (1, 2, 4, 5, 16, 17, 18, 19)
"""These joints' rotations move the body most, so their errors weigh more."""


def tensor(values: list[np.ndarray]) -> Tensor:
    return torch.tensor(np.array(values), dtype=torch.float32)


def train_glamr(folder: Path, rng: np.random.Generator) -> None:
    """Train the trajectory predictor and the infiller on a folder's training motions, and save both."""
    body, space, clips = load_body(), load_pose_space(), []
    motions = [read_motion(file, body) for file in motion_files(folder, "train")]
    # The captures hardly ever stand, sit or lie still. No one in them glides, as no one in GLAMR's own data does.
    acts = procedural.walk, procedural.stand, procedural.sit, procedural.lie, procedural.jump
    motions += [act(body, np.arange(150) / 30, rng) for act in acts for _ in range(6)]
    for motion in motions + [own.mirrored() for own in motions]:
        for speed in (0.85, 1.0, 1.15):
            part = motion.at(np.arange(0, motion.duration_s, speed / glamr.RATE_HZ))
            if len(part.time_s) >= glamr.WINDOW:
                clips.append((part.pose, glamr.trajectory_values(part.root_m, part.pose[:, 0])))
    odds = np.sqrt([len(pose) for pose, _ in clips])

    def window() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Draw one window: its true poses, the same with an estimator's noise, and its trajectory values."""
        pose, values = clips[rng.choice(len(clips), p=odds / odds.sum())]
        frames = rng.integers(len(pose) - glamr.WINDOW + 1) + np.arange(glamr.WINDOW)
        code = (pose[frames, 1:].reshape(-1, 69) - space.mean) @ inverse
        noise = gaussian_filter1d(rng.normal(0, 1, code.shape), 1.5, axis=0) + rng.normal(0, 0.4, code.shape[1])
        return pose[frames, 1:], space.decode(code * rng.uniform(0.7, 1.05) + rng.uniform(0, 1) * noise), values[frames]

    inverse, networks = np.linalg.pinv(space.basis), glamr.networks()

    limbs_first = tensor(list(np.repeat([2.0 if k in LIMB_JOINTS else 0.3 for k in range(1, 24)], 3)))

    def infilling() -> Tensor:
        """Return the infiller's loss on a batch of windows, each with a random gap hidden."""
        given, masks, answers, time = [], [], [], np.arange(glamr.WINDOW)
        for true, noisy, _ in (window() for _ in range(32)):
            hidden = rng.integers(3, 25)
            start = rng.integers(glamr.PAST, glamr.WINDOW - hidden + 1)
            masks.append(seen := (time < start) | (time >= start + hidden))
            given.append(resampled(noisy.reshape(-1, 69)[seen], time[seen], time))
            answers.append(true.reshape(-1, 69))
        found, divergence = networks["infiller"](tensor(given), tensor(masks), tensor(answers))
        error = (found - tensor(answers)).square() @ limbs_first * (1.1 - tensor(masks))
        return error.mean() + KL_WEIGHT * divergence

    def travelling() -> Tensor:
        """Return the trajectory predictor's loss on a batch of noisy windows."""
        _, poses, values = zip(*(window() for _ in range(32)), strict=True)
        found, divergence = networks["trajectory"](
            tensor(list(glamr.local_joints(np.array(poses)))), tensor(list(values))
        )
        error = found - tensor(list(values))
        drift = error[..., :2].mean(1).norm(dim=-1).mean()
        return nn.functional.smooth_l1_loss(error, 0 * error, beta=0.1) * 11 + 2 * drift + 10 * KL_WEIGHT * divergence

    fit(networks["trajectory"], travelling, 6400, 3e-3)
    fit(networks["infiller"], infilling, 4800, 2.5e-3)
    save(networks, glamr.WEIGHTS)


if __name__ == "__main__":
    run_script(train_glamr, __doc__, "MOTIONS", "a folder of motions, whose training split is used")
