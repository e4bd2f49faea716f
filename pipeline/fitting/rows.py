"""Turn fitted bodies into labels."""

from copy import deepcopy
from dataclasses import dataclass
from typing import Self

import numpy as np

from dynacam.pipeline.body.model import Body
from dynacam.pipeline.fitting.pose_space import SHAPE_VALUES, Rig
from dynacam.pipeline.fitting.quality import LONG_GAP, NO_POSE, Verdict
from dynacam.pipeline.geometry import rotations
from dynacam.pipeline.labels import Labels
from dynacam.pipeline.perception.observations import Observations
from dynacam.pipeline.reprojection import projected, with_skeletons
from dynacam.pipeline.skeleton import SOLES


@dataclass(frozen=True)
class Bodies:
    """A body and a verdict for each observed row. The arrays hold NaN where there is no body."""

    pose: np.ndarray
    betas: np.ndarray
    root_world: np.ndarray
    contact: np.ndarray
    pose_error_m: np.ndarray
    position_error_m: np.ndarray
    joint_estimated: np.ndarray
    quality: np.ndarray
    rejection: np.ndarray

    @classmethod
    def unknown(cls, count: int) -> Self:
        """Give rows that have no body yet, and are rejected for that."""
        return cls(
            pose=np.full((count, 24, 3), np.nan),
            betas=np.full((count, SHAPE_VALUES), np.nan),
            root_world=np.full((count, 3), np.nan),
            contact=np.full((count, len(SOLES)), np.nan),
            pose_error_m=np.full(count, np.nan),
            position_error_m=np.full(count, np.nan),
            joint_estimated=np.zeros((count, 24), bool),
            quality=np.zeros(count),
            rejection=np.full(count, NO_POSE, "U16"),
        )

    def set(
        self, rows: np.ndarray, rig: Rig, R_root: np.ndarray, code: np.ndarray, betas: np.ndarray, root: np.ndarray
    ) -> None:
        """Fill in the bodies of some rows. `R_root` and `root` are in the world."""
        self.pose[rows, 0], self.pose[rows, 1:] = rotations.log(R_root), rig.space.decode(code)
        self.betas[rows], self.root_world[rows] = betas, root

    def set_verdict(self, rows: np.ndarray, verdict: Verdict) -> None:
        self.quality[rows], self.rejection[rows] = verdict.quality, verdict.rejection


def as_labels(filmed: Labels, seen: Observations, bodies: Bodies, body: Body) -> Labels:
    """Add the bodies to `filmed`, which has the cameras, frames and identities.

    A person without a body stays as a box to be ignored.
    """
    # An ignore region must cover the person, which a body that is plainly too small does not.
    bodies = deepcopy(bodies)
    bodiless, nobody = bodies.rejection == NO_POSE, Bodies.unknown(1)
    for name, values in vars(bodies).items():
        values[bodiless] = getattr(nobody, name)
    observed = np.where(seen.keypoints[..., 2:] > 0, seen.keypoints, np.nan)
    labels = filmed.with_arrays(
        **vars(bodies), keypoints_observed=observed, seen=seen.posed | (seen.score > 0), accepted=bodies.rejection == ""
    )
    rows = np.flatnonzero(labels["seen"] | (bodies.rejection != LONG_GAP))
    rows = rows[np.lexsort((labels.person_id[rows], labels.frame[rows]))]
    return projected(with_skeletons(labels.rows(rows), body), body, seen.box_xyxy[rows])
