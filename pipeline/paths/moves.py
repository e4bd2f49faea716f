"""The curves that camera moves are made of, and the moves of a sliding window relative to its subject."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import gaussian_filter1d

from dynacam.pipeline.settings.fields import Move

_SWAY_HZ, _TREMOR_HZ = (0.05, 0.3), (0.6, 2.5)
"""The frequency bands of an operator's slow sway and of a hand's tremor."""


@dataclass(frozen=True)
class Intent:
    """The move that a camera operator intends over T frames, before the source's limits apply."""

    offset: np.ndarray
    """(T, 2): where the view sits, from −1 to 1 of the room that it has around the subject."""
    closeness: np.ndarray
    """(T,): a factor on the view's size; 1 is its widest."""
    shake: np.ndarray
    """(T, 2), as a share of the view's height."""
    lead_s: float = 0.0
    """The camera aims at where its subject will be after this time. If it is negative, the camera lags."""
    straight: bool = False
    """Whether to go straight from where the subject starts to where they end."""


def smooth(values: np.ndarray, sigma_frames: float) -> np.ndarray:
    """Smooth along the first axis with a Gaussian.

    Each result is a weighted mean of its neighbours, so it obeys any convex limit that they all obey.
    """
    return np.asarray(gaussian_filter1d(values, max(sigma_frames, 1e-3), axis=0, mode="nearest"))


def ease(share: np.ndarray) -> np.ndarray:
    """Rise from 0 to 1 along half a cosine, starting and ending at rest."""
    return (1 - np.cos(np.pi * np.clip(share, 0, 1))) / 2


def _wobble(time_s: np.ndarray, band_hz: tuple[float, float], rng: np.random.Generator) -> np.ndarray:
    """Return smooth noise (T, 3) between −1 and 1, no faster than a tenth of the frame rate."""
    frequency = np.minimum(rng.uniform(*band_hz, (3, 4)), 0.1 / np.median(np.diff(time_s)))
    return np.asarray(np.sin(2 * np.pi * (frequency * time_s[:, None, None] + rng.random((3, 4)))).mean(-1))


def sway(time_s: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Draw an operator's slow sway (T, 3), between −1 and 1."""
    return _wobble(time_s, _SWAY_HZ, rng)


def zoom_closeness(time_s: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Draw a zoom in or out, as a factor (T,) on the view's widest size."""
    share = (time_s - time_s[0]) / np.ptp(time_s)
    return np.asarray(rng.uniform(0.55, 0.7) ** ease(share if rng.random() < 0.5 else 1 - share))


def intend(move: Move, time_s: np.ndarray, vigour: float, rng: np.random.Generator) -> Intent:
    """Draw a random instance of a window's move. `vigour` is as in `Style`."""
    share = (time_s - time_s[0]) / np.ptp(time_s)
    offset, tremor = 0.6 * sway(time_s, rng)[:, :2], _wobble(time_s, _TREMOR_HZ, rng)[:, :2]
    direction = np.array([rng.choice([-1, 1]), rng.uniform(-0.6, 0.6)])
    if move == "drift":
        offset = 0.9 * np.outer(2 * ease(share) - 1, direction)
    elif move == "return":
        offset = 0.9 * np.outer(2 * np.sin(np.pi * share) ** 2 - 1, direction)
    closeness = zoom_closeness(time_s, rng) if move == "zoom" else np.ones(len(time_s))
    shake = (move == "shake") * vigour * rng.uniform(0.02, 0.04) * tremor
    lead_s = rng.uniform(-0.5, 0.4) if move in ("follow", "shake") else 0.0
    return Intent(np.clip(vigour * offset, -0.9, 0.9), closeness, shake, lead_s, straight=move == "drift")
