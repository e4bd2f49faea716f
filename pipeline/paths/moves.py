"""Describe each camera move relative to its subject. The planner then fits the move into the source image."""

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
    roll: np.ndarray
    """(T,), in radians."""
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


def intend(move: Move, time_s: np.ndarray, rng: np.random.Generator) -> Intent:
    """Draw a random instance of the named move."""
    share = (time_s - time_s[0]) / (time_s[-1] - time_s[0])
    sway, tremor = _wobble(time_s, _SWAY_HZ, rng), _wobble(time_s, _TREMOR_HZ, rng)
    direction = np.array([rng.choice([-1, 1]), rng.uniform(-0.6, 0.6)])
    sweep = np.outer(2 * ease(share) - 1, direction)
    offset, closeness, roll, shake = 0.6 * sway[:, :2], np.ones(len(time_s)), 0.03 * sway[:, 2], 0 * tremor[:, :2]
    if move in ("drift", "pan", "pan_past"):
        offset = 0.9 * sweep
    elif move == "return":
        offset = 0.9 * np.outer(2 * np.sin(np.pi * share) ** 2 - 1, direction)
    elif move == "zoom":
        closeness = rng.uniform(0.55, 0.7) ** ease(share if rng.random() < 0.5 else 1 - share)
    elif move == "roll":
        roll = rng.uniform(0.08, 0.2) * sweep[:, 0]
    elif move == "shake":
        shake, roll = rng.uniform(0.02, 0.04) * tremor[:, :2], roll + 0.015 * tremor[:, 2]
    lead_s = rng.uniform(-0.5, 0.4) if move in ("follow", "shake") else 0.0
    return Intent(offset, closeness, roll, shake, lead_s, straight=move in ("drift", "pan_past"))
