"""Plan a window that slides over a flat source, as the paper's translating clips do. Sizes are in source pixels."""

import numpy as np

from dynacam.pipeline.geometry.cameras import Pinhole, Size
from dynacam.pipeline.paths.moves import Intent, smooth
from dynacam.pipeline.paths.path import window_path

_SHARE, _MOST_SHARE = (0.4, 0.88), 0.985
"""The range of a window's size, as a share of the largest that fits. For a large subject it may grow to the last."""
ROOM = (1.6, 2.8)
"""The range of a window's size at its closest, relative to its subject's."""
_SAFE_AREA, _MIN_SLACK = 0.92, 0.02
"""The share of the window that the subject should stay within, and the share by which it may always stray."""


def sliding_window(
    centre: np.ndarray, half: np.ndarray, intent: Intent, time_s: np.ndarray, source: Pinhole, size: Size, room: float
) -> tuple[Pinhole, np.ndarray]:
    """Give the cameras and rotations that carry out a move. `centre` and `half` (T, 2) are the subject's box."""
    fps, aspect = 1 / np.median(np.diff(time_s)), size[0] / size[1]

    # Choose the widest view, then limit the zoom so that the subject still fits at its closest.
    needed, whole = np.percentile((half / [aspect, 1]).max(1), 97), min(source.size[1], source.size[0] / aspect) / 2
    least, most = np.multiply(_SHARE, whole)
    most, closest = np.clip(1.3 * needed, most, _MOST_SHARE * whole), intent.closeness.min()
    widest = np.clip(needed * room / closest, min(least / closest, most), most)
    tightest = np.clip(1.15 * needed / widest, 0, 0.97)
    half_height = widest * np.interp(intent.closeness, [closest, 1], [max(tightest, closest), 1])

    # The slack is how far the view's centre may lie from the subject's.
    view = half_height[:, None] * [aspect, 1]
    shake = intent.shake * 2 * half_height[:, None]
    slack = np.maximum(_SAFE_AREA * view - half - np.abs(shake).max(0), _MIN_SLACK * view)

    aim = np.stack([np.interp(time_s + intent.lead_s, time_s, axis) for axis in centre.T], -1)
    if intent.straight:
        aim = np.linspace(centre[0], centre[-1], len(centre))
    low = view + np.abs(shake).max(0) - 0.5
    high = np.array(source.size) - 1 - low
    # Near the source's edge the move uses the room that is left, rather than pressing against the edge.
    near, far = np.clip(aim - slack, low, high), np.clip(aim + slack, low, high)
    path = smooth((near + far) / 2 + intent.offset * (far - near) / 2, 0.4 * fps)
    # Alternate between enforcing the limits and smoothing, a little less each time.
    for sigma_s in np.linspace(0.25, 0.12, 12):
        path = smooth(np.clip(np.clip(path, centre - slack, centre + slack), low, high), max(sigma_s * fps, 1))
    return window_path(source, np.clip(path, low, high) + shake, 2 * half_height, size)
