"""Find fades to and from a blank picture of any colour."""

import numpy as np

_SPREAD_PERCENTILES = (1, 99)
_BLANK_LEVELS = 16
"""A picture is blank if its grey levels spread over less than this."""
_MIN_GROWTH = 4
"""A fade multiplies the spread by at least this."""
_MIN_FADING_FRAMES = 3
"""A quicker change is a cut or a flash."""
_FADING_RANGE = (0.15, 0.9)
"""Those frames have these shares of the full spread."""
_MIN_PACE = 0.3
"""A fade has ended where the spread grows at less than this share of its mean pace so far."""


def spread_levels(grey: np.ndarray) -> float:
    """Give the range of a picture's grey levels, without the most extreme."""
    counts = np.bincount(grey[::2, ::2].ravel()).cumsum()
    low, high = np.searchsorted(counts, np.multiply(_SPREAD_PERCENTILES, counts[-1] / 100))
    return float(high - low)


def _fading_frames(spread: np.ndarray) -> int:
    """Count the frames that fade in after the first, which is blank. It is 0 if the picture does not fade in."""
    full = 1
    while full < len(spread) - 1:
        ahead = min(full + max(full // 4, 2), len(spread) - 1)
        if (spread[ahead] - spread[full]) / (ahead - full) <= _MIN_PACE * (spread[full] - spread[0]) / full:
            break
        full += 1
    if full >= len(spread) or spread[full] < _MIN_GROWTH * max(spread[0], _BLANK_LEVELS / 2):
        return 0
    share = spread[:full] / spread[full]
    return full - 1 if ((share > _FADING_RANGE[0]) & (share < _FADING_RANGE[1])).sum() >= _MIN_FADING_FRAMES else 0


def fades(spread: np.ndarray) -> list[tuple[int, int]]:
    """Return the ranges of fading frames, with the blank ones that they lead to, from each frame's `spread_levels`."""
    found = []
    for start, stop in np.flatnonzero(np.diff(spread < _BLANK_LEVELS, prepend=False, append=False)).reshape(-1, 2):
        before, after = _fading_frames(spread[start::-1]), _fading_frames(spread[stop - 1 :])
        if before or after:
            found.append((int(start - before), int(stop + after)))
    return found
