"""Follow corners through a video by pyramidal Lucas-Kanade."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import cv2
import numpy as np

from dynacam.pipeline.geometry import boxes
from dynacam.pipeline.geometry.cameras import Size
from dynacam.pipeline.table import Table
from dynacam.pipeline.video.frames import Frame

_WORKING_PX = 640
_POINTS, _SPACING_PX, _BORDER_PX = 350, 12, 6
_ROUND_TRIP_PX = 0.4
_FLOW = {"winSize": (17, 17), "maxLevel": 3}


@dataclass(frozen=True)
class Sightings(Table):
    """Sorted by frame. A point is seen in consecutive frames, and never again once it is lost."""

    frame: np.ndarray
    point: np.ndarray
    pixel: np.ndarray
    """In the video's own pixels."""


def working_scale(size: Size) -> float:
    """Video pixels for each pixel that is tracked."""
    return max(max(size) / _WORKING_PX, 1.0)


def follow_points(frames: Iterable[Frame], size: Size, avoid: Callable[[int], np.ndarray] | None = None) -> Sightings:
    """`avoid` gives each frame's boxes (n, 4) in which no point may lie."""
    small = round(size[0] / working_scale(size)), round(size[1] / working_scale(size))
    scale = np.divide(size, small)
    parts, before, pixels, names, count = [], None, np.zeros((0, 2), np.float32), np.zeros(0, int), 0
    for frame in frames:
        grey = cv2.resize(frame.planes.y, small, interpolation=cv2.INTER_AREA)
        free = np.zeros(grey.shape, np.uint8)
        free[_BORDER_PX:-_BORDER_PX, _BORDER_PX:-_BORDER_PX] = 1
        for box in () if avoid is None else avoid(frame.index) / np.tile(scale, 2):
            # Shadows lie about the feet, and move with the person.
            left, top, right, bottom = (
                (box + boxes.extent(box)[1] * np.array([-0.15, -0.05, 0.15, 0.1]) + [-8, -8, 8, 8]).clip(0).astype(int)
            )
            free[top:bottom, left:right] = 0
        if before is not None and len(pixels):
            found, there, _ = cv2.calcOpticalFlowPyrLK(before, grey, pixels, None, **_FLOW)
            back, again, _ = cv2.calcOpticalFlowPyrLK(grey, before, found, None, **_FLOW)
            column, row = np.clip(found.round().astype(int), 0, np.array(small) - 1).T
            kept = (there & again).ravel().astype(bool) & (np.linalg.norm(back - pixels, axis=1) < _ROUND_TRIP_PX)
            pixels, names = (part[kept & (free[row, column] > 0)] for part in (found, names))
        if len(pixels) < 0.85 * _POINTS or frame.index % 5 == 0:
            for x, y in pixels.round().astype(int).tolist():
                cv2.circle(free, (x, y), _SPACING_PX, 0, -1)
            fresh = cv2.goodFeaturesToTrack(
                grey, max(_POINTS - len(pixels), 20), 0.003, _SPACING_PX, mask=free, blockSize=7
            )
            if fresh is not None:
                pixels, names = np.vstack([pixels, fresh[:, 0]]), np.r_[names, count + np.arange(len(fresh))]
                count += len(fresh)
        parts.append(Sightings(np.full(len(names), frame.index), names, (pixels + 0.5) * scale - 0.5))
        before = grey
    return Sightings.joined(parts)
