"""MOTA, IDF1, HOTA and identity switches, as the `trackers` library computes them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment
from trackers.eval import clear, hota, identity

from dynacam.benchmark.overlaps import Overlaps
from dynacam.pipeline.labels import Labels

MIN_IOU = 0.5


def match(truth: Labels, predicted: Labels, min_iou: float = MIN_IOU) -> np.ndarray:
    """For each true row, the predicted row that shows the same person in that frame, or −1."""
    partner = np.full(len(truth), -1)
    for a, b, overlap in Overlaps.of(truth, predicted).frames():
        overlap = overlap * (overlap >= min_iou - np.finfo(float).eps)
        i, j = linear_sum_assignment(overlap, maximize=True)
        partner[a[i]] = np.where(overlap[i, j] > 0, b[j], -1)
    return partner


@dataclass(frozen=True)
class TrackingCounts:
    """Of one clip, in the library's own terms."""

    clear: dict[str, Any]
    identity: dict[str, Any]
    hota: dict[str, Any]

    @classmethod
    def of(cls, truth: Labels, predicted: Labels, min_iou: float = MIN_IOU) -> "TrackingCounts":
        frames = list(Overlaps.of(truth, predicted).frames())
        given = (
            [truth.person_id[a] for a, _, _ in frames],
            [predicted.person_id[b] for _, b, _ in frames],
            [overlap for _, _, overlap in frames],
        )
        return cls(
            clear.compute_clear_metrics(*given, min_iou),
            identity.compute_identity_metrics(*given, min_iou),
            hota.compute_hota_metrics(*given),
        )


def pooled(clips: Sequence[TrackingCounts]) -> dict[str, float]:
    counts = clear.aggregate_clear_metrics([clip.clear for clip in clips])
    return {
        "mota": counts["MOTA"],
        "idf1": identity.aggregate_identity_metrics([clip.identity for clip in clips])["IDF1"],
        "hota": hota.aggregate_hota_metrics([clip.hota for clip in clips])["HOTA"],
        "id_switches": counts["IDSW"],
        "recall": counts["CLR_Re"],
    }


def tracking_scores(truth: Labels, predicted: Labels) -> dict[str, float]:
    """Over all rows, accepted or not."""
    return pooled([TrackingCounts.of(truth, predicted)])
