"""A skinned body in SMPL's layout: 24 joints, a T-pose at rest (y up, facing +z) and 10 shape directions."""

from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

import numpy as np

from dynacam.pipeline.body import kinematics
from dynacam.pipeline.files import OPEN_BODY_FILE
from dynacam.pipeline.geometry import rotations

OPEN_BODY = "dynacam-open-1"
_OUTLINE_VERTICES = 1500
_CHUNK = 512
"""How many poses are skinned at once, which bounds the memory used."""
_STATURE_WEIGHT, _SHAPE_DAMPING_M = 100, 0.015
"""In scaling a shape: the stature's weight against one joint's, and the cost of changing a beta by 1."""


@dataclass(frozen=True)
class Body:
    """A body model, which turns poses and shapes into joints, keypoints and meshes, in metres."""

    name: str
    template: np.ndarray
    """(V, 3). Vertices that no face uses mark keypoints inside the body."""
    shape_directions: np.ndarray
    """(V, 3, 10)"""
    joint_regressor: np.ndarray
    """(24, V)"""
    keypoint_regressor: np.ndarray
    """(25, V), in BODY-25 order."""
    skin_weights: np.ndarray
    """(V, 24)"""
    faces: np.ndarray
    """(F, 3)"""
    pose_directions: np.ndarray | None = None
    """(V, 3, 207): SMPL's pose-dependent corrections."""

    @cached_property
    def joint_basis(self) -> np.ndarray:
        """The rest joints are `joint_basis @ [1, *betas]`. Its shape is (24, 3, 11)."""
        return np.tensordot(self.joint_regressor, self._vertex_basis, 1)

    @cached_property
    def keypoint_basis(self) -> np.ndarray:
        """The rest keypoints are `keypoint_basis @ [1, *betas]`. Its shape is (25, 3, 11)."""
        return np.tensordot(self.keypoint_regressor, self._vertex_basis, 1)

    @cached_property
    def stature_basis(self) -> np.ndarray:
        """The standing height is `stature_basis @ [1, *betas]`. Its shape is (11,)."""
        height = self._vertex_basis[:, 1]
        return height[height[:, 0].argmax()] - height[height[:, 0].argmin()]

    @cached_property
    def outline_vertices(self) -> np.ndarray:
        """The indices of enough well-spread vertices to bound the mesh. For a light mesh, that is all of them."""
        chosen, distance = [int(self.template[:, 1].argmax())], np.full(len(self.template), np.inf)
        for _ in range(_OUTLINE_VERTICES):
            distance = np.minimum(distance, np.linalg.norm(self.template - self.template[chosen[-1]], axis=1))
            chosen.append(int(distance.argmax()))
        return np.unique(chosen)

    @cached_property
    def _vertex_basis(self) -> np.ndarray:
        return np.concatenate([self.template[..., None], self.shape_directions], -1)

    def with_stature(self, betas: np.ndarray, stature_m: float) -> np.ndarray:
        """Return the likeliest shape near `betas` that stands this tall."""
        slope = self.stature_basis[1:]
        return betas + slope * (stature_m - self.stature_basis @ affine(betas)) / (slope @ slope)

    def scaled(self, betas: np.ndarray, factor: float) -> np.ndarray:
        """Return the shape whose skeleton is closest to this one's times `factor`, and whose stature is exactly so."""
        basis = np.concatenate([self.joint_basis, self.keypoint_basis])
        basis = (basis - self.joint_basis[1:3].mean(0)).reshape(-1, 11)
        basis = np.vstack([basis, _STATURE_WEIGHT * self.stature_basis])
        slopes, wanted = basis[:, 1:], (factor - 1) * basis @ affine(betas)
        return betas + np.linalg.solve(slopes.T @ slopes + _SHAPE_DAMPING_M**2 * np.eye(10), slopes.T @ wanted)

    def joints(self, pose: np.ndarray, betas: np.ndarray, root: np.ndarray) -> np.ndarray:
        """Compute joints (N, 24, 3) from axis-angles (N, 24, 3), shapes (N, 10) and hip midpoints (N, 3)."""
        return kinematics.forward(rotations.exp(pose), shaped(self.joint_basis, betas))[1] + root[:, None]

    def keypoints(self, pose: np.ndarray, betas: np.ndarray, root: np.ndarray) -> np.ndarray:
        """Compute BODY-25 points (N, 25, 3), from the same arguments as `joints`."""
        used = np.flatnonzero(self.keypoint_regressor.any(0))
        return self.keypoint_regressor[:, used] @ self.vertices(pose, betas, root, used)

    def vertices(
        self, pose: np.ndarray, betas: np.ndarray, root: np.ndarray, subset: np.ndarray | slice = slice(None)
    ) -> np.ndarray:
        """Compute some or all vertices (N, V, 3) by linear blend skinning, from the same arguments as `joints`."""
        basis, weights = self._vertex_basis[subset], self.skin_weights[subset]
        out = np.empty((len(pose), len(basis), 3))
        for start in range(0, len(pose), _CHUNK):
            rows = slice(start, start + _CHUNK)
            local, rest_joints = rotations.exp(pose[rows]), shaped(self.joint_basis, betas[rows])
            R, joints = kinematics.forward(local, rest_joints)
            rest = shaped(basis, betas[rows])
            if self.pose_directions is not None:
                rest += shaped(self.pose_directions[subset], (local[:, 1:] - np.eye(3)).reshape(-1, 207), offset=False)
            blended = (weights @ R.reshape(-1, 24, 9)).reshape(*rest.shape, 3)
            shift = weights @ (joints - rotations.rotate(R, rest_joints))
            out[rows] = np.einsum("nvij,nvj->nvi", blended, rest) + shift + root[rows, None]
        return out


def affine(betas: np.ndarray) -> np.ndarray:
    """Prepend a 1 to each shape, to multiply a basis's constant term."""
    return np.concatenate([np.ones((*betas.shape[:-1], 1)), betas], -1)


def shaped(basis: np.ndarray, betas: np.ndarray, offset: bool = True) -> np.ndarray:
    """Evaluate a linear basis (P, 3, B) at some coefficients, giving points (..., P, 3).

    With `offset`, the basis begins with a constant term and `betas` is (..., B − 1). Without, it is (..., B).
    """
    return np.tensordot(affine(betas) if offset else betas, basis, (-1, -1))


@cache
def load_body(smpl_file: Path | None = None) -> Body:
    """Load the user's SMPL model if one is given, and otherwise the open body that DynaCam ships."""
    if smpl_file is not None:
        from dynacam.pipeline.body.smpl_file import read_smpl

        return read_smpl(smpl_file)
    with np.load(OPEN_BODY_FILE) as arrays:
        fields = {key: value if key == "faces" else value.astype(float) for key, value in arrays.items()}
    return Body(OPEN_BODY, **fields)
