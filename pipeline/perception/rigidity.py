"""Measure, to a small part of a pixel, whether a figure changes its shape. The living always do, and posters do not."""

from typing import NamedTuple

import cv2
import numpy as np

from dynacam.pipeline.geometry import boxes
from dynacam.pipeline.perception.steady_view import Grid, SteadyView

_CELLS = 200
"""The longer side of a larger box is shrunk to this many cells."""
_MARGIN_CELLS = 10
_INTERVAL_S, _MIN_AGE_S, _MAX_AGE_S = 0.2, 0.5, 10.0
"""How often the figure is measured, and how old the picture is that it is compared with."""
_MAX_MOVING_AGE_S, _WARPS = 3.0, 3
"""Under a moving camera, the picture is at most this old, and the figure is warped onto it this many times."""
_MIN_IOU = 0.5
"""A box that overlaps its earlier self by less has moved, and needs no measuring."""
_MIN_CORNERS, _MAX_CORNERS = 8, 60
_MIN_KEYPOINTS, _MIN_CONFIDENCE = 3, 0.3
_FLESH_SHARE = 0.08
"""The figure reaches this far beyond its keypoints, as a share of its box's longer side."""
_FLOW = {"winSize": (11, 11), "maxLevel": 2}
_NEIGHBOURS, _PERCENTILE = 5, 90
"""A part of the body moves as this many neighbouring corners do. That percentile of the parts' motions counts."""
_NOISE_FACTOR, _MAX_NOISE_CELLS = 1.5, 0.3
"""Noise makes neighbours differ, and moves parts by this multiple of that. Greater differences are not noise."""
_MAX_SHAKE_CELLS = 1.0
"""A camera may shake the whole figure by this much, unnoticed by the survey."""
_MOVED = 10.0
"""The deformation of a figure that has plainly moved."""


class _Reference(NamedTuple):
    time_s: float
    box_xyxy: np.ndarray
    grid: Grid
    detail: np.ndarray
    corners: np.ndarray


class RigidityWatcher:
    """Follows the corners on one figure from an earlier picture of it, through a fixed camera's frames."""

    def __init__(self) -> None:
        self._reference: _Reference | None = None
        self._due_s = -np.inf

    def __call__(
        self, view: SteadyView, time_s: float, box_xyxy: np.ndarray, keypoints: np.ndarray, others_xyxy: np.ndarray
    ) -> float:
        """Give `Observations.deformation` for one row. What lies in other people's boxes is left out."""
        if time_s < self._due_s:
            return np.nan
        box_xyxy, earlier, deformation = view.steady_boxes(box_xyxy), self._reference, np.nan
        others_xyxy = boxes.beside(view.steady_boxes(others_xyxy), boxes.centre(box_xyxy)[0], view.period_px)
        if earlier is not None:
            # Someone who passes in front distorts the box.
            passed = boxes.intersection(others_xyxy, earlier.box_xyxy).any()
            stays = passed or boxes.iou(box_xyxy, earlier.box_xyxy) > _MIN_IOU
            deformation = _deformation(view, earlier, others_xyxy) if stays else _MOVED
            if stays and len(earlier.corners) >= _MIN_CORNERS and time_s - earlier.time_s < _MAX_AGE_S:
                # While someone hides the figure, every frame is tried.
                self._due_s = time_s + _INTERVAL_S * bool(np.isfinite(deformation))
                return deformation
        self._reference, self._due_s = _reference(view, time_s, box_xyxy, keypoints, others_xyxy), time_s + _MIN_AGE_S
        return deformation


class FlatnessWatcher:
    """Follows the corners on one figure through a moving camera's frames. A flat picture moves by a homography."""

    def __init__(self) -> None:
        self._reference: _Reference | None = None
        self._due_s = -np.inf

    def __call__(
        self, view: SteadyView, time_s: float, box_xyxy: np.ndarray, keypoints: np.ndarray, others_xyxy: np.ndarray
    ) -> float:
        """Give `Observations.deformation` for one row. The view has no drift. A crowded figure is not measured."""
        if time_s < self._due_s or boxes.intersection(others_xyxy, box_xyxy).any():
            return np.nan
        earlier, deformation = self._reference, np.nan
        if earlier is not None and len(earlier.corners) >= _MIN_CORNERS:
            deformation = _beyond_a_plane(view.rgb, box_xyxy, earlier)
            if deformation < _MAX_SHAKE_CELLS and time_s - earlier.time_s < _MAX_MOVING_AGE_S:
                self._due_s = time_s + _INTERVAL_S
                return deformation
        self._reference, self._due_s = _reference(view, time_s, box_xyxy, keypoints, others_xyxy), time_s + _MIN_AGE_S
        return deformation


def _beyond_a_plane(rgb: np.ndarray, box_xyxy: np.ndarray, earlier: _Reference) -> float:
    """Warp a figure onto its earlier picture, first by its box and then by its corners, and measure what is left."""
    grid, corners = earlier.grid, earlier.corners
    scale = grid.cell_px * boxes.extent(box_xyxy).max() / boxes.extent(earlier.box_xyxy).max()
    x, y = boxes.centre(box_xyxy) - scale * grid.cells(boxes.centre(earlier.box_xyxy))
    H_frame_cells, size = np.array([[scale, 0, x], [0, scale, y], [0, 0, 1]]), grid.size.tolist()
    fine_cells = np.array([[0.5, 0, -0.25], [0, 0.5, -0.25], [0, 0, 1]]) if grid.cell_px > 1 else np.eye(3)
    fine_size = (grid.size / fine_cells[0, 0]).astype(int).tolist()
    for _ in range(_WARPS):
        fine = cv2.warpPerspective(
            rgb, H_frame_cells @ fine_cells, fine_size, flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        )
        detail = _detail(cv2.resize(fine, size, interpolation=cv2.INTER_AREA))
        moved, found, _ = cv2.calcOpticalFlowPyrLK(earlier.detail, detail, corners, None, **_FLOW)
        if (change := cv2.findHomography(corners, moved, cv2.RANSAC, _MAX_SHAKE_CELLS)[0]) is None:
            return _MOVED
        H_frame_cells = H_frame_cells @ change
    return _beyond_noise(
        corners, np.where(found > 0, moved - cv2.perspectiveTransform(corners[None], change)[0], _MOVED)
    )


def _detail(cells_rgb: np.ndarray) -> np.ndarray:
    """Give the cells' local contrast, which flicker and exposure leave as it is."""
    log = cv2.log(cv2.cvtColor(cells_rgb, cv2.COLOR_RGB2GRAY).astype(np.float32) + 20)
    fine, coarse = cv2.GaussianBlur(log, (0, 0), 0.8), cv2.blur(log, (11, 11))
    return np.asarray(cv2.addWeighted(fine, 120, coarse, -120, 128, dtype=cv2.CV_8U))


def _uncovered(grid: Grid, others_xyxy: np.ndarray) -> np.ndarray:
    """Give a mask of the cells that lie clear of all these boxes."""
    clear = np.ones(grid.size[::-1], np.uint8)
    for low, high in grid.cells(others_xyxy.reshape(-1, 2, 2)).round().astype(int):
        cv2.rectangle(clear, (low - _MARGIN_CELLS).tolist(), (high + _MARGIN_CELLS).tolist(), 0, cv2.FILLED)
    return clear


def _reference(
    view: SteadyView, time_s: float, box_xyxy: np.ndarray, keypoints: np.ndarray, others_xyxy: np.ndarray
) -> _Reference:
    size_px = float(boxes.extent(box_xyxy).max())
    cell_px = max(size_px / _CELLS, 1.0)
    grid = Grid.over(box_xyxy, cell_px, _MARGIN_CELLS)
    sure, figure = keypoints[keypoints[:, 2] > _MIN_CONFIDENCE, :2], np.zeros(grid.size[::-1], np.uint8)
    sure = boxes.centre(boxes.beside(np.tile(view.steady(sure), 2), boxes.centre(box_xyxy)[0], view.period_px))
    outline = sure if len(sure) >= _MIN_KEYPOINTS else boxes.outline(box_xyxy)
    hull = cv2.convexHull(grid.cells(outline).round().astype(np.int32))
    cv2.fillConvexPoly(figure, hull, 1)
    cv2.polylines(figure, [hull], True, 1, max(round(_FLESH_SHARE * size_px / cell_px), 1))
    detail = _detail(view.picture(grid))
    corners = cv2.goodFeaturesToTrack(
        detail, _MAX_CORNERS, 0.05, size_px / cell_px / 25, mask=figure & _uncovered(grid, others_xyxy), blockSize=5
    )
    return _Reference(time_s, box_xyxy, grid, detail, np.zeros((0, 2)) if corners is None else corners[:, 0])


def _deformation(view: SteadyView, earlier: _Reference, others_xyxy: np.ndarray) -> float:
    x, y = earlier.corners.astype(int).T
    corners = earlier.corners[_uncovered(earlier.grid, others_xyxy)[y, x] > 0]
    if len(corners) < _MIN_CORNERS:
        return np.nan
    moved, found, _ = cv2.calcOpticalFlowPyrLK(
        earlier.detail, _detail(view.picture(earlier.grid)), corners, None, **_FLOW
    )
    return _beyond_noise(corners, np.where(found > 0, moved - corners, _MOVED))


def _beyond_noise(corners: np.ndarray, flow: np.ndarray) -> float:
    """Measure how far parts of a figure have moved against the whole, less what its corners' noise explains."""
    neighbours = np.linalg.norm(corners[:, None] - corners, axis=-1).argsort(1)[:, :_NEIGHBOURS]
    whole, parts = np.median(flow, 0), np.median(flow[neighbours], 1)
    bend = np.percentile(np.linalg.norm(parts - whole, axis=1), _PERCENTILE)
    noise = _NOISE_FACTOR * min(np.median(np.linalg.norm(flow - parts, axis=1)), _MAX_NOISE_CELLS)
    return float(max(np.sqrt(max(bend**2 - noise**2, 0)), np.linalg.norm(whole) - _MAX_SHAKE_CELLS))
