"""Undo a pose model's confusion of left and right."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dynacam.pipeline.fitting.evidence import Evidence, expected_error_m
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
_BODY_RADIUS_M, _LIMB_SPEED_M_S = 0.5, 1.0
"""The usual root-mean-square distance of a person's keypoints from their centre, and their usual speed about it."""
_FLIP_COST_PER_S = 30.0
"""The cost of overruling the pose model on which way a person faces."""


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


def _cheapest_flips(flip_cost: np.ndarray, change_cost: np.ndarray) -> np.ndarray:
    """Choose which of N rows to flip by Viterbi's algorithm. Unlike neighbours pay `change_cost` (N − 1,)."""
    total, came_from = np.array([0, flip_cost[0]]), []
    for flip, change in zip(flip_cost[1:], change_cost, strict=True):
        options = total + change * (1 - np.eye(2))
        came_from.append(options.argmin(1))
        total = options.min(1) + [0, flip]
    flipped = [total.argmin()]
    for origin in reversed(came_from):
        flipped.append(origin[flipped[-1]])
    return np.array(flipped[::-1], bool)


def mend_facing(evidence: Evidence) -> Evidence:
    """Undo the stretches in which a pose model takes a person's front for their back, or the reverse.

    Such a stretch begins or ends with a jump of every keypoint to its counterpart, while a real turn passes through
    the profile. The model's depths are of no use in it, and are dropped.

    cost = Σ log(1 + |move|² / (σ² + σ_next² + (_LIMB_SPEED_M_S · dt)²)) + _FLIP_COST_PER_S · the flipped time
    """
    seen, mirror = evidence.rows(evidence.seen), swapped_order(POINTS)
    known = seen.confidence > 0
    offsets = seen.xy - seen.xy.mean(1, where=known[..., None], keepdims=True)
    radius = np.sqrt(np.square(offsets).sum(-1).mean(1, where=known))
    offsets_m = offsets * (_BODY_RADIUS_M / (radius + 1e-9))[:, None, None]
    variance, reach_m = expected_error_m(seen.confidence) ** 2, _LIMB_SPEED_M_S * np.diff(seen.time_s)[:, None]
    comparable = known & known[:, mirror]

    def move_cost(order: list[int] | slice) -> np.ndarray:
        squared = np.square(offsets_m[1:, order] - offsets_m[:-1]).sum(-1)
        costs = np.log1p(squared / (variance[1:, order] + variance[:-1] + reach_m**2))
        return np.asarray(costs.sum(1, where=comparable[1:] & comparable[:-1]))

    flipped = np.zeros((len(evidence), 1), bool)
    flip_cost = _FLIP_COST_PER_S * np.gradient(evidence.time_s)[evidence.seen]
    flipped[evidence.seen, 0] = _cheapest_flips(flip_cost, move_cost(mirror) - move_cost(slice(None)))
    evidence = replace(evidence, cue_depth_m=np.where(flipped, np.nan, evidence.cue_depth_m))
    return evidence.relabelled(np.where(flipped, mirror, np.arange(len(POINTS))))
