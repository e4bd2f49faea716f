"""Bring one set of points onto another, and measure what is left."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from dynacam.pipeline.geometry import rotations

_DEGENERATE = 1e-6


@dataclass(frozen=True)
class Similarity:
    """This is the transform `scale · R · x + t`. Call it on points (..., P, 3)."""

    scale: np.ndarray
    R: np.ndarray
    t: np.ndarray
    singular_values: np.ndarray
    """These belong to the cross-covariance. With fewer than two above zero, the rotation is not determined."""

    def __call__(self, points: np.ndarray) -> np.ndarray:
        return np.asarray(self.scale[..., None, None] * points @ self.R.mT + self.t[..., None, :])


def similarity(points: np.ndarray, truth: np.ndarray, with_scale: bool = True, hint: Any = 0.0) -> Similarity:
    """Fit points (..., P, 3) to the truth by Umeyama's least-squares similarity, without mirroring.

    Coordinates are always the last axis. A still or straight path does not determine the rotation; of those that fit,
    the one nearest to `hint` (3, 3) is taken.
    """
    middles = [p.mean(-2, keepdims=True) for p in (points, truth)]
    points, truth = points - middles[0], truth - middles[1]
    covariance = truth.mT @ points / points.shape[-2]
    U, values, Vt = np.linalg.svd(covariance)
    U[..., 2] *= np.sign(np.linalg.det(U @ Vt))[..., None]
    R = U @ Vt
    if np.any(hint) and values[1] <= _DEGENERATE * values[0] + 1e-15:
        R = rotations.nearest(covariance + (1e-4 * values[0] + 1e-12) * hint)
    spread = np.square(points).sum(-1).mean(-1)
    scale = (R * covariance).sum((-1, -2)) / np.where(spread > 1e-20, spread, np.inf)
    scale = np.asarray(scale if with_scale else np.ones_like(scale))
    return Similarity(scale, R, (middles[1] - scale[..., None, None] * middles[0] @ R.mT)[..., 0, :], values)


def distance(a: np.ndarray, b: np.ndarray | float = 0.0) -> np.ndarray:
    """Return Euclidean distances over the last axis."""
    apart = a - b
    return np.asarray(np.sqrt(np.einsum("...i,...i", apart, apart)))


def procrustes_error(points: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Return the mean distance (N,) of each point set (N, P, 3) from its truth, after Procrustes alignment.

    The alignment is the best similarity without mirroring.
    """
    return np.asarray(distance(similarity(points, truth)(points), truth).mean(1))
