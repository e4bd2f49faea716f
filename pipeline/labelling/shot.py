"""Label one shot. A build and the method `dynacam` both come here."""

import numpy as np

from dynacam.pipeline.body.model import load_body
from dynacam.pipeline.cameras.given import GivenCameras
from dynacam.pipeline.cameras.shot_cameras import fixed_cameras
from dynacam.pipeline.fitting.bias import rig_for
from dynacam.pipeline.fitting.judge import judge
from dynacam.pipeline.fitting.lift_people import lift_people
from dynacam.pipeline.fitting.settings import FitSettings
from dynacam.pipeline.fitting.solve import solve
from dynacam.pipeline.labelling.models import Models
from dynacam.pipeline.labelling.moving_camera import follow_background, moving_cameras
from dynacam.pipeline.labels import Labels
from dynacam.pipeline.perception.external import External
from dynacam.pipeline.perception.given_bodies import GivenBodies
from dynacam.pipeline.perception.observations import Observations
from dynacam.pipeline.perception.perceive import detect_people, observe_people, track_people
from dynacam.pipeline.settings.fields import Hints
from dynacam.pipeline.stage import StageRunner
from dynacam.pipeline.video.footage import ShotFootage


def label_shot(
    shot: ShotFootage,
    hints: Hints,
    models: Models,
    run: StageRunner,
    given: External | None = None,
    bodies: GivenBodies | None = None,
    poses: GivenCameras | None = None,
) -> Labels:
    """Give everyone in a shot a body and a place in one world, with a verdict on each row.

    `given` holds the user's own detections or keypoints, which stand in for the models that would have made them.
    `bodies` holds another program's 3D bodies for the shot, and `poses` its cameras. Raises Rejected if a moving
    camera cannot be recovered.
    """
    body, has_keypoints = load_body(models.smpl), given is not None and given.keypoints is not None
    moves, pose_family = shot.shot.camera_moves or poses is not None, "file" if has_keypoints else models.pose.family
    settings = FitSettings.for_moving_camera() if moves else FitSettings()

    detections = run(detect_people, shot, given or models.detector)
    tracks = run(track_people, shot, detections)
    seen = run(observe_people, shot, detections, tracks, given if has_keypoints else models.pose)
    if moves:
        points = run(follow_background, shot, seen)
        with run.timing("cameras"):
            cameras = moving_cameras(shot, points, seen, rig_for(body, pose_family), hints, poses)
    else:
        cameras = fixed_cameras(shot.survey, shot.shot, hints)
    with run.timing("fit"):
        people = lift_people(seen, cameras, body, pose_family, settings, bodies)
        solution = solve(people, hints, body, settings, run.progress)
        labels = judge(people, solution, body, settings)
    return labels.with_arrays(source_frame=np.arange(shot.shot.start, shot.shot.stop))


def perceive(shot: ShotFootage, models: Models, run: StageRunner) -> Observations:
    """Run only the first three stages, for the recipes and methods that fit bodies in another way."""
    detections = run(detect_people, shot, models.detector)
    return run(observe_people, shot, detections, run(track_people, shot, detections), models.pose)
