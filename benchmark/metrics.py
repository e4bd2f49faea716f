"""Errors of poses and paths, over plain arrays in metres."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from dynacam.pipeline.geometry import rotations
from dynacam.pipeline.labels import groups

CHUNK_FRAMES = 100
_DEGENERATE = 1e-6


@dataclass(frozen=True)
class Similarity:
    scale: np.ndarray
    R: np.ndarray
    t: np.ndarray
    singular_values: np.ndarray
    """Of the cross-covariance. Fewer than two above zero leave the rotation open."""

    def __call__(self, points: np.ndarray) -> np.ndarray:
        return np.asarray(self.scale[..., None, None] * points @ self.R.mT + self.t[..., None, :])


def similarity(points: np.ndarray, truth: np.ndarray, with_scale: bool = True, hint: Any = 0.0) -> Similarity:
    """Umeyama's least-squares fit of point sets (..., P, 3), without mirroring. Coordinates are always the last axis.

    A still or straight path does not fix the rotation; of those that fit, it takes the nearest to `hint` (3, 3).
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
    apart = a - b
    return np.asarray(np.sqrt(np.einsum("...i,...i", apart, apart)))


def procrustes_error(points: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """(N,): mean distance of each point set (N, P, 3) from its truth, after the best similarity without mirroring."""
    return np.asarray(distance(similarity(points, truth)(points), truth).mean(1))


def ate_ape(
    path: np.ndarray, R: np.ndarray | None, truth: np.ndarray, R_true: np.ndarray | None, fit: Similarity
) -> tuple[float, float]:
    """The root mean square error of positions, and of whole 4×4 poses, under `fit`. APE is NaN without orientations."""
    square = np.square(fit(path) - truth).sum(-1).mean()
    turned = np.nan if R is None or R_true is None else np.square(fit.R @ R - R_true).sum((-1, -2)).mean()
    return float(np.sqrt(square)), float(np.sqrt(square + turned))


def world_joint_errors(joints: np.ndarray, truth: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """W-MPJPE and WA-MPJPE per frame: each 100-frame chunk is aligned by its first two frames, or by all of it."""
    first: list[np.ndarray] = []
    whole: list[np.ndarray] = []
    for start in range(0, len(truth), CHUNK_FRAMES):
        found, true = joints[start : start + CHUNK_FRAMES], truth[start : start + CHUNK_FRAMES]
        for errors, frames in ((first, 2), (whole, CHUNK_FRAMES)):
            fit = similarity(found[:frames].reshape(-1, 3), true[:frames].reshape(-1, 3))
            errors.append(distance(fit(found), true).mean(1))
    return np.concatenate(first), np.concatenate(whole)


def root_translation_error(path: np.ndarray, truth: np.ndarray, shortest_m: float = 1e-9) -> np.ndarray:
    """RTE per frame, as a share of the true path's length, after a rigid fit. Empty for a path that is too short."""
    length_m = distance(np.diff(truth, axis=0)).sum()
    return distance(similarity(path, truth, False)(path), truth) / length_m if length_m >= shortest_m else np.zeros(0)


def jitter(joints: np.ndarray, fps: float) -> np.ndarray:
    """The joints' mean jerk in each four consecutive frames, in units of 10 m/s³."""
    return np.asarray(distance(np.diff(joints, 3, axis=0)).mean(1) * fps**3 / 10)


def angle_deg(R: np.ndarray, R_other: np.ndarray) -> np.ndarray:
    return np.asarray(np.degrees(2 * np.arcsin(np.minimum(np.linalg.norm(R - R_other, axis=(-1, -2)) / 8**0.5, 1))))


def path_error(root: np.ndarray, truth: np.ndarray, person: np.ndarray) -> np.ndarray:
    """(N,): distance from the truth once each true person's path is centred. No rotation or scale is fitted."""
    error = root - truth
    for rows in groups(person).values():
        error[rows] -= error[rows].mean(0)
    return np.asarray(np.linalg.norm(error, axis=1))


def steps(frame: np.ndarray, person: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The pairs of rows that show one person in consecutive frames."""
    order = np.lexsort((frame, person))
    follows = (np.diff(frame[order]) == 1) & (np.diff(person[order]) == 0)
    return order[:-1][follows], order[1:][follows]


def velocity_error(root: np.ndarray, truth: np.ndarray, frame: np.ndarray, person: np.ndarray) -> np.ndarray:
    """The distance between predicted and true steps, in metres per frame."""
    before, after = steps(frame, person)
    return np.asarray(np.linalg.norm((root - truth)[after] - (root - truth)[before], axis=1))


def foot_sliding(
    soles: np.ndarray, truth: np.ndarray, frame: np.ndarray, person: np.ndarray, still_m: float
) -> np.ndarray:
    """How far each predicted sole point (N, P, 3) moves in the steps where the true one moves under `still_m`."""
    before, after = steps(frame, person)
    moved, truly = (np.linalg.norm(points[after] - points[before], axis=-1) for points in (soles, truth))
    return np.asarray(moved[truly < still_m])
