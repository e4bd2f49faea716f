"""Recognise a scene in other footage by its background, also after scaling, mirroring or a change of light."""

import base64
from collections.abc import Iterator, Sequence

import cv2
import numpy as np

SIZE = (64, 48)
SAME_SCENE = 0.5
"""Two backgrounds show one scene if their fine detail correlates better than this."""
_DETAIL_SIGMA_PX, _CONTRAST_SIGMA_PX = 1.5, 3.0
_NOISE_LEVELS = 2.0
"""Detail that is weaker than this many grey levels is mostly noise, and counts for little."""
_BLOCK = 512


def tiny_picture(image: np.ndarray) -> np.ndarray:
    """Shrink an RGB picture to a grey one of `SIZE`."""
    return np.asarray(cv2.cvtColor(cv2.resize(image, SIZE, interpolation=cv2.INTER_AREA), cv2.COLOR_RGB2GRAY))


def background_of(pictures: Sequence[np.ndarray] | np.ndarray) -> np.ndarray:
    return np.asarray(np.median(pictures, 0)).round().astype(np.uint8)


def as_text(background: np.ndarray) -> str:
    return base64.b64encode(background.tobytes()).decode()


def from_text(text: str) -> np.ndarray:
    return np.frombuffer(base64.b64decode(text), np.uint8).reshape(SIZE[::-1])


def _detail(background: np.ndarray) -> np.ndarray:
    """Give a background's fine detail, with unit length.

    Contrast is evened out, so that a person who covers a part costs only that part. What is the same along a whole
    row is removed, because unrelated scenes share their horizon.
    """
    grey = background.astype(np.float32)
    detail = grey - cv2.GaussianBlur(grey, (0, 0), _DETAIL_SIGMA_PX)
    detail /= np.sqrt(cv2.GaussianBlur(detail**2, (0, 0), _CONTRAST_SIGMA_PX) + _NOISE_LEVELS**2)
    detail -= detail.mean(1, keepdims=True)
    return np.asarray(detail / (np.linalg.norm(detail) + 1e-6))


def same_scenes(some: Sequence[np.ndarray], others: Sequence[np.ndarray]) -> Iterator[tuple[int, int]]:
    """Yield the index in `some` and the index in `others` of every two backgrounds that show one scene."""
    theirs = np.array([_detail(background).ravel() for background in others])
    for start in range(0, len(some) if len(others) else 0, _BLOCK):
        ours = np.array([_detail(background) for background in some[start : start + _BLOCK]])
        plain, mirrored = (view.reshape(len(ours), -1) @ theirs.T for view in (ours, ours[..., ::-1]))
        for a, b in np.argwhere(np.maximum(plain, mirrored) > SAME_SCENE).tolist():
            yield start + a, b
