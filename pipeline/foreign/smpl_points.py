"""Turn the SMPL family's joints and rotations into BODY-25 keypoints."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from dynacam.pipeline.body import kinematics
from dynacam.pipeline.body.model import load_body, shaped
from dynacam.pipeline.body.smpl_skeleton import BODY_JOINTS, Family, coco_hip_weights, typical_rest_joints_m
from dynacam.pipeline.geometry import rotations
from dynacam.pipeline.skeleton import BODY25, FEET, SMPL_JOINTS, TRACE44, as_body25, placing_joint

_NAMED_POINTS = 35
"""TRACE and BEV follow SMPL's joints with points of the face and feet, up to this number."""


class Posed(NamedTuple):
    """Bodies as their model places them when its translation is zero."""

    keypoints_m: np.ndarray
    """(N, 25, 3), without the face."""
    joints_m: np.ndarray
    """(N, 22, 3)"""


def keypoints_of_joints(joints: np.ndarray) -> np.ndarray:
    """Convert points (N, 22 or more, 3) in SMPL's or TRACE's order. Hips as narrow as SMPL's are moved to COCO's."""
    joints = joints[:, :_NAMED_POINTS].copy()
    known = np.isfinite(joints[:, :3]).all((1, 2))
    joints[known, 1:3] = coco_hip_weights(joints) @ joints[known, :3]
    return as_body25(joints, TRACE44[: joints.shape[1]])


def posed(pose: np.ndarray, betas: np.ndarray | None, family: Family, smpl: Path | None) -> Posed:
    """Pose a skeleton by axis-angles (N, 22 or more, 3). Shapes count only with the user's SMPL, for SMPL's own.

    The open body will not do: its limbs lie differently at rest, which would put the joints about 4 cm off.
    """
    rest = typical_rest_joints_m(family)[None]
    if smpl is not None and betas is not None and family == "SMPL":
        rest = shaped(load_body(smpl).joint_basis[:BODY_JOINTS], betas[:, :10])
    hands = ((0, 0), (0, len(SMPL_JOINTS) - BODY_JOINTS), (0, 0))
    R, joints = kinematics.forward(rotations.exp(np.pad(pose[:, :BODY_JOINTS], hands)), np.pad(rest, hands))
    joints = (joints - joints[:, :1] + rest[:, :1])[:, :BODY_JOINTS]

    # Feet lie flat at rest in every body, so the open body's serve.
    keypoints, body = keypoints_of_joints(joints), load_body()
    ankles = [placing_joint(BODY25[k]) for k in FEET]
    from_ankle = body.keypoint_basis[FEET, :, 0] - body.joint_basis[ankles, :, 0]
    keypoints[:, FEET] = joints[:, ankles] + rotations.rotate(R[:, ankles], from_ankle)
    return Posed(keypoints, joints)
