"""Hand another program's bodies to the tracks that they belong to."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment

from dynacam.pipeline.fitting.lift import Lifted
from dynacam.pipeline.fitting.pose_space import Rig
from dynacam.pipeline.geometry import boxes
from dynacam.pipeline.geometry.alignment import procrustes_error, similarity
from dynacam.pipeline.labels import groups
from dynacam.pipeline.perception.given_bodies import GivenBodies
from dynacam.pipeline.perception.observations import Observations
from dynacam.pipeline.skeleton import HIPS, LIMBS, among_points

_LIMBS, _HIPS = among_points(LIMBS), among_points(HIPS)
_MIN_IOU, _BOX_COST_M = 0.3, 0.2
"""A body with a box belongs to a row only if the boxes overlap by this much. Less overlap costs up to that distance."""
_MAX_POSE_GAP_M = 0.16
"""A person belongs to a track only if their poses are usually closer than this."""
_MAX_GAP_RATIO, _MIN_SHARED_ROWS = 1.4, 10
"""A person without a box belongs only to tracks that are nearly as close as the best one that shares so many rows."""
_NO_MATCH = 1e3


def matched_limbs(given: GivenBodies, seen: Observations, points: np.ndarray, period_px: float | None) -> np.ndarray:
    """Give each row of `seen` the limb joints (N, 12, 3) of the same person, or NaN. `points` are the rows' own bodies.

    People are matched frame by frame, by their boxes if they have any, and by how alike the poses are over all the
    frames that a person shares with a track.
    """
    limbs = np.full((len(seen), len(LIMBS), 3), np.nan)
    whole = np.flatnonzero(np.isfinite(given.keypoints_m[:, LIMBS]).all((1, 2)))
    pairs = pd.merge(
        pd.DataFrame({"frame": seen.frame, "ours": np.arange(len(seen)), "track": seen.track}),
        pd.DataFrame({"frame": given.frame[whole], "theirs": whole, "person": given.person[whole]}),
    )
    pairs["iou"] = boxes.iou(seen.box_xyxy[pairs.ours], given.box_xyxy[pairs.theirs], period_px)
    pairs["boxed"] = np.isfinite(given.box_xyxy[pairs.theirs]).all(1)
    pairs = pairs[~pairs.boxed | (pairs.iou > _MIN_IOU)]
    if pairs.empty:
        return limbs

    pairs["gap_m"] = procrustes_error(given.keypoints_m[pairs.theirs][:, LIMBS], points[pairs.ours][:, _LIMBS])
    shared = pairs.groupby(["track", "person"]).gap_m
    usual_m, is_long = shared.transform("median"), shared.transform("size") >= _MIN_SHARED_ROWS
    best_m = usual_m.where(is_long).groupby(pairs.person).transform("min").fillna(np.inf)
    pairs["cost"] = usual_m + _BOX_COST_M * (1 - pairs.iou).where(pairs.boxed, 0)
    pairs = pairs[(usual_m < _MAX_POSE_GAP_M) & (pairs.boxed | (usual_m <= _MAX_GAP_RATIO * best_m))]

    ours, theirs, cost = (pairs[name].to_numpy() for name in ("ours", "theirs", "cost"))
    for rows in groups(pairs.frame.to_numpy()).values():
        (our_rows, i), (their_rows, j) = (np.unique(side[rows], return_inverse=True) for side in (ours, theirs))
        costs = np.full((len(our_rows), len(their_rows)), _NO_MATCH)
        costs[i, j] = cost[rows]
        i, j = linear_sum_assignment(costs)
        matches = costs[i, j] < _NO_MATCH
        limbs[our_rows[i[matches]]] = given.keypoints_m[their_rows[j[matches]]][:, LIMBS]
    return limbs


def with_given_limbs(lifted: Lifted, limbs: np.ndarray, rig: Rig) -> Lifted:
    """Bring one track's given limb joints into its views, and to where the pose model would see them.

    Skeletons differ most in how far apart they put the hips, so those are set as wide as the track's own.
    """
    known = np.isfinite(limbs).all((1, 2))
    if not known.any():
        return lifted
    bias = rig.bias_in_pose(lifted.R_view_root[known], lifted.code[known])[:, _LIMBS]
    own = lifted.points[known][:, _LIMBS] - bias
    moved = similarity(limbs[known], own)(limbs[known])
    own_width, width = (np.median(np.linalg.norm(np.diff(p[:, _HIPS], axis=1), axis=-1)) for p in (own, moved))
    middle = moved[:, _HIPS].mean(1, keepdims=True)
    moved[:, _HIPS] = middle + (moved[:, _HIPS] - middle) * own_width / (width + 1e-9)
    given_limbs = np.full_like(limbs, np.nan)
    given_limbs[known] = moved + bias
    return replace(lifted, given_limbs=given_limbs)
