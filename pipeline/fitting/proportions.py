"""The shape of a usual adult, which a fit starts from and leans towards."""

import numpy as np

from dynacam.pipeline.body.model import OPEN_BODY, Body
from dynacam.pipeline.skeleton import BODY25

_LENGTHS_PER_STATURE = {
    ("left_hip", "left_knee"): 0.241,
    ("left_knee", "left_ankle"): 0.243,
    ("left_shoulder", "left_elbow"): 0.164,
    ("left_elbow", "left_wrist"): 0.150,
    ("pelvis", "neck"): 0.292,
    ("left_shoulder", "right_shoulder"): 0.203,
    ("left_hip", "right_hip"): 0.116,
}
"""Distances between joint centres, for both sexes. The legs follow ANSUR II's heights of hip, knee and ankle, and the
shoulders its breadth between the acromia, less 2.3 cm on either side. Arms and trunk follow de Leva (1996). The hips
stay as wide as the body has them."""
_LENGTH_SIGMA_M, _STATURE_SIGMA_M = 0.006, 1e-4
"""How closely those distances and the mean stature are met, against a cost of 1 for each unit of a shape value.
A closer match would make the body stout."""


def adult_shape(body: Body) -> np.ndarray:
    """Give the shape (10,) of the mean stature that comes closest to adults' proportions.

    The open body's own mean includes children, and has shorter thighs and narrower shoulders. SMPL's is of adults.
    """
    if body.name != OPEN_BODY:
        return np.zeros(len(body.stature_basis) - 1)
    slopes, gaps = [body.stature_basis[1:] / _STATURE_SIGMA_M], [0.0]
    for ends, share in _LENGTHS_PER_STATURE.items():
        bone = np.subtract(*body.keypoint_basis[[BODY25.index(end) for end in ends]])
        length = bone[:, 0] / np.linalg.norm(bone[:, 0]) @ bone
        slopes.append(length[1:] / _LENGTH_SIGMA_M)
        gaps.append((share * body.stature_basis[0] - length[0]) / _LENGTH_SIGMA_M)
    A = np.array(slopes)
    return np.linalg.solve(A.T @ A + np.eye(A.shape[1]), A.T @ gaps)
