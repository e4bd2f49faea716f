"""Compute MOTA, IDF1, HOTA and identity switches with the `trackers` library."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment
from trackers.eval import clear, hota, identity

from dynacam.benchmark.overlaps import Overlaps
from dynacam.pipeline.labels import Labels

MIN_IOU = 0.5
_FEW_PEOPLE = 12


def match(truth: Labels, predicted: Labels, min_iou: float = MIN_IOU) -> np.ndarray:
    """Return, for each true row, the predicted row that shows the same person in that frame, or −1."""
    partner = np.full(len(truth), -1)
    for a, b, overlap in Overlaps.of(truth, predicted).frames():
        overlap = overlap * (overlap >= min_iou - np.finfo(float).eps)
        i, j = linear_sum_assignment(overlap, maximize=True)
        partner[a[i]] = np.where(overlap[i, j] > 0, b[j], -1)
    return partner


@dataclass(frozen=True)
class TrackingCounts:
    """These are one clip's tracking counts, in the library's own format."""

    clear: dict[str, Any]
    identity: dict[str, Any]
    hota: dict[str, Any]

    @classmethod
    def of(cls, truth: Labels, predicted: Labels, min_iou: float = MIN_IOU) -> TrackingCounts:
        """Count one clip's matches for CLEAR, IDF1 and HOTA."""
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


def _side_by_side(clips: Sequence[tuple[Labels, Labels]]) -> list[Labels]:
    """Lay clips side by side as one wide clip, whose tracking counts are the sum of theirs."""
    reach = max(np.abs(np.nan_to_num(side["box_xyxy"])).max(initial=1) for clip in clips for side in clip)
    parts: tuple[list[np.ndarray], list[np.ndarray]] = [], []
    for k, clip in enumerate(clips):
        # CLEAR's memory passes over a frame in which a side is empty, so such frames go last.
        both = np.isin(np.arange(len(clip[0].time_s)), np.intersect1d(clip[0].frame, clip[1].frame))
        place = np.argsort(np.argsort(~both, kind="stable"))
        for own, side in zip(parts, clip, strict=True):
            person = np.unique(side.person_id, return_inverse=True)[1] * len(clips) + k
            box = side["box_xyxy"] + k * 2 ** np.ceil(np.log2(4.0 * reach)) * np.array([1.0, 0, 1, 0])
            own.append(np.column_stack([place[side.frame], person, box]))
    time_s = np.zeros(max(len(truth.time_s) for truth, _ in clips))
    tables = map(np.concatenate, parts)
    return [Labels(time_s, table[:, 0].astype(int), table[:, 1].astype(int), box_xyxy=table[:, 2:]) for table in tables]


def counted_together(clips: Sequence[tuple[Labels, Labels]]) -> list[TrackingCounts]:
    """Compute tracking counts for pairs of true and predicted labels.

    The library's time grows with the number of frames, so clips with few people share one call and one result.
    """
    few = [all(np.bincount(side.frame).max(initial=0) <= _FEW_PEOPLE for side in clip) for clip in clips]
    alone = [TrackingCounts.of(*clip) for clip, small in zip(clips, few, strict=True) if not small]
    if shared := list(compress(clips, few)):
        truth, predicted = _side_by_side(shared)
        alone.append(TrackingCounts.of(truth, predicted))
    return alone


def pooled(clips: Sequence[TrackingCounts]) -> dict[str, float]:
    """Pool clips' counts into MOTA, IDF1, HOTA, identity switches and recall."""
    counts = clear.aggregate_clear_metrics([clip.clear for clip in clips])
    return {
        "mota": counts["MOTA"],
        "idf1": identity.aggregate_identity_metrics([clip.identity for clip in clips])["IDF1"],
        "hota": hota.aggregate_hota_metrics([clip.hota for clip in clips])["HOTA"],
        "id_switches": counts["IDSW"],
        "recall": counts["CLR_Re"],
    }


def tracking_scores(truth: Labels, predicted: Labels) -> dict[str, float]:
    """Score the tracking of one clip over all its rows, accepted or not."""
    return pooled([TrackingCounts.of(truth, predicted)])
