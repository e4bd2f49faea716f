"""What perception saw in one shot: the input of every fit."""

from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Self

import numpy as np

from dynacam.pipeline.files import atomic
from dynacam.pipeline.table import Table

WRISTS = [4, 7]
"""The keypoints at which the hands begin, in the hands' order: right, then left."""
HAND_SHAPE = (2, 3, 3)
"""The right and left hand; the knuckles of its little finger, index finger and thumb; and three values for each."""
_OPTIONAL = {
    "hands": HAND_SHAPE,
    "still_s": (25,),
    "nearly_still_s": (25,),
    "deformation": (),
    "on_screen": (),
}
"""The shape of one row of each column that may be left out, and is then NaN."""


def _left_out() -> np.ndarray:
    return np.zeros(())


@dataclass(frozen=True)
class Observations(Table):
    """N rows, sorted by track and then frame. A track has a row for every frame from its first to its last."""

    frame: np.ndarray
    track: np.ndarray
    box_xyxy: np.ndarray
    """The detector's box, interpolated between detections."""
    score: np.ndarray
    """The detector's score; 0 where it lost the person."""
    keypoints: np.ndarray
    """(N, 25, 3): x, y and confidence in source pixels; NaN where the pose model gives no such point."""
    cue_m: np.ndarray
    """(N, 25, 3): the pose model's 3D points in an upright view aimed at the person, or NaN."""
    appearance: np.ndarray
    """(N, parts, 3): Lab colours of body parts, or NaN."""
    hands: np.ndarray = field(default_factory=_left_out)
    """(N, *HAND_SHAPE): x, y and confidence in source pixels, or NaN."""
    still_s: np.ndarray = field(default_factory=_left_out)
    """(N, 25): 0 where the picture around a keypoint has changed since the row before, and NaN where that is unknown.

    Otherwise it is the whole length of the still stretch in which both rows lie. The point moves by less than
    about 2% of the person's size in it.
    """
    nearly_still_s: np.ndarray = field(default_factory=_left_out)
    """(N, 25): the same, for stretches in which it may move about twice as far."""
    deformation: np.ndarray = field(default_factory=_left_out)
    """How far the figure's picture has bent since an earlier one: in pixels, for a figure of at most 200.

    It is measured a few times a second, and is NaN in the other rows.
    """
    on_screen: np.ndarray = field(default_factory=_left_out)
    """1 if the detector found the box within a television or a monitor, 0 if not, and NaN where it gave no box."""

    def __post_init__(self) -> None:
        for name, shape in _OPTIONAL.items():
            if getattr(self, name).ndim == 0:
                object.__setattr__(self, name, np.full((len(self), *shape), np.nan, np.float32))

    @property
    def posed(self) -> np.ndarray:
        return np.asarray((self.keypoints[..., 2] > 0).any(1))

    def save(self, path: Path) -> None:
        with atomic(path) as scratch:
            np.savez(scratch, **vars(self))

    @classmethod
    def load(cls, path: Path) -> Self:
        with np.load(path) as file:
            return cls(**{column.name: file[column.name] for column in fields(cls) if column.name in file})
