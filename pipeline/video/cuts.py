"""Find shot cuts from how much each frame differs from those before it."""

from collections import deque
from itertools import islice

import cv2
import numpy as np
from scipy.ndimage import median_filter

_SIZE = (64, 36)
_FLASH_FRAMES = 3
"""A change must last this many frames to be a cut and not a flash."""
_SLOW_FRAMES = 10
"""A dissolve is too slow to show between neighbouring frames, so it is looked for over this many."""
_PIXEL_CHANGE = 0.3
"""A pixel has changed if it differs by more than this, in standard deviations of its image."""
_CUT_SHARE, _ABOVE_USUAL_SHARE, _LASTING_SHARE = 0.3, 0.25, 0.2
"""The share of pixels that a cut changes: in all, beyond the nearby frames' median, and lastingly."""
_UNSTEADY_SHARE, _NEW_VIEW_SHARE = 0.3, 0.5
"""The share of pixels that a transition changes: within _SLOW_FRAMES, and from its start to its end."""
_MAX_EDGES_KEPT = 0.5


def _change(a: np.ndarray, b: np.ndarray) -> float:
    """Return the share of pixels that differ between two standardised images."""
    return float((np.abs(a - b).max(-1) > _PIXEL_CHANGE).mean())


def _edges_kept(before: np.ndarray, after: np.ndarray) -> float:
    """Return the share of edges that still run the same way, as they do when only people and light have changed."""
    a, b = (np.stack([*np.gradient(image.mean(-1))], -1) for image in (before, after))
    strength_a, strength_b = np.linalg.norm(a, axis=-1), np.linalg.norm(b, axis=-1)
    return float(((a * b).sum(-1) > 0.8 * strength_a * strength_b)[strength_a >= np.median(strength_a)].mean())


class CutFinder:
    """Takes a video's RGB thumbnails in order, and then reports its cuts and gradual transitions."""

    def __init__(self) -> None:
        self._recent: deque[np.ndarray] = deque(maxlen=_SLOW_FRAMES)
        self._changes: list[list[float]] = []
        """For each frame, its change from each of the _FLASH_FRAMES before it, nearest first."""
        self._unsettled: tuple[int, np.ndarray] | None = None
        """While the picture is changing: the number and image of the last steady frame."""
        self._stretches: list[tuple[int, int]] = []

    def add(self, thumbnail: np.ndarray) -> None:
        image = cv2.resize(thumbnail, _SIZE, interpolation=cv2.INTER_AREA).astype(np.float32)
        # Standardised, so that a change of exposure is not a change of scene.
        image = (image - image.mean()) / (image.std() + 4)
        changes = [_change(image, old) for old in islice(reversed(self._recent), _FLASH_FRAMES)]
        if self._recent:
            self._watch_for_transition(image)
        self._changes.append(changes + [1.0] * (_FLASH_FRAMES - len(changes)))
        self._recent.append(image)

    def _watch_for_transition(self, image: np.ndarray) -> None:
        frame, unsteady = len(self._changes), _change(image, self._recent[0]) > _UNSTEADY_SHARE
        if unsteady and self._unsettled is None:
            self._unsettled = frame - len(self._recent), self._recent[0]
        elif not unsteady and self._unsettled is not None:
            start, before = self._unsettled
            if _change(image, before) > _NEW_VIEW_SHARE and _edges_kept(before, image) < _MAX_EDGES_KEPT:
                self._stretches.append((start, frame))
            self._unsettled = None

    def transitions(self) -> list[tuple[int, int]]:
        """Return the frame ranges in which one steady view turns into another without a cut: a dissolve or a pan."""
        cuts, last = np.array(self.cuts()), len(self._changes) - _SLOW_FRAMES
        within = ((start, stop) for start, stop in self._stretches if start >= _SLOW_FRAMES and stop <= last)
        return [(start, stop) for start, stop in within if not ((cuts >= start) & (cuts <= stop)).any()]

    def cuts(self) -> list[int]:
        """Return the frames that begin a new shot: much of the picture changes at once, and stays changed."""
        changes = np.array(self._changes)
        changes[0] = 0
        usual = median_filter(changes[:, 0], size=7, mode="mirror")
        sudden = np.flatnonzero((changes[:, 0] > _CUT_SHARE) & (changes[:, 0] > usual + _ABOVE_USUAL_SHARE))

        def lasts(frame: int) -> bool:
            spans = [(end, gap) for end in range(frame, len(changes))[:_FLASH_FRAMES] for gap in range(_FLASH_FRAMES)]
            return all(changes[end, gap] > _LASTING_SHARE for end, gap in spans if end - gap <= frame)

        return [frame for frame in sudden.tolist() if lasts(frame)]
