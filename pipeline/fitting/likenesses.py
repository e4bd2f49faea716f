"""Tell posters, statues and other likenesses from people: they never change their shape, or are on a screen."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dynacam.pipeline.fitting.trust import looks_human
from dynacam.pipeline.geometry import boxes
from dynacam.pipeline.labels import groups
from dynacam.pipeline.perception.observations import Observations
from dynacam.pipeline.skeleton import LIMBS

_MAX_DEFORMATION, _MAX_DEFORMATION_PER_S = 0.15, 0.05
"""A rigid figure's `deformation` is below the first, and below the second for each second that it is seen.

The living can keep very still for a moment, so a brief look must be all the more exact.
"""
_MOVING_SHARE = 0.75
"""Under a moving camera the limits are this share, since a homography also takes up some of a person's sway."""
_MAX_LIMB_SHARE = 0.05
"""Each limb point of such a likeness also stays within this share of its size, in three quarters of its rows."""
_MIN_RIGID_ROWS, _MIN_RIGID_SHARE = 3, 0.75
"""A likeness is rigid in this many rows, and in this share of those that were measured."""
_MIN_DURATION_S, _MIN_SHOT_SHARE = 5.0, 0.5
"""It is seen for this long, or for that share of a brief shot."""
_MIN_SCREEN_SHARE, _MAX_OFF_SCREEN_SHARE = 0.5, 0.1
"""A figure is on a screen if the detector says so this often. It leaves the place that it then had less often."""
_HERE_IOU, _AWAY_IOU = 0.6, 0.3
"""A box lies at a place if it overlaps it by more than the first, and has left it at less than the second."""


class Figures(NamedTuple):
    people: Observations
    likenesses: Observations
    """A track for each, which has only boxes."""


def _is_rigid(deformation: np.ndarray, seen_s: float) -> bool:
    rigid_rows = (deformation < min(_MAX_DEFORMATION, _MAX_DEFORMATION_PER_S * seen_s)).sum()
    return bool(rigid_rows >= max(_MIN_RIGID_ROWS, _MIN_RIGID_SHARE * np.isfinite(deformation).sum()))


def _is_flat_picture(figure: Observations, time_s: np.ndarray) -> bool:
    """Judge a track under a moving camera. Its corners may all lie on the background, so its pose must agree."""
    if not _is_rigid(figure.deformation / _MOVING_SHARE, np.ptp(time_s[figure.frame])):
        return False
    limbs = figure.keypoints[:, LIMBS, :2]
    if not len(limbs := limbs[np.isfinite(limbs).all((1, 2))]):
        return True
    shape = (limbs - limbs.mean(1, keepdims=True)) / (np.ptp(limbs, axis=1).max(1)[:, None, None] + 1e-6)
    return bool(np.percentile(np.linalg.norm(shape - np.median(shape, 0), axis=-1), 75, axis=0).max() < _MAX_LIMB_SHARE)


def _rows_of_likeness(seen: Observations, overlap: np.ndarray, time_s: np.ndarray) -> np.ndarray:
    """Give the rows that show a likeness at one place, if there is one. `overlap` is each box's IoU with the place.

    Rows are chosen by place, because a tracker may swap a poster with someone who passes it.
    """
    here, steady = overlap > _HERE_IOU, seen.deformation < _MAX_DEFORMATION
    mostly_here = np.bincount(seen.track, here) > np.bincount(seen.track) / 2
    own = np.isin(seen.track, seen.track[here & steady]) | mostly_here[seen.track]
    if not len(rows := np.flatnonzero(own & here)):
        return rows
    first, last, away = seen.frame[rows].min(), seen.frame[rows].max(), seen.frame[own & (overlap < _AWAY_IOU)]
    seen_s = time_s[last] - time_s[first]
    lasts = seen_s >= min(_MIN_DURATION_S, _MIN_SHOT_SHARE * np.ptp(time_s))
    came_or_went = ((away < first) | (away > last)).any()
    return rows if _is_rigid(seen.deformation[rows], seen_s) and lasts and not came_or_went else rows[:0]


def _is_on_screen(figure: Observations) -> bool:
    """Say whether a track is shown by a screen, and is not someone who passes one."""
    if (shown := figure.on_screen > 0).sum() <= _MIN_SCREEN_SHARE * np.isfinite(figure.on_screen).sum():
        return False
    place = np.concatenate([figure.box_xyxy[shown, :2].min(0), figure.box_xyxy[shown, 2:].max(0)])
    outside = boxes.intersection(figure.box_xyxy, place) < boxes.area(figure.box_xyxy) / 2
    return bool(outside.mean() < _MAX_OFF_SCREEN_SHARE)


def _as_boxes(seen: Observations, rows: np.ndarray, number: int, period_px: float | None) -> Observations:
    """Make one track of these rows, with a box in every frame from the first to the last, and no pose."""
    known_frames, first = np.unique(seen.frame[rows], return_index=True)
    frame = np.arange(known_frames[0], known_frames[-1] + 1)
    return Observations(
        frame=frame,
        track=np.full(len(frame), number),
        box_xyxy=boxes.interpolated(frame, known_frames, boxes.unwrapped(seen.box_xyxy[rows[first]], period_px)),
        score=np.interp(frame, known_frames, seen.score[rows[first]]),
        keypoints=np.zeros((len(frame), *seen.keypoints.shape[1:])),
        cue_m=np.full((len(frame), *seen.cue_m.shape[1:]), np.nan),
        appearance=np.full((len(frame), *seen.appearance.shape[1:]), np.nan),
    )


def _remainder(seen: Observations, kept: np.ndarray) -> Observations:
    """Keep some rows. A track goes on under a new number after each gap that this leaves."""
    rest = seen.rows(kept)
    starts = (np.diff(rest.track, prepend=-1) != 0) | (np.diff(rest.frame, prepend=0) != 1)
    rest.still_s[starts] = rest.nearly_still_s[starts] = 0
    return replace(rest, track=starts.cumsum() - 1)


def sort_figures(
    seen: Observations, time_s: np.ndarray, period_px: float | None, camera_moves: bool = False
) -> Figures:
    """Set the likenesses apart from the people. `time_s` is per frame.

    A rigid thing that hardly looks human, such as a road sign, is dropped. Under a moving camera a figure has no
    one place, so whole tracks are judged.
    """
    steady, left = (seen.deformation < _MAX_DEFORMATION) & (not camera_moves), np.ones(len(seen), bool)
    likenesses: list[Observations] = []

    def set_apart(rows: np.ndarray) -> None:
        left[rows] = False
        if looks_human(seen.rows(rows)):
            likenesses.append(_as_boxes(seen, rows, len(likenesses), period_px))

    for rows in groups(seen.track).values():
        if _is_on_screen(figure := seen.rows(rows)) or (camera_moves and _is_flat_picture(figure, time_s)):
            set_apart(rows)
    for track in np.unique(seen.track[steady]):
        if (own := steady & left & (seen.track == track)).any():
            overlap = boxes.iou(seen.box_xyxy, np.median(seen.box_xyxy[own], 0), period_px) * left
            if len(rows := _rows_of_likeness(seen, overlap, time_s)):
                set_apart(rows)
    nothing = seen.rows(np.zeros(0, int))
    return Figures(seen if left.all() else _remainder(seen, left), Observations.joined([nothing, *likenesses]))
