"""Compute the losses that need only one picture at a time."""

import torch
from torch import Tensor
from torch.nn import functional as F

from dynacam.pipeline.fitting.pose_space import load_pose_space
from dynacam.pipeline.geometry import rotations
from dynacam.trace_model.canvas import Canvas
from dynacam.trace_model.geometry import project
from dynacam.trace_model.losses.targets import Targets, length, mean_over
from dynacam.trace_model.network.trace import People
from dynacam.trace_model.network.volumes import Centres

_SHAPE_WEIGHTS = (1.0, 0.64, 0.32, 0.32, *[0.16] * 6)
_SAME_DEPTH_M = 0.3


def focal(logit: Tensor, heat: Tensor, counted: Tensor) -> Tensor:
    """Compute CornerNet's focal loss. Cells that are not `counted` are not penalised as negatives."""
    chance, peak = logit.sigmoid(), heat == 1
    hit = (1 - chance).square() * F.logsigmoid(logit)
    miss = (1 - heat) ** 4 * chance.square() * F.logsigmoid(-logit) * counted
    return -torch.where(peak, hit, miss).sum() / peak.sum().clamp_min(1)


def centre_losses(centres: Centres, targets: Targets) -> dict[str, Tensor]:
    """Compare the 2D and 3D centre maps with Gaussian heat maps around the true centres.

    A person without a true depth is left out of the 3D map's loss.
    """
    cells, shape = targets.centres, centres.logit.shape[1:]
    radius = ((4 + 8 * targets.picture_size) * shape[2] / 128).floor()
    sigma = (2 * radius + 1) / 6
    deep, tall, wide = (
        (-0.5 * ((torch.arange(size, device=index.device) - index[:, None]) / spread[:, None]).square()).exp()
        for size, index, spread in zip(
            shape, (cells.depth, cells.row, cells.column), (torch.ones_like(sigma), sigma, sigma), strict=True
        )
    )
    fronts, placed = tall[:, :, None] * wide[:, None], targets.rows("has_root")
    front, volume = torch.zeros_like(centres.front_logit), torch.zeros_like(centres.logit)
    counted = ~F.adaptive_max_pool2d(targets.batch["ignore"].flatten(0, 1).float(), (shape[1], shape[2])).bool()
    counted_in_depth = counted.clone()
    for k, (picture, has_depth) in enumerate(zip(cells.picture.tolist(), placed.tolist(), strict=True)):
        front[picture] = front[picture].maximum(fronts[k])
        if has_depth:
            volume[picture] = volume[picture].maximum(deep[k, :, None, None] * fronts[k])
        else:
            counted_in_depth[picture] &= fronts[k] < 0.01
    return {
        "centre_2d": focal(centres.front_logit, front, counted),
        "centre_3d": focal(centres.logit, volume, counted_in_depth[:, None]),
    }


def aligned(points: Tensor, truth: Tensor, known: Tensor) -> Tensor:
    """Align each point set (N, P, 3) to the truth by its best similarity. The fit itself carries no gradient."""
    weight = known[..., None] / known.sum(1).clamp_min(1)[:, None, None]
    middle = (truth * weight).sum(1, keepdim=True)
    points = points - (points * weight).sum(1, keepdim=True)
    with torch.no_grad():
        U, values, Vt = torch.linalg.svd(((truth - middle) * weight).mT @ points)
        sign = F.pad(torch.linalg.det(U @ Vt).sign()[:, None], (2, 0), value=1.0)
        scale = (values * sign).sum(1) / (points.square() * weight).sum((1, 2)).clamp_min(1e-9)
        fit = scale[:, None, None] * (U * sign[:, None]) @ Vt
    moved: Tensor = points @ fit.mT + middle
    return moved


def _relative_depth(depth: Tensor, targets: Targets) -> Tensor:
    """Compute BEV's ordinal depth loss over the pairs of people in each picture."""
    true, placed, picture = targets.rows("root_camera")[:, 2], targets.rows("has_root"), targets.centres.picture
    apart, truly = depth[:, None] - depth, true[:, None] - true
    pairs = ((picture[:, None] == picture) & placed[:, None] & placed).triu(1)
    ordered = F.softplus(-apart * truly.sign()) * (apart * truly.sign() < _SAME_DEPTH_M)
    return 0.1 * mean_over(torch.where(truly.abs() < _SAME_DEPTH_M, apart.abs(), ordered).clamp_max(2), pairs)


def _pose_prior(R: Tensor) -> Tensor:
    """Return each pose's mean squared distance from captured poses, in their standard deviations.

    The sines of the joint angles stand in for the angles.
    """
    space = load_pose_space()
    mean = R.new_tensor(rotations.exp(space.mean.reshape(23, 3)))
    turn = ((R - R.mT) - (mean - mean.mT))[..., (2, 0, 1), (1, 2, 0)] / 2
    return (turn.flatten(1) @ torch.linalg.pinv(R.new_tensor(space.basis))).square().mean(1)


def body_losses(
    people: People, R_camera_body: Tensor, keypoints: Tensor, emphasis: Tensor, targets: Targets, canvas: Canvas
) -> dict[str, Tensor]:
    """Compute the losses on each person's position, keypoints, pose and shape.

    `keypoints` (M, 25, 3) are in the camera's axes, relative to the hips. `emphasis` (M,) weights errors in the image.
    """
    K, placed, posed, shaped = (targets.rows(key) for key in ("K", "has_root", "has_pose", "has_betas"))
    truth, known = targets.rows("keypoints_camera"), targets.rows("has_keypoints_3d")
    root = canvas.root_of(people.code, K, torch)
    off = sum(length(code - targets.code.nan_to_num()) for code in (people.coarse_code, people.code)) / 2
    # Without a true root, only projection can teach the localisation map.
    follows = length(people.coarse_code - people.code.detach())
    pixels = project(keypoints + root[:, None], K) - targets.rows("keypoints_2d")
    R_true = rotations.exp(targets.rows("pose"), torch)
    bent = length((people.R_parent_joint - R_true[:, 1:]).flatten(2)) * targets.rows("has_rotation")[:, 1:]
    shape = length((people.betas - targets.rows("betas")) * root.new_tensor(_SHAPE_WEIGHTS)) / 20
    columns = people.turns_6d.unflatten(-1, (3, 2))
    everyone = torch.ones_like(placed)
    return {
        "camera": mean_over(emphasis * torch.where(placed, off, follows), everyone),
        "projection": mean_over(emphasis[:, None] * length(pixels) / canvas.unit_px, targets.rows("has_keypoints_2d")),
        "mpjpe": mean_over(length(keypoints - truth), known),
        "pa_mpjpe": mean_over(length(aligned(keypoints, truth, known) - truth), known),
        "pose": mean_over(length((R_camera_body - R_true[:, 0]).flatten(1)) + bent[:, :21].mean(1), posed),
        "shape": mean_over(torch.where(shaped, shape, people.betas.square().mean(1) / 80), everyone),
        "pose_prior": mean_over(_pose_prior(people.R_parent_joint), ~posed),
        "orthogonality": mean_over((columns.mT @ columns - torch.eye(2).to(root)).square().mean((1, 2, 3)), everyone),
        "relative_depth": _relative_depth(root[:, 2], targets),
    }
