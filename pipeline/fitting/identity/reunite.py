"""Explain the ends that are left by one assignment for the whole shot, as people seldom vanish in mid-picture."""

import numpy as np
from scipy.optimize import linear_sum_assignment

from dynacam.pipeline.fitting.identity.appearance import appearance_cost
from dynacam.pipeline.fitting.identity.join import chained, join_cost, possible_joins
from dynacam.pipeline.fitting.identity.motion import waiting_cost
from dynacam.pipeline.fitting.identity.tracklet import Tracklet
from dynacam.pipeline.fitting.settings import RejoinSettings

_EDGE_COST = 2.5
"""The cost of coming or going at the picture's edge."""
_MAX_WAITING_COLOUR_COST = -1.0
"""A wait explains a gap only if the colours match this well, as the hiding place may be a door."""
_CONVINCING_S = 0.5
"""A tracklet that has a pose for this long pays half the cost of vanishing. A briefer one may be no person at all."""


def _loose_end_cost(tracklet: Tracklet, row: int, settings: RejoinSettings) -> float:
    """Give the cost of a tracklet's beginning or ending at this row, with no one to continue it."""
    scene = tracklet.scene
    posed_s = scene.duration_s[tracklet.rows][scene.posed[tracklet.rows]].sum()
    return _EDGE_COST if scene.at_edge[row] else settings.vanishing_cost * posed_s / (posed_s + _CONVINCING_S)


def _reunion_cost(a: Tracklet, b: Tracklet, settings: RejoinSettings) -> float:
    """Give the cost of an ordinary join, or of a wait in hiding if that is less."""
    scene, gap_s = a.scene, b.start_s - a.end_s
    moving = join_cost(a, b, settings) if gap_s < max(settings.max_gaps_s) else np.inf
    colours = float(appearance_cost(a.colours, b.colours))
    if colours > _MAX_WAITING_COLOUR_COST or scene.at_edge[a.rows[-1]] or scene.at_edge[b.rows[0]]:
        return moving
    return min(moving, settings.hiding_cost + waiting_cost(a.end, b.start, scene.up) + colours)


def _best_matching(savings: dict[tuple[int, int], float]) -> dict[int, int]:
    """Choose the pairs with the greatest total saving, such that no end and no start is used twice."""
    (ends, row), (starts, column) = (np.unique([pair[k] for pair in savings], return_inverse=True) for k in (0, 1))
    table = np.zeros((len(ends), len(starts)))
    table[row, column] = list(savings.values())
    chosen = zip(*linear_sum_assignment(table, maximize=True), strict=True)
    return {int(ends[i]): int(starts[j]) for i, j in chosen if table[i, j] > 0}


def _joined_once(tracklets: list[Tracklet], settings: RejoinSettings) -> list[Tracklet]:
    """Make the set of joins that minimises the sum of their costs and those of the loose ends that remain."""
    tracklets = sorted(tracklets, key=lambda tracklet: tracklet.start_s)
    savings = {}
    for i, j in possible_joins(tracklets, settings.max_hidden_s):
        a, b = tracklets[i], tracklets[j]
        loose = _loose_end_cost(a, a.rows[-1], settings) + _loose_end_cost(b, b.rows[0], settings)
        if (saving := loose - _reunion_cost(a, b, settings)) > 0:
            savings[i, j] = saving
    return chained(tracklets, _best_matching(savings))


def reunite(tracklets: list[Tracklet], settings: RejoinSettings) -> list[Tracklet]:
    """Join tracklets until nothing is saved. A joined one is a surer person, whose ends cost more to leave loose."""
    while len(joined := _joined_once(tracklets, settings)) < len(tracklets):
        tracklets = joined
    return joined
