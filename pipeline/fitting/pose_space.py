"""Body poses as 32 whitened principal components of captured motion."""

from dataclasses import dataclass, replace
from functools import cache
from types import ModuleType
from typing import Any, NamedTuple, Self

import numpy as np

from dynacam.pipeline.body import kinematics
from dynacam.pipeline.body.model import Body
from dynacam.pipeline.files import ASSETS
from dynacam.pipeline.fitting.proportions import adult_shape
from dynacam.pipeline.geometry import rotations
from dynacam.pipeline.skeleton import POINTS, SMPL_MIRROR, SOLES, among_points

POSE_SPACE_FILE = ASSETS / "pose_space.npz"
DIMENSIONS = 32
"""The length of a pose code."""
SHAPE_VALUES = 10
"""The length of `betas`."""


@dataclass(frozen=True)
class PoseSpace:
    """A linear model of poses: the joints' axis-angles are `mean + code @ basis`."""

    mean: Any
    """(69,): axis-angles of joints 1 to 23."""
    basis: Any
    """(32, 69)"""

    @classmethod
    def of(cls, poses: np.ndarray) -> Self:
        """Find the principal components of poses (N, 24, 3)."""
        flat = poses[:, 1:].reshape(-1, 69)
        _, spread, directions = np.linalg.svd(flat - flat.mean(0), full_matrices=False)
        return cls(flat.mean(0), (directions * spread[:, None])[:DIMENSIONS] / np.sqrt(len(flat)))

    def encode(self, poses: np.ndarray) -> np.ndarray:
        """Give the codes (N, 32) that come closest to poses (N, 24, 3)."""
        return (poses[:, 1:].reshape(-1, 69) - self.mean) @ np.linalg.pinv(self.basis)

    def mirrored(self, code: np.ndarray) -> np.ndarray:
        """Give the codes of the same poses with left and right exchanged."""
        return self.encode(np.pad(self.decode(code), ((0, 0), (1, 0), (0, 0)))[:, SMPL_MIRROR] * [1, -1, -1])

    def decode(self, code: Any) -> Any:
        """Give the axis-angles (N, 23, 3) of joints 1 to 23."""
        return (self.mean + code @ self.basis).reshape(-1, 23, 3)


@cache
def load_pose_space() -> PoseSpace:
    with np.load(POSE_SPACE_FILE) as file:
        return PoseSpace(**file)


class Posed(NamedTuple):
    """A posed rig, with the midpoint of its hips at the origin."""

    R_joints: Any
    """(N, 24, 3, 3)"""
    joints: Any
    """(N, 24, 3)"""
    points: Any
    """(N, P, 3): the keypoints."""


@dataclass(frozen=True)
class Rig:
    """The part of a body that a fit needs: its joints, and keypoints that are each carried rigidly by one joint."""

    space: PoseSpace
    joint_basis: Any
    """(24, 3, 11)"""
    offset_basis: Any
    """(P, 3, 11): each point from its carrier, at rest."""
    carrier: list[int]
    """The joint that carries each point."""
    bias_m: np.ndarray
    """(P, 3): the part of those offsets that is the pose model's, and not the body's."""
    usual_shape: np.ndarray
    """(10,): an adult of the mean stature."""
    stature_slope: np.ndarray
    """(10,): metres of stature per shape value."""
    sole_clearance_m: np.ndarray
    """(4,): the height of each sole point above the floor when the body stands."""

    @classmethod
    def of(cls, body: Body, space: PoseSpace, bias_m: np.ndarray | float = 0.0) -> Self:
        """Make a body's rig. `bias_m` (P, 3) is where a pose model sees each point, relative to the body's own."""
        carrier = (body.keypoint_regressor[POINTS] @ body.skin_weights).argmax(1)
        offsets = body.keypoint_basis[POINTS] - body.joint_basis[carrier]
        offsets[..., 0] += bias_m
        soles = among_points(SOLES)
        clearance = body.joint_basis[carrier[soles], 1, 0] + offsets[soles, 1, 0] - body.template[:, 1].min()
        bias_m, slope = np.broadcast_to(bias_m, (len(POINTS), 3)), body.stature_basis[1:]
        return cls(space, body.joint_basis, offsets, carrier.tolist(), bias_m, adult_shape(body), slope, clearance)

    def bias_in_pose(self, R_root: np.ndarray, code: np.ndarray) -> np.ndarray:
        """Give the vectors (N, P, 3) from the body's keypoints to where the pose model sees them."""
        return np.asarray(
            rotations.rotate(self.pose(R_root, code, self.usual_shape).R_joints[:, self.carrier], self.bias_m)
        )

    def converted(self, convert: Any) -> Self:
        """Give the same rig with `convert` applied to its arrays, for example to make them tensors."""
        space = PoseSpace(convert(self.space.mean), convert(self.space.basis))
        return replace(
            self, space=space, joint_basis=convert(self.joint_basis), offset_basis=convert(self.offset_basis)
        )

    def pose(self, R_root: Any, code: Any, betas: Any, xp: ModuleType = np) -> Posed:
        """Pose the rig for N frames. `betas` is (10,) or (N, 10), and `xp` is numpy or torch."""

        def shaped(basis: Any) -> Any:
            change = betas @ basis[..., 1:].reshape(-1, SHAPE_VALUES).T
            return basis[..., 0] + change.reshape(*betas.shape[:-1], -1, 3)

        local = xp.concatenate([R_root[:, None], rotations.exp(self.space.decode(code), xp)], 1)
        R, joints = kinematics.forward(local, shaped(self.joint_basis), xp)
        offsets = (R[:, self.carrier] * shaped(self.offset_basis)[..., None, :]).sum(-1)
        return Posed(R, joints, joints[:, self.carrier] + offsets)
