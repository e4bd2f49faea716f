"""Find dissolves, even between takes that differ only in their people.

Motion carries an edge elsewhere at its full contrast. Halfway through a dissolve, every edge that only one take has is
at half its contrast, and the plain areas between such edges change in even steps.
"""

from collections import deque
from typing import NamedTuple

import cv2
import numpy as np

_HALF_SPANS = (2, 3, 5, 8, 12, 18, 28, 42, 64)
"""A frame is compared with those that lie this many frames before and after it."""
_REACH = 1.75
"""A dissolve's ends are sought within this many half spans of its middle."""
_DELAY = round(_REACH * _HALF_SPANS[-1])
_DIP_RANGE = (0.45, 2.0)
"""How much detail the middle frame may lack, as a share of what an even mix of the outer frames lacks."""
_MIN_EDGE_LEVELS, _MIN_EDGE_CHANGE, _MIN_EDGE_PX = 12, 0.6, 100
"""An edge comes or goes if it changes by this many levels and this share of its contrast. This many must."""
_MAX_CONTRAST, _MAX_CONTRAST_OF_WEAKER = 0.85, 0.87
"""The middle frame's edges have at most these shares of the outer frames' mean contrast, and of the lower one."""
_MIN_RAMP_LEVELS, _RAMP_TOLERANCE, _PLAIN_SHARE = 14, 0.4, 0.6
"""A pixel ramps if three steps, equal within that share, change it by this many levels. Its neighbours must differ by
less than the last share of that change, or else motion could explain it."""
_MIN_RAMP_SHARES = (0.65, _MAX_CONTRAST), (0.01, 0.065)
"""Two shares of contrast, and the share of the changing pixels that must ramp at each."""
_MIDDLE_GREY = 128
_NEIGHBOURS = np.ones((3, 3), np.uint8)


class _Found(NamedTuple):
    contrast: float
    start: int
    stop: int


class DissolveFinder:
    """Takes a video's small grey pictures in order, and then reports its dissolves."""

    def __init__(self) -> None:
        self._recent: deque[np.ndarray] = deque(maxlen=2 * _DELAY + 1)
        self._detail: list[float] = []
        self._found: list[_Found] = []
        self._examined = 0

    def add(self, grey: np.ndarray) -> None:
        self._recent.append(grey)
        self._detail.append(_detail_energy(grey.astype(np.float32)))
        self._examine_until(len(self._detail) - _DELAY)

    def dissolves(self) -> list[tuple[int, int]]:
        """Return the ranges of mixed frames. Of those that overlap, the clearest is kept."""
        self._examine_until(len(self._detail))
        kept: list[tuple[int, int]] = []
        for _, start, stop in sorted(self._found):
            if all(stop < a or b < start for a, b in kept):
                kept.append((start, stop))
        return sorted(kept)

    def _picture(self, frame: int) -> np.ndarray:
        return self._recent[frame - len(self._detail)].astype(np.float32)

    def _slopes(self, frame: int) -> np.ndarray:
        """Give each pixel's gradient as a complex number, whose size is the contrast of a sharp edge there.

        It is scaled to a picture of middle grey, so that dimmed light does not lower it.
        """
        picture = self._picture(frame)
        scale = _MIDDLE_GREY / max(cv2.mean(picture)[0], _MIDDLE_GREY / 4) / 4
        along = [cv2.Sobel(picture, -1, dx, 1 - dx, scale=scale) for dx in (1, 0)]
        return np.asarray(cv2.merge(along).view(np.complex64)[..., 0])

    def _examine_until(self, stop: int) -> None:
        for middle in range(self._examined, stop):
            for half in _HALF_SPANS:
                fits = half <= middle < len(self._detail) - half
                if fits and middle % _step(half) == 0 and self._lacks_detail(middle, half):
                    self._examine(middle, half)
            self._examined = middle + 1

    def _lacks_detail(self, middle: int, half: int) -> bool:
        """Apply a quick test. An even mix of A and B has |A − B|² / 4 less energy than they have on average."""
        lack = (self._detail[middle - half] + self._detail[middle + half]) / 2 - self._detail[middle]
        if lack <= 0:
            return False
        expected = _detail_energy(self._picture(middle - half) - self._picture(middle + half)) / 4
        return _DIP_RANGE[0] * expected < lack < _DIP_RANGE[1] * expected

    def _examine(self, middle: int, half: int) -> None:
        slopes = [self._slopes(frame) for frame in (middle - half, middle, middle + half)]
        edges = _passing_edges(slopes)
        if edges.sum() < _MIN_EDGE_PX:
            return
        before, between, after = (_contrast(slope[edges]) for slope in slopes)
        if between >= min(_MAX_CONTRAST * np.sqrt(before * after), _MAX_CONTRAST_OF_WEAKER * min(before, after)):
            return
        kept = between / np.sqrt(before * after)
        ramp = _ramp_share(np.array([self._picture(middle + k * _step(half)) for k in range(-2, 3)]))
        if ramp < np.interp(kept, *_MIN_RAMP_SHARES):
            return
        reach = round(_REACH * half)
        frames = np.arange(max(middle - reach, 0), min(middle + reach + 1, len(self._detail)), _step(half // 2))
        contrast = np.array([_contrast(self._slopes(frame)[edges]) for frame in frames.tolist()])
        self._found.append(_Found(kept, *_mixed_range(frames, contrast, middle)))


def _step(half: int) -> int:
    return max(half // 4, 1)


def _detail_energy(picture: np.ndarray) -> float:
    return float(cv2.norm(picture, cv2.GaussianBlur(picture, (5, 5), 1.0), cv2.NORM_L2SQR))


def _passing_edges(slopes: list[np.ndarray]) -> np.ndarray:
    """Mark the edges that one of three pictures has and another lacks."""
    change = np.max([np.abs(slopes[k] - slopes[k - 1]) for k in range(3)], 0)
    return np.asarray(change > np.maximum(_MIN_EDGE_CHANGE * np.abs(slopes).max(0), _MIN_EDGE_LEVELS))


def _contrast(slopes: np.ndarray) -> float:
    """Give the typical contrast of the strong edges. Unlike their sum, it does not depend on people's poses."""
    energy = np.abs(slopes) ** 2
    return float(np.sqrt(energy @ energy / (energy.sum() + 1)))


def _ramp_share(pictures: np.ndarray) -> float:
    """Give the share of the changing pixels that lie in plain areas and change evenly, over five pictures.

    One person comes as another goes, but a change of light goes one way. So the rarer direction counts, twice.
    """
    steps, ramps, changing = np.diff(pictures, axis=0), 0, 0
    roughness = [cv2.morphologyEx(picture, cv2.MORPH_GRADIENT, _NEIGHBOURS) for picture in pictures[1:-1]]
    for first in (0, 1):
        three = steps[first : first + 3]
        levels = np.abs(three.sum(0))
        even = (np.abs(three - three.mean(0)) < _RAMP_TOLERANCE * levels / 3).all(0)
        plain = np.minimum(*roughness[first : first + 2]) < _PLAIN_SHARE * levels
        rising = three[0][even & plain & (levels > _MIN_RAMP_LEVELS)] > 0
        ramps += 2 * min(rising.sum(), (~rising).sum())
        changing += int((levels > _MIN_RAMP_LEVELS).sum())
    return ramps / (changing + _MIN_EDGE_PX)


def _mixed_range(frames: np.ndarray, contrast: np.ndarray, middle: int) -> tuple[int, int]:
    """Find the range of frames over which a linear dissolve best explains the edges' contrast.

    At the share s of the second take, contrast² = a (1 − s)² + b s² + c s (1 − s), with any a, b and c.
    """
    last_pure, first_pure = (each.ravel() for each in np.meshgrid(frames[frames < middle], frames[frames > middle]))
    share = np.clip((frames - last_pure[:, None]) / (first_pure - last_pure)[:, None], 0, 1)
    design = np.stack([(1 - share) ** 2, share**2, share * (1 - share)], -1)
    best = np.linalg.norm(design @ np.linalg.pinv(design) @ contrast**2 - contrast**2, axis=1).argmin()
    # The faintest mixed frames cannot be told from pure ones, so the range is a little wider.
    margin = (first_pure[best] - last_pure[best]) // 5
    return max(int(last_pure[best] - margin), 0), int(first_pure[best] + margin) + 1
