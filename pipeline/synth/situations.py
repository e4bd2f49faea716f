"""Stage the small scenes that are hard to label. Each function fills the stage of the layout that it is named after."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from dynacam.pipeline.body.model import affine
from dynacam.pipeline.synth.furniture import POSTER_ASPECT, heading_of, portrait, seat, staircase
from dynacam.pipeline.synth.scene import Actor, Prop
from dynacam.pipeline.synth.stage import FACING_CAMERA, Stage

_CUT_SHARE = 0.42
"""In `waist_up`, the frame ends at this share of the subject's stature, just under the hips."""
_TURNS = np.radians([0, 50, -90, -25, 130])
"""How far from the camera a lone subject faces, in successive scenes."""
_CHILD_STATURES_M = ((1.05, 1.2), (1.25, 1.45))
_DISSOLVE_S = 0.6


def _put_facing(stage: Stage, actor: Actor, x_m: float, z_m: float, turn: float, frame: int = 0) -> Actor:
    """Add an actor who, in this frame, faces the camera but for `turn`."""
    return stage.put(actor, x_m, z_m, FACING_CAMERA + turn - heading_of(actor, frame))


def _put_alone(stage: Stage, act: str) -> Actor:
    x_m, z_m = stage.rng.uniform(-0.4, 0.4), stage.rng.uniform(*stage.layout.distance_m)
    return _put_facing(stage, stage.actor(act), x_m, z_m, _TURNS[stage.variant % len(_TURNS)], frame=-1)


def _waist_up(stage: Stage) -> None:
    """The frame cuts the subject at the hips. In every second scene it cuts the bystander's legs too."""
    subject, side, (width, height) = stage.actor("stand"), stage.rng.choice([-1, 1]), stage.camera.size
    _, down, ahead = stage.camera.rays(np.array([width / 2, height])) @ stage.R_camera_scene
    cut_m = _CUT_SHARE * stage.body.stature_basis @ affine(subject.betas)
    _put_facing(stage, subject, 0.3 * side, (cut_m - stage.position_m[1]) * ahead / down, stage.rng.normal(0, 0.3))
    far_m = stage.layout.distance_m[stage.variant % 2]
    _put_facing(stage, stage.actor("stand"), -0.27 * side * far_m, far_m, stage.rng.normal(0, 0.7))


def _counter(stage: Stage) -> None:
    """A counter hides the subject from the waist down. A bystander stands further back, beyond its end."""
    rng, (near_m, far_m) = stage.rng, stage.layout.distance_m
    side, z_m = rng.choice([-1, 1]), near_m + rng.uniform(0.6, 1.0)
    _put_facing(stage, stage.actor("stand"), 0.7 * side, z_m, rng.normal(0, 0.3))
    size_m = np.array([1.8, rng.uniform(1.0, 1.1), 0.45])
    stage.props.append(Prop(np.array([0.75 * side, 0, z_m - 0.75]), size_m, stage.colour()))
    _put_facing(stage, stage.actor("stand"), -side * rng.uniform(1.2, 2.0), far_m, rng.normal(0, 0.7))


def _poster(stage: Stage) -> None:
    """Someone walks along a wall, on which hangs a picture of a person at a half to nine tenths of life size."""
    rng, side = stage.rng, stage.rng.choice([-1, 1])
    z_m = rng.uniform(*stage.layout.distance_m)
    walker = stage.put(stage.actor("walk"), -0.4 * side, z_m, side * np.pi / 2)
    wall_m, height_m = walker.motion.root_m[:, 2].max() + 1.0, rng.uniform(1.0, 1.75)
    picture = portrait(stage.actor("stand_still"), stage.body, rng.uniform(170, 240, 3))
    centre_m = np.array([side * rng.uniform(1.2, 2.0), rng.uniform(0.6, 0.9), wall_m])
    stage.props.append(Prop(np.array([0, 0, wall_m + 0.12]), np.array([12, 3.2, 0.2]), stage.colour()))
    stage.props.append(Prop(centre_m, np.array([POSTER_ASPECT * height_m, height_m, 0.01]), np.zeros(3), 0, picture))


def _seated(stage: Stage) -> None:
    stage.props.append(seat(_put_alone(stage, "sit_still"), stage.colour()))


def _upright(stage: Stage) -> None:
    _put_alone(stage, "stand_still")


def _low_resolution(stage: Stage) -> None:
    for act in ("walk", "free"):
        stage.put_anywhere(stage.actor(act))


def _sitting_down(stage: Stage) -> None:
    stage.props.append(seat(_put_alone(stage, "sit_down"), stage.colour()))


def _stairs(stage: Stage) -> None:
    """Someone goes up stairs, or down them in every second scene. The flight rises sideways and away."""
    rng, down = stage.rng, stage.variant % 2
    uphill = rng.choice([-1, 1]) * rng.uniform(0.7, 1.5)
    actor = stage.actor("downstairs" if down else "upstairs")
    actor = stage.put(actor, 0, rng.uniform(*stage.layout.distance_m), uphill + np.pi * down)
    stage.props.extend(staircase(actor, stage.body, stage.colour()))


def _children(stage: Stage) -> None:
    """An adult and two children. Shrinking an adult's shape gives a child's large head and short legs."""
    stage.put_anywhere(stage.actor("walk"))
    for act, statures_m in zip(("walk", "free"), _CHILD_STATURES_M, strict=True):
        betas = stage.rng.normal(0, 0.4, 10)
        factor = stage.rng.uniform(*statures_m) / (stage.body.stature_basis @ affine(betas))
        stage.put_anywhere(stage.actor(act, stage.body.scaled(betas, factor)))


def _dissolve(stage: Stage) -> None:
    """One take fades into another, in which the same person stands on nearly the same spot and faces another way."""
    rng, time_s, first = stage.rng, stage.time_s, stage.actor("stand")
    second = replace(stage.actor("stand", first.betas), outfit=first.outfit)
    fade = np.clip(0.5 + (time_s - time_s[-1] / 2) / min(_DISSOLVE_S, time_s[-1] / 2), 0, 1)
    z_m, turn = rng.uniform(*stage.layout.distance_m), rng.choice([-1, 1]) * rng.uniform(1.4, np.pi)
    _put_facing(stage, replace(first, fade=1 - fade), 0, z_m, 0)
    _put_facing(stage, replace(second, fade=fade), rng.uniform(-0.3, 0.3), z_m + rng.uniform(-0.3, 0.3), turn)


SITUATIONS: dict[str, Callable[[Stage], None]] = {
    "waist_up": _waist_up,
    "counter": _counter,
    "poster": _poster,
    "seated": _seated,
    "upright": _upright,
    "low_resolution": _low_resolution,
    "sitting_down": _sitting_down,
    "stairs": _stairs,
    "children": _children,
    "dissolve": _dissolve,
}
