"""Estimate one person's pose in a perspective crop that is aimed at them."""

from dataclasses import dataclass

import cv2
import numpy as np

from dynacam.pipeline.geometry import boxes, rotations
from dynacam.pipeline.geometry.cameras import Camera, Pinhole, intrinsics
from dynacam.pipeline.geometry.warp import Warp
from dynacam.pipeline.perception import appearance
from dynacam.pipeline.perception.estimators import Estimate, Estimator
from dynacam.pipeline.perception.observations import WRISTS
from dynacam.pipeline.skeleton import ARMS, LEGS, LIMBS, MIRROR, swapped

_MAX_HALF_ANGLE_TAN = 1.7
"""A crop's vertical field of view is at most about 120°."""
_RELABELLINGS = [
    swapped(points) for points in ([], LEGS, ARMS, list(range(25)), [k for k in range(25) if k not in LEGS])
]
"""The ways in which a pose model may swap left and right: nowhere, legs, arms, everywhere, or all but the legs."""
_MIRROR_GAP = 0.06
"""A point's confidence halves when the mirrored estimate lies this far from it, in crop heights."""
_ALIGNMENT_MARGIN = 1.25
"""The next crop is this much larger than the circle that the model asks for, as in MediaPipe."""


@dataclass(frozen=True)
class Aim:
    """The direction, size and roll (in radians) of a crop."""

    ray: np.ndarray
    """(3,): the crop's optical axis, in the source camera's axes."""
    half_height: float
    """The tangent of half the crop's vertical angle."""
    roll: float = 0.0


@dataclass(frozen=True)
class Look:
    """One person's pose estimate, converted from the crop back to the source image."""

    keypoints: np.ndarray
    """(25, 3): x and y in source pixels, and confidence."""
    cue_m: np.ndarray
    """(25, 3): the model's 3D points in an upright view aimed at the person, or NaN."""
    appearance: np.ndarray
    """(PARTS, 3): the Lab colours of body parts."""
    next_aim: Aim | None
    """The crop that the model asks for next, if it predicts one."""
    hands: np.ndarray | None = None
    """The points of both hands, as in `Observations.hands`."""

    @property
    def confidence(self) -> float:
        return float(np.nanmean(self.keypoints[LIMBS, 2]))


def aim_at(box: np.ndarray, camera: Camera, estimator: Estimator) -> Aim:
    """Return the upright crop that holds a box, with the estimator's margin around it."""
    sides = camera.rays(boxes.outline(box, 2)[1::2])
    ray = rotations.unit(sides[0] + sides[2])
    local = sides @ rotations.look_along(ray).T
    half_width, half_height = np.abs(local[:, :2] / np.maximum(local[:, 2:], 0.1)).max(0)
    width, height = estimator.crop_size
    return Aim(ray, estimator.margin * max(half_height, half_width * height / width))


def _averaged(one: np.ndarray, other: np.ndarray, crop_height_px: int) -> tuple[np.ndarray, np.ndarray]:
    """Average two estimates of points (..., 3) by their confidence. Give the mean, and each one's share in it."""
    pair = np.stack([one, other])
    share = (pair[..., 2:] + 1e-6) / (pair[..., 2:] + 1e-6).sum(0)
    mean = (pair * share).sum(0)
    gap = np.linalg.norm(one[..., :2] - other[..., :2], axis=-1) / crop_height_px
    mean[..., 2] /= 1 + (gap / _MIRROR_GAP) ** 2
    return mean, share


def _with_mirror(estimator: Estimator, crop: np.ndarray) -> Estimate:
    """Average the crop's estimate with its mirror image's. Where the two disagree, confidence falls."""
    first, second = estimator(crop), estimator(cv2.flip(crop, 1))
    flip, edge = np.array([-1, 1, 1]), np.array([crop.shape[1] - 1, 0, 0])
    points = second.keypoints[MIRROR] * flip + edge
    # The two may name the sides differently; what matters here is that they found the same points.
    order = min(_RELABELLINGS, key=lambda order: np.nansum(np.abs(points[order, :2] - first.keypoints[:, :2])))
    mean, share = _averaged(first.keypoints, points[order], crop.shape[0])
    cue, alignment, hands = first.cue_m, first.alignment, first.hands
    if cue is not None and second.cue_m is not None:
        cue = (np.stack([cue, second.cue_m[MIRROR][order] * flip]) * share).sum(0)
    if alignment is not None and second.alignment is not None:
        weight = np.nanmean(share[0])
        alignment = weight * alignment + (1 - weight) * (second.alignment * flip[:2] + edge[:2])
    if hands is not None and second.hands is not None:
        sides = [WRISTS.index(MIRROR[order[wrist]]) for wrist in WRISTS]
        hands, _ = _averaged(hands, second.hands[sides] * flip + edge, crop.shape[0])
    return Estimate(mean, cue, alignment, hands)


def look(image: np.ndarray, aim: Aim, camera: Camera, estimator: Estimator) -> Look:
    """Cut a crop out of an RGB image and estimate the pose in it. Points outside the image get no confidence."""
    size = estimator.crop_size
    view = Pinhole(intrinsics(size[1] / 2 / min(aim.half_height, _MAX_HALF_ANGLE_TAN), size), size)
    R_view_source = rotations.look_along(aim.ray, aim.roll)
    crop = Warp(camera, view, R_view_source)(image, black_outside=True)
    estimate = _with_mirror(estimator, crop) if estimator.mirror else estimator(crop)

    def in_source(points: np.ndarray) -> np.ndarray:
        pixels, confidence = camera.project(view.rays(points[..., :2]) @ R_view_source), points[..., 2:]
        if camera.period_px is None:
            confidence = confidence * ((pixels > -2) & (pixels < np.array(camera.size) + 1)).all(-1, keepdims=True)
        return np.concatenate([pixels, confidence], -1)

    cue = np.full((25, 3), np.nan) if estimate.cue_m is None else estimate.cue_m @ rotations.from_angles(0, 0, aim.roll)
    hands = None if estimate.hands is None else in_source(estimate.hands)
    next_aim = None
    if estimate.alignment is not None:
        hips, top = view.rays(estimate.alignment) @ R_view_source
        x, y, z = rotations.look_along(hips) @ top
        next_aim = Aim(hips, _ALIGNMENT_MARGIN * np.hypot(x, y) / max(z, 0.1), np.arctan2(x, -y))
    return Look(in_source(estimate.keypoints), cue, appearance.describe(crop, estimate.keypoints), next_aim, hands)
