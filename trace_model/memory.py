"""Implement TRACE's memory unit, which assigns identities to each frame's detections."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import count

import numpy as np
from scipy.optimize import linear_sum_assignment

_SUBJECT_REACH = 4
"""Lost subjects are searched for more widely, as a newcomer is likelier to be one of them than another lost person."""


@dataclass(frozen=True)
class MemorySettings:
    """These thresholds decide which detections are kept, matched, or made into new tracks."""

    confidence: float = 0.25
    starting_confidence: float = 0.5
    min_scale: float = 0.04
    duplicate_distance: float = 0.35
    match_limit: float = 0.9
    weights: tuple[float, float, float] = (1.6, 2.0, 12.0)
    """These weight metres across, metres down, and 1 / (1 + depth) in the matching distance."""
    patience_s: float = 2.0


@dataclass
class _Track:
    identity: int
    code: np.ndarray
    own_rate: np.ndarray
    """This is the change of code per second, without the part that the camera causes."""
    seen_at_s: float
    kept: bool


class Memory:
    """The memory unit matches each frame's detections to the people that it has seen.

    It never revises an earlier frame, so it serves both online and offline tracking.
    """

    def __init__(self, settings: MemorySettings, keep_first: bool) -> None:
        """Start with no tracks. With `keep_first`, the first frame's people are subjects, and are never forgotten."""
        self._settings, self._keep_first = settings, keep_first
        self._tracks: list[_Track] = []
        self._names, self._time_s = count(), np.nan

    def _distances(self, a: np.ndarray, b: np.ndarray, focal: float) -> np.ndarray:
        """Return the distances between all pairs of codes.

        The sideways part is measured at the pair's shared depth, so that depth errors do not affect it.
        """
        a, b = a.reshape(-1, 1, 3), b.reshape(1, -1, 3)
        sideways = (a - b)[..., [2, 1]] / ((a + b)[..., :1] / 2)
        nearness = a[..., :1] / (a[..., :1] + focal) - b[..., :1] / (b[..., :1] + focal)
        return np.asarray(np.linalg.norm(np.concatenate([sideways, nearness], -1) * self._settings.weights, axis=-1))

    def distinct(self, code: np.ndarray, confidence: np.ndarray, focal: float) -> list[int]:
        """Return the indices of the detections that are not weak, tiny or duplicates."""
        settings, apart = self._settings, self._distances(code, code, focal)
        kept: list[int] = []
        for k in np.argsort(-confidence, kind="stable").tolist():
            strong = confidence[k] >= settings.confidence and code[k, 0] > settings.min_scale
            if strong and (apart[k][kept] > settings.duplicate_distance).all():
                kept.append(k)
        return kept

    def step(
        self,
        time_s: float,
        code: np.ndarray,
        offset: np.ndarray | None,
        confidence: np.ndarray,
        focal: float,
        background: Callable[[np.ndarray], np.ndarray],
    ) -> np.ndarray:
        """Advance by one frame, and return an identity for each detection, or −1.

        `focal` is in the code's unit. `background` maps a code to the change that the camera alone has just caused
        there.
        """
        settings, first, step_s = self._settings, np.isnan(self._time_s), time_s - self._time_s
        tracks = [t for t in self._tracks if t.kept or time_s - t.seen_at_s <= settings.patience_s]
        rows, identities = self.distinct(code, confidence, focal), np.full(len(code), -1)
        before = code if offset is None else code - offset
        cost = self._distances(np.array([track.code for track in tracks]), before[rows], focal)
        # Someone who was lost may be farther off, but yields to anyone who is still in sight.
        lost_s = np.array([self._time_s - track.seen_at_s for track in tracks])[:, None]
        reach = np.array([_SUBJECT_REACH if track.kept else 1 for track in tracks])[:, None]
        cost = cost / (1 + reach * np.minimum(lost_s, 1)) + 0.2 * (lost_s > 0)
        for a, b in zip(*linear_sum_assignment(np.minimum(cost, settings.match_limit)), strict=True):
            if cost[a, b] < settings.match_limit:
                track, found = tracks[a], code[rows[b]]
                if track.seen_at_s == self._time_s:
                    rate = ((found - track.code - background(found)) / step_s) * [0, 1, 1]
                    track.own_rate += (1 - np.exp(-step_s / 0.3)) * (rate - track.own_rate)
                identities[rows[b]], track.code, track.seen_at_s = track.identity, found, time_s
        for track in tracks:
            if track.seen_at_s < time_s and offset is not None:
                track.code = track.code + background(track.code) + track.own_rate * step_s
        for k in rows:
            if identities[k] < 0 and confidence[k] >= settings.starting_confidence:
                identities[k] = next(self._names)
                tracks.append(_Track(identities[k], code[k], np.zeros(3), time_s, self._keep_first and first))
        self._tracks, self._time_s = tracks, time_s
        return identities
