"""The automatic filter: a score from 0 to 1 for each row and clip, and a name for each rejection."""

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.special import expit

from dynacam.pipeline.fitting.evidence import Evidence
from dynacam.pipeline.fitting.ground import MEAN_STATURE_M
from dynacam.pipeline.labels import Labels
from dynacam.pipeline.skeleton import HIPS, LIMBS, among_points

NO_POSE, LONG_GAP, BOX_MISMATCH = "no_pose", "long_gap", "box_mismatch"
MAX_BRIDGE_S = 2.0
MAX_ACCEPTED_GAP_S = 0.6
MIN_HEIGHT_PX = 35
MAX_OVERHANG_M = 0.5
MIN_CLIP_SHARE = 0.5
# Signs of a wrong label, each with a floor, its usual value and its weight. Blended from logistic fits in tuning.
SIGNS = {
    "poor_fit": (0.01, 0.018, 0.45),
    "weak_keypoints": (0.05, 0.15, 0.4),
    "unusual_pose": (0.01, 0.037, 1.2),
    BOX_MISMATCH: (0.05, 0.03, 0.3),
    "crowded": (0.1, 0.0, 0.75),
    "fragment": (0.5, 0.0, 1.3),
}
SUSPICION = 2.2
"""The weighted sum at which the score is one half, and below which a row is accepted."""
_FRAGMENT_S = 3.0
_LIMBS, _HIPS = among_points(LIMBS), among_points(HIPS)


def _overhang_m(evidence: Evidence, points: np.ndarray) -> np.ndarray:
    """How far the detector's box reaches beyond the fitted person, allowing for flesh and hair."""
    xy = points[..., :2] / np.maximum(points[..., 2:], 0.05)
    beyond = np.hstack([xy.min(1) - evidence.box_xy[:, :2], evidence.box_xy[:, 2:] - xy.max(1)])
    beyond_m = beyond * points[..., 2].mean(1, keepdims=True) - [0.1, 0.15, 0.1, 0.05]
    return np.asarray(np.nan_to_num(beyond_m).max(1).clip(0))


def _signs(
    evidence: Evidence,
    points: np.ndarray,
    guessed: np.ndarray,
    crowding: np.ndarray,
    overhang_m: np.ndarray,
    shot_s: float,
) -> dict[str, np.ndarray]:
    """Per row. `points` are the fit's and `guessed` the regressor's, both in the row's view."""
    time_s, seen = evidence.time_s, evidence.seen
    miss = np.linalg.norm(evidence.errors(points)[:, _LIMBS], axis=-1)
    points, guessed, confidence = points[:, _LIMBS], guessed[:, _LIMBS], evidence.confidence[:, _LIMBS]
    miss_m = np.minimum(miss * points[..., 2].mean(1, keepdims=True), 0.5)
    moved = points - guessed
    sigma_frames = 0.15 / np.median(np.diff(time_s))

    def lately(values: np.ndarray) -> np.ndarray:
        return np.asarray(
            gaussian_filter1d(np.interp(time_s, time_s[seen], values[seen]), sigma_frames, mode="nearest")
        )

    return {
        "poor_fit": lately((miss_m * confidence).sum(1) / (confidence.sum(1) + 1e-9)),
        "weak_keypoints": lately(1 - confidence.mean(1)),
        "unusual_pose": lately(np.linalg.norm(moved - moved[:, _HIPS].mean(1, keepdims=True), axis=-1).mean(1)),
        BOX_MISMATCH: lately(overhang_m),
        "crowded": crowding,
        "fragment": np.full(len(time_s), max(1 - np.ptp(time_s) / min(shot_s, _FRAGMENT_S), 0)),
    }


def _gap_s(evidence: Evidence) -> np.ndarray:
    """The length of the unseen stretch that each row lies in."""
    seen_s = evidence.time_s[evidence.seen]
    after, before = np.searchsorted(seen_s, evidence.time_s), np.searchsorted(seen_s, evidence.time_s, "right") - 1
    return seen_s[np.minimum(after, len(seen_s) - 1)] - seen_s[np.maximum(before, 0)]


def judge_rows(
    evidence: Evidence, points: np.ndarray, guessed: np.ndarray, crowding: np.ndarray, shot_s: float
) -> tuple[np.ndarray, np.ndarray]:
    """One track's scores and rejections. A rejection is named after the sign that weighs most."""
    overhang_m = _overhang_m(evidence, points)
    found = _signs(evidence, points, guessed, crowding, overhang_m, shot_s)
    weighed = np.stack(
        [weight * np.log((found[name] + floor) / (usual + floor)) for name, (floor, usual, weight) in SIGNS.items()]
    )
    score = expit(2 * (SUSPICION - weighed.sum(0)))
    gap_s, height_px = _gap_s(evidence), MEAN_STATURE_M * evidence.px_per_rad / np.abs(points[..., 2].mean(1))
    barred = {
        NO_POSE: overhang_m > MAX_OVERHANG_M,
        LONG_GAP: gap_s > MAX_BRIDGE_S,
        "occluded": gap_s > MAX_ACCEPTED_GAP_S,
        "too_small": height_px < MIN_HEIGHT_PX,
    }
    reason = np.where(score < 0.5, np.array(list(SIGNS))[weighed.argmax(0)], "")
    return score * ~np.any(list(barred.values()), 0), np.select(list(barred.values()), list(barred), reason)


def judge_clip(labels: Labels) -> tuple[float, str]:
    """The mean score of the people in view, and why the clip is rejected, if it is."""
    in_view = labels["in_view"]
    score = float(labels["quality"][in_view].mean()) if in_view.any() else 0.0
    share = len(np.unique(labels.frame[labels["accepted"]])) / len(labels.time_s)
    if share >= MIN_CLIP_SHARE:
        return score, ""
    reasons, counts = np.unique(labels["rejection"][in_view & ~labels["accepted"]], return_counts=True)
    cause = f" ({reasons[counts.argmax()]})" if len(reasons) else ""
    return score, f"only {share:.0%} of its frames have an accepted person{cause}"
