"""Observed keypoints as rays. Each row has its own view: an upright virtual camera that is aimed at the person."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from dynacam.pipeline.geometry import boxes, rotations
from dynacam.pipeline.geometry.cameras import Camera
from dynacam.pipeline.perception.observations import Observations
from dynacam.pipeline.skeleton import HIPS, POINTS, among_points
from dynacam.pipeline.table import Table

MIN_DEPTH_M = 0.05
"""A nearer point is projected as if it were this far in front of the camera."""
_MIN_RAY_COSINE = 0.1
"""A ray is not used if the cosine of its angle to the view's axis is less than this."""
_LEAST_ERROR_M, _LINEAR_ERROR_M, _QUARTIC_ERROR_M = 0.013, 0.07, 0.1
"""The coefficients of a keypoint's expected error, as measured for BlazePose on synthetic scenes."""


def expected_error_m(confidence: Any) -> Any:
    """Give a keypoint's expected error along each image axis, in metres on the body."""
    return _LEAST_ERROR_M + _LINEAR_ERROR_M * (1 - confidence) + _QUARTIC_ERROR_M * (1 - confidence) ** 4


def on_image_plane(points_view: np.ndarray, min_depth: float = MIN_DEPTH_M) -> np.ndarray:
    """Project points (..., 3) in a view onto its image plane at distance 1."""
    return points_view[..., :2] / np.maximum(points_view[..., 2:], min_depth)


@dataclass(frozen=True)
class Evidence(Table):
    """What the pose model and the detector saw in N rows, independent of the camera's projection."""

    time_s: np.ndarray
    R_view_world: np.ndarray
    origin_m: np.ndarray
    """(N, 3): the camera's centre."""
    xy: np.ndarray
    """(N, P, 2) on the view's image plane at distance 1."""
    confidence: np.ndarray
    """(N, P); 0 for a point that is not to be used."""
    cue_depth_m: np.ndarray
    """(N, P): the pose model's own depth of each point behind the hips, or NaN."""
    px_per_rad: np.ndarray
    """(N,): the source's resolution at the person."""
    box_xy: np.ndarray
    """(N, 4): the detector's box on that image plane; NaN where it saw no one."""
    order: np.ndarray
    """(N, P): which of the pose model's points each one is, once left and right are mended."""

    @property
    def seen(self) -> np.ndarray:
        """(N,): whether the row has any usable keypoint."""
        return np.asarray(self.confidence.any(1))

    @property
    def fps(self) -> float:
        """The usual frame rate, if the rows are those of one track."""
        return float(1 / np.median(np.diff(self.time_s)))

    def relabelled(self, order: np.ndarray) -> Self:
        """Give the same evidence with each row's points in another order (N, P)."""
        rows = np.arange(len(self))[:, None]
        return replace(
            self,
            xy=self.xy[rows, order],
            confidence=self.confidence[rows, order],
            cue_depth_m=self.cue_depth_m[rows, order],
            order=self.order[rows, order],
        )

    def sigma(self, distance_m: np.ndarray) -> np.ndarray:
        """Give each point's expected error (N, P) on the image plane: its error on the body, and one pixel."""
        sigma = np.hypot(expected_error_m(self.confidence) / distance_m[:, None], 1 / self.px_per_rad[:, None])
        return np.where(self.confidence > 0, sigma, np.inf)

    def in_view(self, points_world: np.ndarray) -> np.ndarray:
        """Express points (N, P, 3) in each row's view."""
        return (points_world - self.origin_m[:, None]) @ self.R_view_world.mT

    def errors(self, points_view: np.ndarray) -> np.ndarray:
        """Give the projected points minus the observed ones (N, P, 2)."""
        return on_image_plane(points_view) - self.xy


def gather(
    seen: Observations,
    time_s: np.ndarray,
    camera: Camera,
    R_camera_world: np.ndarray,
    centre_m: np.ndarray | None = None,
) -> Evidence:
    """Turn observations into evidence. `time_s`, `R_camera_world`, `centre_m` and the camera's K are per frame."""
    camera, confidence = camera.at(seen.frame), seen.keypoints[:, POINTS, 2]
    middle = boxes.centre(seen.box_xyxy)[:, None]
    rays = camera.rays(np.where(confidence[..., None] > 0, seen.keypoints[:, POINTS, :2], middle))
    # The rays through the box's centre and through the pixel below it give the view and the resolution.
    aim = camera.rays(middle + np.array([[0, 0], [0, 1]]))
    R_view_camera = rotations.look_along(aim[:, 0])
    local = rays @ R_view_camera.mT
    hips = seen.cue_m[:, POINTS, 2][:, among_points(HIPS)].mean(1, keepdims=True)
    sides = camera.rays(boxes.outline(seen.box_xyxy, 2)[:, 1::2]) @ R_view_camera.mT
    sides = on_image_plane(sides, _MIN_RAY_COSINE)
    return Evidence(
        box_xy=np.where(seen.score[:, None] > 0, np.hstack([sides.min(1), sides.max(1)]), np.nan),
        time_s=time_s[seen.frame],
        R_view_world=R_view_camera @ R_camera_world[seen.frame],
        origin_m=np.zeros((len(seen), 3)) if centre_m is None else centre_m[seen.frame],
        xy=on_image_plane(local, _MIN_RAY_COSINE),
        confidence=np.where(local[..., 2] > _MIN_RAY_COSINE, confidence, 0),
        cue_depth_m=np.where(confidence.any(1, keepdims=True), seen.cue_m[:, POINTS, 2] - hips, np.nan),
        px_per_rad=1 / np.linalg.norm(aim[:, 1] - aim[:, 0], axis=-1),
        order=np.tile(np.arange(len(POINTS)), (len(seen), 1)),
    )
