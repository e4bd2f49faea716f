"""Fit pictures into the network's input, and convert positions to and from TRACE's position code.

A code is (s, v, u). `v` and `u` are the pixel of the hips' midpoint, down and across from the canvas's centre, in units
of half its longer side. `s` is the image size of one metre at that depth, in the same unit. Under the paper's centred
50° camera a code equals (k/Z, kY/Z, kX/Z), but it has the same meaning under any intrinsics.
"""

from dataclasses import dataclass
from types import ModuleType
from typing import Any

import cv2
import numpy as np

from dynacam.pipeline.geometry.cameras import ASSUMED_FOV_DEG, Pinhole, Size


def depth_anchors(count: int) -> np.ndarray:
    """Return the scale `s` of each depth bin, from near to far. For 64 bins these are the published values."""
    if count != 64:
        return np.geomspace(1.6, 0.06, count)
    k = 1 / np.tan(np.radians(ASSUMED_FOV_DEG / 2))
    pieces = (8, k, 4), (k, k / 10, 50), (k / 10, k / 20, 6), (k / 20, k / 100, 4)
    return np.concatenate([np.linspace(near, far, bins + 1)[1:] for near, far, bins in pieces])


@dataclass(frozen=True)
class Canvas:
    """A canvas is the network's fixed-size input image, in which each picture is scaled to fit and centred."""

    size: Size

    @property
    def unit_px(self) -> float:
        """Return the position code's unit in pixels: half the canvas's longer side."""
        return max(self.size) / 2

    def fitted(self, size: Size) -> Size:
        """Return the largest size at which a picture fits on the canvas with its aspect ratio kept."""
        scale = min(self.size[0] / size[0], self.size[1] / size[1])
        return max(round(size[0] * scale), 2), max(round(size[1] * scale), 2)

    def _corner(self, size: Size) -> Size:
        width, height = self.fitted(size)
        return (self.size[0] - width) // 2, (self.size[1] - height) // 2

    def holding(self, image: np.ndarray) -> np.ndarray:
        """Scale an RGB picture onto the canvas, and pad the rest with black."""
        size = image.shape[1], image.shape[0]
        (left, top), (width, height) = self._corner(size), self.fitted(size)
        out = np.zeros((self.size[1], self.size[0], 3), np.uint8)
        how = cv2.INTER_AREA if width < size[0] else cv2.INTER_LINEAR
        out[top : top + height, left : left + width] = cv2.resize(image, (width, height), interpolation=how)
        return out

    def from_picture(self, size: Size) -> np.ndarray:
        """Return the (3, 3) matrix that takes a picture's pixels, or its intrinsics, to the canvas's."""
        A = Pinhole(np.eye(3), size).resized(self.fitted(size)).K
        A[:2, 2] += self._corner(size)
        return A

    def code_of(self, pixels: Any, px_per_m: Any, xp: ModuleType = np) -> Any:
        """Build position codes (..., 3) from canvas pixels (..., 2) and scales in pixels per metre."""
        width, height = self.size
        return (
            xp.stack([px_per_m, pixels[..., 1] - (height - 1) / 2, pixels[..., 0] - (width - 1) / 2], -1) / self.unit_px
        )

    def pixels_of(self, code: Any, xp: ModuleType = np) -> Any:
        """Return the canvas pixels (..., 2) of position codes (..., 3)."""
        width, height = self.size
        return xp.stack(
            [code[..., 2] * self.unit_px + (width - 1) / 2, code[..., 1] * self.unit_px + (height - 1) / 2], -1
        )

    def root_of(self, code: Any, K: Any, xp: ModuleType = np) -> Any:
        """Convert position codes (..., 3) to positions in the camera's frame, in metres."""
        depth, pixels = K[..., 1, 1] / (code[..., 0] * self.unit_px), self.pixels_of(code, xp)
        x, y = ((pixels[..., k] - K[..., k, 2]) / K[..., k, k] for k in (0, 1))
        return xp.stack([x * depth, y * depth, depth], -1)
