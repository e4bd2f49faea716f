"""Forward kinematics on SMPL's tree."""

from types import ModuleType
from typing import Any

import numpy as np

from dynacam.pipeline.skeleton import SMPL_PARENTS


def forward(R_parent_joint: Any, rest_joints: Any, xp: ModuleType = np) -> tuple[Any, Any]:
    """Compute world rotations (N, 24, 3, 3) and joints (N, 24, 3), with the midpoint of the hips at the origin.

    `R_parent_joint` is (N, 24, 3, 3), and `rest_joints` is (24, 3) or (N, 24, 3). `xp` is numpy, or torch where
    gradients are needed.
    """
    bones = (rest_joints - rest_joints[..., list(SMPL_PARENTS), :])[..., None]
    local = list(xp.moveaxis(R_parent_joint, 1, 0))
    pelvis = rest_joints[..., 0, :] - (rest_joints[..., 1, :] + rest_joints[..., 2, :]) / 2
    rotations, joints = [local[0]], [local[0] @ pelvis[..., None]]
    for joint, parent in list(enumerate(SMPL_PARENTS))[1:]:
        joints.append(joints[parent] + rotations[parent] @ bones[..., joint, :, :])
        rotations.append(rotations[parent] @ local[joint])
    return xp.stack(rotations, 1), xp.stack(joints, 1)[..., 0]


def to_local(R_world_joint: np.ndarray) -> np.ndarray:
    """Convert world rotations to rotations relative to each joint's parent. Entry 0 stays in the world."""
    local = R_world_joint[..., SMPL_PARENTS, :, :].mT @ R_world_joint
    local[..., 0, :, :] = R_world_joint[..., 0, :, :]
    return local
