"""Compute errors of poses and paths from plain arrays in metres."""

import numpy as np

from dynacam.pipeline.geometry.alignment import Similarity, distance, similarity
from dynacam.pipeline.labels import groups

CHUNK_FRAMES = 100


def ate_ape(
    path: np.ndarray, R: np.ndarray | None, truth: np.ndarray, R_true: np.ndarray | None, fit: Similarity
) -> tuple[float, float]:
    """Return ATE and APE: the root mean square errors of positions, and of whole 4×4 poses, after `fit`.

    APE is NaN without orientations.
    """
    square = np.square(fit(path) - truth).sum(-1).mean()
    turned = np.nan if R is None or R_true is None else np.square(fit.R @ R - R_true).sum((-1, -2)).mean()
    return float(np.sqrt(square)), float(np.sqrt(square + turned))


def world_joint_errors(joints: np.ndarray, truth: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return W-MPJPE and WA-MPJPE for each frame of joints (T, J, 3).

    Each 100-frame chunk is aligned by its first two frames for W-MPJPE, and by all its frames for WA-MPJPE.
    """
    first: list[np.ndarray] = []
    whole: list[np.ndarray] = []
    for start in range(0, len(truth), CHUNK_FRAMES):
        found, true = joints[start : start + CHUNK_FRAMES], truth[start : start + CHUNK_FRAMES]
        for errors, frames in ((first, 2), (whole, CHUNK_FRAMES)):
            fit = similarity(found[:frames].reshape(-1, 3), true[:frames].reshape(-1, 3))
            errors.append(distance(fit(found), true).mean(1))
    return np.concatenate(first), np.concatenate(whole)


def root_translation_error(path: np.ndarray, truth: np.ndarray, shortest_m: float = 1e-9) -> np.ndarray:
    """Return each frame's RTE after a rigid fit, as a share of the true path's length.

    The result is empty if the true path is shorter than `shortest_m`.
    """
    length_m = distance(np.diff(truth, axis=0)).sum()
    return distance(similarity(path, truth, False)(path), truth) / length_m if length_m >= shortest_m else np.zeros(0)


def jitter(joints: np.ndarray, fps: float) -> np.ndarray:
    """Return the joints' mean jerk over each run of four consecutive frames, in units of 10 m/s³."""
    return np.asarray(distance(np.diff(joints, 3, axis=0)).mean(1) * fps**3 / 10)


def angle_deg(R: np.ndarray, R_other: np.ndarray) -> np.ndarray:
    """Return the angle between rotations (..., 3, 3), in degrees."""
    return np.asarray(np.degrees(2 * np.arcsin(np.minimum(np.linalg.norm(R - R_other, axis=(-1, -2)) / 8**0.5, 1))))


def path_error(root: np.ndarray, truth: np.ndarray, person: np.ndarray) -> np.ndarray:
    """Return each row's distance (N,) from the truth once each true person's path is centred.

    No rotation or scale is fitted.
    """
    error = root - truth
    for rows in groups(person).values():
        error[rows] -= error[rows].mean(0)
    return np.asarray(np.linalg.norm(error, axis=1))


def steps(frame: np.ndarray, person: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the pairs of rows that show one person in consecutive frames, as (earlier rows, later rows)."""
    order = np.lexsort((frame, person))
    follows = (np.diff(frame[order]) == 1) & (np.diff(person[order]) == 0)
    return order[:-1][follows], order[1:][follows]


def velocity_error(root: np.ndarray, truth: np.ndarray, frame: np.ndarray, person: np.ndarray) -> np.ndarray:
    """Return the distance between predicted and true steps, in metres per frame."""
    before, after = steps(frame, person)
    return np.asarray(np.linalg.norm((root - truth)[after] - (root - truth)[before], axis=1))


def foot_sliding(
    soles: np.ndarray, truth: np.ndarray, frame: np.ndarray, person: np.ndarray, still_m: float
) -> np.ndarray:
    """Return how far predicted sole points (N, P, 3) move in the steps where the true ones move under `still_m`."""
    before, after = steps(frame, person)
    moved, truly = (np.linalg.norm(points[after] - points[before], axis=-1) for points in (soles, truth))
    return np.asarray(moved[truly < still_m])
