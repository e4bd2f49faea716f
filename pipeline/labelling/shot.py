"""Label one shot. A build and the method `dynacam` both come here."""

import numpy as np

from dynacam.pipeline.body.model import load_body
from dynacam.pipeline.cameras.shot_cameras import fixed_cameras
from dynacam.pipeline.fitting.judge import judge
from dynacam.pipeline.fitting.lift_people import lift_people
from dynacam.pipeline.fitting.settings import FitSettings
from dynacam.pipeline.fitting.solve import solve
from dynacam.pipeline.labelling.models import Models
from dynacam.pipeline.labelling.moving_camera import moving_cameras, steadied_under_moving_camera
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
) -> Labels:
    """Give everyone in a shot a body and a place in one world, with a verdict on each row.

    `given` holds the user's own detections or keypoints, which stand in for the models that would have made them.
    `bodies` holds another program's 3D bodies for the shot.
    """
    body, has_keypoints = load_body(models.smpl), given is not None and given.keypoints is not None
    settings = FitSettings.for_moving_camera() if shot.camera_moves else FitSettings()

    detections = run(detect_people, shot, given or models.detector)
    tracks = run(track_people, shot, detections)
    seen = run(observe_people, shot, detections, tracks, given if has_keypoints else models.pose)
    if shot.camera_moves:
        cameras = moving_cameras(shot, seen, hints, models, run)
    else:
        cameras = fixed_cameras(shot.survey, shot.shot, hints)
    with run.timing("fit"):
        people = lift_people(seen, cameras, body, "file" if has_keypoints else models.pose.family, settings, bodies)
        solution = solve(people, hints, body, settings, run.progress)
        labels = judge(people, solution, body, settings)

    if shot.camera_moves:
        labels = steadied_under_moving_camera(labels, body)
    return labels.with_arrays(source_frame=np.arange(shot.shot.start, shot.shot.stop))


def perceive(shot: ShotFootage, models: Models, run: StageRunner) -> Observations:
    """Run only the first three stages, for the recipes and methods that fit bodies in another way."""
    detections = run(detect_people, shot, models.detector)
    return run(observe_people, shot, detections, run(track_people, shot, detections), models.pose)
