"""Resample a source image into a pinhole view that shares its centre."""

from itertools import pairwise

import cv2
import numpy as np

from dynacam.pipeline.geometry.cameras import Camera, Pinhole, nearest_turn

TOLERANCE_PX = 0.04
"""How far the interpolated map may stray from the exact one, in the view's pixels."""
_STEPS_PX = (16, 8, 4)
"""The grid spacings to try, from the coarsest."""
_MAX_POLE_STRETCH = 16.0
"""Near a panorama's poles, the horizontal blur grows by at most this factor."""


class Warp:
    """The map from a source image to one view, computed once and applied to any number of images.

    For an undistorted flat source it is a homography. Otherwise it is interpolated from a coarse grid, and computed
    exactly only where it bends sharply.
    """

    def __init__(self, source: Camera, view: Pinhole, R_view_source: np.ndarray) -> None:
        self._source, self._size = source, view.size
        to_rays = R_view_source.T @ np.linalg.inv(view.K)
        self._to_rays = to_rays.astype(np.float32)
        self._middle_x = source.project(self._to_rays @ [view.size[0] / 2, view.size[1] / 2, 1])[0]
        self._shrink = self._source_px_per_view_px(view)
        self._homography: np.ndarray | None = None
        if isinstance(source, Pinhole) and source.distortion is None:
            corners = self._exact(*(np.array([0, n - 1]) for n in view.size))
            self._window = left, top, _, _ = self._source_window(*corners, whole_rows=False)
            self._homography = np.array([[1, 0, -left], [0, 1, -top], [0, 0, 1]]) @ source.K @ to_rays
        else:
            self._make_maps(view)

    def _make_maps(self, view: Pinhole) -> None:
        """Build the maps for `cv2.remap` from the coarsest grid that meets the tolerance."""
        for step in _STEPS_PX:
            # One spare cell on each side, placed where `cv2.resize` expects its samples.
            xs, ys = ((np.arange(-1, -(-n // step) + 1) + 0.5) * step - 0.5 for n in view.size)
            u, v = self._exact(xs, ys)
            rough = self._too_curved(u, v)
            if not rough.any():
                break
        self._window = self._source_window(u, v, whole_rows=bool(rough.any()))
        self._maps = [
            cv2.resize(grid - origin, None, fx=step, fy=step)[step : step + view.size[1], step : step + view.size[0]]
            for grid, origin in zip((u, v), self._window[:2], strict=True)
        ]
        if rough.any():
            self._make_exact(rough, step)

    def __call__(self, image: np.ndarray, black_outside: bool = False) -> np.ndarray:
        """Resample an image into the view. Beyond a flat source, its edge is repeated unless `black_outside` is set."""
        pad = black_outside and self._source.period_px is None
        border = cv2.BORDER_CONSTANT if pad else cv2.BORDER_REPLICATE
        part = self._low_pass(self._cut(image))
        if self._homography is not None:
            flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
            return cv2.warpPerspective(part, self._homography, self._size, flags=flags, borderMode=border)
        if image.ndim == 2:
            return cv2.remap(part, *self._maps, cv2.INTER_LINEAR, borderMode=border)
        # OpenCV remaps four channels twice as fast as three.
        padded = cv2.remap(cv2.cvtColor(part, cv2.COLOR_RGB2RGBA), *self._maps, cv2.INTER_LINEAR, borderMode=border)
        return cv2.cvtColor(padded, cv2.COLOR_RGBA2RGB)

    def _exact(self, xs: np.ndarray, ys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the source's columns u and rows v for a grid of the view's columns and rows."""
        M = self._to_rays[:, :, None, None]
        rays = (M[:, 0] * xs.astype(np.float32) + M[:, 2]) + M[:, 1] * ys.astype(np.float32)[:, None]
        pixels = self._source.project(np.moveaxis(rays, 0, -1))
        u = nearest_turn(pixels[..., 0], float(self._middle_x), self._source.period_px)
        return u.astype(np.float32), pixels[..., 1].astype(np.float32)

    def _source_px_per_view_px(self, view: Pinhole) -> float:
        if self._source.period_px is not None:
            return self._source.px_per_rad / view.px_per_rad
        u, v = self._exact(np.arange(2) + view.size[0] / 2, np.arange(2) + view.size[1] / 2)
        return float(
            max(np.hypot(u[0, 1] - u[0, 0], v[0, 1] - v[0, 0]), np.hypot(u[1, 0] - u[0, 0], v[1, 0] - v[0, 0]))
        )

    def _stretch(self, rows: np.ndarray) -> np.ndarray:
        """Return how much a panorama stretches things horizontally on these rows."""
        return 1 / np.maximum(np.sin((rows + 0.5) * (np.pi / self._source.size[1])), 1e-3)

    def _too_curved(self, u: np.ndarray, v: np.ndarray) -> np.ndarray:
        """Mark the inner grid nodes where bilinear interpolation, whose error is curvature / 8, is too far off."""
        stretch = 1.0 if self._source.period_px is None else self._stretch(v[1:-1, 1:-1])
        return np.maximum(_curvature(u) / stretch, _curvature(v)) > 8 * TOLERANCE_PX * self._shrink

    def _source_window(self, u: np.ndarray, v: np.ndarray, whole_rows: bool) -> tuple[int, int, int, int]:
        """Return the left, top, right and bottom of the part of the source that the view and its filter read."""
        width, height = self._source.size
        margin = 2 + int(2 * self._shrink)
        top = int(np.clip(v.min() - margin, 0, height - 1))
        bottom = int(np.clip(v.max() + margin + 1, top + 1, height))
        if self._source.period_px is None:
            left = int(np.clip(u.min() - margin, 0, width - 1))
            return left, top, int(np.clip(u.max() + margin + 1, left + 1, width)), bottom
        margin = int(margin * min(self._stretch(np.array([top, bottom - 1])).max(), _MAX_POLE_STRETCH))
        low, high = (self._middle_x - width / 2, self._middle_x + width / 2) if whole_rows else (u.min(), u.max())
        return int(low) - margin, top, int(high) + margin + 1, bottom

    def _make_exact(self, rough: np.ndarray, step: int) -> None:
        """Replace the interpolated maps by exact ones, in a rectangle around the rough grid nodes."""
        x, y, width, height = cv2.boundingRect(rough.astype(np.uint8))
        xs = np.arange(max(x - 1, 0) * step, min((x + width + 1) * step, self._size[0]))
        ys = np.arange(max(y - 1, 0) * step, min((y + height + 1) * step, self._size[1]))
        for full, exact, origin in zip(self._maps, self._exact(xs, ys), self._window[:2], strict=True):
            full[ys[0] : ys[-1] + 1, xs[0] : xs[-1] + 1] = exact - origin

    def _cut(self, image: np.ndarray) -> np.ndarray:
        """Cut the source window out of an image, joining its pieces where it crosses the seam."""
        left, top, right, bottom = self._window
        width = image.shape[1]
        turns = range(left // width * width, right, width)
        pieces = [image[top:bottom, max(left - start, 0) : right - start] for start in turns]
        return pieces[0] if len(pieces) == 1 else cv2.hconcat(pieces)

    def _low_pass(self, part: np.ndarray) -> np.ndarray:
        """Remove the detail that the view's pixels are too coarse to hold."""
        if self._source.period_px is None:
            return _blur(part, self._shrink, self._shrink)
        stretch = np.minimum(self._stretch(np.arange(self._window[1], self._window[3])), _MAX_POLE_STRETCH)
        # Rows whose horizontal blur is equal to within half an octave are filtered together.
        level = np.round(np.log2(np.maximum(stretch * self._shrink, 1)) * 2)
        if level.min() == level.max():
            return _blur(part, 2 ** (level[0] / 2), self._shrink)
        edges = [0, *(np.flatnonzero(np.diff(level)) + 1), len(level)]
        bands = [_blur(part[a:b], 2 ** (level[a] / 2), 1.0) for a, b in pairwise(edges)]
        return _blur(cv2.vconcat(bands), 1.0, self._shrink)


def _curvature(grid: np.ndarray) -> np.ndarray:
    """Sum the absolute second differences along both axes, at a grid's inner nodes."""
    twice = 2 * grid[1:-1, 1:-1]
    return np.abs(grid[1:-1, 2:] + grid[1:-1, :-2] - twice) + np.abs(grid[2:, 1:-1] + grid[:-2, 1:-1] - twice)


def _blur(image: np.ndarray, shrink_x: float, shrink_y: float) -> np.ndarray:
    """Blur an image against aliasing, before it is shrunk by these factors."""
    sigmas = [0.5 * np.sqrt(shrink**2 - 1) if shrink > 1.1 else 0.0 for shrink in (shrink_x, shrink_y)]
    if not any(sigmas):
        return image
    kernel = [2 * int(np.ceil(2.2 * sigma)) + 1 for sigma in sigmas]
    return cv2.GaussianBlur(image, kernel, sigmaX=sigmas[0], sigmaY=sigmas[1], borderType=cv2.BORDER_REPLICATE)
