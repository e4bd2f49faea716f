"""Train the shipped keypoint regressors on the training subjects of a motion folder.

python -m dynacam.pipeline.fitting.regressors.train MOTIONS space    # first: the pose space
python -m dynacam.pipeline.fitting.regressors.train MOTIONS frame
python -m dynacam.pipeline.fitting.regressors.train MOTIONS track
"""

import argparse
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import save_file
from torch import Tensor
from torch.nn import functional as F

from dynacam.pipeline.body.model import load_body
from dynacam.pipeline.fitting.pose_space import POSE_SPACE_FILE, SHAPE_VALUES, PoseSpace, Rig, load_pose_space
from dynacam.pipeline.fitting.regressors.networks import (
    FRAME_WEIGHTS,
    TRACK_WEIGHTS,
    WINDOW_S,
    FrameRegressor,
    Guess,
    TrackRegressor,
)
from dynacam.pipeline.fitting.regressors.samples import FPS, Batch, Pool
from dynacam.pipeline.geometry import rotations
from dynacam.pipeline.motion.library import motion_files, read_motion

STEPS = {"frame": 25_000, "track": 55_000}
"""The number of training steps for each network."""
BATCH = 512
"""The number of samples in a step."""
POSED = 128
"""This many of them also get the loss on keypoints, which costs more than the network."""
STEPS_PER_POOL, STEPS_PER_SAVE = 300, 1000
"""The captures are varied anew, and the weights are saved, after this many steps."""
PEAK_LEARNING_RATE, WARM_UP_SHARE = 1.5e-3, 0.03
"""The learning rate rises linearly to its peak over this share of the steps, and then falls linearly."""
WEIGHT_DECAY, ADAM_BETAS, MAX_GRADIENT_NORM = 0.03, (0.9, 0.98), 1.0
"""These are AdamW's settings, and the length at which the gradient is clipped."""

POINTS_WEIGHT_PER_M = 10
"""The weight of the keypoints' mean distance from the truth."""
ORIENTATION_WEIGHT = 4
"""The weight of the mean absolute error of the orientation's matrix."""
POSE_WEIGHT_PER_RAD = 6
"""The weight of the joints' mean axis-angle error."""
CODE_WEIGHT = 0.3
"""The weight of the pose code's mean absolute error."""
SPREAD_WEIGHT, FLOW_WEIGHT = 0.2, 0.05
"""The weights of the negative log likelihood of the body's error, under its spread and under the flow."""
GAIT_WEIGHT, GAIT_SPREAD_WEIGHT = 2, 0.1
"""The weights of the mean absolute error of velocity and up, and of its negative log likelihood under its spread."""

CREDIT = "Trained on data from mocap.cs.cmu.edu, which was created with funding from NSF EIA-0196217."


def _spread_loss(error: Tensor, spread: Tensor) -> Tensor:
    """Give Laplace's negative log likelihood, |e| / b + log b, under which b learns the mean absolute error."""
    return (error.detach().abs() / spread + spread.log()).mean()


def losses(network: FrameRegressor | TrackRegressor, batch: Batch, rig: Rig) -> dict[str, Tensor]:
    """Give the weighted losses on one batch, by name. Training minimises their sum."""
    with torch.autocast("cpu", torch.bfloat16):
        guess = network(batch.inputs)
    betas = torch.zeros(SHAPE_VALUES)
    with torch.no_grad():
        target = rig.pose(batch.R_view_root[:POSED], batch.code[:POSED], betas, torch).points
        turn = torch.from_numpy(rotations.log((batch.R_view_root @ guess.R_view_root.mT).double().numpy())).float()
        change = torch.cat([turn, batch.code - guess.code], 1)
    points = rig.pose(guess.R_view_root[:POSED], guess.code[:POSED], betas, torch).points
    joint_errors = ((guess.code - batch.code) @ rig.space.basis).view(-1, 23, 3)
    terms = {
        "points": POINTS_WEIGHT_PER_M * (points - target).norm(dim=-1).mean(),
        "orientation": ORIENTATION_WEIGHT * (guess.R_view_root - batch.R_view_root).abs().mean(),
        "pose": POSE_WEIGHT_PER_RAD * joint_errors.norm(dim=-1).mean(),
        "code": CODE_WEIGHT * (guess.code - batch.code).abs().mean(),
        "spread": SPREAD_WEIGHT * _spread_loss(change, guess.spread),
    }
    if isinstance(network, FrameRegressor):
        fixed = Guess(*(value.detach() for value in vars(guess).values()))
        terms["flow"] = FLOW_WEIGHT * (network.to_latent(change, fixed).square() / 2 + network.log_scale).mean()
    else:
        gait = network.gait(guess)
        error = torch.cat([gait.velocity_m_s - batch.velocity_m_s, gait.up - batch.up], 1)
        terms["contact"] = F.binary_cross_entropy_with_logits(gait.contact_logit, batch.contact)
        terms["gait"] = GAIT_WEIGHT * error.abs().mean() + GAIT_SPREAD_WEIGHT * _spread_loss(error, gait.spread)
    return terms


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("motions", type=Path)
    parser.add_argument("what", choices=["space", *STEPS])
    args = parser.parse_args()
    body = load_body()
    motions = [read_motion(path, body) for path in motion_files(args.motions, "train")]
    motions = [motion.at(np.arange(0, motion.duration_s, 1 / FPS)) for motion in motions]
    if args.what == "space":
        space = PoseSpace.of(np.concatenate([m.pose for motion in motions for m in (motion, motion.mirrored())]))
        np.savez(POSE_SPACE_FILE, mean=space.mean, basis=space.basis)
        return

    torch.manual_seed(0)
    rng, rig = np.random.default_rng(0), Rig.of(body, load_pose_space())
    torch_rig = rig.converted(lambda array: torch.from_numpy(array).float())
    network = FrameRegressor() if args.what == "frame" else TrackRegressor()
    window_s, weights = ((0.0,), FRAME_WEIGHTS) if args.what == "frame" else (WINDOW_S, TRACK_WEIGHTS)
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=WEIGHT_DECAY, betas=ADAM_BETAS, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimiser,
        PEAK_LEARNING_RATE,
        STEPS[args.what],
        pct_start=WARM_UP_SHARE,
        anneal_strategy="linear",
        cycle_momentum=False,
    )
    for step in range(STEPS[args.what]):
        if step % STEPS_PER_POOL == 0:
            pool = Pool(motions, rig, rng)
        terms = losses(network, pool.sample(BATCH, window_s), torch_rig)
        optimiser.zero_grad()
        torch.stack(list(terms.values())).sum().backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), MAX_GRADIENT_NORM)
        optimiser.step()
        schedule.step()
        if (step + 1) % STEPS_PER_SAVE == 0:
            print(step + 1, *(f"{name} {value.item():.3f}" for name, value in terms.items()), flush=True)
            save_file({name: value.half() for name, value in network.state_dict().items()}, weights, {"credit": CREDIT})


if __name__ == "__main__":
    main()
