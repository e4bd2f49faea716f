"""Read MOTChallenge text, whose columns are frame, identity, left, top, width, height, score and any others."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from dynacam.pipeline.errors import InputError
from dynacam.pipeline.number_text import read_numbers

MAX_FRAMES = 1_000_000
CORNER_SHIFT_PX = 1.5
"""MOT's corners exceed ours by this much: its top left pixel is (1, 1), and a box includes its first pixel."""


@dataclass(frozen=True)
class MotTable:
    """The rows of a MOT file, in DynaCam's conventions."""

    frame: np.ndarray
    """The frame, counted from 0."""
    identity: np.ndarray
    box_xyxy: np.ndarray
    score: np.ndarray
    extra: np.ndarray
    """The eighth and later columns."""


def read_mot(path: Path, may_be_empty: bool = False) -> MotTable:
    """Read and check a MOT file. Without a score column, every score is 1."""
    numbered = read_numbers(path, 6, "frame, id, left, top, width, height")
    for number, row in numbered.items():
        if not all(map(math.isfinite, row[:7])):
            raise InputError(f"{path}, line {number}: a value is NaN or infinite")
        if not 1 <= row[0] <= MAX_FRAMES or row[0] % 1 or min(row[4:6]) < 0:
            raise InputError(
                f"{path}, line {number}: frames are whole numbers from 1 to {MAX_FRAMES:,}, and sizes are not negative"
            )
    if not numbered and not may_be_empty:
        raise InputError(f"{path} holds no boxes")
    rows = list(numbered.values()) or np.zeros((0, 7))
    table = np.array(rows)
    corner = table[:, 2:4] - CORNER_SHIFT_PX
    score = table[:, 6] if table.shape[1] > 6 else np.ones(len(table))
    return MotTable(
        table[:, 0].astype(int) - 1,
        table[:, 1].astype(int),
        np.hstack([corner, corner + table[:, 4:6]]),
        score,
        table[:, 7:],
    )
