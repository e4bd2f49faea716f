"""Find where the picture around a person's keypoints does not change, whatever the pose model says."""

from enum import IntEnum
from typing import NamedTuple

import cv2
import numpy as np

from dynacam.pipeline.geometry import boxes
from dynacam.pipeline.geometry.cameras import nearest_turn
from dynacam.pipeline.perception.steady_view import Grid, SteadyView
from dynacam.pipeline.skeleton import HIPS, SHOULDERS

_CELLS = 96
"""The longer side of a person's box has about this many cells, so a cell is about 2 cm."""
_MAX_RESIZE = 1.5
"""New cells are laid out once the person has grown or shrunk by this factor."""
_MARGIN_CELLS, _RADIUS_CELLS = 20, 6
"""How far beyond the box the picture is watched, and how far around a keypoint."""
_MIN_CHANGE_LEVELS, _NOISE_FACTOR = 10, 4
"""A cell differs if it does so by more than this many levels, and by this many times the median cell."""
_SAMPLE = np.s_[::6, ::6]
"""The cells from which exposure and noise are estimated."""
_MAX_TRAVEL_CELLS = 12
"""A hidden limb moves without changing the picture. So a stretch ends where the trunk has travelled this far."""
_TRUNK = [*SHOULDERS, *HIPS]
_MAX_STRAY_S = 0.2
"""A keypoint may stray onto something that moves for this long without ending its stretch."""


class Sight(IntEnum):
    """What the picture around a keypoint has done since the last frame."""

    CHANGED = 0
    UNCHANGED = 1
    """It is unchanged both where the point is and where it last was."""
    STRAYED = 2
    """It has changed there, but that is far from the point's home, where it has not."""


class _Grade(NamedTuple):
    """How much may change while the picture counts as unchanged."""

    window_cells: int
    """A cell has changed if most cells in a square of this side differ. What is thinner than half of it passes."""
    max_changed_cells: int
    """This many cells around a keypoint may have changed."""


GRADES = _Grade(window_cells=3, max_changed_cells=1), _Grade(window_cells=5, max_changed_cells=6)
"""Still, and nearly still."""


class _Memory(NamedTuple):
    grid: Grid
    references: list[np.ndarray]
    """For each grade, each cell's colour when it last changed."""
    pixels: np.ndarray
    """(25, 2): the last frame's keypoints, in steady pixels."""
    homes: np.ndarray
    """(GRADES, 25, 2): where each point has mostly been since the picture there last changed."""


class ChangeWatcher:
    """Follows one person through a fixed camera's frames.

    A cell is compared with its colour when it last changed, and not with the last frame's. So slow motion adds up until
    it shows.
    """

    def __init__(self) -> None:
        self._last: _Memory | None = None

    def __call__(self, view: SteadyView, box_xyxy: np.ndarray, keypoints: np.ndarray) -> np.ndarray:
        """Give a `Sight` for each grade and keypoint."""
        box_xyxy, pixels, last = view.steady_boxes(box_xyxy), view.steady(keypoints[:, :2]), self._last
        pixels = np.column_stack([nearest_turn(pixels[:, 0], boxes.centre(box_xyxy)[0], view.period_px), pixels[:, 1]])
        cell_px = max(float(boxes.extent(box_xyxy).max()) / _CELLS, 1.0)
        if last is not None and 1 / _MAX_RESIZE < cell_px / last.grid.cell_px < _MAX_RESIZE:
            cell_px = last.grid.cell_px
        grid = Grid.over(box_xyxy, cell_px, _MARGIN_CELLS)
        now, sights = view.picture(grid).astype(np.float32), np.full((len(GRADES), len(pixels)), Sight.CHANGED)
        references, homes = [now.copy() for _ in GRADES], np.stack([pixels] * len(GRADES))
        self._last = _Memory(grid, references, pixels, homes)
        if last is None or (shared := grid.shared_with(last.grid)) is None:
            return sights

        ours, theirs = shared
        for k, grade in enumerate(GRADES):
            changed = np.ones(now.shape[:2], np.uint8)
            changed[ours], references[k][ours] = _compare(last.references[k][theirs], now[ours], grade)
            places = grid.cells(np.stack([pixels, last.pixels, last.homes[k]]))
            quiet = _changed_around(changed, places) <= grade.max_changed_cells
            far = np.abs(places - places[-1]).max(-1) > _RADIUS_CELLS
            sights[k, quiet[-1] & (quiet | far).all(0)] = Sight.STRAYED
            sights[k, quiet[:-1].all(0)] = Sight.UNCHANGED
            homes[k, quiet[-1]] = (last.homes[k] + np.clip(pixels - last.homes[k], -cell_px, cell_px))[quiet[-1]]
        return sights


def _changed_around(changed: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Count the changed cells around places (..., 2). It is infinite for a place that is unknown or not watched."""
    counts = cv2.boxFilter(changed, -1, (2 * _RADIUS_CELLS + 1,) * 2, normalize=False)
    inside = ((places >= 0) & (places <= np.array(changed.shape[::-1]) - 1)).all(-1)
    x, y = np.unstack(np.where(inside[..., None], places, 0).round().astype(int), axis=-1)
    return np.where(inside, counts[y, x], np.inf)


def _median(values: np.ndarray) -> np.ndarray:
    """Give a middle value along the first axis, several times faster than NumPy's median."""
    return np.asarray(np.partition(values, len(values) // 2, axis=0)[len(values) // 2])


def _compare(reference: np.ndarray, now: np.ndarray, grade: _Grade) -> tuple[np.ndarray, np.ndarray]:
    """Give a mask of the cells that have changed, and the next reference."""
    # Flicker and exposure scale each colour as a whole.
    gain = _median(((now[_SAMPLE] + 1) / (reference[_SAMPLE] + 1)).reshape(-1, 3))
    reference = cv2.transform(reference, np.column_stack([np.diag(gain), gain - 1]))
    red, green, blue = cv2.split(cv2.convertScaleAbs(reference - now))
    difference = cv2.medianBlur(cv2.max(cv2.max(red, green), blue), grade.window_cells)
    noise_levels = float(_median(difference[_SAMPLE].ravel()))
    changed = (difference > max(_MIN_CHANGE_LEVELS, _NOISE_FACTOR * noise_levels)).view(np.uint8)
    return changed, cv2.copyTo(now, cv2.dilate(changed, np.ones((grade.window_cells,) * 2, np.uint8)), reference)


def _run_durations(mask: np.ndarray, time_s: np.ndarray) -> np.ndarray:
    """Give each marked row (N, GRADES, 25) the time from the row before its run to the run's last, and the others 0."""
    ends, time_s = np.vstack([~mask[1:], np.ones_like(mask[:1])]), time_s[:, None, None]
    start_s = np.maximum.accumulate(np.where(mask, time_s[0], time_s))
    end_s = np.minimum.accumulate(np.where(ends, time_s, np.inf)[::-1])[::-1]
    return np.where(mask, end_s - start_s, 0)


def still_durations(sights: np.ndarray, time_s: np.ndarray, keypoints: np.ndarray, size_px: np.ndarray) -> np.ndarray:
    """Turn what a `ChangeWatcher` said of one track's rows (N, GRADES, 25) into the lengths of their stretches."""
    brief = _run_durations(sights != Sight.UNCHANGED, time_s) <= _MAX_STRAY_S
    still, trunk_px, start = (sights != Sight.CHANGED) & brief, keypoints[:, _TRUNK, :2].mean(1), 0
    for row in range(len(time_s)):
        if not np.linalg.norm(trunk_px[row] - trunk_px[start]) <= _MAX_TRAVEL_CELLS / _CELLS * size_px[row]:
            still[row], start = False, row
    return _run_durations(still, time_s)
