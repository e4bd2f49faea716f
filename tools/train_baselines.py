"""Train the networks of the re-implemented baselines.

glamr: both of its networks, on a folder of motions (its training split).
t3dp:  its transformer, on fresh views of a synthetic dataset's sources.
"""

import argparse
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import save_file
from scipy.ndimage import gaussian_filter1d
from torch import Tensor, nn

from dynacam.benchmark.methods import glamr_networks as glamr
from dynacam.benchmark.methods import t3dp_network as t3dp
from dynacam.benchmark.methods.stages import resampled
from dynacam.pipeline import load_body, open_dataset
from dynacam.pipeline.fitting.pose_space import load_pose_space
from dynacam.pipeline.motion import procedural
from dynacam.pipeline.motion.library import motion_files, read_motion
from dynacam.pipeline.reprojection import with_skeletons
from dynacam.trace_model.canvas import Canvas
from dynacam.trace_model.data.material import materials_of

KL_WEIGHT = 0.001
LIMB_JOINTS = (1, 2, 4, 5, 16, 17, 18, 19)
"""Their rotations move the body most."""


def fit(network: nn.Module, loss_of: Callable[[], Tensor], steps: int, rate: float) -> None:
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
    save_file({name: value.half() for name, value in network.state_dict().items()}, path)


def tensor(values: list[np.ndarray]) -> Tensor:
    return torch.tensor(np.array(values), dtype=torch.float32)


def train_glamr(folder: Path, rng: np.random.Generator) -> None:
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
        """Poses as they are and as an estimator would give them, and the trajectory's values."""
        pose, values = clips[rng.choice(len(clips), p=odds / odds.sum())]
        frames = rng.integers(len(pose) - glamr.WINDOW + 1) + np.arange(glamr.WINDOW)
        code = (pose[frames, 1:].reshape(-1, 69) - space.mean) @ inverse
        noise = gaussian_filter1d(rng.normal(0, 1, code.shape), 1.5, axis=0) + rng.normal(0, 0.4, code.shape[1])
        return pose[frames, 1:], space.decode(code * rng.uniform(0.7, 1.05) + rng.uniform(0, 1) * noise), values[frames]

    inverse, networks = np.linalg.pinv(space.basis), glamr.networks()

    limbs_first = tensor(list(np.repeat([2.0 if k in LIMB_JOINTS else 0.3 for k in range(1, 24)], 3)))

    def infilling() -> Tensor:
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


def train_t3dp(dataset: Path, rng: np.random.Generator) -> None:
    body, canvas, scenes = load_body(), Canvas((320, 192)), []
    for material in materials_of(open_dataset(dataset), "train", True, canvas):
        views = []
        for _ in range(2):
            images, labels = material.cut(5, (0.1, 0.25), Canvas((480, 288)), body, rng)
            labels, gain = labels.rows(labels["in_view"]), rng.uniform(0.85, 1.15)
            # Bodies are off as an estimator's are, more in depth than across.
            root = labels["root_world"] * rng.normal(1, 0.05, (len(labels), 1)) + rng.normal(0, 0.02, (len(labels), 3))
            labels = with_skeletons(labels.with_arrays(root_world=root, pose=rng.normal(labels["pose"], 0.08)), body)
            frames = [(image, labels.frames(k, k + 1)) for k, image in enumerate(images) if k in labels.frame]
            if frames:
                cues = [t3dp.cues_of((image * gain).clip(0, 255).astype(np.uint8), own) for image, own in frames]
                views.append((t3dp.Cues.joined(cues), np.concatenate([own.person_id for _, own in frames])))
        scenes += [views] * (len(views) == 2)
    network = t3dp.Embedder()

    def contrast() -> Tensor:
        """Two views of a scene are two shots. People of other scenes are further strangers."""
        found, people = [], []
        for number, k in enumerate(rng.choice(len(scenes), 3, replace=False)):
            turn = rng.uniform(0, 2 * np.pi)
            hue = np.eye(6)
            hue[1:3, 1:3] = rng.uniform(0.4, 1.1) * np.array(
                [[np.cos(turn), -np.sin(turn)], [np.sin(turn), np.cos(turn)]]
            )
            for cues, person in scenes[k]:
                looks = (cues.appearance.reshape(len(cues), -1, 6) @ hue).reshape(len(cues), -1)
                found.append(network(t3dp.Cues(cues.time_s, looks, cues.pose, cues.location), bool(rng.integers(2))))
                people.append(person + 100 * number)
        distance = torch.cdist(every := torch.cat(found), every)
        same = torch.from_numpy(np.concatenate(people)[:, None] == np.concatenate(people))
        return distance[same].square().mean() + 3 * (1 - distance[~same]).relu().square().mean()

    fit(network, contrast, 2400, 2e-3)
    save(network, t3dp.WEIGHTS)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("method", choices=["glamr", "t3dp"])
    parser.add_argument("data", type=Path)
    args = parser.parse_args()
    torch.manual_seed(0)
    {"glamr": train_glamr, "t3dp": train_t3dp}[args.method](args.data, np.random.default_rng(0))


if __name__ == "__main__":
    main()
