"""The paper's recipe for one clip: a fit per frame, RANSAC-PnP, then the known camera into the world."""

import numpy as np
from scipy.optimize import linear_sum_assignment

from dynacam.pipeline.body.model import Body
from dynacam.pipeline.fitting.bias import rig_for
from dynacam.pipeline.fitting.evidence import gather, overlaps, trusted
from dynacam.pipeline.fitting.ground import MEAN_STATURE_M
from dynacam.pipeline.fitting.per_frame import FITTERS
from dynacam.pipeline.fitting.pnp import ransac_translation
from dynacam.pipeline.fitting.quality import judge_rows
from dynacam.pipeline.fitting.rows import Bodies, as_labels
from dynacam.pipeline.geometry import boxes, rotations
from dynacam.pipeline.labels import Labels, groups
from dynacam.pipeline.perception.observations import Observations
from dynacam.pipeline.progress import Progress, silent

UNKNOWN_PERSON = 1_000_000


def _identities(seen: Observations, known: Labels) -> np.ndarray:
    """The source's number for each row's track, so that a person keeps one number in every clip."""
    people, column = np.unique(known.person_id, return_inverse=True)
    votes, known_rows = np.zeros((seen.track.max(initial=-1) + 1, len(people))), groups(known.frame)
    for frame, rows in groups(seen.frame).items():
        others = known_rows.get(frame, np.zeros(0, int))
        votes[seen.track[rows, None], column[others]] += (
            boxes.iou(seen.box_xyxy[rows, None], known["box_xyxy"][others]) > 0.4
        )
    names = UNKNOWN_PERSON + np.arange(len(votes))
    for track, person in zip(*linear_sum_assignment(votes, maximize=True), strict=True):
        if votes[track, person]:
            names[track] = people[person]
    return names[seen.track]


def label_clip(
    seen: Observations,
    known: Labels,
    fitter: str,
    stature_m: float | None,
    body: Body,
    pose_family: str,
    progress: Progress = silent,
) -> Labels:
    """`known` gives the clip's cameras and the people's numbers; none of its bodies is used."""
    rig, seen = rig_for(body, pose_family), trusted(seen, None)
    evidence = gather(seen, known.time_s, known.camera, known["T_camera_world"][:, :3, :3])
    bodies, posed = Bodies.unknown(len(seen)), np.flatnonzero(evidence.seen)
    if len(posed):
        (fit, batch), evidence, parts = FITTERS[fitter], evidence.rows(posed), []
        for start in range(0, len(posed), batch):
            progress(fitter, start, len(posed))
            parts.append(fit(evidence.rows(np.arange(start, min(start + batch, len(posed)))), rig))
        R_view_root, code, guessed = map(np.concatenate, zip(*parts, strict=True))
        points = rig.pose(R_view_root, code, np.zeros(10))[2]
        root = ransac_translation(points, evidence.xy, evidence.confidence)[0]

        scale, R_world_view = (stature_m or MEAN_STATURE_M) / body.stature_basis[0], evidence.R_view_world.mT
        bodies.set(
            posed,
            rig,
            R_world_view @ R_view_root,
            code,
            body.scaled(np.zeros(10), scale),
            scale * rotations.rotate(R_world_view, root),
        )
        points, crowding = points + root[:, None], overlaps(seen, None)[0][posed]
        for rows in groups(seen.track[posed]).values():
            if len(rows) > 1:
                verdict = judge_rows(
                    evidence.rows(rows), points[rows], guessed[rows], crowding[rows], np.ptp(known.time_s)
                )
                bodies.quality[posed[rows]], bodies.rejection[posed[rows]] = verdict

    meta = {**known.meta, "labels_from": f"paper ({fitter})", "scale_from": "stature" if stature_m else "prior"}
    filmed = known.with_arrays(**dict.fromkeys(known.arrays("N")), meta=meta)
    return as_labels(filmed.with_arrays(frame=seen.frame, person_id=_identities(seen, known)), seen, bodies, body)
