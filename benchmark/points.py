"""Derive the boxes, joints and cameras that scoring needs from whichever keys the labels have."""

import numpy as np

from dynacam.pipeline.geometry import boxes, rotations
from dynacam.pipeline.labels import Labels
from dynacam.pipeline.skeleton import BODY25, LIMBS, REGRESSED_HIPS, SMPL_JOINTS, TRACE44, as_body25, reordered

ALL_JOINTS, LIMB_JOINTS = "24 joints", "12 limb joints"
_STANDING_M = np.array([[-0.3, -0.8, 0], [0.3, 0.9, 0]])


def cameras_of(labels: Labels) -> np.ndarray:
    """Return T_camera_world (T, 4, 4), or identities if the labels have no cameras."""
    return np.tile(np.eye(4), (len(labels.time_s), 1, 1)) if labels.T_camera_world is None else labels.T_camera_world


def in_camera(labels: Labels, points_world: np.ndarray) -> np.ndarray:
    """Transform each row's world points (N, P, 3) into its frame's camera.

    If the labels have `root_camera`, the points are shifted so that the root lies there.
    """
    T = cameras_of(labels)[labels.frame]
    points = rotations.transform(T, points_world)
    if labels.root_camera is None:
        return points
    return points + labels.root_camera[:, None] - rotations.transform(T, labels["root_world"][:, None])


def boxes_of(labels: Labels) -> np.ndarray | None:
    """Return each row's box, or None if the labels have nothing in 2D.

    Without boxes of their own, labels get boxes around their 2D keypoints, or else around a standing person at the
    projected root.
    """
    if labels.box_xyxy is not None:
        return labels.box_xyxy
    if labels.keypoints_2d is not None:
        return boxes.person_box(labels.keypoints_2d)
    if labels.K is None or labels.root_world is None or labels.image_size is None:
        return None
    return boxes.around(in_camera(labels, labels.root_world[:, None]) + _STANDING_M, labels.camera.at(labels.frame))


def body_family(labels: Labels) -> str:
    """Name the labels' body model. SMPL's three genders count as one, because they share joints and vertices."""
    name = str(labels.meta.get("body_model", ""))
    return "smpl" if name.partition("-")[0] == "smpl" else name


def comparable_joints(truth: Labels, predicted: Labels) -> tuple[np.ndarray, np.ndarray, list[int], str] | None:
    """Return true and predicted joints that can be compared, the indices of their hips, and the set's name.

    Different body models share only their limb joints. The result is None if a file has no joints.
    """
    both = truth, predicted
    if all(labels.joints_world is not None for labels in both):
        names = {body_family(labels) for labels in both} - {""}
        if len(names) < 2:
            return truth["joints_world"], predicted["joints_world"], [1, 2], ALL_JOINTS
    if any(labels.joints_world is None and labels.keypoints_world is None for labels in both):
        return None
    true, found = (
        as_body25(labels["joints_world"], SMPL_JOINTS) if labels.keypoints_world is None else labels.keypoints_world
        for labels in both
    )
    return true[:, LIMBS], found[:, LIMBS], [LIMBS.index(9), LIMBS.index(12)], LIMB_JOINTS


def released_points(labels: Labels) -> np.ndarray:
    """Return pixels (N, 44, 2) in the order of TRACE's joints, with NaN where one is unknown."""
    if labels.released_2d is not None:
        return labels.released_2d.astype(float)
    pixels = np.full((len(labels), 44, 2), np.nan)
    if labels.keypoints_2d is not None:
        pixels = reordered(labels.keypoints_2d, BODY25, TRACE44)
    if labels.joints_world is not None and labels.K is not None:
        pixels[:, :24] = labels.camera.at(labels.frame).project(in_camera(labels, labels.joints_world))
    pixels[:, REGRESSED_HIPS] = pixels[:, 1:3]
    return pixels
