"""Match whole tracks to true people, one to one, by their boxes, as the default protocol does."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import linear_sum_assignment

from dynacam.benchmark.overlaps import Overlaps, same_frame
from dynacam.benchmark.points import boxes_of
from dynacam.pipeline.geometry import boxes
from dynacam.pipeline.labels import Labels, groups

MIN_OVERLAP = 0.3
"""A row shows a person from this IoU on. It is lenient because paths are scored here, not boxes."""


@dataclass(frozen=True)
class Matching:
    """This says which predicted row belongs to each true row."""

    truth: Labels
    """These are the true rows that are scored."""
    predicted: Labels
    """These are the predicted rows that count: none lies in an ignore region or an unlabelled frame."""
    partner: np.ndarray
    """Each true row has the index of its predicted row here, or −1."""
    false_tracks: int = 0
    false_rows: int = 0
    """This counts the false tracks' rows, except those on a missed person, whose frame is already charged."""
    by_boxes: bool = True


def _pairs(overlaps: Overlaps, weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Assign tracks to people one to one, so that the summed weight of their shared rows is greatest."""
    used = weight > 0
    people, a = np.unique(overlaps.truth.person_id[overlaps.true_row[used]], return_inverse=True)
    tracks, b = np.unique(overlaps.predicted.person_id[overlaps.row[used]], return_inverse=True)
    shared = np.zeros((len(people), len(tracks)))
    np.add.at(shared, (a, b), weight[used])
    i, j = linear_sum_assignment(shared, maximize=True)
    return people[i[shared[i, j] > 0]], tracks[j[shared[i, j] > 0]]


def _subjects_only(truth: Labels, predicted: Labels) -> Labels:
    """Keep the track that matches each person's first box. On a partly labelled set, others may be bystanders."""
    first = [rows[truth.frame[rows].argmin()] for rows in groups(truth.person_id).values()]
    overlaps = Overlaps.of(truth.rows(np.array(first, int)), predicted)
    return predicted.rows(
        np.isin(predicted.person_id, _pairs(overlaps, overlaps.iou * (overlaps.iou >= MIN_OVERLAP))[1])
    )


def _counted(truth: Labels, predicted: Labels, scored: np.ndarray) -> Labels:
    """Drop predicted rows that have an empty box, lie in an unlabelled frame, or belong to a rejected true row.

    A row belongs to a rejected row if it fits that row better than any scored one.
    """
    box = predicted["box_xyxy"]
    kept = np.nan_to_num(boxes.area(box)) > 0
    if truth.labelled is not None:
        kept &= truth.labelled[predicted.frame]
    if not scored.all():
        overlaps = Overlaps.of(truth, predicted)
        shared = boxes.intersection(truth["box_xyxy"][overlaps.true_row], box[overlaps.row])
        inside = overlaps.best(np.nan_to_num(shared / np.maximum(boxes.area(box)[overlaps.row], 1e-9)), ~scored) >= 0.5
        on_target, on_ignored = overlaps.best(overlaps.iou, scored), overlaps.best(overlaps.iou, ~scored)
        kept &= ~(inside & (on_target < MIN_OVERLAP)) & ~((on_ignored >= MIN_OVERLAP) & (on_ignored > on_target))
    return predicted.rows(kept)


def _by_identity(truth: Labels, predicted: Labels) -> Matching:
    """Match rows by person id, for files with nothing in 2D. Their identities must then be the truth's."""
    people, tracks = np.unique(truth.person_id), np.unique(predicted.person_id)
    if len(people) == len(tracks) == 1:
        predicted = predicted.with_arrays(person_id=np.full(len(predicted), people[0]))
    a, b = same_frame(truth.frame, predicted.frame)
    same, partner = truth.person_id[a] == predicted.person_id[b], np.full(len(truth), -1)
    partner[a[same]] = b[same]
    return Matching(truth, predicted, partner, by_boxes=False)


def match_tracks(truth: Labels, predicted: Labels) -> Matching:
    """Match predicted tracks to true people by summed box overlap, and count the false tracks."""
    scored = truth.usable & (True if truth.labelled is None else truth.labelled[truth.frame])
    true_box, box = boxes_of(truth), boxes_of(predicted)
    if true_box is None or box is None:
        return _by_identity(truth.rows(scored), predicted)
    if truth.image_size is not None:
        true_box, box = boxes.clipped(true_box, truth.size), boxes.clipped(box, truth.size)
    truth, predicted = truth.with_arrays(box_xyxy=true_box), predicted.with_arrays(box_xyxy=box)
    if truth.meta.get("partly_labelled"):
        predicted = _subjects_only(truth.rows(scored), predicted)
    truth, predicted = truth.rows(scored), _counted(truth, predicted, scored)

    overlaps = Overlaps.of(truth, predicted)
    a, b, shows = overlaps.true_row, overlaps.row, overlaps.iou >= MIN_OVERLAP
    people, tracks = _pairs(overlaps, overlaps.iou * shows)
    place, partner = np.searchsorted(people, truth.person_id[a]), np.full(len(truth), -1)
    if len(people):
        place = np.minimum(place, len(people) - 1)
        paired = shows & (people[place] == truth.person_id[a]) & (tracks[place] == predicted.person_id[b])
        partner[a[paired]] = b[paired]
    false = ~np.isin(predicted.person_id, tracks)
    excuses = shows & false[b] & (partner[a] < 0)
    excused = min(len(np.unique(a[excuses])), len(np.unique(b[excuses])))
    return Matching(truth, predicted, partner, len(np.unique(predicted.person_id[false])), int(false.sum()) - excused)
