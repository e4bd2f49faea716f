"""Compare people by the colours of their body parts."""

from typing import NamedTuple

import numpy as np

_LAB_SIGMA = np.array([12.0, 2.5, 3.0])
"""How much a part's Lab colour differs between two stretches of one person's track."""
_PART_FACTOR = np.array([3, 1, 1, 1.3, 1, 1.3])
"""Multiplies that for the head, chest, belly, arms, thighs and shins."""
_COLOUR_SIGMA = _LAB_SIGMA * _PART_FACTOR[:, None]
_NOISE_TIME_S = 0.3
"""A colour that is averaged over this time has as much variance again from noise."""
_STRANGER_FACTOR = 4
"""Strangers' colours differ by this many times as much as one person's."""
_DEGREES_OF_FREEDOM = 5
"""The differences follow Student's t distribution with this many degrees of freedom."""
_STRANGERS_ALIKE = 0.65
"""The probability that two strangers match in one part."""
_HALF_WEIGHT_S = 0.8
"""A part that is seen for this long counts half."""
_APPEARANCE_WEIGHT = 2.0
"""The weight of appearance against motion."""


class Colours(NamedTuple):
    """The colours of body parts, summed over time."""

    weighted: np.ndarray
    """(..., parts, 3): the sum of Lab colour times duration."""
    duration_s: np.ndarray
    """(..., parts, 1): how long each part was seen."""


def _surprise(squared: np.ndarray, variance: np.ndarray) -> np.ndarray:
    """Give the negative log density, up to a constant, of a three-dimensional Student's t distribution."""
    exponent = (_DEGREES_OF_FREEDOM + 3) / 2
    distance = (squared / variance).sum(-1)
    return np.asarray(exponent * np.log1p(distance / _DEGREES_OF_FREEDOM) + np.log(variance).sum(-1) / 2)


def appearance_cost(a: Colours, b: Colours) -> np.ndarray:
    """Give the log odds that two sets of colours are different people's.

        cost = weight · Σ over parts of t / (t + _HALF_WEIGHT_S) · log(alike + (1 − alike) p(d | other) / p(d | same))

    Here d is the difference of the mean colours and t the shorter duration, so a brief sight says little either way.
    Strangers often wear the same colour, so a match says little and a mismatch much.
    """
    time_a, time_b = a.duration_s + 1e-6, b.duration_s + 1e-6
    same = _COLOUR_SIGMA**2 * (1 + _NOISE_TIME_S / time_a + _NOISE_TIME_S / time_b)
    other = same + (_STRANGER_FACTOR * _COLOUR_SIGMA) ** 2
    squared = np.square(a.weighted / time_a - b.weighted / time_b)
    ratio = np.exp(_surprise(squared, same) - _surprise(squared, other))
    log_odds = np.log(_STRANGERS_ALIKE + (1 - _STRANGERS_ALIKE) * ratio)
    shorter_s = np.minimum(time_a, time_b)[..., 0]
    return np.asarray(_APPEARANCE_WEIGHT * (log_odds * shorter_s / (shorter_s + _HALF_WEIGHT_S)).sum(-1))
