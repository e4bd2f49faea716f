"""Observed keypoints as rays, each row in an upright view aimed at its person."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from dynacam.pipeline.geometry import boxes, rotations
from dynacam.pipeline.geometry.cameras import Camera, nearest_turn
from dynacam.pipeline.labels import groups
from dynacam.pipeline.perception.observations import Observations
from dynacam.pipeline.perception.pose import agreement
from dynacam.pipeline.skeleton import LIMBS, POINTS, among_points
from dynacam.pipeline.table import Table

MIN_CONFIDENCE = 0.2
MIN_POINTS = 5
HIDDEN_CONFIDENCE = 0.5
_COVERED = 0.8
_SAME_POSE = 0.06
"""Two poses closer than this share of their size are one person's."""


def expected_error_m(confidence: Any) -> Any:
    """Along each image axis, on the body, as measured for BlazePose on synthetic scenes."""
    return 0.013 + 0.07 * (1 - confidence) + 0.1 * (1 - confidence) ** 4


@dataclass(frozen=True)
class Evidence(Table):
    time_s: np.ndarray
    R_view_world: np.ndarray
    origin_m: np.ndarray
    """(N, 3): the camera's centre."""
    xy: np.ndarray
    """(N, P, 2) on the view's image plane at distance 1."""
    confidence: np.ndarray
    """(N, P); 0 for a point that is not to be used."""
    cue_depth_m: np.ndarray
    """(N, P), or NaN."""
    px_per_rad: np.ndarray
    box_xy: np.ndarray
    """(N, 4): the detector's box on that image plane; NaN where it saw no one."""
    order: np.ndarray
    """(N, P): which of the pose model's points each one is, once left and right are mended."""

    @property
    def seen(self) -> np.ndarray:
        return np.asarray(self.confidence.any(1))

    def relabelled(self, order: np.ndarray) -> Self:
        """With each row's points in another order (N, P)."""
        rows = np.arange(len(self))[:, None]
        return replace(
            self, **{name: getattr(self, name)[rows, order] for name in ("xy", "confidence", "cue_depth_m", "order")}
        )

    def sigma(self, distance_m: np.ndarray) -> np.ndarray:
        """(N, P): each point's expected error on the image plane."""
        sigma = np.hypot(expected_error_m(self.confidence) / distance_m[:, None], 1 / self.px_per_rad[:, None])
        return np.where(self.confidence > 0, sigma, np.inf)

    def errors(self, points_view: np.ndarray) -> np.ndarray:
        """(N, P, 2): projected minus observed."""
        return points_view[..., :2] / np.maximum(points_view[..., 2:], 0.05) - self.xy


def _doubt_hidden(keypoints: np.ndarray, box: np.ndarray, rows: np.ndarray, period_px: float | None) -> None:
    """A pose model stays sure of points that are behind someone else. The nearer person's box ends lower."""
    middle, half = boxes.centre(box[rows]), boxes.extent(box[rows]) / 2
    offsets = keypoints[rows, None, :, :2] - middle[:, None]
    offsets[..., 0] = nearest_turn(offsets[..., 0], 0, period_px)
    covered = (np.abs(offsets) < half[:, None] * [0.8, 1]).all(-1) & (box[rows, 3] > box[rows, None, 3])[..., None]
    keypoints[rows, :, 2] *= np.where(covered.any(1), HIDDEN_CONFIDENCE, 1)


def trusted(seen: Observations, period_px: float | None) -> Observations:
    """Zero the confidence of points that are doubtful, miss their box, or belong to a neighbour."""
    keypoints = seen.keypoints.astype(float)
    sure = keypoints[:, POINTS, 2] > MIN_CONFIDENCE
    pixels = np.where(sure[..., None], keypoints[:, POINTS, :2], np.nan)
    fit = agreement(pixels, seen.box_xyxy, period_px)
    usable = (sure.sum(1) >= MIN_POINTS) & (fit > np.where(seen.score > 0, 0.35, 0.15))
    # Where the detector saw no one, only a clear pose counts.
    usable &= (seen.score > 0) | (np.nan_to_num(keypoints[:, LIMBS, 2]).mean(1) > 0.6)

    limbs, size = keypoints[:, LIMBS, :2], boxes.extent(seen.box_xyxy).max(1)
    claim = fit + (seen.score > 0)
    for rows in groups(seen.frame).values():
        rows = rows[usable[rows]]
        a, b = (
            rows[k]
            for k in np.nonzero(np.triu(boxes.iou(seen.box_xyxy[rows, None], seen.box_xyxy[rows], period_px), 1))
        )
        apart = np.nan_to_num(np.linalg.norm(limbs[a] - limbs[b], axis=-1), nan=np.inf)
        same = np.median(apart, 1) < _SAME_POSE * np.minimum(size[a], size[b])
        usable[np.where(claim[a] < claim[b], a, b)[same]] = False
        _doubt_hidden(keypoints, seen.box_xyxy, rows[usable[rows]], period_px)
    keypoints[..., 2] = np.where(usable[:, None] & (keypoints[..., 2] > MIN_CONFIDENCE), keypoints[..., 2], 0)
    return replace(seen, keypoints=keypoints)


def overlaps(seen: Observations, period_px: float | None) -> tuple[np.ndarray, np.ndarray]:
    """Each box's greatest overlap with another; and whether it has no pose and mostly covers a better box."""
    crowding, covered = np.zeros(len(seen)), np.zeros(len(seen), bool)
    area = boxes.area(seen.box_xyxy) + 1e-9
    posed = seen.posed
    rank = posed + seen.score / 2
    for rows in groups(seen.frame).values():
        shared = boxes.intersection(seen.box_xyxy[rows, None], seen.box_xyxy[rows], period_px) * (1 - np.eye(len(rows)))
        inside = shared / np.minimum(area[rows, None], area[rows]) > _COVERED
        covered[rows] = ~posed[rows] & (inside & (rank[rows] > rank[rows, None])).any(1)
        crowding[rows] = (shared / (area[rows, None] + area[rows] - shared)).max(1)
    return crowding, covered


def gather(
    seen: Observations,
    time_s: np.ndarray,
    camera: Camera,
    R_camera_world: np.ndarray,
    centre_m: np.ndarray | None = None,
) -> Evidence:
    """`time_s`, `R_camera_world`, `centre_m` and the camera's K are per frame."""
    camera, confidence = camera.at(seen.frame), seen.keypoints[:, POINTS, 2]
    middle = boxes.centre(seen.box_xyxy)[:, None]
    rays = camera.rays(np.where(confidence[..., None] > 0, seen.keypoints[:, POINTS, :2], middle))
    aim = camera.rays(middle + np.array([[0, 0], [0, 1]]))
    R_view_camera = rotations.look_along(aim[:, 0])
    local = rays @ R_view_camera.mT
    hips = seen.cue_m[:, POINTS, 2][:, among_points([9, 12])].mean(1, keepdims=True)
    sides = camera.rays(boxes.outline(seen.box_xyxy, 2)[:, 1::2]) @ R_view_camera.mT
    sides = sides[..., :2] / np.maximum(sides[..., 2:], 0.1)
    return Evidence(
        box_xy=np.where(seen.score[:, None] > 0, np.hstack([sides.min(1), sides.max(1)]), np.nan),
        time_s=time_s[seen.frame],
        R_view_world=R_view_camera @ R_camera_world[seen.frame],
        origin_m=np.zeros((len(seen), 3)) if centre_m is None else centre_m[seen.frame],
        xy=local[..., :2] / np.maximum(local[..., 2:], 0.1),
        confidence=np.where(local[..., 2] > 0.1, confidence, 0),
        cue_depth_m=np.where(confidence.any(1, keepdims=True), seen.cue_m[:, POINTS, 2] - hips, np.nan),
        px_per_rad=1 / np.linalg.norm(aim[:, 1] - aim[:, 0], axis=-1),
        order=np.tile(np.arange(len(POINTS)), (len(seen), 1)),
    )
