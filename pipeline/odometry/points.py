"""Follow corners through a video by pyramidal Lucas-Kanade."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import cv2
import numpy as np
import pandas as pd

from dynacam.pipeline.geometry import boxes
from dynacam.pipeline.geometry.cameras import Camera
from dynacam.pipeline.table import Table
from dynacam.pipeline.video.frames import Frame

_WORKING_PX, _PANORAMA_WORKING_PX = 640, 1536
"""Frames are reduced to at most this length for tracking. The other sizes here are in those pixels."""
_POINTS, _SPACING_PX, _BORDER_PX = 350, 12, 10
_PANORAMA_POINTS, _POLE_SHARE = 700, 0.2
"""A panorama has more points, and none in this share of its rows at either pole, where it shows whoever carries it."""
_STUCK_SHARE, _MIN_SHIFT_PX = 0.1, 2.0
"""A point is stuck if it moves by less than this share of what most points do, while they move by at least that."""
NOISE_PX = 0.3
"""The noise of a tracked point."""
_ROUND_TRIP_PX = 0.4
"""A point is kept only if tracking it forwards and then backwards returns it to within this distance."""
_FLOW = {"winSize": (17, 17), "maxLevel": 3}
_BOX_MARGIN = np.array([-0.15, -0.05, 0.15, 0.1])
"""What is added to a person's box, as a share of its height, because their shadow moves with them."""
_BOX_MARGIN_PX = np.array([-8, -8, 8, 8])


@dataclass(frozen=True)
class Sightings(Table):
    """Where tracked points were seen, with a row per point per frame, sorted by frame.

    A point is seen in consecutive frames, and never again once it is lost.
    """

    frame: np.ndarray
    point: np.ndarray
    pixel: np.ndarray
    """(N, 2), in the video's own pixels."""

    def in_frames(self, frames: np.ndarray) -> Sightings:
        """Select some frames, which must be in rising order, and number them anew from 0."""
        kept = self.rows(np.isin(self.frame, frames))
        return Sightings(np.searchsorted(frames, kept.frame), kept.point, kept.pixel)


def _working_scale(camera: Camera) -> float:
    """Return the number of video pixels per pixel of the reduced image in which points are tracked."""
    return max(max(camera.size) / (_PANORAMA_WORKING_PX if camera.period_px else _WORKING_PX), 1.0)


def noise_px(camera: Camera) -> float:
    """Give the noise of a tracked point in the video's own pixels."""
    return NOISE_PX * _working_scale(camera)


def _without_stuck(seen: Sightings, shift_px: np.ndarray, min_shift_px: float) -> Sightings:
    """Drop the points that stay in place while the picture moves: captions, logos and dirt. They would pass for an
    infinitely far background. `shift_px` (T, 2) is how far most points have moved up to each frame."""

    def reach(pixels: np.ndarray) -> np.ndarray:
        by_point = pd.DataFrame(pixels).groupby(seen.point)
        return np.asarray(np.linalg.norm(by_point.transform("max") - by_point.transform("min"), axis=1))

    usual_px = reach(shift_px[seen.frame])
    return seen.rows((usual_px < min_shift_px) | (reach(seen.pixel) > _STUCK_SHARE * usual_px))


def follow_points(
    frames: Iterable[Frame], camera: Camera, avoid: Callable[[int], np.ndarray] | None = None
) -> Sightings:
    """Track corners through the frames, adding new ones as old ones are lost. A point is lost at a panorama's seam.

    `avoid` takes a frame's place among these, and returns boxes (n, 4) in which no point may lie, such as people's.
    """
    small = round(camera.size[0] / _working_scale(camera)), round(camera.size[1] / _working_scale(camera))
    scale, wanted = np.divide(camera.size, small), _PANORAMA_POINTS if camera.period_px else _POINTS
    top_px, turns = (round(_POLE_SHARE * small[1]), [-1, 0, 1]) if camera.period_px else (_BORDER_PX, [0])
    parts, before, pixels, ids, count = [], None, np.zeros((0, 2), np.float32), np.zeros(0, int), 0
    steps_px = []
    for k, frame in enumerate(frames):
        steps_px.append(np.zeros(2))
        grey = cv2.resize(frame.planes.y, small, interpolation=cv2.INTER_AREA)
        free = np.zeros(grey.shape, np.uint8)
        free[top_px:-top_px, _BORDER_PX:-_BORDER_PX] = 1
        for box in () if avoid is None else avoid(k) / np.tile(scale, 2):
            padded = box + boxes.extent(box)[1] * _BOX_MARGIN + _BOX_MARGIN_PX
            for left, top, right, bottom in (padded + np.outer(turns, [small[0], 0] * 2)).clip(0).astype(int):
                free[top:bottom, left:right] = 0
        if before is not None and len(pixels):
            found, forward_ok, _ = cv2.calcOpticalFlowPyrLK(before, grey, pixels, None, **_FLOW)
            back, backward_ok, _ = cv2.calcOpticalFlowPyrLK(grey, before, found, None, **_FLOW)
            column, row = np.clip(found.round().astype(int), 0, np.array(small) - 1).T
            round_trip_px = np.linalg.norm(back - pixels, axis=1)
            kept = (forward_ok & backward_ok).ravel().astype(bool) & (round_trip_px < _ROUND_TRIP_PX)
            if kept.any():
                steps_px[k] = np.median((found - pixels)[kept], axis=0) * scale
            pixels, ids = (part[kept & (free[row, column] > 0)] for part in (found, ids))
        if len(pixels) < 0.85 * wanted or k % 5 == 0:
            for x, y in pixels.round().astype(int).tolist():
                cv2.circle(free, (x, y), _SPACING_PX, 0, -1)
            fresh = cv2.goodFeaturesToTrack(
                grey, max(wanted - len(pixels), 20), 0.003, _SPACING_PX, mask=free, blockSize=7
            )
            if fresh is not None:
                pixels, ids = np.vstack([pixels, fresh[:, 0]]), np.r_[ids, count + np.arange(len(fresh))]
                count += len(fresh)
        parts.append(Sightings(np.full(len(ids), k), ids, (pixels + 0.5) * scale - 0.5))
        before = grey
    return _without_stuck(Sightings.joined(parts), np.cumsum(steps_px, 0), _MIN_SHIFT_PX * _working_scale(camera))
