"""Prepare labels for 3D tools, which expect people to stand on a level floor."""

import numpy as np

from dynacam.pipeline.geometry import rotations
from dynacam.pipeline.labels import Labels, groups
from dynacam.pipeline.reprojection import moved

R_Z_UP_Y_UP = np.array([[1.0, 0, 0], [0, 0, -1], [0, 1, 0]])


def upright(labels: Labels) -> Labels:
    return moved(labels, upright_world(labels))


def upright_world(labels: Labels) -> np.ndarray:
    """Give T_upright_world: a y-up world whose floor is y = 0, with the first camera looking along −z.

    Without a known ground, up is the first camera's, and the floor lies under the people's lowest joints.
    """
    ground = labels.meta.get("ground") or {}
    R_first = (
        np.eye(3)
        if labels.T_camera_world is None or np.isnan(labels.T_camera_world[0]).any()
        else labels.T_camera_world[0, :3, :3]
    )
    up, height_m = np.array(ground.get("up", -R_first[1])), ground.get("height_m")
    if height_m is None:
        lowest = np.zeros(0) if labels.joints_world is None else (labels.joints_world @ up).min(1)
        height_m = -np.nanmedian(lowest) if np.isfinite(lowest).any() else 0.0
    right = rotations.unit(np.cross(R_first[2], up) + 1e-6 * (R_first[0] - (R_first[0] @ up) * up))
    return rotations.rigid(np.array([right, up, np.cross(right, up)]), [0, height_m, 0])


def tracks_of(labels: Labels) -> dict[int, Labels]:
    """Split labels by person, keeping only accepted rows with a whole body, in order of frame."""
    whole = np.isfinite(labels["pose"]).all((1, 2)) & np.isfinite(labels["root_world"] + labels["betas"][:, :3]).all(1)
    labels = labels.rows(labels.usable & whole)
    return {
        person: labels.rows(rows[np.argsort(labels.frame[rows])]) for person, rows in groups(labels.person_id).items()
    }
