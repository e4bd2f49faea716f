"""RANSAC-PnP for the position of a body whose orientation is already known."""

from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from dynacam.pipeline.fitting.evidence import on_image_plane

_TRIALS = 24
"""The number of random samples that are tried for each row."""
_SAMPLE_POINTS, _MIN_INLIERS = 3, 4
"""A trial is fitted to this many points, and counts only if at least that many agree with it."""
_INLIER_M = 0.07
"""An inlier is missed by less than this distance on the body."""
_BODY_RADIUS_M = 0.5
"""The usual root-mean-square distance of keypoints from their centre, which turns metres into image units."""
_DEPTH_RANGE_M = (0.3, 500)
"""No body is placed nearer or further than this."""


class Placement(NamedTuple):
    root_m: np.ndarray
    """(N, 3): the hips in each row's view."""
    inliers: np.ndarray
    """(N, P): the confidence of each point that agrees with it, and 0 for the others."""


def translation(points: Any, xy: Any, weight: Any, xp: ModuleType = np) -> Any:
    """Find the shift t (..., 3) that puts points (..., P, 3) on the rays through xy (..., P, 2), by least squares."""
    weight = weight[..., None] / weight.sum(-1)[..., None, None].clip(min=1e-12)
    # Each point asks for t_xy − xy·t_z = gap.
    gap = xy * points[..., 2:] - points[..., :2]
    mean_xy, mean_gap = (xy * weight).sum(-2), (gap * weight).sum(-2)
    spread, pull = xy - mean_xy[..., None, :], gap - mean_gap[..., None, :]
    # Solved for 1 / t_z, because the noise is in xy: the other way round would place everyone too near.
    depth = (pull * pull * weight).sum((-1, -2)) / (-spread * pull * weight).sum((-1, -2)).clip(min=1e-12)
    depth = depth.clip(*_DEPTH_RANGE_M)[..., None]
    return xp.concatenate([mean_gap + mean_xy * depth, depth], -1)


def ransac_translation(points: np.ndarray, xy: np.ndarray, confidence: np.ndarray) -> Placement:
    """Place the bodies of N rows at once, ignoring keypoints that do not fit.

    The best trial has the greatest Σ confidence · max(1 − (miss / limit)², 0), and its inliers give the result.
    """
    lots = np.random.default_rng(0).random((_TRIALS, confidence.shape[1]))
    share = (confidence / (confidence.sum(1, keepdims=True) + 1e-9))[..., None]
    size = np.sqrt((np.square(xy - (xy * share).sum(1, keepdims=True)) * share).sum((1, 2)))
    # The limit is set in the image, so that a trial gains nothing by standing nearer.
    limit = (_INLIER_M / _BODY_RADIUS_M * size + 1e-9)[:, None]
    best, best_score = confidence, np.full(len(xy), -1.0)
    for lot in lots:
        priority = lot * (confidence > 0)
        sampled = priority >= np.sort(priority, 1)[:, -_SAMPLE_POINTS, None]
        shift = translation(points, xy, sampled * confidence)
        miss = np.linalg.norm(on_image_plane(points + shift[:, None]) - xy, axis=-1) / limit
        score = (confidence * np.maximum(1 - miss**2, 0)).sum(1)
        better = (score > best_score) & ((confidence * (miss < 1) > 0).sum(1) >= _MIN_INLIERS)
        best, best_score = np.where(better[:, None], confidence * (miss < 1), best), np.where(better, score, best_score)
    return Placement(translation(points, xy, best), best)
