"""Merge tracklets that follow the same person at the same time."""

import numpy as np

from dynacam.pipeline.fitting.identity.appearance import appearance_cost
from dynacam.pipeline.fitting.identity.tracklet import Tracklet
from dynacam.pipeline.geometry import boxes

_MIN_IOU, _MIN_OVERLAPPING_SHARE = 0.3, 0.75
"""Duplicates' boxes overlap by more than the first, in more than the second share of their common frames."""
_MAX_BOTH_POSED_SHARE = 0.2
"""Duplicates both have a pose in less than this share of their common frames."""
_MAX_APPEARANCE_COST = 1
"""The log odds that their colours are different people's are below this."""


def _are_duplicates(earlier: Tracklet, later: Tracklet) -> bool:
    scene, frame = later.scene, later.scene.seen.frame
    common = np.arange(frame[later.rows[0]], min(frame[later.rows[-1]], frame[earlier.rows[-1]]) + 1)
    iou = boxes.iou(later.boxes_at(common), earlier.boxes_at(common), scene.period_px)
    both_posed = np.intersect1d(*(frame[one.rows[scene.posed[one.rows]]] for one in (later, earlier)))
    return bool(
        np.mean(iou > _MIN_IOU) > _MIN_OVERLAPPING_SHARE
        and len(both_posed) < _MAX_BOTH_POSED_SHARE * len(common)
        and appearance_cost(later.colours, earlier.colours) < _MAX_APPEARANCE_COST
    )


def _merged(earlier: Tracklet, later: Tracklet) -> Tracklet:
    """Keep one row for each frame: the one with a pose, or else the one with the higher score."""
    scene, seen, rows = later.scene, later.scene.seen, np.concatenate([earlier.rows, later.rows])
    rows = rows[np.lexsort((-seen.score[rows], ~scene.posed[rows], seen.frame[rows]))]
    _, best = np.unique(seen.frame[rows], return_index=True)
    return Tracklet(scene, rows[best])


def merge_duplicates(tracklets: list[Tracklet]) -> list[Tracklet]:
    """Merge tracklets that are nearly always in the same place, and hardly ever both have a pose."""
    ended: list[Tracklet] = []
    running: list[Tracklet] = []
    for tracklet in sorted(tracklets, key=lambda tracklet: tracklet.start_s):
        ended += [other for other in running if other.end_s < tracklet.start_s]
        running = [other for other in running if other.end_s >= tracklet.start_s]
        for k, other in enumerate(running):
            if _are_duplicates(other, tracklet):
                running[k] = _merged(other, tracklet)
                break
        else:
            running.append(tracklet)
    return ended + running
