"""Compute the losses that follow people over time. Tracks are laid out as (B, P, T, ...)."""

import torch
from torch import Tensor

from dynacam.pipeline.geometry import rotations
from dynacam.pipeline.skeleton import SOLES
from dynacam.trace_model.canvas import Canvas
from dynacam.trace_model.geometry import project
from dynacam.trace_model.losses.targets import Targets, length, mean_over
from dynacam.trace_model.network.trace import NOMINAL_STEP_S, People

_MAX_SCALE = 10.0


def _both(mask: Tensor) -> Tensor:
    """Mark the steps between consecutive frames in which the mask holds at both ends."""
    return mask[:, :, 1:] & mask[:, :, :-1]


def track_losses(people: People, emphasis: Tensor, targets: Targets) -> dict[str, Tensor]:
    """Penalise changes of shape within a track, and errors in the motion offsets."""
    present, betas = targets.batch["present"], targets.tracks(people.betas)
    mean = betas.detach().sum(2, keepdim=True) / present.sum(2).clamp_min(1)[..., None, None]
    losses = {"shape_consistency": mean_over(length(betas - mean), present)}
    if people.offset is not None:
        error = length(targets.tracks(people.offset)[:, :, 1:] - targets.tracks(targets.code.nan_to_num()).diff(dim=2))
        losses["motion_offset"] = mean_over(
            error * targets.tracks(emphasis)[:, :, 1:], _both(targets.batch["has_root"])
        )
    return losses


def _pairwise(path: Tensor, truth: Tensor, run: Tensor) -> Tensor:
    """Compute the release's path term, which compares displacements between all pairs of frames.

    The predicted displacements are first scaled to the spread of the true ones.
    """
    pairs = (run[..., None] & run[..., None, :]).triu(1)
    found, true = (p[..., None, :] - p[..., None, :, :] for p in (path, truth))
    spreads = [(d.detach().square().sum(-1) * pairs).sum((2, 3), keepdim=True) for d in (true, found)]
    scale = (spreads[0] / spreads[1].clamp_min(1e-12)).sqrt().clamp_max(_MAX_SCALE)
    return mean_over(length(scale[..., None] * found - true), pairs)


def world_losses(
    step: Tensor, R_world_body: Tensor, keypoints_body: Tensor, targets: Targets, canvas: Canvas
) -> dict[str, Tensor]:
    """Compute the losses on world paths, orientations and feet.

    The inputs have one row for each person in each picture: world steps (M, 3) in metres, world orientations (M, 3, 3),
    and keypoints (M, 25, 3) in the body's own axes.
    """
    batch, T = targets.batch, targets.rows("T_camera_world")
    R_world_camera, known = T[:, :3, :3].mT, batch["has_world"]
    truth = targets.tracks(rotations.rotate(R_world_camera, targets.rows("root_camera") - T[:, :3, 3]))
    true_points = truth[..., None, :] + targets.tracks(targets.rows("keypoints_camera") @ R_world_camera.mT)
    R, R_true = (
        targets.tracks(R_world_body),
        targets.tracks(R_world_camera @ rotations.exp(targets.rows("pose")[:, 0], torch)),
    )

    # Steps add up from the start of each person's first unbroken run.
    follows = torch.cat([torch.zeros_like(known[:, :, :1]), _both(known)], 2)
    first = known & ~follows
    run = known & (first.cumsum(2) == 1)
    steps = targets.tracks(step) * follows[..., None]
    path = (truth * (first & run)[..., None]).sum(2, keepdim=True) + steps.cumsum(2)
    offsets = targets.tracks(keypoints_body @ R_world_body.mT)

    per_step = (NOMINAL_STEP_S / targets.step_s)[:, None, 1:, None]
    velocity = (steps[:, :, 1:] - truth.diff(dim=2)) * per_step
    feet = (steps[:, :, 1:, None] + (offsets - true_points).diff(dim=2))[..., SOLES, :] * per_step[..., None]
    with_feet = _both(batch["has_keypoints_3d"][..., SOLES] & known[..., None])

    turned = known & batch["has_pose"]
    drift = R @ R_true.mT
    cosine = ((drift[:, :, :, None] * drift[:, :, None]).sum((-1, -2)) - 1) / 2
    K = batch["K"][:, None, :1]
    pixels = project(path[..., None, :] + offsets, K) - project(true_points, K)
    ahead = batch["has_keypoints_3d"] & run[..., None] & (true_points[..., 2] > 0.5)
    return {
        "world_path": mean_over(length(path - truth), run & follows),
        "world_velocity": mean_over(length(velocity), _both(known)),
        "world_acceleration": mean_over(length(velocity.diff(dim=2)), _both(_both(known))),
        "world_translation": _pairwise(path, truth, run),
        "world_orientation": mean_over(length((R - R_true).flatten(-2)), turned),
        "world_relative_rotation": mean_over(
            cosine.clamp(-0.9999, 0.9999).acos(), (turned[..., None] & turned[..., None, :]).triu(1)
        ),
        "world_projection": mean_over((length(pixels) / canvas.unit_px).clamp_max(1), ahead),
        "foot_velocity": mean_over(length(feet), with_feet),
        "foot_acceleration": mean_over(length(feet.diff(dim=2)), _both(with_feet)),
    }
