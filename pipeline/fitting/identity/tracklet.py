"""A tracklet is a run of rows that is taken to show one person."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from dynacam.pipeline.fitting.identity.appearance import Colours
from dynacam.pipeline.geometry import boxes
from dynacam.pipeline.perception.observations import Observations

_END_FIT_S = 0.9
"""A tracklet's position and velocity at either end are fitted to the rows within this time."""
_CORRELATION_TIME_S = 0.1
"""This much time in clear view counts as one independent measurement of position."""
_MIN_ROW_WEIGHT = 0.02
"""Every row counts as at least this share of a measurement, however crowded it is."""
_VELOCITY_RIDGE_S2 = 0.02
"""The weight that draws the fitted velocity to zero, which lets a single row have one."""


@dataclass(frozen=True)
class Scene:
    """What is known of each of a shot's N rows."""

    seen: Observations
    time_s: np.ndarray
    root_m: np.ndarray
    """(N, 3): the person's rough place in the world."""
    measured: np.ndarray
    """Whether that place comes from the row's own body."""
    origin_m: np.ndarray
    """(N, 3): the camera's centre."""
    posed: np.ndarray
    """Whether the row has keypoints."""
    crowding: np.ndarray
    """The box's greatest intersection over union with another."""
    duration_s: np.ndarray
    clear_s: np.ndarray
    """The row's duration, reduced where someone else is in the way or the pose model is unsure."""
    at_edge: np.ndarray
    """Whether the box touches the picture's edge."""
    up: np.ndarray
    """(3,): the direction against gravity."""
    period_px: float | None
    """The width after which a panorama repeats."""

    def colours(self, rows: np.ndarray) -> Colours:
        """Give each row's own colours, weighted by its time in clear view."""
        lab = self.seen.appearance[rows]
        clear_s = self.clear_s[rows] * self.seen.keypoints[rows, :, 2].any(1)
        duration_s = np.isfinite(lab[..., :1]) * clear_s[:, None, None]
        return Colours(np.nan_to_num(lab) * duration_s, duration_s)


class End(NamedTuple):
    """A person's motion at one end of a tracklet. Variances are multiples of one measured position's."""

    position_m: np.ndarray
    velocity_m_s: np.ndarray
    position_variance: float
    velocity_variance: float
    origin_m: np.ndarray
    """The camera's centre at that time."""


@dataclass(frozen=True)
class Tracklet:
    scene: Scene
    rows: np.ndarray
    """The scene's rows, in the order of time."""

    @cached_property
    def start_s(self) -> float:
        return float(self.scene.time_s[self.rows[0]])

    @cached_property
    def end_s(self) -> float:
        return float(self.scene.time_s[self.rows[-1]])

    @cached_property
    def colours(self) -> Colours:
        by_row = self.scene.colours(self.rows)
        return Colours(by_row.weighted.sum(0), by_row.duration_s.sum(0))

    @cached_property
    def start(self) -> End:
        return self._motion_at(self.rows[0])

    @cached_property
    def end(self) -> End:
        return self._motion_at(self.rows[-1])

    def boxes_at(self, frames: np.ndarray) -> np.ndarray:
        """Interpolate the boxes at any frames."""
        seen = self.scene.seen
        box_xyxy = boxes.unwrapped(seen.box_xyxy[self.rows], self.scene.period_px)
        return boxes.interpolated(frames, seen.frame[self.rows], box_xyxy)

    def _motion_at(self, row: int) -> End:
        """Fit root = position + velocity · (t − the row's time) to the nearby rows, by weighted least squares."""
        scene, time_s = self.scene, self.scene.time_s[row]
        rows = self.rows[np.abs(scene.time_s[self.rows] - time_s) < _END_FIT_S]
        weight = scene.clear_s[rows] / _CORRELATION_TIME_S + _MIN_ROW_WEIGHT
        design = np.column_stack([np.ones(len(rows)), scene.time_s[rows] - time_s])
        covariance = np.linalg.inv(design.T * weight @ design + np.diag([0, _VELOCITY_RIDGE_S2]))
        position, velocity = covariance @ (design.T * weight) @ scene.root_m[rows]
        return End(position, velocity, covariance[0, 0], covariance[1, 1], scene.origin_m[row])
