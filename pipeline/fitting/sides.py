"""Undo a pose model's confusion of left and right."""

from typing import NamedTuple

import numpy as np

from dynacam.pipeline.fitting.evidence import Evidence
from dynacam.pipeline.skeleton import ARMS, LEGS, POINTS, among_points, swapped


class _Swap(NamedTuple):
    keypoints: list[int]
    """The keypoints whose sides are exchanged."""
    cost: float
    """How much the swap must lower the keypoint cost to be chosen."""


_TRUNK = [k for k in POINTS if k not in ARMS + LEGS]
_SWAPS = (
    _Swap([], cost=0),
    _Swap(LEGS, cost=1),
    _Swap(ARMS, cost=2),
    _Swap(ARMS + LEGS, cost=3),
    _Swap(POINTS, cost=2),
    _Swap(_TRUNK + ARMS, cost=2),
)
_OUTLIER_SIGMAS = 2.0
"""The scale of the Cauchy loss on each keypoint."""


def swapped_order(keypoints: list[int]) -> list[int]:
    """Give the order of POINTS in which these BODY-25 keypoints have changed sides."""
    order = swapped(keypoints)
    return among_points([order[k] for k in POINTS])


_ORDERS = np.array([swapped_order(swap.keypoints) for swap in _SWAPS])


def mend_sides(evidence: Evidence, points_view: np.ndarray) -> Evidence:
    """Give each row the naming of left and right that best fits a smoothly moving body (N, P, 3).

    cost = Σ log(1 + |projected − observed|² / (_OUTLIER_SIGMAS · σ)²) + the swap's own cost
    """
    costs = []
    for swap, order in zip(_SWAPS, _ORDERS, strict=True):
        trial = evidence.relabelled(np.tile(order, (len(evidence), 1)))
        squared = np.square(trial.errors(points_view)).sum(-1) / np.square(trial.sigma(points_view[..., 2].mean(1)))
        costs.append(np.log1p(squared / _OUTLIER_SIGMAS**2).sum(1) + swap.cost)
    return evidence.relabelled(_ORDERS[np.argmin(costs, 0)])
