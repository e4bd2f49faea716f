"""Describe how a person looks by the colour of each body part."""

import cv2
import numpy as np

_MIN_CONFIDENCE = 0.3
_ALONG_SEGMENT = np.linspace(0.2, 0.8, 6)
# Each part is sampled along one or two segments. A segment's end is the mean of the listed BODY-25 points.
_SEGMENTS = {
    "head": [([17, 18], [17, 18, 0])],
    "chest": [([2, 2, 5], [2, 2, 5, 9, 9, 12]), ([5, 5, 2], [5, 5, 2, 12, 12, 9])],
    "belly": [([2, 2, 5, 9, 9, 12], [9, 9, 12]), ([5, 5, 2, 12, 12, 9], [12, 12, 9])],
    "arms": [([2], [3]), ([5], [6])],
    "thighs": [([9], [10]), ([12], [13])],
    "shins": [([10], [11]), ([13], [14])],
}
PARTS = len(_SEGMENTS)


def _blend(points: list[int]) -> np.ndarray:
    return np.bincount(points, minlength=25) / len(points)


_SAMPLES = np.array(
    [
        [_blend(a) * (1 - t) + _blend(b) * t for a, b in (segments * 2)[:2] for t in _ALONG_SEGMENT]
        for segments in _SEGMENTS.values()
    ]
)
"""(PARTS, 12, 25): each sample point, as weights on the keypoints."""


def describe(image: np.ndarray, keypoints: np.ndarray) -> np.ndarray:
    """Return each part's median Lab colour, (PARTS, 3), from an RGB image and keypoints (25, 3) in it.

    A part whose keypoints have low confidence is NaN.
    """
    points = (_SAMPLES @ np.nan_to_num(keypoints)).astype(np.float32)
    colours = cv2.remap(image, points[..., 0], points[..., 1], cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    lab = np.median(cv2.cvtColor(colours, cv2.COLOR_RGB2Lab), axis=1)
    return np.where(points[..., 2].mean(1, keepdims=True) > _MIN_CONFIDENCE, lab, np.nan)
