"""Rotations and rigid transforms, in OpenCV's axes: x right, y down, z forward."""

from types import ModuleType
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation


def exp(rotvec: Any, xp: ModuleType = np) -> Any:
    """Convert axis-angle (..., 3) to matrices (..., 3, 3). `xp` is numpy, or torch where gradients are needed."""
    angle = xp.sqrt((rotvec * rotvec).sum(-1) + 1e-16)
    scale = xp.sin(angle / 2) / angle
    w, x, y, z = xp.cos(angle / 2), rotvec[..., 0] * scale, rotvec[..., 1] * scale, rotvec[..., 2] * scale
    entries = [
        *(0.5 - y * y - z * z, x * y - z * w, x * z + y * w),
        *(x * y + z * w, 0.5 - x * x - z * z, y * z - x * w),
        *(x * z - y * w, y * z + x * w, 0.5 - x * x - y * y),
    ]
    return 2 * xp.stack(entries, -1).reshape(*rotvec.shape, 3)


def log(R: np.ndarray) -> np.ndarray:
    """Convert matrices (..., 3, 3) to axis-angle (..., 3)."""
    return Rotation.from_matrix(R.reshape(-1, 3, 3), assume_valid=True).as_rotvec().reshape(R.shape[:-1])


def skew(v: np.ndarray) -> np.ndarray:
    """Return the cross-product matrices (..., 3, 3) of vectors: `skew(v) @ w` is v × w."""
    out = np.zeros((*v.shape, 3), v.dtype)
    out[..., 2, 1], out[..., 0, 2], out[..., 1, 0] = v[..., 0], v[..., 1], v[..., 2]
    return out - out.mT


def unit(v: np.ndarray) -> np.ndarray:
    return v / np.maximum(np.linalg.norm(v, axis=-1, keepdims=True), 1e-12)


def rotate(R: Any, v: Any) -> Any:
    """Apply each matrix (..., 3, 3) to its vector (..., 3), as arrays or as tensors."""
    return (R @ v[..., None])[..., 0]


def from_angles(yaw: Any, pitch: Any, roll: Any = 0.0) -> np.ndarray:
    """Return R_view_source of a view turned right by `yaw`, up by `pitch`, then clockwise by `roll`, in radians."""
    angles = np.array(np.broadcast_arrays(yaw, pitch, roll), float)
    (sy, sp, sr), (cy, cp, cr) = np.sin(angles), np.cos(angles)
    right, down = np.array([cy, 0 * cy, -sy]), np.array([sy * sp, cp, cy * sp])
    rows = np.array([cr * right + sr * down, cr * down - sr * right, [sy * cp, -sp, cy * cp]])
    return rows.transpose(*range(2, rows.ndim), 0, 1)


def yaw_pitch(rays: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return how far rays (..., 3) point to the right of +z and above the horizon, in radians."""
    x, y, z = rays[..., 0], rays[..., 1], rays[..., 2]
    return np.arctan2(x, z), np.arctan2(-y, np.sqrt(x * x + z * z))


def look_along(rays: np.ndarray, roll: Any = 0.0) -> np.ndarray:
    """Return R_view_source of a view whose optical axis is the ray. It is upright unless `roll` is given."""
    return from_angles(*yaw_pitch(rays), roll)


def between(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Return the smallest rotation that turns direction `a` into direction `b`."""
    return np.asarray(Rotation.align_vectors(b, a)[0].as_matrix())


def nearest(M: np.ndarray) -> np.ndarray:
    """Return the proper rotation closest to each matrix (..., 3, 3)."""
    U, _, Vt = np.linalg.svd(M)
    U[..., 2] *= np.sign(np.linalg.det(U @ Vt))[..., None]
    return U @ Vt


def rigid(R: np.ndarray, t: Any = 0.0) -> np.ndarray:
    """Build 4×4 transforms from rotations (..., 3, 3) and translations (..., 3)."""
    T = np.zeros((*R.shape[:-2], 4, 4))
    T[..., :3, :3], T[..., :3, 3], T[..., 3, 3] = R, t, 1.0
    return T


def transform(T: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Apply transforms (..., 4, 4) to point sets (..., P, 3)."""
    return points @ T[..., :3, :3].mT + T[..., None, :3, 3]
