"""Measure how far estimated labels are from the truth."""

from dataclasses import dataclass

import numpy as np

from dynacam.benchmark import metrics
from dynacam.benchmark.tracking import match
from dynacam.pipeline.geometry import boxes, rotations
from dynacam.pipeline.geometry.alignment import procrustes_error, similarity
from dynacam.pipeline.labels import Labels, groups
from dynacam.pipeline.motion.sequence import CONTACT_SPEED_M_S
from dynacam.pipeline.reprojection import moved_rows
from dynacam.pipeline.skeleton import LIMBS, SOLES
from dynacam.pipeline.table import Table

BAD_PATH_M, BAD_POSE_M = 0.5, 0.15


@dataclass(frozen=True)
class Errors(Table):
    """These are raw errors, kept unaveraged so that several scenes can be pooled.

    An error that the truth cannot give is an empty array.
    """

    path_m: np.ndarray
    velocity_m_per_frame: np.ndarray
    pa_mpjpe_m: np.ndarray
    sliding_m_per_frame: np.ndarray
    """This is scaled to 30 frames per second, whatever the source's rate."""

    def means(self) -> dict[str, float]:
        return {name: float(values.mean()) if len(values) else np.nan for name, values in vars(self).items()}


def _largest_body(truth: Labels, estimate: Labels) -> np.ndarray:
    """Match each true row to the largest estimated body in its frame, or to −1."""
    size = boxes.extent(estimate["box_xyxy"]).max(1) * np.isfinite(estimate["root_world"][:, 0])
    largest = {frame: rows[size[rows].argmax()] for frame, rows in groups(estimate.frame).items()}
    return np.array([largest.get(frame, -1) for frame in truth.frame.tolist()], int)


class Comparison:
    """This matches estimated labels to the truth for the same frames.

    Rows are matched by their boxes. Truth without boxes must be of the one person who is nearest to the camera. Both
    are in the same world, unless the truth's `meta` says `own_world`. One rigid motion of all limb joints then aligns
    them.
    """

    def __init__(self, truth: Labels, estimate: Labels) -> None:
        self.truth, self.estimate = truth, estimate
        self._partner = _largest_body(truth, estimate) if truth.box_xyxy is None else match(truth, estimate)
        self.with_body = self._of_partner(np.isfinite(estimate["root_world"][:, 0]))
        """Like `accepted`, this mask has one entry for each true row."""
        self.accepted = self._of_partner(estimate["accepted"])

    def _of_partner(self, mask: np.ndarray) -> np.ndarray:
        return np.asarray(np.append(mask, False)[self._partner] & self.truth["in_view"])

    def partners(self, which: np.ndarray) -> Labels:
        """Return the estimated rows of the chosen true rows."""
        return self.estimate.rows(self._partner[which])

    def errors(self, which: np.ndarray) -> Errors:
        """Return the errors of the chosen true rows, which must all have an estimated body."""
        truth, estimate = self.truth.rows(which), self.partners(which)
        if truth.meta.get("own_world") and len(truth):
            found, true = (labels["keypoints_world"][:, LIMBS].reshape(-1, 3) for labels in (estimate, truth))
            found_to_true = similarity(found, true, with_scale=False)
            estimate = moved_rows(estimate, rotations.rigid(found_to_true.R, found_to_true.t))
        roots = [labels["root_world"].astype(float) for labels in (estimate, truth)]
        if truth.meta.get("root_height") == "unknown":
            up = np.array(truth.meta["ground"]["up"])
            roots = [root - np.outer(root @ up, up) for root in roots]
        pose = sliding = np.zeros(0)
        if truth.keypoints_world is not None and len(truth):
            found, true = estimate["keypoints_world"], truth.keypoints_world
            pose = procrustes_error(found[:, LIMBS], true[:, LIMBS])
            step_s = float(np.median(np.diff(truth.time_s)))
            slid = metrics.foot_sliding(
                found[:, SOLES], true[:, SOLES], truth.frame, truth.person_id, CONTACT_SPEED_M_S * step_s
            )
            sliding = slid / step_s / 30
        return Errors(
            metrics.path_error(roots[0], roots[1], truth.person_id),
            metrics.velocity_error(roots[0], roots[1], truth.frame, truth.person_id),
            pose,
            sliding,
        )

    def filter_counts(self) -> np.ndarray:
        """Count the true rows in view, the accepted rows, the badly wrong rows, and the wrong ones rejected."""
        errors = self.errors(self.with_body)
        bad = errors.path_m > BAD_PATH_M
        if len(errors.pa_mpjpe_m):
            bad |= errors.pa_mpjpe_m > BAD_POSE_M
        return np.array(
            [self.truth["in_view"].sum(), self.accepted.sum(), bad.sum(), (bad & ~self.accepted[self.with_body]).sum()]
        )
