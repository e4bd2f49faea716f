"""Implement 3DPW's pose protocol and EMDB's world protocol.

Both skip what a method misses, and the coverage says how much that is.
"""

from functools import cache
from pathlib import Path

import numpy as np

from dynacam.benchmark import metrics
from dynacam.benchmark.bodies import Bodies, gender_of, surface
from dynacam.benchmark.inputs import Case
from dynacam.benchmark.matching import match_tracks
from dynacam.benchmark.overlaps import same_frame
from dynacam.benchmark.points import body_family, cameras_of, comparable_joints
from dynacam.benchmark.results import ClipScore
from dynacam.pipeline import pickles
from dynacam.pipeline.body.model import load_body
from dynacam.pipeline.errors import InputError
from dynacam.pipeline.geometry import boxes
from dynacam.pipeline.geometry.alignment import distance, procrustes_error
from dynacam.pipeline.labels import Labels, groups
from dynacam.pipeline.skeleton import LIMBS, SOLES

REGRESSOR_FILE = "J_regressor_h36m.npy"
_LSP14 = [6, 5, 4, 1, 2, 3, 16, 15, 14, 11, 12, 13, 8, 10]
_MIN_IOU = 0.05
_CHUNK = 256
_EMDB_FPS, _STILL_M = 30, 0.01


@cache
def _regressor(folder: Path) -> np.ndarray:
    if not (file := folder / REGRESSOR_FILE).exists():
        raise InputError(f"the 3dpw protocol needs {REGRESSOR_FILE} beside your SMPL models, in {folder}")
    if (regressor := np.asarray(pickles.load(file), float)).shape != (17, 6890):
        raise InputError(f"{file} has shape {regressor.shape}, not (17, 6890)")
    return regressor


def _greedy(truth: Labels, predicted: Labels) -> tuple[np.ndarray, np.ndarray]:
    """Pair true and predicted rows greedily, starting with those whose limbs are nearest in the image."""
    a, b = same_frame(truth.frame, predicted.frame)
    true, found = truth["keypoints_2d"][a][:, LIMBS], predicted["keypoints_2d"][b][:, LIMBS]
    close = boxes.iou(boxes.tight_box(true), boxes.tight_box(found)) >= _MIN_IOU
    apart = np.ma.masked_invalid(distance(true, found)).mean(1).filled(np.inf)
    pairs: dict[int, int] = {}
    taken: set[int] = set()
    for k in np.flatnonzero(close)[np.argsort(apart[close], kind="stable")]:
        if a[k] not in pairs and b[k] not in taken:
            pairs[a[k]] = b[k]
            taken.add(b[k])
    return np.array(list(pairs), int), np.array(list(pairs.values()), int)


def three_dpw(case: Case, bodies: Bodies) -> ClipScore:
    """Compare gendered true meshes with neutral predicted ones, as TRACE does.

    Both are centred on the regressor's first point.
    """
    neutral, truth, out = bodies.needed("the 3dpw protocol"), case.truth.rows(case.truth.usable), ClipScore()
    regressor, predicted = _regressor(neutral.parent), case.predicted
    if not len(predicted):
        out.add("coverage", 0, count=len(truth))
        return out
    if {body_family(truth), body_family(predicted)} != {"smpl"}:
        raise InputError("the 3dpw protocol compares SMPL meshes; the default protocol scores other bodies' limbs")
    true_rows, rows = _greedy(truth, predicted)
    out.add("coverage", len(rows), count=len(truth))
    for person, own in groups(truth.person_id[true_rows]).items():
        models = load_body(neutral), load_body(bodies.needed("the 3dpw protocol", gender_of(truth, person)))
        for part in np.array_split(own, len(own) // _CHUNK + 1):
            meshes = []
            for body, labels in zip(models, (predicted.rows(rows[part]), truth.rows(true_rows[part])), strict=True):
                mesh = body.vertices(labels["pose"], labels["betas"], np.zeros((len(part), 3)), surface(body))
                mesh = mesh @ cameras_of(labels)[labels.frame, :3, :3].mT
                meshes.append(mesh - regressor[:1] @ mesh)
            joints = [regressor[_LSP14] @ mesh for mesh in meshes]
            out.add("mpjpe_mm", 1000 * distance(*joints).mean(1))
            out.add("pa_mpjpe_mm", 1000 * procrustes_error(*joints))
            out.add("pve_mm", 1000 * distance(*meshes).mean(1))
    return out


def emdb(case: Case, bodies: Bodies) -> ClipScore:
    """Score world joints, joining valid frames even across gaps. RTE follows joint 0, as GVHMR's does."""
    found, out = match_tracks(case.truth, case.predicted), ClipScore()
    out.add("coverage", found.partner >= 0)
    for rows in groups(found.truth.person_id).values():
        rows = rows[found.partner[rows] >= 0]
        rows = rows[np.argsort(found.truth.frame[rows])]
        if not len(rows):
            continue
        truth, predicted = found.truth.rows(rows), found.predicted.rows(found.partner[rows])
        if (joints := comparable_joints(truth, predicted)) is None:
            raise InputError("the emdb protocol needs joints in both files; import them with --smpl")
        true, points, out.stamps["joints"] = joints[0].astype(float), joints[1].astype(float), joints[3]
        first, aligned = metrics.world_joint_errors(points, true)
        out.add("w_mpjpe_mm", 1000 * first)
        out.add("wa_mpjpe_mm", 1000 * aligned)
        roots = (points[:, 0], true[:, 0]) if true.shape[1] == 24 else (predicted["root_world"], truth["root_world"])
        out.add("rte_percent", 100 * metrics.root_translation_error(*roots))
        out.add("jitter_10m_per_s3", metrics.jitter(points, _EMDB_FPS))
        if truth.keypoints_world is not None and predicted.keypoints_world is not None:
            soles, joined = (predicted.keypoints_world[:, SOLES], truth.keypoints_world[:, SOLES]), np.arange(len(rows))
            out.add("foot_sliding_mm_per_frame", 1000 * metrics.foot_sliding(*soles, joined, 0 * joined, _STILL_M))
    return out
