"""Score tracks by their boxes, under other projects' rules."""

import numpy as np

from dynacam.benchmark.bodies import Bodies
from dynacam.benchmark.inputs import DISTRACTOR, Case
from dynacam.benchmark.points import boxes_of, released_points
from dynacam.benchmark.results import ClipScore
from dynacam.benchmark.tracking import MIN_IOU, TrackingCounts, match
from dynacam.pipeline.errors import InputError
from dynacam.pipeline.geometry import boxes
from dynacam.pipeline.labels import Labels, groups

_LENIENT_IOU = 0.01


def _boxed(labels: Labels) -> Labels:
    if (box := boxes_of(labels)) is None:
        raise InputError("this protocol scores boxes, and one of the files has nothing in 2D")
    return labels.with_arrays(box_xyxy=box).rows(np.isfinite(box).all(1))


def _scored(truth: Labels, predicted: Labels, min_iou: float = MIN_IOU) -> ClipScore:
    out = ClipScore(tracking=[counts := TrackingCounts.of(truth, predicted, min_iou)])
    out.add("coverage", counts.clear["CLR_TP"], count=len(truth))
    out.add("idf1", 2 * counts.identity["IDTP"], count=len(truth) + len(predicted))
    return out


def motchallenge(case: Case, bodies: Bodies) -> ClipScore:
    """Score a clip as MOTChallenge does, setting aside each box that matches a distractor.

    In DynaCam's own labels, every rejected row is a distractor.
    """
    truth, predicted = _boxed(case.truth), _boxed(case.predicted)
    distracts = ~truth.usable
    if truth.meta.get("open_ended"):
        distracts = truth["rejection"] == DISTRACTOR
    if distracts.any():
        predicted = predicted.rows(~np.isin(np.arange(len(predicted)), match(truth, predicted)[distracts]))
    return _scored(truth.rows(truth.usable), predicted)


def lenient(enlargement: tuple[float, float], case: Case, bodies: Bodies) -> ClipScore:
    """Score a clip as TRACE does, with boxes around the predicted joints scaled by `enlargement`.

    Almost any overlap counts, and HOTA is a mean over videos. Bystanders are false positives.
    """
    truth, predicted = _boxed(case.truth.rows(case.truth.usable)), case.predicted
    box = boxes.tight_box(released_points(predicted))
    if np.isfinite(box).any():
        half = boxes.extent(box) / 2 * enlargement
        predicted = predicted.with_arrays(box_xyxy=np.hstack([boxes.centre(box) - half, boxes.centre(box) + half]))
    out = _scored(truth, _boxed(predicted.rows(np.isin(predicted.frame, truth.frame))), _LENIENT_IOU)
    out.add("hota", out.tracking[0].hota["HOTA"])
    return out


def across_cuts(case: Case, bodies: Bodies) -> ClipScore:
    """Score sparse truth, counting only people on both sides of a cut and the boxes that match them.

    `cuts` in the truth's meta lists each new shot's first frame. Without it, any two labelled frames may span a cut.
    """
    truth, predicted = _boxed(case.truth.rows(case.truth.usable)), _boxed(case.predicted)
    cuts = truth.meta.get("cuts")
    shot = truth.frame if cuts is None else np.searchsorted(cuts, truth.frame, "right")
    crossing = [person for person, rows in groups(truth.person_id).items() if np.ptp(shot[rows])]
    counts, partner = np.isin(truth.person_id, crossing), match(truth, predicted)
    return _scored(truth.rows(counts), predicted.rows(partner[counts & (partner >= 0)]))
