"""Divide a video into shots, and the transitions between them."""

from itertools import pairwise
from typing import NamedTuple

import cv2
import numpy as np

from dynacam.pipeline.video.cuts import CutFinder
from dynacam.pipeline.video.dissolves import DissolveFinder
from dynacam.pipeline.video.fades import fades, spread_levels

_MOVING_PX = 1.0
"""The background moves if it shifts by more than this from one thumbnail to the next."""


class Part(NamedTuple):
    """The frames from `start` up to `stop`."""

    start: int
    stop: int
    blended: bool
    """Whether they are a dissolve or a fade."""
    between_views: bool
    """Whether one steady view turns into another in them."""


class ShotFinder:
    """Takes a video's RGB thumbnails in order, and then reports its parts."""

    def __init__(self) -> None:
        self._cuts, self._dissolves = CutFinder(), DissolveFinder()
        self._spread_levels: list[float] = []

    def add(self, thumbnail: np.ndarray) -> None:
        grey = cv2.resize(
            cv2.cvtColor(thumbnail, cv2.COLOR_RGB2GRAY), None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA
        )
        self._cuts.add(thumbnail)
        self._dissolves.add(grey)
        self._spread_levels.append(spread_levels(grey))

    def parts(self, shift_px: np.ndarray) -> list[Part]:
        """Return parts that cover the video. A quick dissolve also looks like a cut, but is one part.

        `shift_px` is each frame's, as in `Step`. A change through which the background is seen to move is a pan.
        """
        moves = shift_px > _MOVING_PX
        panning = moves & (np.roll(moves, 1) | np.roll(moves, -1))
        transitions = [
            (a, b) for a, b in self._cuts.transitions() if np.isnan(shift_px[a:b]).any() or not panning[a:b].any()
        ]
        blended = self._mask([*self._dissolves.dissolves(), *fades(np.array(self._spread_levels))])
        between_views = self._mask(transitions)
        gradual = blended | between_views
        cuts = [cut for cut in self._cuts.cuts() if not (gradual[cut] or panning[cut])]
        bounds = sorted({0, *cuts, *(np.flatnonzero(np.diff(gradual)) + 1).tolist(), len(gradual)})
        return [Part(a, b, bool(blended[a:b].any()), bool(between_views[a:b].any())) for a, b in pairwise(bounds)]

    def _mask(self, ranges: list[tuple[int, int]]) -> np.ndarray:
        mask = np.zeros(len(self._spread_levels), bool)
        for start, stop in ranges:
            mask[start:stop] = True
        return mask
