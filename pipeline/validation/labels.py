"""Check one labels file on its own, for consistency and for plausible motion."""

from collections.abc import Iterator
from typing import Literal

import numpy as np

from dynacam.pipeline.certainty import MEASURES
from dynacam.pipeline.geometry import boxes, rotations
from dynacam.pipeline.labels import Labels, groups
from dynacam.pipeline.skeleton import HIPS, PELVIS, SOLES

Finding = tuple[Literal["error", "warning"], str]
MAX_SPEED_M_S = 15.0
MAX_REPROJECTION = 0.08
"""The limit on the median distance between projected and observed keypoints, in lengths of the box's longer side."""
_FLOATING_M, _SLIDING_M_S = 0.2, 0.4
"""Feet that are nearly always further from the ground than this, or faster, get a warning."""
_SHORTEST_S = 1.0
"""The feet of a shorter track are not judged."""
_MAX_OFF_CENTRE = 0.35
"""How far a fixed principal point may lie from the picture's centre, as a share of its size."""
_MAX_PROJECTION_GAP_PX, _MAX_ROOT_GAP_M = 1, 0.05


def _schema(labels: Labels) -> Iterator[Finding]:
    """Check that time rises, that rows are unique and complete, and that the cameras are rigid."""
    if not (np.diff(labels.time_s) > 0).all() or not np.isfinite(labels.time_s).all():
        yield "error", "time_s does not rise from frame to frame"
    if len(np.unique(np.column_stack([labels.frame, labels.person_id]), axis=0)) < len(labels):
        yield "error", "someone appears twice in one frame"
    if not labels.usable.any():
        yield "warning", "it has no accepted row"
    for name in ("box_xyxy", "root_world", "pose", "betas", "joints_world"):
        if getattr(labels, name) is not None and not np.isfinite(labels[name][labels.usable]).all():
            yield "error", f"accepted rows have no {name}"
    if labels.T_camera_world is not None:
        R = labels.T_camera_world[:, :3, :3]
        R = R[np.isfinite(R).all((1, 2))]
        if not np.allclose(R @ R.mT, np.eye(3), atol=1e-3) or (np.linalg.det(R) < 0).any():
            yield "error", "T_camera_world is not a rotation and a shift"


def _certainty(labels: Labels) -> Iterator[Finding]:
    """Check that the mask, errors and contacts are in range, and describe only bodies that are there."""
    posed = np.zeros((len(labels), 24), bool) if labels.pose is None else np.isfinite(labels.pose).all(-1)
    if labels.joint_estimated is not None and (labels.joint_estimated & ~posed).any():
        yield "error", "joint_estimated marks joints that have no rotation in pose"
    for name in (name for name in MEASURES if getattr(labels, name) is not None):
        values, is_chance = labels[name], name == "contact"
        if (values < 0).any() or (is_chance and (values > 1).any()):
            yield "error", f"{name} has values " + ("outside 0 to 1" if is_chance else "below 0")
        if labels.root_world is not None and not np.isnan(values[np.isnan(labels.root_world[:, 0])]).all():
            yield "error", f"{name} has values in rows without a body"


def _intrinsics(labels: Labels) -> Iterator[Finding]:
    """Check that the intrinsics belong to the pictures."""
    if sizes := labels.meta.get("picture_sizes"):
        yield "error", "its frames vary in size, from {}×{} to {}×{}; they were padded".format(*sizes[0], *sizes[1])
    if centre := labels.meta.get("given_principal_point"):
        place = "({:g}, {:g})".format(*centre)
        yield (
            "error",
            f"its intrinsics were not its pictures' (principal point {place}); they were moved into the window",
        )
    if labels.K is None or labels.image_size is None:
        return
    K = labels.K[np.isfinite(labels.K).all((1, 2))]
    # The principal point of a sliding window may be anywhere.
    slides = labels.meta.get("move") or np.ptp(K[:, :2, 2], axis=0).any() if len(K) else True
    if (K[:, (0, 1), (0, 1)] <= 0).any():
        yield "error", "a focal length is not positive"
    elif not slides and (np.abs(K[0, :2, 2] / labels.size - 0.5) > _MAX_OFF_CENTRE).any():
        where = "({:.0f}, {:.0f})".format(*K[0, :2, 2]), "{}×{}".format(*labels.size)
        yield "error", f"the principal point {where[0]} does not belong to a {where[1]} picture"


def _reprojection(labels: Labels) -> Iterator[Finding]:
    """Check that the 3D points agree with the 2D points and with the root."""
    if any(value is None for value in (labels.T_camera_world, labels.image_size, labels.box_xyxy, labels.root_world)):
        return
    if (labels.K is None and labels.size[0] != 2 * labels.size[1]) or not len(labels):
        return
    has_points = labels.keypoints_world is not None
    points = labels["keypoints_world"] if has_points else labels["root_world"][:, None]
    pixels = labels.camera.at(labels.frame).project(rotations.transform(labels["T_camera_world"][labels.frame], points))
    if has_points and labels.keypoints_2d is not None:
        inside = (np.abs(labels.keypoints_2d / labels.size - 0.5) < 0.49).all(-1)
        gaps_px = np.nan_to_num(np.linalg.norm(pixels - labels.keypoints_2d, axis=-1), nan=0)
        if (off := gaps_px[inside].max(initial=0)) > _MAX_PROJECTION_GAP_PX:
            yield "error", f"keypoints_2d lie up to {off:.0f} px from the projection of keypoints_world"
    if has_points and np.nan_to_num(np.abs(points[:, HIPS].mean(1) - labels["root_world"])).max() > _MAX_ROOT_GAP_M:
        yield "error", "root_world is not between the hips of keypoints_world"
    if labels.keypoints_observed is not None:
        seen = labels.keypoints_observed[:, slice(None) if has_points else [PELVIS], :2]
        shares = np.linalg.norm(pixels - seen, axis=-1) / boxes.extent(labels["box_xyxy"]).max(1, keepdims=True).clip(1)
        if len(shares := shares[np.isfinite(shares)]) and (usual := np.median(shares)) > MAX_REPROJECTION:
            yield "error", f"its bodies project {usual:.2f} box lengths from the observed keypoints"


def _motion(person: int, track: Labels) -> Iterator[Finding]:
    """Check one person's speed, and that their feet come to rest on the ground."""
    time_s, follows = track.time_s[track.frame], np.diff(track.frame) == 1
    if not follows.any():
        return
    speed = np.linalg.norm(np.diff(track["root_world"], axis=0), axis=1) / np.diff(time_s)
    if (speed := np.nan_to_num(speed)).max() > MAX_SPEED_M_S:
        yield "error", f"person {person} moves at {speed.max():.0f} m/s at frame {track.frame[speed.argmax() + 1]}"
    if (
        track.keypoints_world is None
        or np.isnan(soles := track.keypoints_world[:, SOLES]).any()
        or np.ptp(time_s) < _SHORTEST_S
    ):
        return
    slowest = (np.linalg.norm(np.diff(soles, axis=0), axis=-1).min(1) / np.diff(time_s))[follows]
    if (sliding := np.percentile(slowest, 30)) > _SLIDING_M_S:
        yield (
            "warning",
            f"person {person}'s feet hardly ever rest (they slide at {sliding:.1f} m/s); are they on wheels?",
        )
    if (ground := track.meta.get("ground") or {}).get("height_m") is not None:
        height = (soles @ ground["up"]).min(1) + ground["height_m"]
        if np.percentile(np.abs(height), 20) > _FLOATING_M:
            yield "warning", f"person {person}'s feet stay {np.median(height):+.1f} m from the ground; is there a step?"


def check_labels(labels: Labels) -> Iterator[Finding]:
    """Yield each error and warning in the labels. If the basic checks find an error, the others are skipped."""
    yield from (broken := list(_schema(labels)))
    if any(level == "error" for level, _ in broken):
        return
    yield from _certainty(labels)
    yield from _intrinsics(labels)
    accepted = labels.rows(labels.usable)
    yield from _reprojection(accepted)
    for person, rows in groups(accepted.person_id).items() if labels.root_world is not None else ():
        yield from _motion(person, accepted.rows(rows[np.argsort(accepted.frame[rows])]))
