"""Cut tracks into tracklets wherever the tracker may have changed person."""

import numpy as np
from scipy.signal import find_peaks

from dynacam.pipeline.fitting.identity.appearance import Colours, appearance_cost
from dynacam.pipeline.fitting.identity.tracklet import Scene, Tracklet
from dynacam.pipeline.labels import groups

_CROSSING_IOU, _CROSSING_PROMINENCE = 0.2, 0.15
"""A peak of overlap with another box is a crossing if it is this high, and stands out by that much."""
_COLOUR_WINDOW_S = 2
"""The colours of this much time before each row are compared with those of as much after it."""
_COLOUR_PROMINENCE = 1
"""A peak of that cost is a change of colour if it is above zero, and stands out by these log odds."""


def _colour_changes(scene: Scene, rows: np.ndarray) -> np.ndarray:
    """Find the places in a track where the times before and after seem to show different people."""
    weighted, duration_s = (np.concatenate([0 * part[:1], np.cumsum(part, 0)]) for part in scene.colours(rows))

    def between(start: np.ndarray, stop: np.ndarray) -> Colours:
        return Colours(weighted[stop] - weighted[start], duration_s[stop] - duration_s[start])

    time_s, here = scene.time_s[rows], np.arange(len(rows))
    start, stop = np.searchsorted(time_s, time_s - _COLOUR_WINDOW_S), np.searchsorted(time_s, time_s + _COLOUR_WINDOW_S)
    cost = appearance_cost(between(start, here), between(here, stop))
    peaks, _ = find_peaks(cost, height=0, prominence=_COLOUR_PROMINENCE)
    return np.asarray(peaks)


def cut_tracks(scene: Scene, usable: np.ndarray) -> list[Tracklet]:
    """Cut each track's usable rows at gaps, crossings and changes of colour."""
    tracklets = []
    for rows in groups(scene.seen.track).values():
        rows = rows[usable[rows]]
        if not len(rows):
            continue
        lost = scene.seen.score[rows] == 0
        gaps = np.flatnonzero((np.diff(scene.seen.frame[rows]) > 1) | (lost[:-1] & ~lost[1:])) + 1
        crossings, _ = find_peaks(scene.crowding[rows], height=_CROSSING_IOU, prominence=_CROSSING_PROMINENCE)
        cuts = np.unique(np.concatenate([gaps, crossings, _colour_changes(scene, rows)]))
        tracklets += [Tracklet(scene, part) for part in np.split(rows, cuts) if len(part)]
    return tracklets
