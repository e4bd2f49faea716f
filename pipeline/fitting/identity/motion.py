"""Judge by motion whether one tracklet continues another."""

import numpy as np

from dynacam.pipeline.fitting.identity.tracklet import End
from dynacam.pipeline.geometry import rotations

_TOP_SPEED_M_S, _REACH_M = 8.0, 1.0
"""No one crosses the line of sight faster than this, beyond an allowance of that distance."""
_POSITION_SIGMA_M, _DEPTH_SIGMA_SHARE = 0.1, 0.07
"""One measured position has this error in all directions, and this share of its distance more in depth."""

_MAX_POSITION_VARIANCE = 3
"""The two ends' positions together count as no more uncertain than this many measurements."""
_WANDER_M, _WANDER_EXPONENT, _WANDER_OFFSET_S = 0.4, 2.5, 0.1
"""A walker strays from a straight line with variance _WANDER_M² · (gap + offset)^exponent, with times in seconds."""
_VELOCITY_SIGMA_M_S, _VELOCITY_DRIFT_M_S = 0.5, 0.4
"""A walker's velocity changes by the first across any cut, and as a random walk by the second in one second."""
_HORIZONTAL_SHARE = 0.95
"""Those two variances are less by this share in the vertical direction."""
_POSITION_LOSS_WEIGHT, _POSITION_LOSS_SCALE = 3, 4
_VELOCITY_LOSS_WEIGHT, _VELOCITY_LOSS_SCALE = 1.5, 3
"""The heavy-tailed loss of a squared Mahalanobis distance d² is weight · log(1 + d² / scale)."""

_LEAP_COST = 4.0
"""The cost of explaining a gap by a leap or a fall rather than by walking."""
_LEAP_VARIANCE_FACTOR = 6
"""Multiplies the variance of a tumbling body's position, since its size says little of its distance."""
_LEAP_SIGMA_M, _LEAP_SIGMA_M_S = 0.3, 2
"""A leap covers about this distance, and that much more for each second of the gap."""

_WAITING_SIGMA_M = 1.0
"""Someone who waits behind something comes out about this far from where they went in."""


def _mahalanobis_squared(error: np.ndarray, covariance: np.ndarray) -> float:
    return float(error @ np.linalg.solve(covariance, error))


def _uncertainty_cost(covariance: np.ndarray, measurement: np.ndarray) -> float:
    """Give ½ log(|covariance| / |2 · measurement|), which makes a vague prediction cost more than a sharp one."""
    return float(np.log(np.linalg.det(covariance) / np.linalg.det(2 * measurement)) / 2)


def _walking_cost(a: End, b: End, gap_s: float, measurement: np.ndarray, up: np.ndarray) -> float:
    """Give the cost of walking on at a nearly constant velocity v, which is the two ends' weighted mean.

    cost = loss(b.position − a.position − v · gap) + loss(b.velocity − a.velocity) + the uncertainty's cost
    """
    horizontal = np.eye(3) - _HORIZONTAL_SHARE * np.outer(up, up)
    velocity_variance = a.velocity_variance + b.velocity_variance
    share = b.velocity_variance / velocity_variance
    miss = b.position_m - a.position_m - gap_s * (share * a.velocity_m_s + (1 - share) * b.velocity_m_s)
    position_variance = min(a.position_variance + b.position_variance, _MAX_POSITION_VARIANCE)
    miss_covariance = measurement * (1 + position_variance + gap_s**2 * share * a.velocity_variance / 2)
    miss_covariance += horizontal * _WANDER_M**2 * (_WANDER_OFFSET_S + abs(gap_s)) ** _WANDER_EXPONENT

    change = b.velocity_m_s - a.velocity_m_s
    change_covariance = measurement * velocity_variance
    change_covariance += horizontal * (_VELOCITY_SIGMA_M_S**2 + _VELOCITY_DRIFT_M_S**2 * abs(gap_s))
    return float(
        _POSITION_LOSS_WEIGHT * np.log1p(_mahalanobis_squared(miss, miss_covariance) / _POSITION_LOSS_SCALE)
        + _VELOCITY_LOSS_WEIGHT * np.log1p(_mahalanobis_squared(change, change_covariance) / _VELOCITY_LOSS_SCALE)
        + _uncertainty_cost(miss_covariance, measurement)
    )


def _leaping_cost(a: End, b: End, gap_s: float, measurement: np.ndarray) -> float:
    """Give the cost of a leap or a fall in any direction.

    cost = _LEAP_COST + d²(b.position − a.position) / 2 + the uncertainty's cost
    """
    covariance = measurement * _LEAP_VARIANCE_FACTOR + np.eye(3) * (_LEAP_SIGMA_M + _LEAP_SIGMA_M_S * abs(gap_s)) ** 2
    distance = _mahalanobis_squared(b.position_m - a.position_m, covariance)
    return _LEAP_COST + distance / 2 + _uncertainty_cost(covariance, measurement)


def _measurement_covariance(a: End, b: End) -> np.ndarray:
    """Give the covariance of one measured position, as the mean of the two ends'."""
    sights_m = _DEPTH_SIGMA_SHARE * np.array([a.position_m - a.origin_m, b.position_m - b.origin_m])
    return np.asarray(_POSITION_SIGMA_M**2 * np.eye(3) + sights_m.T @ sights_m / 2)


def _least_travel_m(a: End, b: End) -> float:
    """Give the distance between two ends, or less if their different distances from the camera may be an error."""
    sights_m = np.array([a.position_m - a.origin_m, b.position_m - b.origin_m])
    near_a, near_b = [a.origin_m, b.origin_m] + rotations.unit(sights_m) * np.linalg.norm(sights_m, axis=1).min()
    return float(min(np.linalg.norm(near_b - near_a), np.linalg.norm(b.position_m - a.position_m)))


def waiting_cost(a: End, b: End, up: np.ndarray) -> float:
    """Give the cost of staying near one place while hidden: d²(b.position − a.position) / 2."""
    horizontal = np.eye(3) - _HORIZONTAL_SHARE * np.outer(up, up)
    covariance = 2 * _measurement_covariance(a, b) + horizontal * _WAITING_SIGMA_M**2
    return _mahalanobis_squared(b.position_m - a.position_m, covariance) / 2


def motion_cost(a: End, b: End, gap_s: float, up: np.ndarray) -> float:
    """Give the cost of getting from `a` to `b` by walking or by leaping, whichever is less. It may be infinite."""
    if _least_travel_m(a, b) > _REACH_M + _TOP_SPEED_M_S * abs(gap_s):
        return np.inf
    measurement = _measurement_covariance(a, b)
    return min(_walking_cost(a, b, gap_s, measurement, up), _leaping_cost(a, b, gap_s, measurement))
