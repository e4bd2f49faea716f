"""The paper's recipe for one clip: a fit per frame, RANSAC-PnP, then the known camera into the world."""

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.special import expit

from dynacam.pipeline.body.model import Body
from dynacam.pipeline.fitting.bias import rig_for
from dynacam.pipeline.fitting.estimated_joints import estimated_joints
from dynacam.pipeline.fitting.evidence import gather
from dynacam.pipeline.fitting.ground import MEAN_STATURE_M
from dynacam.pipeline.fitting.per_frame import FITTERS, FrameFits
from dynacam.pipeline.fitting.pnp import ransac_translation
from dynacam.pipeline.fitting.quality import judge_rows
from dynacam.pipeline.fitting.rows import Bodies, as_labels
from dynacam.pipeline.fitting.signs import Sign, measure_signs, summed_penalty, worst_sign
from dynacam.pipeline.fitting.trust import overlaps, trusted
from dynacam.pipeline.geometry import boxes, rotations
from dynacam.pipeline.labels import Labels, groups
from dynacam.pipeline.perception.observations import Observations
from dynacam.pipeline.progress import Progress, silent

UNKNOWN_PERSON = 1_000_000
"""People whom only a clip shows are numbered from here."""
_MATCH_IOU = 0.4
"""A frame votes for a track being a person of the source if their boxes overlap by more than this."""
_SIGNS = (
    Sign("poor_fit", offset=0.01, usual=0.018, weight=0.45),
    Sign("weak_keypoints", offset=0.05, usual=0.15, weight=0.4),
    Sign("unusual_pose", offset=0.01, usual=0.037, weight=1.2),
    Sign("box_mismatch", offset=0.05, usual=0.03, weight=0.3),
    Sign("crowded", offset=0.1, usual=0.0, weight=0.75),
    Sign("fragment", offset=0.5, usual=0.0, weight=1.3),
)
"""This recipe states no errors, so its filter weighs the signs directly. They are blended from logistic regressions."""
_HALF_QUALITY_PENALTY, _QUALITY_SLOPE = 2.2, 2
"""The summed penalty at which a row scores one half, and the log odds that it loses per unit of penalty."""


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
    rig, seen = rig_for(body, pose_family), trusted(seen, known.camera)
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
        root_world = known.centre_m[seen.frame[posed]] + scale * rotations.rotate(R_world_view, root)
        bodies.set(posed, rig, R_world_view @ fits.R_view_root, fits.code, body.scaled(mean_shape, scale), root_world)
        points, crowding = points + root[:, None], overlaps(seen, None).crowding[posed]
        for rows in groups(seen.track[posed]).values():
            if len(rows) > 1:
                own, predicted = evidence.rows(rows), fits.predicted_points[rows]
                measures = measure_signs(own, points[rows], predicted, crowding[rows], np.ptp(known.time_s))
                quality = expit(_QUALITY_SLOPE * (_HALF_QUALITY_PENALTY - summed_penalty(_SIGNS, measures)))
                verdict = judge_rows(own, points[rows], quality, worst_sign(_SIGNS, measures))
                bodies.joint_estimated[posed[rows]] = estimated_joints(own)
                bodies.set_verdict(posed[rows], verdict)

    meta = {**known.meta, "labels_from": f"paper ({fitter})", "scale_from": "stature" if stature_m else "prior"}
    for key in ("fit_settings", "error_bound_90"):  # They describe the source's bodies, not these.
        meta.pop(key, None)
    filmed = known.with_arrays(**dict.fromkeys(known.arrays("N")), meta=meta)
    return as_labels(filmed.with_arrays(frame=seen.frame, person_id=_identities(seen, known)), seen, bodies, body)
