"""Compute how the boxes of two files overlap, frame by frame. Matching uses only this, and nothing in 3D."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from dynacam.pipeline.errors import InputError
from dynacam.pipeline.geometry import boxes
from dynacam.pipeline.labels import Labels

MAX_PAIRS = 200_000_000


def same_frame(frame_a: np.ndarray, frame_b: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return all pairs of rows that share a frame, ordered by frame, then by the row of a, then by that of b."""
    order_a, order_b = np.argsort(frame_a, kind="stable"), np.argsort(frame_b, kind="stable")
    low, high = (np.searchsorted(frame_b[order_b], frame_a[order_a], side) for side in ("left", "right"))
    counts = high - low
    if counts.sum() > MAX_PAIRS:
        raise InputError(f"one clip has more than {MAX_PAIRS:,} pairs of true and predicted boxes")
    return np.repeat(order_a, counts), order_b[
        np.arange(counts.sum()) + np.repeat(low - counts.cumsum() + counts, counts)
    ]


@dataclass(frozen=True)
class Overlaps:
    """This holds the IoU of every pair of a true and a predicted row that share a frame."""

    truth: Labels
    predicted: Labels
    true_row: np.ndarray
    row: np.ndarray
    iou: np.ndarray

    @classmethod
    def of(cls, truth: Labels, predicted: Labels) -> Overlaps:
        a, b = same_frame(truth.frame, predicted.frame)
        true_box, box = truth["box_xyxy"].astype(float), predicted["box_xyxy"].astype(float)
        return cls(truth, predicted, a, b, np.nan_to_num(boxes.iou(true_box[a], box[b])))

    def best(self, values: np.ndarray, true_rows: np.ndarray) -> np.ndarray:
        """Return, for each predicted row, the greatest of its pairs' values among the chosen true rows."""
        found = np.zeros(len(self.predicted))
        np.maximum.at(found, self.row, values * true_rows[self.true_row])
        return found

    def frames(self) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Yield the true rows, the predicted rows and their IoU matrix for each frame that holds anyone."""
        used = np.union1d(self.truth.frame, self.predicted.frame)
        orders = [np.argsort(labels.frame, kind="stable") for labels in (self.truth, self.predicted)]
        ends = [
            np.searchsorted(labels.frame[order], used, "right").tolist()
            for labels, order in zip((self.truth, self.predicted), orders, strict=True)
        ]
        a = b = pair = 0
        for stop_a, stop_b in zip(*ends, strict=True):
            shape = stop_a - a, stop_b - b
            yield orders[0][a:stop_a], orders[1][b:stop_b], self.iou[pair : pair + shape[0] * shape[1]].reshape(shape)
            a, b, pair = stop_a, stop_b, pair + shape[0] * shape[1]
