"""Run the detector on one tile only when, and where, its picture has changed."""

import cv2
import numpy as np

from dynacam.pipeline.geometry import boxes
from dynacam.pipeline.geometry.cameras import Camera
from dynacam.pipeline.geometry.warp import Warp
from dynacam.pipeline.perception.detectors import Detector
from dynacam.pipeline.perception.tiles import Tile, touches
from dynacam.pipeline.video.frames import Frame

COARSE = 2
"""Change is looked for at this many tile pixels per cell."""
WINDOW = (352, 352)
"""One size, because a network is compiled anew for each. DETR's boxes get worse in anything smaller."""
_CHANGE_LEVELS, _CHANGED_CELLS = 20, 5
_MARGIN_PX = 16
_OWNERSHIP_SLACK_DEG = 5.0


class TileWatcher:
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
        self.shown = np.zeros(0, np.uint8)
        """The coarse picture that `found` is of; empty at first."""
        self.found = np.zeros((0, 5))

    def __call__(self, frame: Frame, small: np.ndarray) -> np.ndarray:
        """The people that the tile answers for, in its own pixels."""
        now = cv2.blur(self._coarse_warp(small), (3, 3))
        regions = self._changed_regions(self.shown, now) if self.shown.size else self._whole[None]
        if not len(regions):
            return self.found
        image = self._warp(frame.rgb)
        if (found := self._in_windows(image, regions)) is None:
            found, self.shown = self._detect(image, self._whole), now
        else:
            for left, top, right, bottom in np.maximum(regions // COARSE, 0).astype(int):
                self.shown[top:bottom, left:right] = now[top:bottom, left:right]
        rays = self.tile.view.rays(boxes.centre(found[:, :4])) @ self.tile.R_view_source
        self.found = found[self.tile.owns(rays, _OWNERSHIP_SLACK_DEG)]
        return self.found

    def _detect(self, image: np.ndarray, window: np.ndarray) -> np.ndarray:
        left, top, right, bottom = window
        found = self._detector(image[top:bottom, left:right])
        found[:, :4] = boxes.clipped(found[:, :4], (right - left, bottom - top)) + np.tile(window[:2], 2)
        return found[(boxes.extent(found[:, :4]) >= 2).all(1)]

    def _changed_regions(self, before: np.ndarray, now: np.ndarray) -> np.ndarray:
        """Boxes around what has changed, each grown to hold the people that it touches."""
        changed = self._own & (cv2.cvtColor(cv2.absdiff(before, now), cv2.COLOR_RGB2GRAY) > _CHANGE_LEVELS)
        if cv2.countNonZero(changed) < _CHANGED_CELLS:
            return np.zeros((0, 4))
        grown = changed.copy()
        for left, top, right, bottom in (self.found[:, :4] / COARSE).astype(int):
            grown[top : bottom + 1, left : right + 1] = 1
        grown = cv2.dilate(grown, np.ones((2 * _MARGIN_PX // COARSE + 1,) * 2, np.uint8))
        count, parts, stats, _ = cv2.connectedComponentsWithStats(grown)
        stats = stats[np.bincount(parts[changed > 0], minlength=count) >= _CHANGED_CELLS]
        return COARSE * np.hstack([stats[:, :2], stats[:, :2] + stats[:, 2:4]])

    def _in_windows(self, image: np.ndarray, regions: np.ndarray) -> np.ndarray | None:
        """The last answer with these regions renewed; None where looking at the whole tile is cheaper or safer."""
        cheaper = self._detector.any_size and 1.5 * len(regions) * np.prod(WINDOW) < np.prod(self.tile.view.size)
        if not cheaper or (boxes.extent(regions) > WINDOW).any() or (self._whole[2:] < WINDOW).any():
            return None
        found = self.found
        for region in regions:
            corner = np.clip(boxes.centre(region) - np.divide(WINDOW, 2), 0, self._whole[2:] - WINDOW).astype(int)
            window = np.concatenate([corner, corner + WINDOW])
            fresh = self._detect(image, window)
            fresh = fresh[_within(fresh, region)]
            if (touches(fresh, window) & (window != self._whole)).any():
                return None
            found = np.concatenate([found[~_within(found, region)], fresh])
        return found


def _within(found: np.ndarray, region: np.ndarray) -> np.ndarray:
    return np.asarray(boxes.intersection(found[:, :4], region) > boxes.area(found[:, :4]) / 2)
