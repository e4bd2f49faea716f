"""Give every row of a track a first body: run the track regressor, mend left and right, then run RANSAC-PnP."""

from dataclasses import dataclass, replace

import numpy as np

from dynacam.pipeline.fitting.evidence import Evidence
from dynacam.pipeline.fitting.facing import mend_facing
from dynacam.pipeline.fitting.pnp import ransac_translation, translation
from dynacam.pipeline.fitting.pose_space import Rig
from dynacam.pipeline.fitting.prediction import Prediction, predict
from dynacam.pipeline.fitting.sides import mend_sides
from dynacam.pipeline.geometry import rotations
from dynacam.pipeline.skeleton import LIMBS

_MIN_DISTANCE_M = 1.0
"""No one counts as nearer than this when the camera's travel is taken out of their motion."""


@dataclass(frozen=True)
class Lifted(Prediction):
    """The predictions, placed in each row's view. Their keypoints lie where the pose model would see them."""

    root_m: np.ndarray
    """(N, 3): the hips."""
    inliers: np.ndarray
    """(N, P): the weight that each keypoint had in placing the body."""
    given_limbs: np.ndarray
    """(N, 12, 3): another program's limb joints for the row, turned and scaled to match, or NaN."""


def _as_seen(evidence: Evidence, rig: Rig, lens_known: bool, distance_m: np.ndarray | float = np.inf) -> Prediction:
    found = predict(evidence, rig.space, lens_known, distance_m)
    return replace(found, points=found.points + rig.bias_in_pose(found.R_view_root, found.code))


def lift(evidence: Evidence, rig: Rig, lens_known: bool) -> tuple[Evidence, Lifted]:
    """Give one track's evidence with its sides mended, and its bodies. Unseen rows get an interpolated position."""
    evidence = mend_facing(evidence)
    found = _as_seen(evidence, rig, lens_known)
    root = translation(found.points, evidence.xy, evidence.confidence)
    mended = mend_sides(evidence, found.points + root[:, None])
    if (mended.order != evidence.order).any() or evidence.origin_m.any():
        distance_m = np.interp(evidence.time_s, evidence.time_s[evidence.seen], root[evidence.seen, 2])
        evidence, found = mended, _as_seen(mended, rig, lens_known, distance_m.clip(_MIN_DISTANCE_M))
    root, inliers = ransac_translation(found.points, evidence.xy, evidence.confidence)
    seen, world = evidence.seen, rotations.rotate(evidence.R_view_world.mT, root)
    world = np.stack([np.interp(evidence.time_s, evidence.time_s[seen], axis[seen]) for axis in world.T], -1)
    root, no_limbs = rotations.rotate(evidence.R_view_world, world), np.full((len(root), len(LIMBS), 3), np.nan)
    return evidence, Lifted(**vars(found), root_m=root, inliers=inliers, given_limbs=no_limbs)
