"""Measure how the camera moves, by following background corners from a reference frame."""

from dataclasses import dataclass

import cv2
import numpy as np

from dynacam.pipeline.geometry import rotations
from dynacam.pipeline.geometry.cameras import Camera, Equirect, Pinhole, Size, assumed_intrinsics

_GRID = (16, 9)
_AGREE_PX = 0.7
_MIN_CORNERS = 10
_BANDS = 4
_FLOW = {"winSize": (15, 15), "maxLevel": 3}


@dataclass(frozen=True)
class Step:
    """One frame against the one before it."""

    change: np.ndarray
    """3×3, from the last frame to this: a similarity of flat thumbnails, or a rotation of a panorama's rays."""
    stray: float = 0.0
    """The share of corners that moved in some other way. Parallax makes it large."""
    lost: bool = False
    """The background could not be followed."""


class BackgroundTracker:
    def __init__(self, size: Size, panoramic: bool) -> None:
        self._size, self._sphere = size, Equirect(size) if panoramic else None
        self._reference: np.ndarray | None = None
        self._previous = np.zeros(size[::-1], np.uint8)
        self._corners = self._moved = np.zeros((0, 2), np.float32)
        self._model = np.eye(3)
        self._age = 0

    def add(self, thumbnail: np.ndarray) -> Step:
        gray = _detail(thumbnail)
        step = None if self._reference is None else self._follow(gray)
        if step is None and self._age:
            self._restart(self._previous)
            step = self._follow(gray)
        if step is None:
            step = Step(np.eye(3), lost=self._spread(self._corners))
            self._restart(gray)
        self._previous = gray
        return step

    def _restart(self, gray: np.ndarray) -> None:
        """Take the best corner of each cell, so that the background outvotes a richly textured person."""
        strength = cv2.cornerMinEigenVal(gray, 7)
        strength[:8] = strength[-8:] = strength[:, :8] = strength[:, -8:] = 0
        width, height = self._size[0] // _GRID[0], self._size[1] // _GRID[1]
        cells = strength[: height * _GRID[1], : width * _GRID[0]].reshape(_GRID[1], height, _GRID[0], width)
        cells = cells.transpose(0, 2, 1, 3).reshape(_GRID[1], _GRID[0], -1)
        rows, columns = np.nonzero(cells.max(-1) > 1e-4)
        y, x = np.divmod(cells.argmax(-1)[rows, columns], width)
        self._corners = self._moved = np.stack([columns * width + x, rows * height + y], -1).astype(np.float32)
        self._reference, self._model, self._age = gray, np.eye(3), 0

    def _spread(self, points: np.ndarray) -> bool:
        """Whether points cover enough of the picture to be its background."""
        return len(points) >= _MIN_CORNERS and cv2.contourArea(cv2.convexHull(points)) > 0.15 * np.prod(self._size)

    def _follow(self, gray: np.ndarray) -> Step | None:
        assert self._reference is not None
        if not self._spread(self._corners):
            return None
        moved, found, error = cv2.calcOpticalFlowPyrLK(
            self._reference, gray, self._corners, self._moved.copy(), flags=cv2.OPTFLOW_USE_INITIAL_FLOW, **_FLOW
        )
        found = (found.ravel() > 0) & (error.ravel() < 10)
        before, after = self._corners[found], moved.reshape(-1, 2)[found]
        if found.mean() < (0.4 if self._age else 0.2) or not self._spread(before):
            return None
        fixed = self._only_a_crowd_moves(before, after)
        model = np.eye(3) if fixed else self._consensus(before, after)
        miss = np.linalg.norm(self._apply(model, before) - after, axis=1)
        if not self._spread(before[miss < _AGREE_PX]):
            return None
        # A turning lens moves the picture's edge a little further than its middle.
        stray = miss > 2 * _AGREE_PX + 0.1 * np.median(np.linalg.norm(after - before, axis=1))
        step = Step(model @ np.linalg.inv(self._model), 0.0 if fixed else float(stray.mean()))
        self._model, self._moved, self._age = model, self._apply(model, self._corners), self._age + 1
        return step

    def _only_a_crowd_moves(self, before: np.ndarray, after: np.ndarray) -> bool:
        """Parallax spares only what is far, and moves all the rest along lines through one point."""
        still = _stands_still(before, after)
        if still.mean() < 0.25 or not self._spread(before[still]):
            return False
        band = (before[:, 1] * _BANDS // self._size[1]).astype(int)
        textured, at_rest = np.bincount(band, minlength=_BANDS) >= 4, np.bincount(band[still], minlength=_BANDS) >= 3
        if textured[1:].all() and at_rest[textured].all():
            return True
        moves = np.linalg.norm(after - before, axis=1) > 2 * _AGREE_PX
        camera = self._sphere or Pinhole(assumed_intrinsics(self._size), self._size)
        return (
            moves.sum() >= _MIN_CORNERS and _radial_share(camera.rays(before[moves]), camera.rays(after[moves])) < 0.5
        )

    def _apply(self, model: np.ndarray, points: np.ndarray) -> np.ndarray:
        if self._sphere is not None:
            return self._sphere.project(self._sphere.rays(points) @ model.T).astype(np.float32)
        return np.asarray(cv2.perspectiveTransform(points[None], model)[0])

    def _consensus(self, before: np.ndarray, after: np.ndarray) -> np.ndarray:
        if _stands_still(before, after).mean() > 0.4:
            return np.eye(3)
        if self._sphere is None:
            model = cv2.estimateAffinePartial2D(before, after, ransacReprojThreshold=_AGREE_PX)[0]
            return np.eye(3) if model is None else np.vstack([model, [0, 0, 1]])
        a, b = self._sphere.rays(before.astype(float)), self._sphere.rays(after.astype(float))
        pairs = np.random.default_rng(0).integers(len(a), size=(32, 3))
        guesses = rotations.nearest(b[pairs].mT @ a[pairs])
        agree = np.linalg.norm(a @ guesses.mT - b, axis=-1) * self._sphere.px_per_rad < _AGREE_PX
        best = agree[agree.sum(1).argmax()]
        return rotations.nearest(b[best].T @ a[best]) if best.sum() >= 3 else np.eye(3)


def _stands_still(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    return np.asarray(np.linalg.norm(after - before, axis=1) < 0.15)


def _radial_share(before: np.ndarray, after: np.ndarray) -> float:
    """Of rays, the most that move straight away from one direction, as they do when the camera travels that way."""
    normals = rotations.unit(np.cross(before, after))
    one, other = normals[np.random.default_rng(0).integers(len(normals), size=(2, 64))]
    expected = rotations.unit(np.cross(np.cross(one, other)[:, None], before))
    agreement = (expected * normals).sum(-1)
    return float(max((sign * agreement > np.cos(np.radians(12))).mean(1).max() for sign in (1, -1)))


def _detail(thumbnail: np.ndarray) -> np.ndarray:
    """Local contrast alone, which shadows and automatic exposure leave in place."""
    log = cv2.log(cv2.cvtColor(thumbnail, cv2.COLOR_RGB2GRAY).astype(np.float32) + 20)
    return np.asarray(cv2.addWeighted(log, 150, cv2.blur(log, (15, 15)), -150, 128, dtype=cv2.CV_8U))


def sample_pixels(size: Size) -> np.ndarray:
    return np.stack(np.meshgrid(*(np.linspace(0.1, 0.9, 4) * n for n in size)), -1).reshape(-1, 2)


def mapped(homographies: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    """Pixels (P, 2) under each homography: (T, P, 2)."""
    points = np.pad(pixels, ((0, 0), (0, 1)), constant_values=1) @ homographies.mT
    return points[..., :2] / points[..., 2:]


def camera_rotations(drift: np.ndarray, camera: Camera, thumbnail_size: Size) -> np.ndarray:
    """R_camera_world (T, 3, 3) from the drift since a shot's first frame."""
    if isinstance(camera, Equirect):
        return drift
    small, pixels = camera.resized(thumbnail_size), sample_pixels(thumbnail_size)
    R = rotations.nearest(small.rays(mapped(drift, pixels)).mT @ small.rays(pixels))
    return np.where((drift == np.eye(3)).all((1, 2), keepdims=True), np.eye(3), R)
