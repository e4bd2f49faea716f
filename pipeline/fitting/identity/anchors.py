"""Choose the rows that identities are built on. The others may show a part of a person, two people or a thing."""

import numpy as np

from dynacam.pipeline.fitting.identity.tracklet import Scene
from dynacam.pipeline.fitting.trust import SURE_SCORE

_MAX_CROWDING_IOU = 0.2
_MIN_STEADY_S = 2.0
"""Doubtful rows serve too if the detector is sure of them for this long without a break."""


def anchor_rows(scene: Scene, usable: np.ndarray) -> np.ndarray:
    """Mark the rows that have a place of their own and are clear of others, and long runs of sure detections."""
    clear = scene.measured & (scene.crowding <= _MAX_CROWDING_IOU)
    only_detected = usable & ~clear & (scene.seen.score > SURE_SCORE)
    run = np.cumsum(~only_detected | (np.diff(scene.seen.track, prepend=-1) != 0))
    return np.asarray(clear | (only_detected & (np.bincount(run, scene.duration_s)[run] > _MIN_STEADY_S)))
