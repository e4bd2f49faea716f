"""The third stage of the fit: score every row, and write the shot's labels."""

from dataclasses import replace

import numpy as np

from dynacam.pipeline.body.model import Body
from dynacam.pipeline.fitting.estimated_joints import estimated_joints
from dynacam.pipeline.fitting.expected_error import PATH, POSE, expectation, measure_solved
from dynacam.pipeline.fitting.lift_people import People
from dynacam.pipeline.fitting.quality import NOT_A_PERSON, judge_rows
from dynacam.pipeline.fitting.rows import Bodies, as_labels
from dynacam.pipeline.fitting.settings import FitSettings
from dynacam.pipeline.fitting.solve import Solution
from dynacam.pipeline.fitting.threads import one_blas_thread
from dynacam.pipeline.fitting.trust import overlaps
from dynacam.pipeline.fitting.wrists import FOREARM_JOINTS, WRIST_JOINTS, estimate_wrists
from dynacam.pipeline.geometry import rotations
from dynacam.pipeline.geometry.cameras import Pinhole
from dynacam.pipeline.labels import Labels
from dynacam.pipeline.perception.observations import Observations


def _judged_bodies(people: People, solution: Solution, body: Body, settings: FitSettings) -> Bodies:
    bodies, shot_s = Bodies.unknown(len(people.seen) + len(people.likenesses)), np.ptp(people.cameras.time_s)
    bodies.rejection[len(people.seen) :] = NOT_A_PERSON
    crowding = overlaps(people.seen, people.cameras.camera.period_px).crowding
    log_focal_spread = 0.0 if people.calibration is None else people.calibration.log_focal_spread
    for track, solved in zip(people.tracks, solution.tracks, strict=True):
        rows, state, evidence = track.rows, solved.state, solved.state.evidence
        root = solved.scale * state.root
        bodies.set(rows, people.rig, state.R_root, state.code, body.scaled(state.betas, solved.scale), root)
        bodies.contact[rows] = np.where(evidence.seen[:, None], state.contact, state.lifted.contact)
        bodies.joint_estimated[rows] = estimated_joints(evidence)
        R_forearm = people.rig.pose(state.R_root, state.code, state.betas).R_joints[:, FOREARM_JOINTS]
        wrists = estimate_wrists(R_forearm, people.seen.rows(rows), evidence, people.cameras)
        bodies.pose[rows[:, None], WRIST_JOINTS], bodies.joint_estimated[rows[:, None], WRIST_JOINTS] = wrists

        expected = expectation(
            solved,
            measure_solved(solved, crowding[rows], shot_s, settings),
            log_focal_spread,
            people.cameras.travel_spread,
        )
        bodies.pose_error_m[rows], bodies.position_error_m[rows] = expected.pose_error_m, expected.position_error_m
        bodies.set_verdict(rows, judge_rows(evidence, evidence.in_view(state.points), expected.quality, expected.doubt))
    return bodies


def _meta(people: People, solution: Solution, body: Body, settings: FitSettings) -> dict[str, object]:
    meta: dict[str, object] = {"labels_from": "world", "body_model": body.name, "focal_from": people.cameras.focal_from}
    meta["camera"] = {"motion": people.cameras.motion, "from": people.cameras.poses_from}
    if (world := solution.world) is not None:
        meta["scale_from"] = world.scale_from
        meta["ground"] = {"up": world.up.tolist(), "height_m": world.camera_height_m, "from": "people"}
    return meta | {
        "error_bound_90": {"pose": POSE.bound, "position": PATH.bound},
        "fit_settings": settings.record(),
    }


@one_blas_thread
def judge(people: People, solution: Solution, body: Body, settings: FitSettings) -> Labels:
    """Give the shot's labels, with a quality and a verdict for each row. They record `settings`."""
    cameras, camera, R_camera_world = people.cameras, people.cameras.camera, people.cameras.R_camera_world
    likenesses = replace(people.likenesses, track=people.likenesses.track + people.seen.track.max(initial=-1) + 1)
    seen = Observations.joined([people.seen, likenesses])
    centre_m = cameras.centre_m if solution.world is None else solution.world.centre_m
    filmed = Labels(
        time_s=cameras.time_s,
        frame=seen.frame,
        person_id=seen.track,
        image_size=np.array(camera.size),
        K=np.broadcast_to(camera.K, (len(cameras.time_s), 3, 3)).copy() if isinstance(camera, Pinhole) else None,
        distortion=camera.distortion if isinstance(camera, Pinhole) else None,
        # Subtracting from 0 keeps a fixed camera's translation at 0.0, where negating would give −0.0.
        T_camera_world=rotations.rigid(R_camera_world, 0 - rotations.rotate(R_camera_world, centre_m)),
        meta=_meta(people, solution, body, settings),
    )
    return as_labels(filmed, seen, _judged_bodies(people, solution, body, settings), body)
