"""Measure the signs of a wrong label that any fit shows, whichever recipe made it."""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter1d

from dynacam.pipeline.fitting.evidence import Evidence, on_image_plane
from dynacam.pipeline.skeleton import HIPS, LIMBS, among_points

_BOX_MARGIN_M = (0.1, 0.15, 0.1, 0.05)
"""How far flesh and hair reach beyond the keypoints: left, above, right and below."""
_MAX_MISS_M = 0.5
"""A keypoint that is missed by more counts as missed by this."""
_SMOOTHING_S = 0.15
"""The standard deviation of the Gaussian filter that smooths the signs over time."""
_FRAGMENT_S = 3.0
"""A track that is shorter than this, and than its shot, counts as a fragment."""
_LIMBS, _HIPS = among_points(LIMBS), among_points(HIPS)

type Measures = dict[str, np.ndarray]
"""Each sign's value in every row of a track, by the sign's name."""


class Sign(NamedTuple):
    """How much one measure, which is high for wrong labels, counts against a row."""

    name: str
    offset: float
    """Is added to the measure, so that changes far below it count little."""
    usual: float
    """The measure's value for an ordinary label, which has no penalty."""
    weight: float

    def penalty(self, measures: Measures) -> np.ndarray:
        return np.asarray(self.weight * np.log((measures[self.name] + self.offset) / (self.usual + self.offset)))


def summed_penalty(signs: tuple[Sign, ...], measures: Measures) -> np.ndarray:
    return np.asarray(np.sum([sign.penalty(measures) for sign in signs], 0))


def worst_sign(signs: tuple[Sign, ...], measures: Measures) -> np.ndarray:
    """Name the sign with the greatest penalty in each row."""
    return np.asarray(np.array([sign.name for sign in signs])[np.argmax([sign.penalty(measures) for sign in signs], 0)])


def smoothed(values: np.ndarray, evidence: Evidence) -> np.ndarray:
    """Smooth one value for each row of a track over time. Rows without keypoints take their neighbours' values."""
    bridged = np.interp(evidence.time_s, evidence.time_s[evidence.seen], values[evidence.seen])
    return np.asarray(gaussian_filter1d(bridged, _SMOOTHING_S * evidence.fps, mode="nearest"))


def overhang_m(evidence: Evidence, points: np.ndarray) -> np.ndarray:
    """Measure how far the detector's box reaches beyond the fitted person, allowing for flesh and hair."""
    xy = on_image_plane(points)
    beyond = np.hstack([xy.min(1) - evidence.box_xy[:, :2], evidence.box_xy[:, 2:] - xy.max(1)])
    beyond_m = beyond * points[..., 2].mean(1, keepdims=True) - _BOX_MARGIN_M
    return np.asarray(np.nan_to_num(beyond_m).max(1).clip(0))


def measure_signs(
    evidence: Evidence, points: np.ndarray, predicted: np.ndarray, crowding: np.ndarray, shot_s: float
) -> Measures:
    """Measure one track. `points` are the fit's keypoints and `predicted` the regressor's, in each row's view.

    poor_fit        the mean distance between the fitted and the observed limb points, in metres on the body
    weak_keypoints  one minus the limb points' mean confidence
    unusual_pose    the mean distance between the fitted and the predicted limb points about the hips, in metres
    box_mismatch    how far the detector's box reaches beyond the body, in metres
    crowded         the box's greatest intersection over union with another
    fragment        the share by which the track is too short
    """
    miss = np.linalg.norm(evidence.errors(points)[:, _LIMBS], axis=-1)
    miss_m = np.minimum(miss * points[:, _LIMBS, 2].mean(1, keepdims=True), _MAX_MISS_M)
    confidence, moved = evidence.confidence[:, _LIMBS], (points - predicted)[:, _LIMBS]
    moved_m = np.linalg.norm(moved - moved[:, _HIPS].mean(1, keepdims=True), axis=-1).mean(1)
    return {
        "poor_fit": smoothed((miss_m * confidence).sum(1) / (confidence.sum(1) + 1e-9), evidence),
        "weak_keypoints": smoothed(1 - confidence.mean(1), evidence),
        "unusual_pose": smoothed(moved_m, evidence),
        "box_mismatch": smoothed(overhang_m(evidence, points), evidence),
        "crowded": crowding,
        "fragment": np.full(len(evidence), max(1 - np.ptp(evidence.time_s) / min(shot_s, _FRAGMENT_S), 0)),
    }
