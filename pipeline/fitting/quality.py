"""The automatic filter, which scores each row and clip from 0 to 1 and names each rejection."""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.special import expit

from dynacam.pipeline.fitting.evidence import Evidence, on_image_plane
from dynacam.pipeline.fitting.ground import MEAN_STATURE_M
from dynacam.pipeline.labels import Labels
from dynacam.pipeline.skeleton import HIPS, LIMBS, among_points

NO_POSE, LONG_GAP, NOT_A_PERSON = "no_pose", "long_gap", "not_a_person"
MAX_BRIDGE_S = 2.0
"""In a longer gap between keypoints, only the frames with a detection keep a row."""
MAX_ACCEPTED_GAP_S = 0.6
"""The rows of a longer gap are rejected."""
MIN_HEIGHT_PX = 35
"""A person who would stand less tall than this in the source is rejected."""
MAX_OVERHANG_M = 0.5
"""A body is dropped if the detector's box reaches further beyond it than this."""
MIN_CLIP_SHARE = 0.5
"""A clip is rejected if less than this share of its frames have an accepted person."""
MIN_QUALITY = 0.5
"""A row with a lower score is rejected."""
HALF_QUALITY_PENALTY, QUALITY_SLOPE = 2.2, 2
"""The summed penalty at which a row scores one half, and the log odds that it loses per unit of penalty."""

_BOX_MARGIN_M = (0.1, 0.15, 0.1, 0.05)
"""How far flesh and hair reach beyond the keypoints: left, above, right and below."""
_MAX_MISS_M = 0.5
"""A keypoint that is missed by more counts as missed by this."""
_SMOOTHING_S = 0.15
"""The standard deviation of the Gaussian filter that smooths the signs over time."""
_FRAGMENT_S = 3.0
"""A track that is shorter than this, and than its shot, counts as a fragment."""
_LIMBS, _HIPS = among_points(LIMBS), among_points(HIPS)


class Sign(NamedTuple):
    """A measure that is high for wrong labels. Its numbers are blended from several logistic regressions."""

    name: str
    offset: float
    """Is added to the measure, so that changes far below it count little."""
    usual: float
    """The measure's value for an ordinary label, which has no penalty."""
    weight: float

    def penalty(self, value: np.ndarray) -> np.ndarray:
        return np.asarray(self.weight * np.log((value + self.offset) / (self.usual + self.offset)))


POOR_FIT = Sign("poor_fit", offset=0.01, usual=0.018, weight=0.45)
"""The mean distance between the fitted and the observed limb points, in metres on the body."""
WEAK_KEYPOINTS = Sign("weak_keypoints", offset=0.05, usual=0.15, weight=0.4)
"""One minus the limb points' mean confidence."""
UNUSUAL_POSE = Sign("unusual_pose", offset=0.01, usual=0.037, weight=1.2)
"""The mean distance between the fitted and the predicted limb points about the hips, in metres."""
BOX_MISMATCH = Sign("box_mismatch", offset=0.05, usual=0.03, weight=0.3)
"""How far the detector's box reaches beyond the body, in metres."""
CROWDED = Sign("crowded", offset=0.1, usual=0.0, weight=0.75)
"""The box's greatest intersection over union with another."""
FRAGMENT = Sign("fragment", offset=0.5, usual=0.0, weight=1.3)
"""The share by which the track is too short."""


class Verdict(NamedTuple):
    quality: np.ndarray
    """(N,), from 0 to 1."""
    rejection: np.ndarray
    """(N,): why each row is rejected; empty where it is accepted."""


def _overhang_m(evidence: Evidence, points: np.ndarray) -> np.ndarray:
    """Measure how far the detector's box reaches beyond the fitted person, allowing for flesh and hair."""
    xy = on_image_plane(points)
    beyond = np.hstack([xy.min(1) - evidence.box_xy[:, :2], evidence.box_xy[:, 2:] - xy.max(1)])
    beyond_m = beyond * points[..., 2].mean(1, keepdims=True) - _BOX_MARGIN_M
    return np.asarray(np.nan_to_num(beyond_m).max(1).clip(0))


def _measure_signs(
    evidence: Evidence,
    points: np.ndarray,
    predicted: np.ndarray,
    crowding: np.ndarray,
    overhang_m: np.ndarray,
    shot_s: float,
) -> dict[Sign, np.ndarray]:
    """Give each sign's value in every row."""
    time_s, seen = evidence.time_s, evidence.seen
    miss = np.linalg.norm(evidence.errors(points)[:, _LIMBS], axis=-1)
    points, predicted, confidence = points[:, _LIMBS], predicted[:, _LIMBS], evidence.confidence[:, _LIMBS]
    miss_m = np.minimum(miss * points[..., 2].mean(1, keepdims=True), _MAX_MISS_M)
    moved = points - predicted
    sigma_frames = _SMOOTHING_S / np.median(np.diff(time_s))

    def smoothed(values: np.ndarray) -> np.ndarray:
        bridged = np.interp(time_s, time_s[seen], values[seen])
        return np.asarray(gaussian_filter1d(bridged, sigma_frames, mode="nearest"))

    return {
        POOR_FIT: smoothed((miss_m * confidence).sum(1) / (confidence.sum(1) + 1e-9)),
        WEAK_KEYPOINTS: smoothed(1 - confidence.mean(1)),
        UNUSUAL_POSE: smoothed(np.linalg.norm(moved - moved[:, _HIPS].mean(1, keepdims=True), axis=-1).mean(1)),
        BOX_MISMATCH: smoothed(overhang_m),
        CROWDED: crowding,
        FRAGMENT: np.full(len(time_s), max(1 - np.ptp(time_s) / min(shot_s, _FRAGMENT_S), 0)),
    }


def _gap_s(evidence: Evidence) -> np.ndarray:
    """Give the length of the unseen stretch that each row lies in."""
    seen_s = evidence.time_s[evidence.seen]
    after, before = np.searchsorted(seen_s, evidence.time_s), np.searchsorted(seen_s, evidence.time_s, "right") - 1
    return seen_s[np.minimum(after, len(seen_s) - 1)] - seen_s[np.maximum(before, 0)]


def judge_rows(
    evidence: Evidence, points: np.ndarray, predicted: np.ndarray, crowding: np.ndarray, shot_s: float
) -> Verdict:
    """Score one track's rows. `points` are the fit's keypoints and `predicted` the regressor's, in each row's view.

        quality = sigmoid(QUALITY_SLOPE · (HALF_QUALITY_PENALTY − Σ penalties))

    A low score is named after the sign with the greatest penalty. A row that is rejected outright scores 0.
    """
    overhang_m = _overhang_m(evidence, points)
    signs = _measure_signs(evidence, points, predicted, crowding, overhang_m, shot_s)
    penalties = np.stack([sign.penalty(value) for sign, value in signs.items()])
    quality = expit(QUALITY_SLOPE * (HALF_QUALITY_PENALTY - penalties.sum(0)))
    reason = np.where(quality < MIN_QUALITY, np.array([sign.name for sign in signs])[penalties.argmax(0)], "")

    gap_s, height_px = _gap_s(evidence), MEAN_STATURE_M * evidence.px_per_rad / np.abs(points[..., 2].mean(1))
    outright = {
        NO_POSE: overhang_m > MAX_OVERHANG_M,
        LONG_GAP: gap_s > MAX_BRIDGE_S,
        "occluded": gap_s > MAX_ACCEPTED_GAP_S,
        "too_small": height_px < MIN_HEIGHT_PX,
    }
    rejected = list(outright.values())
    return Verdict(quality * ~np.any(rejected, 0), np.select(rejected, list(outright), reason))


def judge_clip(labels: Labels) -> tuple[float, str]:
    """Give the mean score of the people in view, and why the clip is rejected, if it is."""
    in_view = labels["in_view"] & (labels["rejection"] != NOT_A_PERSON)
    score = float(labels["quality"][in_view].mean()) if in_view.any() else 0.0
    share = len(np.unique(labels.frame[labels["accepted"]])) / len(labels.time_s)
    if share >= MIN_CLIP_SHARE:
        return score, ""
    reasons, counts = np.unique(labels["rejection"][in_view & ~labels["accepted"]], return_counts=True)
    cause = f" ({reasons[counts.argmax()]})" if len(reasons) else ""
    return score, f"only {share:.0%} of its frames have an accepted person{cause}"
