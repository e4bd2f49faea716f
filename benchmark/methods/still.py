"""Implement the standing-still control, which every method should beat."""

import numpy as np

from dynacam.benchmark.points import boxes_of
from dynacam.pipeline.labels import Labels, groups

NOTE = "everyone is found, and stays where they started"


def standing_still(truth: Labels, boxes_too: bool = False) -> Labels:
    """Return the true boxes, with each person's first position and pose held throughout.

    With `boxes_too`, which is for protocols that score boxes, the boxes are held as well.
    """
    truth = truth.rows(truth.usable)
    first = np.arange(len(truth))
    for rows in groups(truth.person_id).values():
        first[rows] = rows[truth.frame[rows].argmin()]
    held, box = truth.rows(first), boxes_of(truth)
    return held.with_arrays(
        frame=truth.frame,
        box_xyxy=box if box is None or not boxes_too else box[first],
        keypoints_2d=(held if boxes_too else truth).keypoints_2d,
        released_2d=(held if boxes_too else truth).released_2d,
        keypoints_observed=None,
        K=None,
        T_camera_world=None
        if truth.T_camera_world is None
        else np.repeat(truth.T_camera_world[:1], len(truth.time_s), 0),
    )
