"""Compute ATE and APE as the released DynaCam evaluator does, quirks included.

It fits scale, so this is not the paper's Traj.
"""

import numpy as np

from dynacam.benchmark import metrics
from dynacam.benchmark.bodies import Bodies
from dynacam.benchmark.inputs import Case
from dynacam.benchmark.points import cameras_of, released_points
from dynacam.benchmark.results import ClipScore
from dynacam.pipeline.geometry import rotations
from dynacam.pipeline.geometry.alignment import Similarity, distance, similarity
from dynacam.pipeline.labels import Labels, groups

MISSING_ATE, MISSING_APE = 2.0, 4.0
UNALIGNED = np.array(1.0), np.eye(3), np.zeros(3), np.zeros(3)


def is_degenerate(fit: Similarity) -> bool:
    """Tell whether the released evaluator's library would refuse to make this alignment."""
    return bool(fit.singular_values[1] <= np.finfo(float).eps)


def people_in_order(truth: Labels) -> list[np.ndarray]:
    """List each person's accepted rows: the clip's subjects first, then the rest in the file's order."""
    rows = np.flatnonzero(truth.usable & np.isfinite(truth["root_world"]).all(1))
    own = {person: rows[k][np.argsort(truth.frame[rows[k]])] for person, k in groups(truth.person_id[rows]).items()}
    order = dict.fromkeys([*truth.meta.get("subjects", ()), *truth.person_id[rows].tolist()])
    return [own[person] for person in order if person in own]


def _poses(labels: Labels, rows: np.ndarray, T: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    R = T[:3, :3] @ rotations.exp(labels["pose"][rows, 0].astype(float))
    return rotations.transform(T, labels["root_world"][rows].astype(float)), R


def score(case: Case, bodies: Bodies) -> ClipScore:
    """Score one clip as the released evaluator does.

    A rotating clip scores only its first person, against each frame's first prediction. Otherwise each person takes the
    prediction nearest in the image. A frame without predictions uses the latest one that has some.
    """
    truth, predicted, out = case.truth, case.predicted, ClipScore()
    rotating, people = truth.meta.get("kind") == "rotating", people_in_order(truth)
    if len(predicted):
        predicted = predicted.rows(np.isfinite(predicted["root_world"]).all(1))
    if predicted.meta.get("imported_from") == "glamr":
        if predicted.joints_world is not None:
            predicted = predicted.with_arrays(root_world=predicted.joints_world[:, 0])
        predicted = predicted.rows((predicted.person_id == 0) | (not rotating))
    if not len(predicted):
        for name, charge in (("ate_m", MISSING_ATE), ("ape", MISSING_APE), ("coverage", 0)):
            out.add(name, charge)
        return out

    by_frame = groups(predicted.frame)
    frames, points, true_points = np.array(list(by_frame)), released_points(predicted), released_points(truth)
    T_released_world = np.array(truth.meta.get("T_released_world", np.eye(4)))
    for rows in people[:1] if rotating else people:
        latest, chosen = frames[np.maximum(np.searchsorted(frames, truth.frame[rows], "right") - 1, 0)], []
        for row, frame in zip(rows, latest.tolist(), strict=True):
            candidates = by_frame[frame][:1] if rotating else by_frame[frame]
            apart = distance(points[candidates], true_points[row])[:, true_points[row, :, 0] > 0]
            chosen.append(candidates[(np.nansum(apart, 1) / np.maximum(np.isfinite(apart).sum(1), 1)).argmin()])
        true, R_true = _poses(truth, rows, cameras_of(truth)[truth.frame[rows[0]]] if rotating else T_released_world)
        path, R = _poses(predicted, np.array(chosen), np.eye(4))
        if rotating:
            true, path = true - true[0], path - path[0]
        fit = similarity(path, true)
        if is_degenerate(fit):
            fit = Similarity(*UNALIGNED)
        for name, value in zip(("ate_m", "ape"), metrics.ate_ape(path, R, true, R_true, fit), strict=True):
            out.add(name, value)
        out.add("coverage", np.mean(latest == truth.frame[rows]))
    return out
