"""The paper's recipe for one clip: a fit per frame, RANSAC-PnP, then the known camera into the world."""

import numpy as np
from scipy.optimize import linear_sum_assignment

from dynacam.pipeline.body.model import Body
from dynacam.pipeline.fitting.bias import rig_for
from dynacam.pipeline.fitting.evidence import gather
from dynacam.pipeline.fitting.ground import MEAN_STATURE_M
from dynacam.pipeline.fitting.per_frame import FITTERS, FrameFits
from dynacam.pipeline.fitting.pnp import ransac_translation
from dynacam.pipeline.fitting.quality import judge_rows
from dynacam.pipeline.fitting.rows import Bodies, as_labels
from dynacam.pipeline.fitting.trust import overlaps, trusted
from dynacam.pipeline.geometry import boxes, rotations
from dynacam.pipeline.labels import Labels, groups
from dynacam.pipeline.perception.observations import Observations
from dynacam.pipeline.progress import Progress, silent

UNKNOWN_PERSON = 1_000_000
"""People whom only a clip shows are numbered from here."""
_MATCH_IOU = 0.4
"""A frame votes for a track being a person of the source if their boxes overlap by more than this."""


def _identities(seen: Observations, known: Labels) -> np.ndarray:
    """Give the source's number for each row's track, so that a person keeps one number in every clip."""
    people, column = np.unique(known.person_id, return_inverse=True)
    votes, known_rows = np.zeros((seen.track.max(initial=-1) + 1, len(people))), groups(known.frame)
    for frame, rows in groups(seen.frame).items():
        others = known_rows.get(frame, np.zeros(0, int))
        votes[seen.track[rows, None], column[others]] += (
            boxes.iou(seen.box_xyxy[rows, None], known["box_xyxy"][others]) > _MATCH_IOU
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
    """Label a clip frame by frame. `known` gives its cameras and the people's numbers, but none of its bodies."""
    rig, seen = rig_for(body, pose_family), trusted(seen, None)
    evidence = gather(seen, known.time_s, known.camera, known["T_camera_world"][:, :3, :3])
    bodies, posed = Bodies.unknown(len(seen)), np.flatnonzero(evidence.seen)
    if len(posed):
        method, evidence, parts = FITTERS[fitter], evidence.rows(posed), []
        for start in range(0, len(posed), method.batch_rows):
            progress(fitter, start, len(posed))
            parts.append(method.fit(evidence.rows(np.arange(start, min(start + method.batch_rows, len(posed)))), rig))
        fits, mean_shape = FrameFits.joined(parts), rig.usual_shape
        points = rig.pose(fits.R_view_root, fits.code, mean_shape).points
        root = ransac_translation(points, evidence.xy, evidence.confidence).root_m

        scale, R_world_view = (stature_m or MEAN_STATURE_M) / body.stature_basis[0], evidence.R_view_world.mT
        root_world = scale * rotations.rotate(R_world_view, root)
        bodies.set(posed, rig, R_world_view @ fits.R_view_root, fits.code, body.scaled(mean_shape, scale), root_world)
        points, crowding = points + root[:, None], overlaps(seen, None).crowding[posed]
        for rows in groups(seen.track[posed]).values():
            if len(rows) > 1:
                predicted, shot_s = fits.predicted_points[rows], np.ptp(known.time_s)
                verdict = judge_rows(evidence.rows(rows), points[rows], predicted, crowding[rows], shot_s)
                bodies.set_verdict(posed[rows], verdict)

    meta = {**known.meta, "labels_from": f"paper ({fitter})", "scale_from": "stature" if stature_m else "prior"}
    meta.pop("fit_settings", None)  # They describe the source's bodies, not these.
    filmed = known.with_arrays(**dict.fromkeys(known.arrays("N")), meta=meta)
    return as_labels(filmed.with_arrays(frame=seen.frame, person_id=_identities(seen, known)), seen, bodies, body)
