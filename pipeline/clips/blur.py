"""Blur a view as its shutter would, by how far the view moves across the source while that is open."""

import cv2
import numpy as np

from dynacam.pipeline.geometry import rotations
from dynacam.pipeline.paths.path import CameraPath
from dynacam.pipeline.video.frames import Planes

_MIN_STREAK_PX = 1.0
"""A shorter streak blurs less than the warp's own interpolation."""
_STEPS_PER_PX = 4
"""Streaks are rounded to this part of a pixel, so that a path that is read back from labels gives the same ones."""


def streaks_px(path: CameraPath) -> np.ndarray:
    """Give the move (T, 2) of each view's middle during its exposure. The whole picture is taken to move alike."""
    frames, middle = np.arange(len(path.R_view_source)), (np.array(path.camera.size) - 1) / 2
    if not path.shutter_deg or len(frames) < 2:
        return np.zeros((len(frames), 2))
    rays = rotations.rotate(path.R_view_source.mT, path.camera.rays(middle[None, None])[:, 0])
    neighbours = np.maximum(frames - 1, 0), np.minimum(frames + 1, frames[-1])
    before, after = (
        path.camera.at(k).project(rotations.rotate(path.R_view_source[k], rays)[:, None])[:, 0] for k in neighbours
    )
    streak = np.nan_to_num(after - before) / (neighbours[1] - neighbours[0])[:, None] * path.shutter_deg / 360
    return np.asarray(np.round(streak.clip(-middle / 2, middle / 2) * _STEPS_PER_PX) / _STEPS_PER_PX)


def _streaked(image: np.ndarray, streak_px: np.ndarray) -> np.ndarray:
    """Average an image along a line through each pixel. The line is centred, so nothing shifts against the labels."""
    if (length_px := np.linalg.norm(streak_px)) < _MIN_STREAK_PX:
        return image
    count = int(4 * length_px)
    x, y = np.outer(streak_px, (np.arange(count) + 0.5) / count - 0.5)
    columns, rows = (np.arange(-(reach := np.abs(v).max().round()) - 0.5, reach + 1) for v in (x, y))
    kernel = np.histogram2d(y, x, [rows, columns])[0]
    kernel = (kernel + kernel[::-1, ::-1]) / (2 * count)
    return np.asarray(cv2.filter2D(image, -1, kernel.astype(np.float32), borderType=cv2.BORDER_REPLICATE))


def blurred(planes: Planes, streak_px: np.ndarray) -> Planes:
    u, v = (_streaked(chroma, streak_px / 2) for chroma in (planes.u, planes.v))
    return Planes(_streaked(planes.y, streak_px), u, v, planes.colorspace)
