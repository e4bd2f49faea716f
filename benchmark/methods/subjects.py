"""Keep only the people who were chosen in the first frame."""

import numpy as np
from scipy.optimize import linear_sum_assignment

from dynacam.benchmark.points import boxes_of
from dynacam.pipeline.geometry import boxes
from dynacam.pipeline.labels import Labels, groups

_LATE_S = 0.5
"""A method may find a subject this long after the first frame."""
_MIN_IOU = 0.1


def chosen(labels: Labels, boxes_first: np.ndarray | None, count: int | None) -> Labels:
    """Keep the tracks that match `boxes_first`, or else the `count` nearest. With neither, keep everyone."""
    box = boxes_of(labels)
    if box is None or not len(labels) or (boxes_first is None and count is None):
        return labels
    first = np.array([rows[labels.frame[rows].argmin()] for rows in groups(labels.person_id).values()])
    late_s = labels.time_s[labels.frame[first]] - labels.time_s[0]
    if boxes_first is not None:
        overlap = np.nan_to_num(boxes.iou(boxes_first[:, None], box[first])) * np.clip(1 - late_s / _LATE_S / 2, 0, 1)
        i, j = linear_sum_assignment(overlap := overlap * (late_s <= _LATE_S), maximize=True)
        first = first[j[overlap[i, j] >= _MIN_IOU]]
    else:
        far = -boxes.extent(box[first])[:, 1]
        if labels.root_world is not None:
            far = np.linalg.norm(labels.root_world[first], axis=1)
        first = first[np.lexsort((far, late_s))[:count]]
    return labels.rows(np.isin(labels.person_id, labels.person_id[first]))
