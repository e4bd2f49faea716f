"""Fit bodies frame by frame, each in its own frame's camera. Odometry takes its scale from them."""

import numpy as np

from dynacam.pipeline.body.model import load_body
from dynacam.pipeline.fitting.paper import UNKNOWN_PERSON, label_clip
from dynacam.pipeline.geometry import boxes
from dynacam.pipeline.labelling.models import Models
from dynacam.pipeline.labels import Labels
from dynacam.pipeline.perception.observations import Observations
from dynacam.pipeline.stage import StageContext
from dynacam.pipeline.video.footage import ShotFootage

_CUTTING_SIDES = [0, 1, 2]
"""Left, top and right. Missing feet do less harm."""
_EDGE = 0.03
"""A box is cut off if it comes this near to the picture's edge, as a share of its height."""


def fit_each_frame(
    shot: ShotFootage, seen: Observations, K: np.ndarray, models: Models, context: StageContext
) -> Labels:
    """Fit a body to each row on its own, under one K or one for each frame. A row without a pose gets none."""
    frames, size, nobody, body = len(shot.time_s), np.array(shot.survey.size), np.zeros(0, int), load_body(models.smpl)
    cameras = {"K": np.broadcast_to(K, (frames, 3, 3)).copy(), "T_camera_world": np.tile(np.eye(4), (frames, 1, 1))}
    known = Labels(shot.time_s, nobody, nobody, image_size=size, box_xyxy=np.zeros((0, 4))).with_arrays(**cameras)
    labels = label_clip(seen, known, "prohmr", None, body, models.pose.family)
    track = labels.person_id - UNKNOWN_PERSON

    # A pose model squeezes someone whom the edge cuts off into what it sees, which puts them much too far away.
    margins = np.hstack([seen.box_xyxy[:, :2], size - 1 - seen.box_xyxy[:, 2:]])[:, _CUTTING_SIDES]
    cut = margins.min(1) < _EDGE * boxes.extent(seen.box_xyxy)[:, 1]
    whole = ~np.isin(track * frames + labels.frame, (seen.track * frames + seen.frame)[cut])
    return labels.with_arrays(person_id=track, accepted=labels.usable & whole, meta={"body_model": body.name})
