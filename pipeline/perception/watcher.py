"""Run the detector on a tile only when, and where, its picture has changed."""

from dataclasses import replace

import cv2
import numpy as np

from dynacam.pipeline.geometry import boxes
from dynacam.pipeline.geometry.cameras import Camera
from dynacam.pipeline.geometry.warp import Warp
from dynacam.pipeline.perception.detectors import Detector, ScoredBoxes
from dynacam.pipeline.perception.tiles import Tile, touches
from dynacam.pipeline.video.frames import Frame

COARSE = 2
"""Change is measured on a coarse copy of the tile, whose cells are this many tile pixels wide."""
WINDOW = (352, 352)
"""The size of the crop in which a changed region is detected again.

There is only one size, because the network is compiled anew for each. DETR's boxes get worse in anything smaller.
"""
_CHANGE_LEVELS, _CHANGED_CELLS = 20, 5
"""A cell has changed if it differs by more than this many grey levels, and a region if this many of its cells have."""
_MARGIN_PX = 16
"""Changed regions are padded by this much."""
_OWNERSHIP_SLACK_DEG = 5.0
_MIN_SIDE_PX = 2
_WINDOW_COST = 1.5
"""The assumed cost of a pixel in a window, relative to one in a whole tile."""


class TileWatcher:
    """Remembers one tile's detections, and updates them where the picture changes.

    `small` is the camera of the thumbnails in which change is measured.
    """

    def __init__(self, tile: Tile, detector: Detector, camera: Camera, small: Camera) -> None:
        self.tile, self._detector = tile, detector
        self._whole = np.array([0, 0, *tile.view.size])
        coarse = tile.view.resized((tile.view.size[0] // COARSE, tile.view.size[1] // COARSE))
        self._warp, self._coarse_warp = (
            Warp(camera, tile.view, tile.R_view_source),
            Warp(small, coarse, tile.R_view_source),
        )
        cells = np.stack(np.meshgrid(*map(np.arange, coarse.size)), -1)
        self._own = tile.owns(coarse.rays(cells) @ tile.R_view_source, _OWNERSHIP_SLACK_DEG).astype(np.uint8)
        self.reference = np.zeros(0, np.uint8)
        """The coarse picture as it was when each part was last detected in; empty at first."""
        self.found = ScoredBoxes(np.zeros((0, 4)), np.zeros(0), np.zeros(0, bool))

    def __call__(self, frame: Frame, small: np.ndarray) -> ScoredBoxes:
        """Return the people that the tile owns, in its own pixels. `small` is the frame's thumbnail."""
        now = cv2.blur(self._coarse_warp(small), (3, 3))
        regions = self._changed_regions(self.reference, now) if self.reference.size else self._whole[None]
        if not len(regions):
            return self.found
        image = self._warp(frame.rgb)
        if (found := self._in_windows(image, regions)) is None:
            found, self.reference = self._detect(image, self._whole), now
        else:
            for left, top, right, bottom in np.maximum(regions // COARSE, 0).astype(int):
                self.reference[top:bottom, left:right] = now[top:bottom, left:right]
        rays = self.tile.view.rays(boxes.centre(found.box_xyxy)) @ self.tile.R_view_source
        self.found = found.rows(self.tile.owns(rays, _OWNERSHIP_SLACK_DEG))
        return self.found

    def _detect(self, image: np.ndarray, window: np.ndarray) -> ScoredBoxes:
        """Run the detector on a window of the tile, and return its boxes in the tile's pixels."""
        left, top, right, bottom = window
        found = self._detector(image[top:bottom, left:right])
        box_xyxy = boxes.clipped(found.box_xyxy, (right - left, bottom - top)) + np.tile(window[:2], 2)
        return replace(found, box_xyxy=box_xyxy).rows((boxes.extent(box_xyxy) >= _MIN_SIDE_PX).all(1))

    def _changed_regions(self, before: np.ndarray, now: np.ndarray) -> np.ndarray:
        """Return boxes (N, 4) around what has changed, each grown to hold the people that it touches."""
        changed = self._own & (cv2.cvtColor(cv2.absdiff(before, now), cv2.COLOR_RGB2GRAY) > _CHANGE_LEVELS)
        if cv2.countNonZero(changed) < _CHANGED_CELLS:
            return np.zeros((0, 4))
        grown = changed.copy()
        for left, top, right, bottom in (self.found.box_xyxy / COARSE).astype(int):
            grown[top : bottom + 1, left : right + 1] = 1
        grown = cv2.dilate(grown, np.ones((2 * _MARGIN_PX // COARSE + 1,) * 2, np.uint8))
        count, parts, stats, _ = cv2.connectedComponentsWithStats(grown)
        stats = stats[np.bincount(parts[changed > 0], minlength=count) >= _CHANGED_CELLS]
        corner, size = stats[:, :2], stats[:, 2:4]
        return COARSE * np.hstack([corner, corner + size])

    def _in_windows(self, image: np.ndarray, regions: np.ndarray) -> ScoredBoxes | None:
        """Update the last detections within these regions; return None if the whole tile is cheaper or safer."""
        cheaper = self._detector.any_size and _WINDOW_COST * len(regions) * np.prod(WINDOW) < np.prod(
            self.tile.view.size
        )
        if not cheaper or (boxes.extent(regions) > WINDOW).any() or (self._whole[2:] < WINDOW).any():
            return None
        found = self.found
        if found.on_screen.any():  # A window would not show the screen.
            return None
        for region in regions:
            corner = np.clip(boxes.centre(region) - np.divide(WINDOW, 2), 0, self._whole[2:] - WINDOW).astype(int)
            window = np.concatenate([corner, corner + WINDOW])
            fresh = self._detect(image, window)
            fresh = fresh.rows(_within(fresh, region))
            # A box that the window cuts off, other than at the tile's own edge, may be only part of a person.
            if (touches(fresh.box_xyxy, window) & (window != self._whole)).any():
                return None
            found = ScoredBoxes.joined([found.rows(~_within(found, region)), fresh])
        return found


def _within(found: ScoredBoxes, region: np.ndarray) -> np.ndarray:
    """Test which boxes lie more than half inside a region."""
    return np.asarray(boxes.intersection(found.box_xyxy, region) > boxes.area(found.box_xyxy) / 2)
