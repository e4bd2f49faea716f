"""Label one shot by running the three stages of the fit in order."""

import numpy as np

from dynacam.pipeline.body.model import Body
from dynacam.pipeline.cameras.shot_cameras import ShotCameras, fixed_cameras
from dynacam.pipeline.fitting.judge import judge
from dynacam.pipeline.fitting.lift_people import lift_people
from dynacam.pipeline.fitting.settings import FitSettings
from dynacam.pipeline.fitting.solve import solve
from dynacam.pipeline.labels import Labels
from dynacam.pipeline.perception.observations import Observations
from dynacam.pipeline.progress import Progress, silent
from dynacam.pipeline.settings.fields import Hints
from dynacam.pipeline.video.survey import Shot, Survey


def label_under(
    seen: Observations,
    cameras: ShotCameras,
    hints: Hints,
    body: Body,
    pose_family: str,
    progress: Progress = silent,
    settings: FitSettings = FitSettings(),  # noqa: B008  (It is frozen.)
) -> Labels:
    """Label a shot whose cameras are given."""
    people = lift_people(seen, cameras, body, pose_family, settings)
    solution = solve(people, hints, body, settings, progress)
    return judge(people, solution, body, settings)


def label_source(
    seen: Observations,
    survey: Survey,
    shot: Shot,
    hints: Hints,
    body: Body,
    pose_family: str,
    progress: Progress = silent,
) -> Labels:
    """Label a shot whose camera stands still."""
    labels = label_under(seen, fixed_cameras(survey, shot, hints), hints, body, pose_family, progress)
    return labels.with_arrays(source_frame=np.arange(shot.start, shot.stop))
