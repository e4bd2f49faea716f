"""Undo the stretches in which a pose model takes a person's front for their back, or the reverse.

A real turn takes time and passes through the profile, while such a mistake comes and goes at once.
"""

from dataclasses import replace

import numpy as np

from dynacam.pipeline.fitting.evidence import Evidence
from dynacam.pipeline.fitting.sides import swapped_order
from dynacam.pipeline.skeleton import HIPS, POINTS, SHOULDERS, among_points

_HEADINGS_RAD = np.linspace(0, np.pi, 49)
"""The angles between a person's front and the line of sight that are tried."""
_WIDTH_PER_LENGTH = 0.5
"""The mean width of shoulders and hips over the trunk's length, for someone who faces the camera."""
_FACING_SIGMA, _MISS_COST_PER_S = 0.3, 60.0
"""A measured facing is this far from the heading's cosine. One that is much further off costs this."""
_FLIP_COST_PER_S = 10.0
"""The cost of overruling the pose model on which way a person faces."""
_TURN_COST_S = 0.12
"""The cost of turning, per second and per square of the angular speed."""
_MIN_FLIPPED_FACING = 0.3
"""Nearer to the profile than this, the sides are left as they are."""
_SHOULDERS, _HIPS = among_points(SHOULDERS), among_points(HIPS)


def _facing(evidence: Evidence) -> np.ndarray:
    """Measure the cosine of each row's heading from the trunk's width. It is NaN where the trunk is not seen."""
    shoulders, hips = evidence.xy[:, _SHOULDERS], evidence.xy[:, _HIPS]
    across, along = np.diff(shoulders + hips, axis=1)[:, 0] / 2, (shoulders - hips).mean(1)
    area = across[:, 0] * along[:, 1] - across[:, 1] * along[:, 0]
    facing = np.clip(area / (_WIDTH_PER_LENGTH * np.square(along).sum(1) + 1e-12), -1, 1)
    return np.where((evidence.confidence[:, _SHOULDERS + _HIPS] > 0).all(1), facing, np.nan)


def _miss_cost_per_s(facing: np.ndarray) -> np.ndarray:
    """Give the cost (N, headings) of measuring these facings."""
    squared = np.square((np.nan_to_num(facing)[:, None] - np.cos(_HEADINGS_RAD)) / _FACING_SIGMA)
    return np.asarray(_MISS_COST_PER_S * (1 - np.exp(-squared / 2)) * np.isfinite(facing)[:, None])


def _cheapest_headings(row_cost: np.ndarray, time_s: np.ndarray) -> np.ndarray:
    """Choose one heading for each row, by Viterbi's algorithm."""
    turn_cost_s = _TURN_COST_S * np.square(_HEADINGS_RAD - _HEADINGS_RAD[:, None])
    total, came_from = row_cost[0], []
    for own, step_s in zip(row_cost[1:], np.diff(time_s), strict=True):
        options = total + turn_cost_s / step_s
        came_from.append(options.argmin(1))
        total = options.min(1) + own
    chosen = [total.argmin()]
    for origin in reversed(came_from):
        chosen.append(origin[chosen[-1]])
    return np.array(chosen[::-1])


def mend_facing(evidence: Evidence) -> Evidence:
    """Exchange left and right in the rows of a track that face against its likeliest headings, and drop their depths.

    cost = ∫ min(miss(facing), miss(−facing) + _FLIP_COST_PER_S) + _TURN_COST_S · (d heading / dt)² dt
    """
    facing, time_s = _facing(evidence), evidence.time_s
    as_seen, as_flipped = _miss_cost_per_s(facing), _miss_cost_per_s(-facing) + _FLIP_COST_PER_S
    heading = _cheapest_headings(np.minimum(as_seen, as_flipped) * np.gradient(time_s)[:, None], time_s)
    flipped = (as_flipped < as_seen)[np.arange(len(heading)), heading] & (np.abs(facing) > _MIN_FLIPPED_FACING)
    evidence = replace(evidence, cue_depth_m=np.where(flipped[:, None], np.nan, evidence.cue_depth_m))
    return evidence.relabelled(np.where(flipped[:, None], swapped_order(POINTS), np.arange(len(POINTS))))
