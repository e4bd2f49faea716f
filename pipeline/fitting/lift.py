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


@dataclass(frozen=True)
class Lifted(Prediction):
    """The predictions, placed in each row's view. Their keypoints lie where the pose model would see them."""

    root_m: np.ndarray
    """(N, 3): the hips."""
    inliers: np.ndarray
    """(N, P): the weight that each keypoint had in placing the body."""
    given_limbs: np.ndarray
    """(N, 12, 3): another program's limb joints for the row, turned and scaled to match, or NaN."""


def _as_seen(evidence: Evidence, rig: Rig, lens_known: bool) -> Prediction:
    found = predict(evidence, rig.space, lens_known)
    return replace(found, points=found.points + rig.bias_in_pose(found.R_view_root, found.code))


def lift(evidence: Evidence, rig: Rig, lens_known: bool) -> tuple[Evidence, Lifted]:
    """Give one track's evidence with its sides mended, and its bodies. Unseen rows get an interpolated position."""
    evidence = mend_facing(evidence)
    found = _as_seen(evidence, rig, lens_known)
    mended = mend_sides(evidence, found.points + translation(found.points, evidence.xy, evidence.confidence)[:, None])
    if (mended.order != evidence.order).any():
        evidence, found = mended, _as_seen(mended, rig, lens_known)
    root, inliers = ransac_translation(found.points, evidence.xy, evidence.confidence)
    seen, world = evidence.seen, rotations.rotate(evidence.R_view_world.mT, root)
    world = np.stack([np.interp(evidence.time_s, evidence.time_s[seen], axis[seen]) for axis in world.T], -1)
    root, no_limbs = rotations.rotate(evidence.R_view_world, world), np.full((len(root), len(LIMBS), 3), np.nan)
    return evidence, Lifted(**vars(found), root_m=root, inliers=inliers, given_limbs=no_limbs)
