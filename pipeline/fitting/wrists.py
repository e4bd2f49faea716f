"""Bend the wrists as the pose model's points on the hands show.

Only the bend within the picture's plane is estimated, and only where the model is very sure. Elsewhere, and in depth,
a straight wrist is the better guess.
"""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter1d

from dynacam.pipeline.cameras.shot_cameras import ShotCameras
from dynacam.pipeline.fitting.evidence import Evidence
from dynacam.pipeline.geometry import rotations
from dynacam.pipeline.perception.observations import WRISTS, Observations
from dynacam.pipeline.skeleton import POINTS, among_points

FOREARM_JOINTS, WRIST_JOINTS = [18, 19], [20, 21]
"""SMPL's left and right elbows, which carry the forearms, and its wrists."""
_ALONG_FOREARM = np.array([[1.0, 0, 0], [-1.0, 0, 0]])
"""The direction from each elbow to its wrist, in the forearm's own axes."""
_ELBOWS, _WRISTS = among_points([6, 3]), among_points([7, 4])
_MIN_CONFIDENCE = 0.9
_MAX_DEPTH_SHARE = 0.8
"""A forearm is too foreshortened if more than this share of its length lies along the line of sight."""
_MIN_FOREARM_PX = 25
_MAX_HAND_SHARE = 0.8
"""Knuckles that lie further from the wrist than this share of the forearm's length belong to something else."""
_MAX_BEND_RAD = 1.0
_SMOOTHING_S = 0.08
"""The standard deviation of the Gaussian filter that smooths the bends, and eases them into a straight wrist."""


class Wrists(NamedTuple):
    pose: np.ndarray
    """(N, 2, 3): the rotation vectors of `WRIST_JOINTS`."""
    estimated: np.ndarray
    """(N, 2): where they were seen. Within a few frames of that they fall to zero."""


def estimate_wrists(
    R_world_forearm: np.ndarray, seen: Observations, evidence: Evidence, cameras: ShotCameras
) -> Wrists:
    """Estimate one track's wrists, from the fitted rotations (N, 2, 3, 3) of its `FOREARM_JOINTS` and its N rows."""
    rows = np.arange(len(seen))[:, None]
    # The fit may have exchanged the pose model's left and right.
    elbows, wrists = (np.array(POINTS)[evidence.order[:, points]] for points in (_ELBOWS, _WRISTS))
    knuckles = seen.hands[rows, (wrists == WRISTS[1]).astype(int), :2].mean(2)
    points = np.nan_to_num(np.hstack([seen.keypoints[rows, elbows], seen.keypoints[rows, wrists], knuckles]))
    rays = cameras.camera.at(seen.frame).rays(points[..., :2]) @ cameras.R_camera_world[seen.frame]
    elbow, sight, knuckle = np.split(rays, 3, axis=1)
    elbow_confidence, wrist_confidence, hand_confidence = np.split(points[..., 2], 3, axis=1)

    forearm, hand = np.cross(elbow, sight), np.cross(sight, knuckle)
    bend_rad = np.arctan2(np.vecdot(np.cross(forearm, hand), sight), np.vecdot(forearm, hand))
    forearm_rad, hand_rad = np.linalg.norm([forearm, hand], axis=-1)
    sight_in_forearm = rotations.rotate(R_world_forearm.mT, sight)
    depth_share = np.vecdot(sight_in_forearm, _ALONG_FOREARM)
    axis = rotations.unit(sight_in_forearm - depth_share[..., None] * _ALONG_FOREARM)

    estimated = (hand_confidence > _MIN_CONFIDENCE) & (elbow_confidence > 0) & (wrist_confidence > 0)
    estimated &= (np.abs(depth_share) < _MAX_DEPTH_SHARE) & (hand_rad < _MAX_HAND_SHARE * forearm_rad)
    estimated &= forearm_rad * evidence.px_per_rad[:, None] > _MIN_FOREARM_PX
    pose = np.where(estimated[..., None], axis * bend_rad.clip(-_MAX_BEND_RAD, _MAX_BEND_RAD)[..., None], 0)
    return Wrists(gaussian_filter1d(pose, _SMOOTHING_S * evidence.fps, axis=0, mode="nearest"), estimated)
