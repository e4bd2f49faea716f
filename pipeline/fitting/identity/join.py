"""Join tracklets that follow one another in time."""

from collections.abc import Iterator

import numpy as np

from dynacam.pipeline.fitting.identity.appearance import appearance_cost
from dynacam.pipeline.fitting.identity.motion import motion_cost
from dynacam.pipeline.fitting.identity.tracklet import Tracklet
from dynacam.pipeline.fitting.settings import RejoinSettings

_MAX_OVERLAP_S = 0.35
"""A tracklet may start this long before the one that it continues has ended."""
_SAME_TRACK_BONUS = 1.5
"""The cost is less by this if the tracker gave both tracklets the same number."""
_MIN_EXIT_S = 0.5
"""Someone at the picture's edge has left it if they are unseen for longer than this."""


def join_cost(a: Tracklet, b: Tracklet, settings: RejoinSettings) -> float:
    """Give the log odds that `b` does not continue `a`.

    cost = motion + appearance − the bonus for one track + the cost of an exit + gap_cost_per_s · gap
    """
    scene, last, first, gap_s = a.scene, a.rows[-1], b.rows[0], b.start_s - a.end_s
    same_track = scene.seen.track[last] == scene.seen.track[first]
    exited = scene.at_edge[last] and scene.at_edge[first] and gap_s > _MIN_EXIT_S
    return float(
        motion_cost(a.end, b.start, gap_s, scene.up)
        + appearance_cost(a.colours, b.colours)
        - _SAME_TRACK_BONUS * same_track
        + settings.exit_cost * exited
        + settings.gap_cost_per_s * max(gap_s, 0)
    )


def possible_joins(tracklets: list[Tracklet], max_gap_s: float) -> Iterator[tuple[int, int]]:
    """Yield the pairs of indices whose second tracklet follows the first. They must be sorted by their start."""
    starts_s = np.array([tracklet.start_s for tracklet in tracklets])
    for i, a in enumerate(tracklets):
        for j in range(*np.searchsorted(starts_s, [a.end_s - _MAX_OVERLAP_S, a.end_s + max_gap_s])):
            if tracklets[j].start_s > a.start_s and tracklets[j].end_s > a.end_s:
                yield i, j


def chained(tracklets: list[Tracklet], successors: dict[int, int]) -> list[Tracklet]:
    """Make one tracklet of each chain of successors."""
    chains = []
    for k in sorted(set(range(len(tracklets))) - set(successors.values())):
        head = tracklets[k]
        parts = [head.rows]
        while k in successors:
            end_s, k = tracklets[k].end_s, successors[k]
            rows = tracklets[k].rows
            parts.append(rows[head.scene.time_s[rows] > end_s])
        chains.append(head if len(parts) == 1 else Tracklet(head.scene, np.concatenate(parts)))
    return chains


class Joiner:
    """Joins the tracklets of one scene greedily, and remembers each pair's cost from round to round."""

    def __init__(self, settings: RejoinSettings) -> None:
        self._settings = settings
        self._costs: dict[tuple[int, ...], float] = {}

    def _cost(self, a: Tracklet, b: Tracklet) -> float:
        key = a.rows[0], a.rows[-1], len(a.rows), b.rows[0], b.rows[-1], len(b.rows)
        if key not in self._costs:
            self._costs[key] = join_cost(a, b, self._settings)
        return self._costs[key]

    def _successors(self, tracklets: list[Tracklet], max_gap_s: float, max_cost: float) -> dict[int, int]:
        """Match ends to starts, the cheapest pairs first. The tracklets must be sorted by their start."""
        costs = ((self._cost(tracklets[i], tracklets[j]), i, j) for i, j in possible_joins(tracklets, max_gap_s))
        pairs = [pair for pair in costs if pair[0] < max_cost]
        successors: dict[int, int] = {}
        taken = set()
        for _, i, j in sorted(pairs):
            if i not in successors and j not in taken:
                successors[i] = j
                taken.add(j)
        return successors

    def join(self, tracklets: list[Tracklet], max_gap_s: float, max_cost: float) -> list[Tracklet]:
        """Join the pairs that cost less than `max_cost` and have no better partner."""
        tracklets = sorted(tracklets, key=lambda tracklet: tracklet.start_s)
        return chained(tracklets, self._successors(tracklets, max_gap_s, max_cost))
