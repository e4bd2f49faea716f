"""The automatic filter, which scores each row and clip from 0 to 1 and names each rejection."""

from typing import NamedTuple

import numpy as np

from dynacam.pipeline.fitting.evidence import Evidence
from dynacam.pipeline.fitting.ground import MEAN_STATURE_M
from dynacam.pipeline.fitting.signs import overhang_m
from dynacam.pipeline.labels import Labels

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


class Verdict(NamedTuple):
    quality: np.ndarray
    """(N,), from 0 to 1."""
    rejection: np.ndarray
    """(N,): why each row is rejected; empty where it is accepted."""


def _gap_s(evidence: Evidence) -> np.ndarray:
    """Give the length of the unseen stretch that each row lies in."""
    seen_s = evidence.time_s[evidence.seen]
    after, before = np.searchsorted(seen_s, evidence.time_s), np.searchsorted(seen_s, evidence.time_s, "right") - 1
    return seen_s[np.minimum(after, len(seen_s) - 1)] - seen_s[np.maximum(before, 0)]


def judge_rows(evidence: Evidence, points: np.ndarray, quality: np.ndarray, doubt: np.ndarray) -> Verdict:
    """Accept or reject one track's rows. `points` are the fit's keypoints in each row's view.

    A row of low `quality` is rejected under the name in `doubt`. A row that is rejected outright scores 0.
    """
    gap_s, height_px = _gap_s(evidence), MEAN_STATURE_M * evidence.px_per_rad / np.abs(points[..., 2].mean(1))
    outright = {
        NO_POSE: overhang_m(evidence, points) > MAX_OVERHANG_M,
        LONG_GAP: gap_s > MAX_BRIDGE_S,
        "occluded": gap_s > MAX_ACCEPTED_GAP_S,
        "too_small": height_px < MIN_HEIGHT_PX,
    }
    rejected, reason = list(outright.values()), np.where(quality < MIN_QUALITY, doubt, "")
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
