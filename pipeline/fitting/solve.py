"""The second stage of the fit: solve everyone's motion on one ground, then find the scale."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from dynacam.pipeline.body.model import Body
from dynacam.pipeline.fitting import ground
from dynacam.pipeline.fitting.calibrate import Calibration
from dynacam.pipeline.fitting.lift_people import People
from dynacam.pipeline.fitting.settings import FitSettings
from dynacam.pipeline.fitting.solver.schedule import SCHEDULE, sole_heights
from dynacam.pipeline.fitting.solver.state import TrackState, initial_state
from dynacam.pipeline.fitting.solver.step import gauss_newton_step
from dynacam.pipeline.fitting.threads import one_blas_thread
from dynacam.pipeline.progress import Progress, silent
from dynacam.pipeline.settings.fields import Hints

type ScaleSource = Literal["prior", "stature", "camera_height"]


@dataclass(frozen=True)
class SolvedTrack:
    state: TrackState
    """The person's motion at the body model's mean stature."""
    scale: float
    """The factor, about the camera's centre, that brings it to the person's own stature."""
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


@dataclass(frozen=True)
class Solution:
    tracks: list[SolvedTrack]
    """One for each of `People.tracks`, in the same order."""
    world: World | None
    """None if there are no tracks."""


def _scaled(states: list[TrackState], calibration: Calibration, hints: Hints, body: Body) -> Solution:
    """Scale the scene by the camera's height or the mean stature, and each person by where they meet the ground."""
    soles = [sole_heights(state) for state in states]
    ground_m = ground.shared_ground(soles)
    scale_from: ScaleSource
    if hints.camera_height_m and ground_m and ground_m > ground.MIN_CAMERA_HEIGHT_M:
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
    return Solution(tracks, World(states[0].up, None if ground_m is None else ground_m * scene_scale, scale_from))


@one_blas_thread
def solve(people: People, hints: Hints, body: Body, settings: FitSettings, progress: Progress = silent) -> Solution:
    """Run the solver's schedule on all tracks together, and scale the result to metres."""
    calibration = people.calibration
    if calibration is None:
        return Solution(tracks=[], world=None)
    states = [initial_state(t.evidence, t.lifted, people.rig, calibration.up, settings) for t in people.tracks]
    for done, iteration in enumerate(SCHEDULE):
        progress("fit", done, len(SCHEDULE))
        states = gauss_newton_step(states, calibration, iteration.robust_scale, settings)
        if iteration.then is not None:
            states = iteration.then(states, settings)
    return _scaled(states, calibration, hints, body)
