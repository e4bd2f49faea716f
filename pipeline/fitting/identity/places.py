"""Steady each row's distance from the camera, which a tumbling, partly hidden or missing body gets wrong."""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import median_filter

from dynacam.pipeline.geometry import rotations
from dynacam.pipeline.labels import groups
from dynacam.pipeline.perception.observations import Observations

_MEDIAN_S = 1.0
"""A distance is compared with the median of this much of its track."""
_MAX_LOG_RATIO = 0.2
"""It is believed if its logarithm differs from that median's by less than this."""
_HOLD_S = 1.0
"""A distance that is not believed is taken from its neighbours, if one of them is believed within this time."""


class Places(NamedTuple):
    root_m: np.ndarray
    """(N, 3): each row's place in the world."""
    measured: np.ndarray
    """(N,): whether the row's own distance is believed."""


def steadied(seen: Observations, time_s: np.ndarray, root_m: np.ndarray, origin_m: np.ndarray) -> Places:
    """Move the rows that have no pose, or an outlying distance, along their rays to their neighbours' distance.

    All arrays are per row. `origin_m` is the camera's centre.
    """
    log_distance, measured = np.log(np.linalg.norm(root_m - origin_m, axis=1)), np.zeros(len(seen), bool)
    posed = seen.posed & np.isfinite(log_distance)
    for rows in groups(seen.track).values():
        own = rows[posed[rows]]
        if len(own) < 2:
            continue
        half = round(_MEDIAN_S / 2 / np.median(np.diff(time_s[rows])))
        usual = median_filter(log_distance[own], 2 * min(half, len(own) - 1) + 1, mode="mirror")
        own = own[np.abs(log_distance[own] - usual) < _MAX_LOG_RATIO]
        if len(own):
            before, after = (np.searchsorted(time_s[own], time_s[rows] + reach_s) for reach_s in (-_HOLD_S, _HOLD_S))
            near = rows[after > before]
            measured[own], log_distance[near] = True, np.interp(time_s[near], time_s[own], log_distance[own])
    return Places(origin_m + rotations.unit(root_m - origin_m) * np.exp(log_distance)[:, None], measured)
