"""Pinhole and equirectangular cameras, with one interface. Pixel centres lie on integers."""

from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from dynacam.pipeline.geometry.rotations import unit, yaw_pitch

Size = tuple[int, int]
"""Width and height in pixels."""
ASSUMED_FOV_DEG = 50.0
"""The field of view along the longer side of a video whose intrinsics are unknown, as in the TRACE paper."""


def intrinsics(focal_px: Any, size: Size) -> np.ndarray:
    """Build intrinsic matrices (..., 3, 3) with square pixels and a centred principal point."""
    K = np.zeros((*np.shape(focal_px), 3, 3))
    K[..., 0, 0] = K[..., 1, 1] = focal_px
    K[..., :, 2] = (size[0] - 1) / 2, (size[1] - 1) / 2, 1.0
    return K


def focal_from_fov(fov_deg: Any, extent_px: float) -> Any:
    return extent_px / 2 / np.tan(np.radians(fov_deg) / 2)


def assumed_intrinsics(size: Size) -> np.ndarray:
    return intrinsics(focal_from_fov(ASSUMED_FOV_DEG, max(size)), size)


def fov_from_focal(focal_px: Any, extent_px: float) -> Any:
    return np.degrees(2 * np.arctan(extent_px / 2 / focal_px))


@dataclass(frozen=True)
class Pinhole:
    """A perspective camera. `K` is (3, 3), or (N, 3, 3) to give each of N point sets (N, P, ·) its own camera."""

    K: np.ndarray
    size: Size
    distortion: np.ndarray | None = None
    """OpenCV's k1, k2, p1, p2, k3."""

    @property
    def period_px(self) -> None:
        """A flat image does not wrap."""

    @property
    def px_per_rad(self) -> float:
        return float(np.mean(self.K[..., 1, 1]))

    def _focal_centre(self) -> tuple[np.ndarray, np.ndarray]:
        focal, centre = self.K[..., (0, 1), (0, 1)], self.K[..., :2, 2]
        return (focal, centre) if self.K.ndim == 2 else (focal[:, None], centre[:, None])

    def rays(self, pixels: np.ndarray) -> np.ndarray:
        """Return the unit directions (..., 3) of pixels (..., 2)."""
        focal, centre = self._focal_centre()
        xy = (pixels - centre) / focal
        if self.distortion is not None and xy.size:
            criteria = (cv2.TERM_CRITERIA_COUNT + cv2.TERM_CRITERIA_EPS, 50, 1e-10)
            undistorted = cv2.undistortPoints(xy.reshape(-1, 1, 2), np.eye(3), self.distortion, criteria=criteria)
            xy = undistorted.reshape(xy.shape)
        return unit(np.concatenate([xy, np.ones_like(xy[..., :1])], -1))

    def project(self, points: np.ndarray) -> np.ndarray:
        """Project points (..., 3) to pixels (..., 2). Points behind the camera give NaN."""
        depth = points[..., 2:]
        xy = points[..., :2] / np.where(depth > 1e-6, depth, np.nan)
        if self.distortion is not None:
            k1, k2, p1, p2, k3 = self.distortion
            x, y = xy[..., 0], xy[..., 1]
            r2 = x * x + y * y
            # The polynomial folds back outside the image, so the radius is capped a little beyond the corners.
            corner = self.at(slice(1)).rays(np.array([[[0.0, 0.0], self.size]]))
            corner_r2 = np.max(1 / corner[..., 2] ** 2 - 1, initial=0)
            capped = np.minimum(r2, 1.2 * corner_r2)
            radial = 1 + capped * (k1 + capped * (k2 + capped * k3))
            tangential = [2 * p1 * x * y + p2 * (r2 + 2 * x * x), p1 * (r2 + 2 * y * y) + 2 * p2 * x * y]
            xy = xy * radial[..., None] + np.stack(tangential, -1)
        focal, centre = self._focal_centre()
        return xy * focal + centre

    def resized(self, size: Size) -> Pinhole:
        """Return the same view on another pixel grid."""
        sx, sy = size[0] / self.size[0], size[1] / self.size[1]
        scaling = np.array([[sx, 0, (sx - 1) / 2], [0, sy, (sy - 1) / 2], [0, 0, 1]])
        return Pinhole(scaling @ self.K, size, self.distortion)

    def at(self, frames: Any) -> Pinhole:
        """Select the camera of some frames. A camera with a single `K` serves every frame."""
        return self if self.K.ndim == 2 else Pinhole(self.K[frames], self.size, self.distortion)


@dataclass(frozen=True)
class Equirect:
    """An equirectangular camera that sees the whole sphere. Its centre column looks along +z."""

    size: Size

    @property
    def period_px(self) -> int:
        """Columns repeat after this many pixels."""
        return self.size[0]

    @property
    def px_per_rad(self) -> float:
        return self.size[1] / np.pi

    def rays(self, pixels: np.ndarray) -> np.ndarray:
        yaw = ((pixels[..., 0] + 0.5) / self.size[0] - 0.5) * 2 * np.pi
        down = ((pixels[..., 1] + 0.5) / self.size[1] - 0.5) * np.pi
        return np.stack([np.cos(down) * np.sin(yaw), np.sin(down), np.cos(down) * np.cos(yaw)], -1)

    def project(self, points: np.ndarray) -> np.ndarray:
        yaw, pitch = yaw_pitch(points)
        width, height = self.size
        return np.stack([yaw * (width / (2 * np.pi)) + (width - 1) / 2, (height - 1) / 2 - pitch * self.px_per_rad], -1)

    def resized(self, size: Size) -> Equirect:
        return Equirect(size)

    def at(self, frames: Any) -> Equirect:
        return self


Camera = Pinhole | Equirect


def nearest_turn(x: Any, reference: Any, period_px: float | None) -> Any:
    """Shift columns `x` by whole turns of a panorama, so that they lie closest to `reference`."""
    return x if period_px is None else x - period_px * np.round((x - reference) / period_px)
