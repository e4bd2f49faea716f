"""The rig's keypoints and their analytic derivatives."""

from typing import NamedTuple

import numpy as np

from dynacam.pipeline.fitting.pose_space import DIMENSIONS, Rig
from dynacam.pipeline.geometry import rotations
from dynacam.pipeline.skeleton import SMPL_PARENTS

ROOT, TURN, CODE = slice(0, 3), slice(3, 6), slice(6, 6 + DIMENSIONS)
"""Where the position, a turn of the body about the world's axes and the pose code lie among a frame's unknowns."""
FRAME_UNKNOWNS = CODE.stop

_SMALL_ANGLE_RAD = 1e-4
"""Is added to a joint's angle, which avoids dividing by zero."""

_ANCESTRY = np.eye(24)
"""Entry (i, j) is 1 if joint j is joint i or lies between it and the pelvis."""
for _joint, _parent in list(enumerate(SMPL_PARENTS))[1:]:
    _ANCESTRY[_joint] += _ANCESTRY[_parent]


class Linearised(NamedTuple):
    points: np.ndarray
    """(N, P, 3): the keypoints about the hips."""
    by_frame: np.ndarray
    """(N, P, 3, 38): their derivatives by the frame's unknowns."""
    by_shape: np.ndarray
    """(N, P, 3, 10): their derivatives by the shape."""


def _left_jacobian(rotvec: np.ndarray) -> np.ndarray:
    """Give the left Jacobian of SO(3), which maps a change of axis-angle to a turn in the parent's axes."""
    angle, cross = np.linalg.norm(rotvec, axis=-1)[..., None, None] + _SMALL_ANGLE_RAD, rotations.skew(rotvec)
    return np.eye(3) + (1 - np.cos(angle)) / angle**2 * cross + (angle - np.sin(angle)) / angle**3 * (cross @ cross)


def linearise(rig: Rig, R_root: np.ndarray, code: np.ndarray, betas: np.ndarray) -> Linearised:
    """Pose the rig for N frames, and differentiate its keypoints."""
    R, joints, points = rig.pose(R_root, code, betas)
    count, ancestry = len(points), _ANCESTRY[rig.carrier]
    basis = rig.space.basis.T.reshape(23, 3, DIMENSIONS)
    moving = np.flatnonzero(np.abs(basis).max((1, 2)) > 1e-9)
    parents, above = np.array(SMPL_PARENTS)[moving + 1], ancestry[:, moving + 1]

    def summed(weights: np.ndarray, per_joint: np.ndarray) -> np.ndarray:
        return (weights @ per_joint.reshape(count, weights.shape[1], -1)).reshape(*points.shape, -1)

    # A joint that spins by w moves a point below it by w × (point − joint).
    spin = R[:, parents] @ _left_jacobian(rig.space.decode(code)[:, moving]) @ basis[moving]
    across = rotations.skew(points)
    by_frame = np.empty((*points.shape, FRAME_UNKNOWNS))
    by_frame[..., ROOT], by_frame[..., TURN] = np.eye(3), -across
    by_frame[..., CODE] = summed(above, rotations.skew(joints[:, moving + 1]) @ spin) - across @ summed(above, spin)

    # A shape value lengthens every bone above a point, and moves the point relative to its joint.
    bones = (rig.joint_basis - rig.joint_basis[list(SMPL_PARENTS)])[..., 1:]
    bones[0] = (rig.joint_basis[0] - rig.joint_basis[1:3].mean(0))[:, 1:]
    by_shape = summed(ancestry, R[:, [0, *SMPL_PARENTS[1:]]] @ bones) + R[:, rig.carrier] @ rig.offset_basis[..., 1:]
    return Linearised(points, by_frame, by_shape)
