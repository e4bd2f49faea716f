"""Find a moving camera from the background, and choose its kind and its scale with the people's help."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dynacam.pipeline.cameras.given import GivenCameras
from dynacam.pipeline.cameras.lens import given_camera
from dynacam.pipeline.cameras.shot_cameras import ShotCameras
from dynacam.pipeline.errors import Rejected
from dynacam.pipeline.fitting.gait import Scale
from dynacam.pipeline.fitting.ground import STATURE_SPREAD
from dynacam.pipeline.fitting.lift_people import LiftedTrack, lift_tracks
from dynacam.pipeline.fitting.likenesses import sort_figures
from dynacam.pipeline.fitting.pose_space import Rig
from dynacam.pipeline.fitting.threads import one_blas_thread
from dynacam.pipeline.fitting.trust import trusted
from dynacam.pipeline.geometry.cameras import Camera, Pinhole
from dynacam.pipeline.labelling.travel_scale import MAX_SLOPE_DEG, Travel, at_one_scale, measure_travel, stances_under
from dynacam.pipeline.labels import groups
from dynacam.pipeline.odometry import models
from dynacam.pipeline.odometry.estimate import CameraEstimate
from dynacam.pipeline.odometry.fixed_centre import turning_views
from dynacam.pipeline.odometry.focal import MAX_LOG_FOCAL_SPREAD
from dynacam.pipeline.odometry.points import Sightings, follow_points
from dynacam.pipeline.perception.observations import Observations
from dynacam.pipeline.settings.fields import Hints
from dynacam.pipeline.stage import StageContext
from dynacam.pipeline.video.footage import ShotFootage

MIN_FOLLOWED = 10
"""Each frame's camera needs this many points of the background that agree with it."""
MAX_COST = 3.2
"""Cameras with a greater cost do not explain the background: a typical point is missed by five times its noise."""
MAX_SWAY_M = 0.12
"""A camera that stays this near to its mean place is taken to turn on the spot."""
MAX_TRAVEL_SPREAD = 0.3
"""A shot is rejected if the scale of its camera's path is more uncertain than this share."""
_MIN_ZOOM = 1.03
"""A zoom by more than this factor may be travel."""
_FEET_GAIN, _FEET_GAIN_PER_STANCE = 3.0, 0.1
"""People's feet show travel if it lowers their misfit by the first, and by the second for each stance."""
_MIN_STANCES = 5
"""Fewer stances could not show travel, so they are no evidence against it."""
_OVERHANG_DEG = 95
"""If the surface at people's feet is steeper than this, there is parallax, but near and far are exchanged."""
_FAINT_PARALLAX_COST = 2.0
"""A camera on the spot with a lower cost misses a typical point by under a pixel. The tracker's drift can do that."""
_METRIC_SIGMAS = 3
"""Given cameras are taken to be in metres unless the people contradict that by this many standard deviations."""


def follow_background(shot: ShotFootage, seen: Observations, context: StageContext) -> Sightings:
    """Follow corners through the shot, outside everyone's boxes."""
    rows, camera = groups(seen.frame), given_camera(shot.survey.size, shot.survey.panoramic, Hints())[0]
    return follow_points(shot.frames(context), camera, lambda frame: seen.box_xyxy[rows.get(frame, [])])


def _zooms(found: CameraEstimate) -> bool:
    return isinstance(found.camera, Pinhole) and bool(np.ptp(np.log(found.camera.K[..., 0, 0])) > np.log(_MIN_ZOOM))


def _only_sways(found: CameraEstimate, scale: Scale) -> bool:
    sway = np.linalg.norm(found.centre - found.centre.mean(0), axis=1).max()
    return bool(sway * (abs(scale.value) + scale.sigma) < MAX_SWAY_M)


class _Shot:
    """A shot's tracked points and people, under any estimate of its camera."""

    def __init__(self, shot: ShotFootage, points: Sightings, seen: Observations, rig: Rig, hints: Hints) -> None:
        self.lens, self.focal_from = given_camera(shot.survey.size, shot.survey.panoramic, hints)
        people = sort_figures(seen, shot.time_s, self.lens.period_px, camera_moves=True).people
        self.time_s, self.points, self.seen, self._rig = shot.time_s, points, trusted(people, self.lens), rig

    def turning(self, found: CameraEstimate) -> ShotCameras:
        """Give an estimate's lens and rotations, without its travel."""

        def rotations_under(lens: Camera) -> np.ndarray:
            return (
                found if lens is found.camera else turning_views(self.points, lens, len(self.time_s))
            ).R_camera_world

        from_motion = self.focal_from == "prior" and found.log_focal_spread < MAX_LOG_FOCAL_SPREAD
        focal_from, at_rest = "motion" if from_motion else self.focal_from, np.zeros_like(found.centre)
        cameras = ShotCameras(found.camera, self.time_s, rotations_under, at_rest, focal_from, "turning")
        return replace(cameras, log_focal_spread=found.log_focal_spread)

    def travelling(self, found: CameraEstimate, scale: Scale) -> ShotCameras:
        if not scale.sigma < MAX_TRAVEL_SPREAD * scale.value:
            raise Rejected("the camera travels, but neither the ground at people's feet nor their gait shows how far")
        travel = {"centre_m": scale.value * found.centre, "travel_spread": scale.sigma / scale.value}
        return replace(self.turning(found), motion="travelling", **travel)

    def scaled(self, found: CameraEstimate, scale: Scale) -> ShotCameras:
        """Give a camera that travels at this scale, or that only turns if it then merely sways."""
        return self.turning(found) if _only_sways(found, scale) else self.travelling(found, scale)

    def tracks(self, found: CameraEstimate) -> list[LiftedTrack]:
        return lift_tracks(self.seen, self.turning(found), self._rig)

    def fault(self, found: CameraEstimate) -> str | None:
        """Say why an estimate does not explain the background, if it does not."""
        if len(lost := np.flatnonzero(found.agreement.followed < MIN_FOLLOWED)):
            at_s = self.time_s[lost[0] + 1]
            return f"the camera moves, and is lost at {at_s:.2f} s, where too little of the background is clear"
        if not found.cost < MAX_COST:
            return "the camera moves, but no camera explains the background; give its lens, or its cameras"
        return None


class _Travelling(NamedTuple):
    found: CameraEstimate
    tracks: list[LiftedTrack]
    travel: Travel


def _travelling(shot: _Shot, lens: Camera, find_focal: bool, over_ground: bool = True) -> _Travelling | None:
    """Fit a travelling camera, and ask the people about it. Gives None if there is no one to ask."""
    found = models.travelling(shot.points, lens, shot.time_s, find_focal, over_ground)
    tracks = shot.tracks(found)
    return _Travelling(found, tracks, measure_travel(tracks, shot.seen.frame, found)) if tracks else None


def _best_travel(shot: _Shot) -> _Travelling | None:
    """Fit a travelling camera over a ground. If that gives a fault or no ground, an even start may fit better."""
    first = _travelling(shot, shot.lens, shot.focal_from == "prior")
    if first is None or not (shot.fault(first.found) or first.travel.slope_deg > MAX_SLOPE_DEG):
        return first
    other = _travelling(shot, shot.lens, shot.focal_from == "prior", over_ground=False)
    return min(first, other or first, key=lambda each: (bool(shot.fault(each.found)), each.found.cost))


def _is_believed(shot: _Shot, rich: _Travelling, simple: CameraEstimate) -> bool:
    """Say whether the camera travels, and does not stay on the spot as in `simple`.

    The background alone cannot say. Before a distant one, going forward looks like zooming, and waves, branches or a
    rolling shutter can pass for parallax. So planted feet must move under the simple camera, or the ground show it.
    """
    is_needless = simple.cost < _FAINT_PARALLAX_COST and _only_sways(rich.found, rich.travel.scale)
    if is_needless or models.is_better(simple, rich.found):
        return False
    on_the_spot = stances_under(shot.tracks(simple), shot.seen.frame, simple)
    gain = on_the_spot.misfit(0) - stances_under(rich.tracks, shot.seen.frame, rich.found).misfit(
        rich.travel.scale.value
    )
    if gain > max(_FEET_GAIN, _FEET_GAIN_PER_STANCE * on_the_spot.weight.sum()):
        return True
    if np.isnan(rich.travel.slope_deg):
        feet_vouch_for_simple = on_the_spot.weight.sum() >= _MIN_STANCES and not shot.fault(simple)
        return models.is_better(rich.found, simple) and not feet_vouch_for_simple
    return models.is_better(rich.found, simple) and rich.travel.slope_deg < MAX_SLOPE_DEG


def _may_travel(shot: _Shot, simple: CameraEstimate) -> bool:
    """Say whether a full search for a travelling camera is worth its time. Faint parallax gets a quick one first."""
    if _zooms(simple) or simple.cost > _FAINT_PARALLAX_COST:
        return True
    quick = _travelling(shot, simple.camera.at(0), find_focal=False) if simple.cost > models.EXPLAINED_COST else None
    return quick is not None and _is_believed(shot, quick, simple)


def _estimated(shot: _Shot) -> ShotCameras:
    """Take the simplest camera that explains the background and the people's feet."""
    simple = models.about_one_centre(shot.points, shot.lens, len(shot.time_s), shot.focal_from == "prior")
    rich = _best_travel(shot) if _may_travel(shot, simple) else None
    if rich is not None and _is_believed(shot, rich, simple):
        if fault := shot.fault(rich.found):
            raise Rejected(fault)
        found = at_one_scale(rich.tracks, shot.seen.frame, rich.found, shot.time_s, rich.travel.scale.value)
        return shot.scaled(found, measure_travel(rich.tracks, shot.seen.frame, found).scale)
    has_parallax = rich is not None and simple.cost > _FAINT_PARALLAX_COST and models.is_better(rich.found, simple)
    if rich is not None and has_parallax and rich.travel.slope_deg > _OVERHANG_DEG:
        raise Rejected("the camera travels, but its path cannot be recovered; give its lens, or its cameras")
    if fault := shot.fault(simple):
        raise Rejected(fault)
    return shot.turning(simple)


def _given(shot: _Shot, poses: GivenCameras) -> ShotCameras:
    """Take a file's cameras, unless the picture contradicts them. Their scale comes from the people if it must."""
    if poses.lens is not None and shot.focal_from == "prior":
        shot.lens, shot.focal_from = poses.lens, "given"

    def under(lens: Camera) -> CameraEstimate:
        return models.under_poses(shot.points, lens, shot.time_s, poses.T_world_camera)

    found = models.with_lens(under, shot.lens, shot.focal_from == "prior")
    if not found.cost < MAX_COST:
        raise Rejected("the cameras file does not fit the picture; its poses must be camera to world, with y down")
    if not found.centre.any() or not (tracks := shot.tracks(found)):
        return shot.turning(found)
    scale = measure_travel(tracks, shot.seen.frame, found).scale
    if poses.may_be_metric and abs(scale.value - 1) < _METRIC_SIGMAS * np.hypot(scale.sigma, STATURE_SPREAD):
        return replace(shot.travelling(found, Scale(1.0, STATURE_SPREAD)), metric=True)
    return shot.scaled(found, scale)


@one_blas_thread
def moving_cameras(
    footage: ShotFootage, points: Sightings, seen: Observations, rig: Rig, hints: Hints, poses: GivenCameras | None
) -> ShotCameras:
    """Give a moving shot's cameras, or raise Rejected. The lens in `hints` is that of the first frame."""
    shot = _Shot(footage, points, seen, rig, hints)
    return _estimated(shot) if poses is None else replace(_given(shot, poses.at(footage.time_s)), poses_from="given")
