"""Where a pose model puts its keypoints, relative to where the open body has them."""

import numpy as np

from dynacam.pipeline.body.model import OPEN_BODY, Body
from dynacam.pipeline.fitting.pose_space import Rig, load_pose_space
from dynacam.pipeline.skeleton import BODY25, POINTS

# Metres along the T-pose's axes, for the left side: robust means over synthetic scenes of the training subjects.
_BLAZEPOSE_M = {
    "shoulder": (-0.002, -0.010, 0.002),
    "elbow": (-0.002, 0.012, 0.019),
    "wrist": (0.005, -0.003, 0.003),
    "hip": (-0.005, -0.012, 0.015),
    "knee": (-0.003, -0.019, -0.002),
    "ankle": (-0.002, 0.023, 0.013),
    "nose": (0.0, 0.014, -0.015),
    "ear": (-0.030, 0.010, 0.018),
    "toe": (0.012, 0.003, -0.034),
    "heel": (-0.007, 0.003, 0.002),
}


def keypoint_bias_m(family: str) -> np.ndarray:
    """Give each keypoint's offset (P, 3). Models trained on COCO have none, since the body's keypoints are COCO's."""
    if family != "blazepose":
        return np.zeros((len(POINTS), 3))
    names = [BODY25[k] for k in POINTS]
    return np.array([np.multiply(_BLAZEPOSE_M[n.rpartition("_")[2]], [-1 if "right" in n else 1, 1, 1]) for n in names])


def rig_for(body: Body, pose_family: str) -> Rig:
    """Give the body's rig, with its keypoints where this family of pose models sees them."""
    return Rig.of(body, load_pose_space(), keypoint_bias_m(pose_family) if body.name == OPEN_BODY else 0.0)
