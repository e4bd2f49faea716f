"""Derive joints, 2D points and boxes from bodies and cameras, and move labels between worlds."""

import numpy as np

from dynacam.pipeline.body.model import Body
from dynacam.pipeline.geometry import boxes, rotations
from dynacam.pipeline.geometry.cameras import Camera
from dynacam.pipeline.labels import Labels

OUT_OF_VIEW = "out_of_view"
_CHUNK = 2048


def with_skeletons(labels: Labels, body: Body) -> Labels:
    """Add the joints and keypoints of each row's pose, shape and root. A row with NaN pose has no body."""
    parameters = labels["pose"], labels["betas"], labels["root_world"]
    return labels.with_arrays(joints_world=body.joints(*parameters), keypoints_world=body.keypoints(*parameters))


def moved_rows(labels: Labels, T_new_old: np.ndarray) -> Labels:
    """Move the people by one rigid transform, or by one for each row. The cameras are left as they are."""
    T, changes = np.broadcast_to(T_new_old, (len(labels), 4, 4)), {}
    for name in ("root_world", "joints_world", "keypoints_world"):
        if (points := getattr(labels, name)) is not None:
            point_sets = points if points.ndim == 3 else points[:, None]
            changes[name] = rotations.transform(T, point_sets).reshape(points.shape)
    if labels.pose is not None:
        changes["pose"], known = labels.pose.astype(float), np.isfinite(labels.pose[:, 0]).all(1)
        changes["pose"][known, 0] = rotations.log(T[known, :3, :3] @ rotations.exp(changes["pose"][known, 0]))
    return labels.with_arrays(**changes)


def moved(labels: Labels, T_new_world: np.ndarray) -> Labels:
    """Express the same people and cameras in another world frame."""
    cameras = None if labels.T_camera_world is None else labels.T_camera_world @ np.linalg.inv(T_new_world)
    return moved_rows(labels, T_new_world).with_arrays(T_camera_world=cameras)


def _body_boxes(labels: Labels, body: Body) -> np.ndarray:
    """Return the unclipped box of each row's mesh, or NaN for a row without a body."""
    found = np.full((len(labels), 4), np.nan)
    if labels.pose is not None:
        for start in range(0, len(labels), _CHUNK):
            rows = slice(start, start + _CHUNK)
            frame = labels.frame[rows]
            mesh = body.vertices(
                labels.pose[rows], labels["betas"][rows], labels["root_world"][rows], body.outline_vertices
            )
            found[rows] = boxes.around(
                rotations.transform(labels["T_camera_world"][frame], mesh), labels.camera.at(frame)
            )
    return found


def _inside(whole: np.ndarray, camera: Camera) -> tuple[np.ndarray, np.ndarray]:
    """Clip each box to the image, and test whether at least half of it is inside."""
    clipped = boxes.clipped(boxes.beside(whole, (camera.size[0] - 1) / 2, camera.period_px), camera.size)
    return clipped, (boxes.area(clipped) >= boxes.area(whole) / 2) | (camera.period_px is not None)


def projected(
    labels: Labels, body: Body, box_without_body: np.ndarray | None = None, drop_outside: bool = True
) -> Labels:
    """Add what the labels' camera sees: 2D keypoints, boxes and `in_view`. Rows that are not in view are rejected.

    `box_without_body` (N, 4) gives the boxes of rows that have no pose. With `drop_outside`, rows wholly outside the
    image are removed.
    """
    camera, whole = labels.camera.at(labels.frame), _body_boxes(labels, body)
    if box_without_body is not None:
        bodiless = np.ones(len(labels), bool) if labels.pose is None else np.isnan(labels.pose[:, 0, 0])
        whole[bodiless] = box_without_body[bodiless]
    box, in_view = _inside(whole, camera)
    keypoints_2d = None
    if labels.keypoints_world is not None:
        keypoints_2d = camera.project(
            rotations.transform(labels["T_camera_world"][labels.frame], labels.keypoints_world)
        )
    labels = labels.with_arrays(box_xyxy=box, in_view=in_view, keypoints_2d=keypoints_2d)
    if labels.accepted is not None:
        earlier = labels.rejection if labels.rejection is not None else np.full(len(labels), "")
        rejection = np.where(labels.accepted & ~in_view, OUT_OF_VIEW, earlier)
        labels = labels.with_arrays(accepted=labels.accepted & in_view, rejection=rejection)
    return labels.rows(boxes.area(box) > 0) if drop_outside else labels
