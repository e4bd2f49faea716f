"""Operations on boxes (..., 4), stored as x1, y1, x2, y2.

In a panorama a box may overhang the seam, and `period_px` is the image's width. For a flat image it is None.
"""

import numpy as np

from dynacam.pipeline.geometry.cameras import Camera, Size, nearest_turn

_NEAR_PLANE = 0.01
"""The least depth at which a point counts as in front of the camera."""
_BEYOND_JOINTS = np.array([0.06, 0.09, 0.06, 0.04])
"""A body reaches this far beyond its keypoints on each side, as a share of their longer extent."""


def centre(boxes: np.ndarray) -> np.ndarray:
    return (boxes[..., :2] + boxes[..., 2:]) / 2


def extent(boxes: np.ndarray) -> np.ndarray:
    """Return each box's width and height."""
    return boxes[..., 2:] - boxes[..., :2]


def area(boxes: np.ndarray) -> np.ndarray:
    return np.maximum(extent(boxes), 0).prod(-1)


def tight_box(pixels: np.ndarray) -> np.ndarray:
    """Return the smallest box around the known points of each set (N, P, 2)."""
    return np.concatenate([np.fmin.reduce(pixels, 1), np.fmax.reduce(pixels, 1)], 1)


def person_box(pixels: np.ndarray) -> np.ndarray:
    """Estimate each person's whole box from their keypoints (N, P, 2)."""
    box = tight_box(pixels)
    return box + extent(box).max(1, keepdims=True) * _BEYOND_JOINTS * [-1, -1, 1, 1]


def beside(boxes: np.ndarray, reference_x: np.ndarray | float, period_px: float | None) -> np.ndarray:
    """Shift boxes by whole turns of a panorama, so that they lie closest to the column `reference_x`."""
    x = centre(boxes)[..., 0]
    return boxes + (nearest_turn(x, reference_x, period_px) - x)[..., None] * np.array([1, 0, 1, 0])


def unwrapped(path: np.ndarray, period_px: float | None) -> np.ndarray:
    """Shift one person's boxes (T, 4) by whole turns, so that they cross the seam without a jump."""
    return path if period_px is None else beside(path, np.unwrap(centre(path)[:, 0], period=period_px), period_px)


def interpolated(frames: np.ndarray, known_frames: np.ndarray, path: np.ndarray) -> np.ndarray:
    """Interpolate the boxes `path`, one for each of `known_frames`, linearly at `frames`."""
    return np.stack([np.interp(frames, known_frames, side) for side in path.T], -1)


def intersection(a: np.ndarray, b: np.ndarray, period_px: float | None = None) -> np.ndarray:
    """Return the area shared by boxes that broadcast against each other."""
    b = beside(b, centre(a)[..., 0], period_px)
    return np.maximum(np.minimum(a[..., 2:], b[..., 2:]) - np.maximum(a[..., :2], b[..., :2]), 0).prod(-1)


def iou(a: np.ndarray, b: np.ndarray, period_px: float | None = None) -> np.ndarray:
    """Return the intersection over union of boxes that broadcast against each other."""
    shared = intersection(a, b, period_px)
    return shared / np.maximum(area(a) + area(b) - shared, 1e-9)


def union(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Return the smallest box that holds both."""
    return np.concatenate([np.minimum(a[..., :2], b[..., :2]), np.maximum(a[..., 2:], b[..., 2:])], -1)


def clipped(boxes: np.ndarray, size: Size) -> np.ndarray:
    return np.clip(boxes, 0, np.tile(size, 2) - 1)


def outline(boxes: np.ndarray, per_side: int = 3) -> np.ndarray:
    """Return points (..., 4 × per_side, 2) around each box, clockwise from its top left corner.

    With `per_side` 2, the odd-numbered points are the middles of the top, right, bottom and left sides.
    """
    ramp, ones = np.arange(per_side) / per_side, np.ones(per_side)
    shares = np.stack([np.r_[ramp, ones, 1 - ramp, 0 * ones], np.r_[0 * ones, ramp, ones, 1 - ramp]], -1)
    return boxes[..., None, :2] + shares * extent(boxes)[..., None, :]


def around(points_camera: np.ndarray, camera: Camera) -> np.ndarray:
    """Return the unclipped box of each point set (N, P, 3); NaN where the whole set is behind the camera."""
    if camera.period_px is None:
        # A set that straddles the camera's plane reaches far out of the image, not round to its other side.
        ahead = points_camera[..., 2:].max(-2, keepdims=True) > _NEAR_PLANE
        pixels = camera.project(np.where(ahead, np.maximum(points_camera, [-np.inf, -np.inf, _NEAR_PLANE]), np.nan))
    else:
        pixels = camera.project(points_camera)
        middle = camera.project(points_camera.mean(-2, keepdims=True))
        pixels[..., 0] = nearest_turn(pixels[..., 0], middle[..., 0], camera.period_px)
    # NumPy reduces each coordinate alone many times faster than both together.
    x, y = pixels[..., 0], pixels[..., 1]
    return np.stack([x.min(-1), y.min(-1), x.max(-1), y.max(-1)], -1)
