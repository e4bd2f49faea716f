"""Pose bodies, build rotations and project points, all with gradients."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from dynacam.pipeline.body import kinematics
from dynacam.pipeline.body.model import Body


def from_6d(values: Tensor) -> Tensor:
    """Build rotations (..., 3, 3) by orthonormalising the columns of row-major 3×2 matrices (..., 6)."""
    first, second = values.unflatten(-1, (3, 2)).unbind(-1)
    x = F.normalize(first, dim=-1)
    y = F.normalize(second - (x * second).sum(-1, keepdim=True) * x, dim=-1)
    return torch.stack([x, y, torch.linalg.cross(x, y)], -1)


def along_ray(points: Tensor) -> Tensor:
    """Return R_camera_ray, the upright frame whose z axis points at each point (..., 3).

    A body with a given orientation in this frame looks the same wherever it stands in the picture.
    """
    z = F.normalize(points, dim=-1)
    x = F.normalize(torch.stack([z[..., 2], torch.zeros_like(z[..., 0]), -z[..., 0]], -1), dim=-1)
    return torch.stack([x, torch.linalg.cross(z, x), z], -1)


def project(points: Tensor, K: Tensor) -> Tensor:
    """Project points (..., P, 3) to pixels (..., P, 2) under intrinsics (..., 3, 3)."""
    return (points / points[..., 2:].clamp_min(0.1)) @ K[..., :2, :].mT


class Skeleton(nn.Module):
    """This module computes a body's joints and BODY-25 keypoints without building its mesh.

    The skinning is summed over each keypoint's vertices beforehand.
    """

    joint_basis: Tensor
    offset_basis: Tensor
    shares: Tensor

    def __init__(self, body: Body) -> None:
        super().__init__()
        used = np.flatnonzero(body.keypoint_regressor.any(0))
        weights = body.keypoint_regressor[:, used, None] * body.skin_weights[used]
        vertices = np.concatenate([body.template[used, :, None], body.shape_directions[used]], -1)
        shares = weights.sum(1)
        offsets = np.einsum("kvj,vab->kjab", weights, vertices) - shares[..., None, None] * body.joint_basis
        for name, value in (("joint_basis", body.joint_basis), ("offset_basis", offsets), ("shares", shares)):
            self.register_buffer(name, torch.tensor(value, dtype=torch.float32), persistent=False)

    def forward(self, R_parent_joint: Tensor, betas: Tensor) -> tuple[Tensor, Tensor]:
        """Return joints (N, 24, 3) and keypoints (N, 25, 3), relative to the midpoint of the hips."""
        shape = F.pad(betas, (1, 0), value=1.0)
        R, joints = kinematics.forward(R_parent_joint, torch.einsum("jab,nb->nja", self.joint_basis, shape), torch)
        offsets = torch.einsum("kjab,nb->nkja", self.offset_basis, shape)
        return joints, torch.einsum("njia,nkja->nki", R, offsets) + self.shares @ joints
