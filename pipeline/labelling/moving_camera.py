"""What labelling does differently when the camera moves: find it from the background, and steady the depths."""

from dataclasses import dataclass

import numpy as np

from dynacam.pipeline.body.model import Body, load_body
from dynacam.pipeline.cameras.lens import given_camera
from dynacam.pipeline.cameras.shot_cameras import ShotCameras
from dynacam.pipeline.geometry.cameras import Pinhole
from dynacam.pipeline.labelling.models import Models
from dynacam.pipeline.labelling.per_frame import fit_each_frame
from dynacam.pipeline.labelling.steadying import steadied
from dynacam.pipeline.labels import Labels, groups
from dynacam.pipeline.odometry.bundle import odometry
from dynacam.pipeline.odometry.fixed_centre import fixed_centre_views
from dynacam.pipeline.odometry.points import Sightings, follow_points
from dynacam.pipeline.odometry.scale import scale_by_feet
from dynacam.pipeline.perception.observations import Observations
from dynacam.pipeline.settings.fields import Hints
from dynacam.pipeline.skeleton import SOLES
from dynacam.pipeline.stage import StageContext, StageRunner
from dynacam.pipeline.video.footage import ShotFootage

_POOR_FIT_COST = 2.0
"""Travel is tried if a camera with a fixed centre explains the background no better than this."""
_PARALLAX_GAIN = 0.5
"""The camera is taken to travel if that brings the cost below this share."""
_DEPTH_SMOOTHING_S = 0.3
"""The solver has the least to go on at a track's ends, which a light trend through the depths steadies."""
_LOW_CAMERA_M = 1.0
"""Under a lower camera, the ground says too little about distance."""
_FAR_BELOW = 1.3
"""Someone is below the ground if their feet are this many times as far below the camera as the ground is."""


@dataclass(frozen=True)
class Travel:
    """The path of a travelling camera."""

    R_camera_world: np.ndarray
    centre_m: np.ndarray
    cost: float
    """How badly it explains the background."""


def follow_background(shot: ShotFootage, seen: Observations, context: StageContext) -> Sightings:
    """Follow corners through the shot, outside everyone's boxes."""
    rows = groups(seen.frame)
    return follow_points(shot.frames(context), shot.survey.size, lambda frame: seen.box_xyxy[rows.get(frame, [])])


def solve_travel(points: Sightings, bodies: Labels, lens: Pinhole, models: Models, context: StageContext) -> Travel:
    """Solve a travelling camera from background points. `bodies`, in each frame's camera, give it its scale."""
    found = odometry(points, lens, bodies.time_s)
    scale = scale_by_feet(found, steadied(bodies, load_body(models.smpl)), lens)
    return Travel(found.R_camera_world, scale * found.centre, found.cost)


def moving_cameras(
    shot: ShotFootage, seen: Observations, hints: Hints, models: Models, run: StageRunner
) -> ShotCameras:
    """Find the cameras of flat video: turning or sliding about one centre, or else travelling.

    The lens in `hints` is that of the first frame.
    """
    lens = given_camera(shot.survey.size, False, hints)[0]
    assert isinstance(lens, Pinhole)
    points = run(follow_background, shot, seen)
    views = fixed_centre_views(points, lens, len(shot.time_s))
    if views.cost > _POOR_FIT_COST:
        travel = run(solve_travel, points, run(fit_each_frame, shot, seen, lens.K, models), lens, models)
        if travel.cost < _PARALLAX_GAIN * views.cost:
            return ShotCameras(lens, shot.time_s, lambda _: travel.R_camera_world, travel.centre_m, "given")
    centre_m = np.zeros((len(shot.time_s), 3))
    return ShotCameras(views.camera, shot.time_s, lambda _: views.R_camera_world, centre_m, "given")


def _out_of_the_ground(labels: Labels) -> Labels:
    """Bring nearer anyone who is far below the ground. They were seen too small, as when the picture cuts them off."""
    ground = labels.meta.get("ground") or {}
    if (ground.get("height_m") or 0) < _LOW_CAMERA_M:
        return labels
    centre, root = np.linalg.inv(labels["T_camera_world"])[labels.frame, :3, 3], labels["root_world"].copy()
    drop = -((labels["keypoints_world"][:, SOLES] - centre[:, None]) @ ground["up"]).min(1)
    share = drop / (ground["height_m"] + centre @ ground["up"])
    for rows in groups(labels.person_id).values():
        if np.isfinite(share[rows]).any() and (too_far := np.nanmedian(share[rows])) > _FAR_BELOW:
            root[rows] = centre[rows] + (root[rows] - centre[rows]) / too_far
    return labels.with_arrays(root_world=root)


def steadied_under_moving_camera(labels: Labels, body: Body) -> Labels:
    """Correct the depths of people who keep entering and leaving the picture."""
    return steadied(_out_of_the_ground(labels), body, _DEPTH_SMOOTHING_S, across_s=0.0, pose_s=0.0)
