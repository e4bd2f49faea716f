"""Decide which observations to use, and measure how people hide each other."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dynacam.pipeline.geometry import boxes
from dynacam.pipeline.geometry.cameras import Camera, nearest_turn
from dynacam.pipeline.labels import groups
from dynacam.pipeline.perception.observations import Observations
from dynacam.pipeline.perception.pose import agreement
from dynacam.pipeline.skeleton import ANKLES, LIMBS, POINTS, SHOULDERS

MIN_CONFIDENCE = 0.2
"""A keypoint is used only above this confidence."""
MIN_POINTS = 5
"""A pose is used only if it has this many such keypoints."""
SURE_SCORE = 0.75
"""A detection with a higher score shows a person, even without a pose."""
_MIN_SCORE, _MIN_SCORE_PLUS_CONFIDENCE = 0.2, 0.9
"""Otherwise the mean score must be above the first, and with the pose's mean confidence above the second."""
_MIN_AGREEMENT_DETECTED, _MIN_AGREEMENT_UNDETECTED = 0.35, 0.15
"""How well, from 0 to 1, a pose must fill a box that the detector saw, and one that is only interpolated."""
_MIN_UNDETECTED_CONFIDENCE = 0.6
"""Where the detector saw no one, the limbs' mean confidence must be above this."""
_SAME_POSE_SHARE = 0.06
"""Two poses that are closer than this share of their size are one person's."""
_HIDING_SHARE = (0.8, 1)
"""A person hides what lies in this central share of their box's width and height."""
_HIDDEN_CONFIDENCE_FACTOR = 0.5
"""Multiplies the confidence of a hidden keypoint."""
_EDGE_SHARE, _CUT_SHARE = 0.04, 0.8
"""A box within this share of its height from the picture's edge may be cut. It is, if it has shrunk to this share."""
_COVERED_SHARE = 0.8
"""Two boxes cover each other if they share more than this part of the smaller one."""


def _discount_hidden(keypoints: np.ndarray, box: np.ndarray, rows: np.ndarray, period_px: float | None) -> None:
    """Lower, in place, the confidence of points behind someone else, of which a pose model stays too sure.

    The nearer of two people is the one whose box ends lower.
    """
    middle, half, bottom = boxes.centre(box[rows]), boxes.extent(box[rows]) / 2, box[rows, 3]
    offsets = keypoints[rows, None, :, :2] - middle[:, None]
    offsets[..., 0] = nearest_turn(offsets[..., 0], 0, period_px)
    hidden = (np.abs(offsets) < half[:, None] * _HIDING_SHARE).all(-1) & (bottom > bottom[:, None])[..., None]
    keypoints[rows, :, 2] *= np.where(hidden.any(1), _HIDDEN_CONFIDENCE_FACTOR, 1)


def _squeezed(seen: Observations, height_px: int) -> np.ndarray:
    """Find the rows in which the picture's top or bottom cuts a person, yet the pose has all of them in view.

    A pose model that is shown only legs often fits a whole small body to them, which would be far away.
    """
    top, bottom = seen.box_xyxy[:, 1::2].T
    height, whole_height = bottom - top, np.zeros(len(seen))
    at_edge = np.minimum(top, height_px - 1 - bottom) < _EDGE_SHARE * height + 2
    for rows in groups(seen.track).values():
        if len(clear := rows[~at_edge[rows] & (seen.score[rows] > 0)]):
            whole_height[rows] = np.interp(seen.frame[rows], seen.frame[clear], height[clear])
    shoulders_y, ankles_y = (seen.keypoints[:, ends, 1].mean(1) for ends in (SHOULDERS, ANKLES))
    all_in_view = (np.minimum(shoulders_y, ankles_y) > 0) & (np.maximum(shoulders_y, ankles_y) < height_px)
    return np.asarray(at_edge & all_in_view & (height < _CUT_SHARE * whole_height))


def trusted(seen: Observations, camera: Camera) -> Observations:
    """Zero the confidence of points that are uncertain, miss their box, are squeezed or belong to a neighbour."""
    period_px = camera.period_px
    keypoints, detected = seen.keypoints.astype(float), seen.score > 0
    confident = keypoints[:, POINTS, 2] > MIN_CONFIDENCE
    fit = agreement(np.where(confident[..., None], keypoints[:, POINTS, :2], np.nan), seen.box_xyxy, period_px)
    usable = (confident.sum(1) >= MIN_POINTS) & ~_squeezed(seen, camera.size[1])
    usable &= fit > np.where(detected, _MIN_AGREEMENT_DETECTED, _MIN_AGREEMENT_UNDETECTED)
    usable &= detected | (np.nan_to_num(keypoints[:, LIMBS, 2]).mean(1) > _MIN_UNDETECTED_CONFIDENCE)

    # Where two tracks have the same pose, it stays with the one that was detected, or else with the box that it fits.
    limbs, size, priority = keypoints[:, LIMBS, :2], boxes.extent(seen.box_xyxy).max(1), fit + detected
    for rows in groups(seen.frame).values():
        rows = rows[usable[rows]]
        overlapping = np.triu(boxes.iou(seen.box_xyxy[rows, None], seen.box_xyxy[rows], period_px), 1)
        a, b = (rows[k] for k in np.nonzero(overlapping))
        offsets = limbs[a] - limbs[b]
        offsets[..., 0] = nearest_turn(offsets[..., 0], 0, period_px)
        apart = np.nan_to_num(np.linalg.norm(offsets, axis=-1), nan=np.inf)
        same = np.median(apart, 1) < _SAME_POSE_SHARE * np.minimum(size[a], size[b])
        usable[np.where(priority[a] < priority[b], a, b)[same]] = False
        _discount_hidden(keypoints, seen.box_xyxy, rows[usable[rows]], period_px)
    keypoints[..., 2] = np.where(usable[:, None] & (keypoints[..., 2] > MIN_CONFIDENCE), keypoints[..., 2], 0)
    return replace(seen, keypoints=keypoints)


def looks_human(figure: Observations) -> bool:
    """Say whether one figure's rows convince the detector alone, or together with the pose model."""
    score = figure.score.sum() / (np.ptp(figure.frame) + 1)
    confidence = np.nan_to_num(figure.keypoints[:, LIMBS, 2]).mean()
    both_agree = score > _MIN_SCORE and confidence > MIN_CONFIDENCE and score + confidence > _MIN_SCORE_PLUS_CONFIDENCE
    return bool(score > SURE_SCORE or both_agree)


class Overlaps(NamedTuple):
    crowding: np.ndarray
    """(N,): each box's greatest intersection over union with another in its frame."""
    redundant: np.ndarray
    """(N,): whether the row has no pose and mostly coincides with a box that has one, or has a higher score."""


def overlaps(seen: Observations, period_px: float | None) -> Overlaps:
    """Compare each box with the others in its frame."""
    crowding, redundant = np.zeros(len(seen)), np.zeros(len(seen), bool)
    area = boxes.area(seen.box_xyxy) + 1e-9
    posed = seen.posed
    rank = posed + seen.score / 2  # Any pose outranks any score.
    for rows in groups(seen.frame).values():
        shared = boxes.intersection(seen.box_xyxy[rows, None], seen.box_xyxy[rows], period_px) * (1 - np.eye(len(rows)))
        covered = shared / np.minimum(area[rows, None], area[rows]) > _COVERED_SHARE
        redundant[rows] = ~posed[rows] & (covered & (rank[rows] > rank[rows, None])).any(1)
        crowding[rows] = (shared / (area[rows, None] + area[rows] - shared)).max(1)
    return Overlaps(crowding, redundant)
