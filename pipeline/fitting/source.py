"""Label one shot: from tracked keypoints to bodies that share a world."""

from dataclasses import dataclass, replace

import numpy as np
from threadpoolctl import threadpool_limits

from dynacam.pipeline.body.model import Body
from dynacam.pipeline.cameras.lens import zoomed
from dynacam.pipeline.cameras.shot_cameras import ShotCameras, fixed_cameras
from dynacam.pipeline.fitting import ground
from dynacam.pipeline.fitting.bias import rig_for
from dynacam.pipeline.fitting.calibrate import Calibration, calibrate, sample_rows
from dynacam.pipeline.fitting.evidence import Evidence, gather, overlaps, trusted
from dynacam.pipeline.fitting.identity import FIXED_VIEW, Absence, mend_identities
from dynacam.pipeline.fitting.lift import Lifted, lift
from dynacam.pipeline.fitting.pose_space import Rig
from dynacam.pipeline.fitting.quality import judge_rows
from dynacam.pipeline.fitting.refine import PRIOR_VELOCITY, TrackFit, step_all
from dynacam.pipeline.fitting.rows import Bodies, as_labels
from dynacam.pipeline.geometry import boxes, rotations
from dynacam.pipeline.geometry.cameras import Pinhole
from dynacam.pipeline.labels import Labels, groups
from dynacam.pipeline.perception.observations import Observations
from dynacam.pipeline.progress import Progress, silent
from dynacam.pipeline.settings.fields import Hints
from dynacam.pipeline.skeleton import ANKLES, SOLES, among_points
from dynacam.pipeline.video.survey import Shot, Survey

FOCAL_DETERMINED = 0.27
"""The people fix the focal length if they leave its logarithm less uncertain than this."""
MIN_SEEN_ROWS = 3
SCHEDULE = (
    *((3.0, ""), (3.0, "sides"), (1.5, ""), (1.5, "ground")),
    *((2.0, ""), (2.0, "sides"), (1.0, "feet"), (1.0, ""), (1.0, "feet"), (1.0, ""), (1.0, "")),
)
"""Each Gauss-Newton step's leniency, and what is decided anew after it."""


@dataclass(frozen=True)
class _Track:
    rows: np.ndarray
    evidence: Evidence
    lifted: Lifted


def _lift_all(seen: Observations, view: ShotCameras, rig: Rig) -> list[_Track]:
    """Each track from its first seen row to its last."""
    evidence, tracks = gather(seen, view.time_s, view.camera, view.R_camera_world, view.centre_m), []
    for rows in groups(seen.track).values():
        good = rows[evidence.confidence[rows].any(1)]
        if len(good) >= MIN_SEEN_ROWS:
            rows = np.arange(good[0], good[-1] + 1)
            tracks.append(_Track(rows, *lift(evidence.rows(rows), rig)))
    return tracks


def _calibrate(seen: Observations, tracks: list[_Track], view: ShotCameras, find_focal: bool) -> Calibration:
    rows = np.concatenate([track.rows for track in tracks])
    evidence = Evidence.joined([track.evidence for track in tracks])
    sample = sample_rows(seen.track[rows], evidence)
    evidence, chosen, R_camera_world = evidence.rows(sample), seen.rows(rows[sample]), view.R_camera_world

    def evidence_at(factor: float) -> Evidence:
        if factor == 1:
            return evidence
        return gather(chosen, view.time_s, zoomed(view.camera, factor), R_camera_world, view.centre_m).relabelled(
            evidence.order
        )

    lifted = Lifted.joined([track.lifted for track in tracks]).rows(sample)
    return calibrate(evidence_at, lifted, chosen.track, view.camera.period_px is not None, find_focal)


def _rough_roots(seen: Observations, tracks: list[_Track], view: ShotCameras) -> np.ndarray:
    """Along the middle of each box, at the distance of its body, or else of a standing adult."""
    rays = view.camera.at(seen.frame).rays(boxes.outline(seen.box_xyxy, 2)[:, [1, 5]]) @ view.R_camera_world[seen.frame]
    distance_m = ground.MEAN_STATURE_M / np.linalg.norm(rays[:, 0] - rays[:, 1], axis=1)
    for track in tracks:
        distance_m[track.rows] = np.linalg.norm(track.lifted.root_m, axis=1)
    return rotations.unit(rays.sum(1)) * distance_m[:, None] + view.centre_m[seen.frame]


def _footing(fit: TrackFit, rig: Rig) -> ground.Footing:
    height = (fit.points[:, among_points(SOLES)] @ fit.up - rig.sole_clearance_m).min(1)
    shown = (fit.evidence.confidence[:, among_points(ANKLES)] > 0.4).any(1) + 0.05 * fit.evidence.seen
    weight_s = np.gradient(fit.evidence.time_s) * shown * (0.3 + 0.7 * fit.contact.max(1))
    return ground.Footing(-height, weight_s, float(np.median(np.linalg.norm(fit.sight, axis=1))))


def _refine(
    tracks: list[_Track], rig: Rig, found: Calibration, gait_doubt: float, progress: Progress
) -> list[TrackFit]:
    """First each person alone, which shows where the ground is; then everyone on it."""
    fits = [TrackFit(track.evidence, track.lifted, rig, found.up, gait_doubt) for track in tracks]
    for done, (leniency, then) in enumerate(SCHEDULE):
        progress("fit", done, len(SCHEDULE))
        step_all(fits, found.up, found.up_spread_rad, leniency)
        if then == "ground":
            footings = [_footing(fit, rig) for fit in fits]
            ground_m = ground.shared_ground(footings)
            for fit, footing in zip(fits, footings, strict=True):
                fit.level_m = ground.own_level(footing, ground_m)
        for fit in fits:
            if then == "sides":
                fit.mend_sides()
            elif then == "feet":
                fit.hold_feet()
    return fits


def _scales(
    fits: list[TrackFit], rig: Rig, found: Calibration, hints: Hints, body: Body
) -> tuple[list[float], dict[str, object]]:
    """Fits are at the body's own mean stature. Gives each one's factor to metres, and how it was found."""
    footings = [_footing(fit, rig) for fit in fits]
    ground_m = ground.shared_ground(footings)
    scene = (hints.stature_m or ground.MEAN_STATURE_M) / body.stature_basis[0]
    origin = "stature" if hints.stature_m else "prior"
    if hints.camera_height_m and ground_m and ground_m > 0.2:
        scene, origin = hints.camera_height_m / ground_m, "camera_height"
    own = [
        ground.stature_scale(f.level_m, footing, ground_m, found.up_spread_rad)
        for f, footing in zip(fits, footings, strict=True)
    ]
    plane = {"up": fits[0].up.tolist(), "height_m": ground_m and ground_m * scene, "from": "people"}
    return [scene * factor for factor in own], {"scale_from": origin, "ground": plane}


# Its matrices are small, and further BLAS threads only wait for each other.
@threadpool_limits.wrap(limits=1, user_api="blas")
def label_under(
    seen: Observations,
    view: ShotCameras,
    hints: Hints,
    body: Body,
    pose_family: str,
    progress: Progress = silent,
    gait_doubt: float = PRIOR_VELOCITY,
    absence: Absence = FIXED_VIEW,
) -> Labels:
    """A focal length whose origin is "prior" is found from the people, if they show it."""
    camera, focal_from = view.camera, view.focal_from
    rig, seen = rig_for(body, pose_family), trusted(seen, camera.period_px)

    if tracks := _lift_all(seen, view, rig):
        found = _calibrate(seen, tracks, view, find_focal=focal_from == "prior")
        if focal_from == "prior" and found.focal_spread < FOCAL_DETERMINED:
            view, focal_from = replace(view, camera=zoomed(camera, found.focal_factor)), "people"
            tracks = _lift_all(seen, view, rig)
        seen = mend_identities(seen, view.time_s, _rough_roots(seen, tracks, view), found.up, camera, absence)
        tracks = _lift_all(seen, view, rig)

    bodies = Bodies.unknown(len(seen))
    meta: dict[str, object] = {"labels_from": "world", "body_model": body.name, "focal_from": focal_from}
    if tracks:
        found = _calibrate(seen, tracks, view, find_focal=False)
        fits = _refine(tracks, rig, found, gait_doubt, progress)
        scales, facts = _scales(fits, rig, found, hints, body)
        meta |= facts
        crowding = overlaps(seen, camera.period_px)[0]
        for track, fit, scale in zip(tracks, fits, scales, strict=True):
            root, points = fit.evidence.origin_m + scale * fit.sight, fit.in_view(fit.points)
            bodies.set(track.rows, rig, fit.R_root, fit.code, body.scaled(fit.betas, scale), root)
            verdict = judge_rows(fit.evidence, points, fit.lifted.points, crowding[track.rows], np.ptp(view.time_s))
            bodies.quality[track.rows], bodies.rejection[track.rows] = verdict

    frames, camera = len(view.time_s), view.camera
    filmed = Labels(
        time_s=view.time_s,
        frame=seen.frame,
        person_id=seen.track,
        image_size=np.array(camera.size),
        K=np.broadcast_to(camera.K, (frames, 3, 3)).copy() if isinstance(camera, Pinhole) else None,
        distortion=camera.distortion if isinstance(camera, Pinhole) else None,
        T_camera_world=rotations.rigid(view.R_camera_world, 0 - rotations.rotate(view.R_camera_world, view.centre_m)),
        meta=meta,
    )
    return as_labels(filmed, seen, bodies, body)


def label_source(
    seen: Observations,
    survey: Survey,
    shot: Shot,
    hints: Hints,
    body: Body,
    pose_family: str,
    progress: Progress = silent,
) -> Labels:
    labels = label_under(seen, fixed_cameras(survey, shot, hints), hints, body, pose_family, progress)
    return labels.with_arrays(source_frame=np.arange(shot.start, shot.stop))
