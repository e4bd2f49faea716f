"""Measure how the camera moves, by following background corners from a reference frame."""

from dataclasses import dataclass

import cv2
import numpy as np

from dynacam.pipeline.geometry import rotations
from dynacam.pipeline.geometry.cameras import Camera, Equirect, Pinhole, Size, assumed_intrinsics

_GRID = (16, 9)
_AGREE_PX = 0.7
"""A corner agrees with a model of the motion if it lies within this distance of it, in the thumbnail."""
_MIN_CORNERS = 10
_BANDS = 4
"""The number of horizontal bands in which still corners are sought, to tell a crowd from parallax."""
_FLOW = {"winSize": (15, 15), "maxLevel": 3}
_STILL_PX = 0.15
_MIN_COVERAGE = 0.15
"""The background's corners must span this share of the picture's area."""
_MIN_LOST_COVERAGE = 0.35
"""Corners that cannot be followed must span this share. Less may be one lively person before a plain wall."""
_MAX_PATCH_ERROR = 10
"""A corner is lost if its patch differs from the reference's by this many grey levels on average."""
_RADIAL_TOLERANCE_DEG = 12


@dataclass(frozen=True)
class Step:
    """The background's motion from one frame to the next."""

    change: np.ndarray
    """3×3, from the last frame to this: a similarity of flat thumbnails, or a rotation of a panorama's rays."""
    stray: float = 0.0
    """The share of corners that moved in some other way. Parallax makes it large."""
    lost: bool = False
    """Whether the background had enough corners, but could not be followed."""
    shift_px: float = np.nan
    """How far its corners moved, in the median. It is NaN if they were not followed."""


class BackgroundTracker:
    """Measures the background's motion in a video's thumbnails, which have this size.

    Corners are tracked from a reference frame, so that error does not build up. The reference is renewed when too many
    of them are lost.
    """

    def __init__(self, size: Size, panoramic: bool) -> None:
        self._size, self._sphere = size, Equirect(size) if panoramic else None
        self._reference: np.ndarray | None = None
        self._previous = np.zeros(size[::-1], np.uint8)
        self._corners = self._moved = np.zeros((0, 2), np.float32)
        self._model = np.eye(3)
        self._age = 0

    def add(self, thumbnail: np.ndarray) -> Step:
        """Take the next RGB thumbnail, and return its motion since the one before."""
        gray = _detail(thumbnail)
        step = None if self._reference is None else self._follow(gray)
        if step is None and self._age:
            self._restart(self._previous)
            step = self._follow(gray)
        if step is None:
            step = Step(np.eye(3), lost=self._covers_picture(self._corners, _MIN_LOST_COVERAGE))
            self._restart(gray)
        self._previous = gray
        return step

    def _restart(self, gray: np.ndarray) -> None:
        """Make this the reference. Each cell gives one corner, so the background outvotes a richly textured person."""
        strength = cv2.cornerMinEigenVal(gray, 7)
        strength[:8] = strength[-8:] = strength[:, :8] = strength[:, -8:] = 0
        width, height = self._size[0] // _GRID[0], self._size[1] // _GRID[1]
        cells = strength[: height * _GRID[1], : width * _GRID[0]].reshape(_GRID[1], height, _GRID[0], width)
        cells = cells.transpose(0, 2, 1, 3).reshape(_GRID[1], _GRID[0], -1)
        rows, columns = np.nonzero(cells.max(-1) > 1e-4)
        y, x = np.divmod(cells.argmax(-1)[rows, columns], width)
        self._corners = self._moved = np.stack([columns * width + x, rows * height + y], -1).astype(np.float32)
        self._reference, self._model, self._age = gray, np.eye(3), 0

    def _covers_picture(self, points: np.ndarray, share: float = _MIN_COVERAGE) -> bool:
        """Test whether points cover enough of the picture to be its background."""
        return len(points) >= _MIN_CORNERS and cv2.contourArea(cv2.convexHull(points)) > share * np.prod(self._size)

    def _follow(self, gray: np.ndarray) -> Step | None:
        """Track the reference's corners into this frame. Return None if too few are found, or too few agree."""
        assert self._reference is not None
        if not self._covers_picture(self._corners):
            return None
        moved, found, error = cv2.calcOpticalFlowPyrLK(
            self._reference, gray, self._corners, self._moved.copy(), flags=cv2.OPTFLOW_USE_INITIAL_FLOW, **_FLOW
        )
        found = (found.ravel() > 0) & (error.ravel() < _MAX_PATCH_ERROR)
        before, after = self._corners[found], moved.reshape(-1, 2)[found]
        if found.mean() < (0.4 if self._age else 0.2) or not self._covers_picture(before):
            return None
        fixed = self._only_a_crowd_moves(before, after)
        model = np.eye(3) if fixed else self._consensus(before, after)
        residual = np.linalg.norm(self._apply(model, before) - after, axis=1)
        if not self._covers_picture(before[residual < _AGREE_PX]):
            return None
        # A turning lens moves the picture's edge a little further than its middle.
        stray = residual > 2 * _AGREE_PX + 0.1 * np.median(np.linalg.norm(after - before, axis=1))
        expected = self._apply(model, self._corners)
        shift_px = float(np.median(np.linalg.norm(expected - self._moved, axis=1)))
        step = Step(model @ np.linalg.inv(self._model), 0.0 if fixed else float(stray.mean()), shift_px=shift_px)
        self._model, self._moved, self._age = model, expected, self._age + 1
        return step

    def _only_a_crowd_moves(self, before: np.ndarray, after: np.ndarray) -> bool:
        """Test whether the camera is fixed although many corners move.

        A travelling camera's parallax leaves only distant things still, and moves all the rest along lines through one
        point. A crowd does neither.
        """
        still = _stands_still(before, after)
        if still.mean() < 0.25 or not self._covers_picture(before[still]):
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
        """Fit the motion that most corners share, by RANSAC: a similarity, or for a panorama a rotation."""
        if _stands_still(before, after).mean() > 0.4:
            return np.eye(3)
        if self._sphere is None:
            model = cv2.estimateAffinePartial2D(before, after, ransacReprojThreshold=_AGREE_PX)[0]
            return np.eye(3) if model is None else np.vstack([model, [0, 0, 1]])
        a, b = self._sphere.rays(before.astype(float)), self._sphere.rays(after.astype(float))
        triples = np.random.default_rng(0).integers(len(a), size=(32, 3))
        guesses = rotations.nearest(b[triples].mT @ a[triples])
        agree = np.linalg.norm(a @ guesses.mT - b, axis=-1) * self._sphere.px_per_rad < _AGREE_PX
        best = agree[agree.sum(1).argmax()]
        return rotations.nearest(b[best].T @ a[best]) if best.sum() >= 3 else np.eye(3)


def _stands_still(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    return np.asarray(np.linalg.norm(after - before, axis=1) < _STILL_PX)


def _radial_share(before: np.ndarray, after: np.ndarray) -> float:
    """Return the largest share of rays that move straight to or from one direction, as when the camera travels."""
    normals = rotations.unit(np.cross(before, after))
    one, other = normals[np.random.default_rng(0).integers(len(normals), size=(2, 64))]
    expected = rotations.unit(np.cross(np.cross(one, other)[:, None], before))
    agreement = (expected * normals).sum(-1)
    return float(max((sign * agreement > np.cos(np.radians(_RADIAL_TOLERANCE_DEG))).mean(1).max() for sign in (1, -1)))


def _detail(thumbnail: np.ndarray) -> np.ndarray:
    """Reduce a thumbnail to its local contrast, which shadows and automatic exposure leave in place."""
    log = cv2.log(cv2.cvtColor(thumbnail, cv2.COLOR_RGB2GRAY).astype(np.float32) + 20)
    return np.asarray(cv2.addWeighted(log, 150, cv2.blur(log, (15, 15)), -150, 128, dtype=cv2.CV_8U))


def sample_pixels(size: Size) -> np.ndarray:
    """Return a 4×4 grid of pixels (16, 2), spread over the picture."""
    return np.stack(np.meshgrid(*(np.linspace(0.1, 0.9, 4) * n for n in size)), -1).reshape(-1, 2)


def mapped(homographies: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    """Apply each homography (T, 3, 3) to pixels (P, 2), giving (T, P, 2)."""
    points = np.pad(pixels, ((0, 0), (0, 1)), constant_values=1) @ homographies.mT
    return points[..., :2] / points[..., 2:]


def camera_rotations(drift: np.ndarray, camera: Camera, thumbnail_size: Size) -> np.ndarray:
    """Convert the drift (T, 3, 3) since a shot's first frame, as in `Step.change`, to R_camera_world (T, 3, 3)."""
    if isinstance(camera, Equirect):
        return drift
    small, pixels = camera.resized(thumbnail_size), sample_pixels(thumbnail_size)
    R = rotations.nearest(small.rays(mapped(drift, pixels)).mT @ small.rays(pixels))
    return np.where((drift == np.eye(3)).all((1, 2), keepdims=True), np.eye(3), R)
