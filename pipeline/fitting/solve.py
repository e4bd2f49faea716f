"""The second stage of the fit: solve everyone's motion on one ground, then find the scale."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from dynacam.pipeline.body.model import Body
from dynacam.pipeline.cameras.shot_cameras import ShotCameras
from dynacam.pipeline.fitting import ground
from dynacam.pipeline.fitting.calibrate import Calibration
from dynacam.pipeline.fitting.lift_people import People
from dynacam.pipeline.fitting.settings import FitSettings
from dynacam.pipeline.fitting.solver.schedule import AT_OWN_STATURE, SCHEDULE, find_floors, sole_heights
from dynacam.pipeline.fitting.solver.state import TrackState, initial_state
from dynacam.pipeline.fitting.solver.step import gauss_newton_step
from dynacam.pipeline.fitting.threads import one_blas_thread
from dynacam.pipeline.progress import Progress, silent
from dynacam.pipeline.settings.fields import Hints

type ScaleSource = Literal["prior", "stature", "camera_height", "cameras"]


@dataclass(frozen=True)
class SolvedTrack:
    state: TrackState
    """The person's motion at the body model's mean stature."""
    scale: float
    """The factor, about the world's origin, that brings it to the person's own stature."""
    placed: bool
    """Whether the person's distance is as sure as the scene's scale: they stand on its ground, or they alone set it."""
    feet_seen: bool


@dataclass(frozen=True)
class World:
    """What the people showed of the scene."""

    up: np.ndarray
    camera_height_m: float | None
    """The camera's height above the ground, or None if no one stands."""
    scale_from: ScaleSource
    centre_m: np.ndarray
    """(T, 3): the camera's centre, at the scale of the people."""


@dataclass(frozen=True)
class Solution:
    tracks: list[SolvedTrack]
    """One for each of `People.tracks`, in the same order."""
    world: World | None
    """None if there are no tracks."""


def _scaled(
    states: list[TrackState], cameras: ShotCameras, calibration: Calibration, hints: Hints, body: Body
) -> Solution:
    """Scale the scene by the camera's height or the mean stature, and each person by where they meet the ground."""
    soles = [sole_heights(state) for state in states]
    ground_m = ground.shared_ground(soles)
    scale_from: ScaleSource
    if cameras.metric:
        scene_scale, scale_from = 1 / states[0].travel_factor, "cameras"
    elif hints.camera_height_m and ground_m and ground_m > ground.MIN_CAMERA_HEIGHT_M:
        scene_scale, scale_from = hints.camera_height_m / ground_m, "camera_height"
    else:
        scene_scale = (hints.stature_m or ground.MEAN_STATURE_M) / body.stature_basis[0]
        scale_from = "stature" if hints.stature_m else "prior"

    tracks = []
    for state, own in zip(states, soles, strict=True):
        floor_m, scale = state.floor_m, scene_scale
        if on_ground := ground.stands_on_ground(own, floor_m, ground_m):
            assert floor_m is not None and ground_m is not None
            scale *= ground.stature_scale(floor_m, own.distance_m, ground_m, calibration.up_spread_rad)
        tracks.append(SolvedTrack(state, scale, on_ground or (len(states) == 1 and own.feet_seen), own.feet_seen))
    centre_m = cameras.centre_m * states[0].travel_factor * scene_scale
    return Solution(
        tracks, World(states[0].up, None if ground_m is None else ground_m * scene_scale, scale_from, centre_m)
    )


def _at_own_stature(track: SolvedTrack, centre_m: np.ndarray) -> TrackState:
    """Give a person's state the camera's path as it is for someone of their size. They keep their place before it."""
    state, origin_m = track.state, centre_m / track.scale
    evidence = replace(state.evidence, origin_m=origin_m)
    return replace(state, evidence=evidence, root=origin_m + state.root_from_camera, travel_factor=1.0)


@one_blas_thread
def solve(people: People, hints: Hints, body: Body, settings: FitSettings, progress: Progress = silent) -> Solution:
    """Run the solver's schedule on all tracks together, and scale the result to metres."""
    calibration, cameras = people.calibration, people.cameras
    if calibration is None:
        return Solution(tracks=[], world=None)
    states = [initial_state(t.evidence, t.lifted, people.rig, calibration.up, settings) for t in people.tracks]
    for done, iteration in enumerate(SCHEDULE):
        progress("fit", done, len(SCHEDULE))
        states = gauss_newton_step(states, calibration, cameras.travel_spread, iteration.robust_scale, settings)
        if iteration.then is not None:
            states = iteration.then(states, settings)
    solution = _scaled(states, cameras, calibration, hints, body)
    if cameras.motion != "travelling" or solution.world is None:
        return solution

    # Scaling a person about a moving centre would make their feet slide, so they are solved again at their own size.
    centres_m = (solution.world.centre_m[people.seen.frame[track.rows]] for track in people.tracks)
    states = find_floors(list(map(_at_own_stature, solution.tracks, centres_m, strict=True)), settings)
    for iteration in AT_OWN_STATURE:
        states = gauss_newton_step(states, calibration, 0.0, iteration.robust_scale, settings)
    return replace(solution, tracks=[replace(t, state=s) for t, s in zip(solution.tracks, states, strict=True)])
