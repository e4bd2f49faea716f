"""Boxes as x1, y1, x2, y2. In a panorama a box may overhang the seam, and `period_px` is the image's width."""

import numpy as np

from dynacam.pipeline.geometry.cameras import Camera, Size, nearest_turn


def centre(boxes: np.ndarray) -> np.ndarray:
    return (boxes[..., :2] + boxes[..., 2:]) / 2


def extent(boxes: np.ndarray) -> np.ndarray:
    return boxes[..., 2:] - boxes[..., :2]


def area(boxes: np.ndarray) -> np.ndarray:
    return np.maximum(extent(boxes), 0).prod(-1)


def beside(boxes: np.ndarray, reference_x: np.ndarray | float, period_px: float | None) -> np.ndarray:
    """The boxes, moved by whole turns to lie closest to a column."""
    x = centre(boxes)[..., 0]
    return boxes + (nearest_turn(x, reference_x, period_px) - x)[..., None] * np.array([1, 0, 1, 0])


def unwrapped(path: np.ndarray, period_px: float | None) -> np.ndarray:
    """One person's boxes (T, 4), running on past the seam without a jump."""
    return path if period_px is None else beside(path, np.unwrap(centre(path)[:, 0], period=period_px), period_px)


def interpolated(frames: np.ndarray, known_frames: np.ndarray, path: np.ndarray) -> np.ndarray:
    return np.stack([np.interp(frames, known_frames, side) for side in path.T], -1)


def intersection(a: np.ndarray, b: np.ndarray, period_px: float | None = None) -> np.ndarray:
    """Shared area of boxes that broadcast against each other."""
    b = beside(b, centre(a)[..., 0], period_px)
    return np.maximum(np.minimum(a[..., 2:], b[..., 2:]) - np.maximum(a[..., :2], b[..., :2]), 0).prod(-1)


def iou(a: np.ndarray, b: np.ndarray, period_px: float | None = None) -> np.ndarray:
    """Intersection over union of boxes that broadcast against each other."""
    shared = intersection(a, b, period_px)
    return shared / np.maximum(area(a) + area(b) - shared, 1e-9)


def union(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Return the smallest box that holds both."""
    return np.concatenate([np.minimum(a[..., :2], b[..., :2]), np.maximum(a[..., 2:], b[..., 2:])], -1)


def clipped(boxes: np.ndarray, size: Size) -> np.ndarray:
    return np.clip(boxes, 0, np.tile(size, 2) - 1)


def outline(boxes: np.ndarray, per_side: int = 3) -> np.ndarray:
    """Points (..., 4 × per_side, 2) around each box, starting from its top left corner."""
    ramp, ones = np.arange(per_side) / per_side, np.ones(per_side)
    shares = np.stack([np.r_[ramp, ones, 1 - ramp, 0 * ones], np.r_[0 * ones, ramp, ones, 1 - ramp]], -1)
    return boxes[..., None, :2] + shares * extent(boxes)[..., None, :]


def around(points_camera: np.ndarray, camera: Camera) -> np.ndarray:
    """The unclipped box of each point set (N, P, 3); NaN where the whole set is behind the camera."""
    if camera.period_px is None:
        # A set that straddles the camera's plane reaches far out of the image, not round to its other side.
        ahead = points_camera[..., 2:].max(-2, keepdims=True) > 0.01
        pixels = camera.project(np.where(ahead, np.maximum(points_camera, [-np.inf, -np.inf, 0.01]), np.nan))
    else:
        pixels = camera.project(points_camera)
        middle = camera.project(points_camera.mean(-2, keepdims=True))
        pixels[..., 0] = nearest_turn(pixels[..., 0], middle[..., 0], camera.period_px)
    return np.concatenate([pixels.min(-2), pixels.max(-2)], -1)
