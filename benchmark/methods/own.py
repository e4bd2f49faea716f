"""Our own entry: the camera from the background, then the labeller's world refinement under that camera."""

import numpy as np
import torch

from dynacam.benchmark.methods import stages
from dynacam.benchmark.methods.bev_vo import patch_odometry
from dynacam.benchmark.methods.interface import Task
from dynacam.pipeline.body.model import load_body
from dynacam.pipeline.cameras.shot_cameras import ShotCameras
from dynacam.pipeline.fitting.identity import MOVING_VIEW
from dynacam.pipeline.fitting.source import label_under
from dynacam.pipeline.labels import Labels, groups
from dynacam.pipeline.odometry.fixed_centre import fixed_centre_views
from dynacam.pipeline.settings.fields import Hints
from dynacam.pipeline.skeleton import SOLES

_DEPTH_S = 0.3
"""Refinement has the least to go on at a track's ends, which a light trend through the depths steadies."""
_GAIT_DOUBT = 0.6
"""A fifth of the labeller's: Traj counts from the first frame, where gait says more of depth than size does."""
_LOW_CAMERA_M, _FAR_BELOW = 1.0, 1.3
_WORTH_A_BUNDLE, _PARALLAX_GAIN = 2.0, 0.5
"""A fixed centre is doubted above this cost, and given up if travel brings the cost below this share of it."""


def viewpoint(task: Task) -> ShotCameras:
    views = fixed_centre_views(task.shared(stages.background_points), task.camera, len(task.time_s))
    camera, R, centre = views.camera, views.R_camera_world, np.zeros((len(task.time_s), 3))
    if views.cost > _WORTH_A_BUNDLE:
        found, scale = task.shared(patch_odometry)
        if found.cost < _PARALLAX_GAIN * views.cost:
            camera, R, centre = task.camera, found.R_camera_world, scale * found.centre
    return ShotCameras(camera, task.time_s, lambda camera: R, centre, "given")


def _out_of_the_ground(labels: Labels) -> Labels:
    """Someone far below the ground was seen too small, as when the picture cuts them off. They are brought nearer."""
    ground = labels.meta.get("ground") or {}
    if (ground.get("height_m") or 0) < _LOW_CAMERA_M:
        return labels
    centre, root = np.linalg.inv(labels["T_camera_world"])[labels.frame, :3, 3], labels["root_world"].copy()
    drop = -((labels["keypoints_world"][:, SOLES] - centre[:, None]) @ ground["up"]).min(1)
    share = drop / (ground["height_m"] + centre @ ground["up"])
    for rows in groups(labels.person_id).values():
        if np.isfinite(share[rows]).any() and (too_far := np.nanmedian(share[rows])) > _FAR_BELOW:
            root[rows] = centre[rows] + (root[rows] - centre[rows]) / too_far
    return labels.with_arrays(root_world=root)


def run(task: Task) -> Labels:
    torch.set_num_threads(task.threads)
    seen, family = task.shared(stages.observations), stages.pose_model(task).family
    labels = label_under(
        seen, viewpoint(task), Hints(), load_body(), family, gait_doubt=_GAIT_DOUBT, absence=MOVING_VIEW
    )
    return stages.steadied(_out_of_the_ground(labels), _DEPTH_S, 0.0, 0.0)
