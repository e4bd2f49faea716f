"""Compose a scene from a seed: a camera, people with acts, and props."""

from dataclasses import dataclass, field, replace
from pathlib import Path

import cv2
import numpy as np

from dynacam.pipeline.body.model import Body
from dynacam.pipeline.errors import InputError
from dynacam.pipeline.geometry import rotations
from dynacam.pipeline.geometry.cameras import Camera, Equirect, Pinhole, focal_from_fov, intrinsics
from dynacam.pipeline.motion.sequence import UP
from dynacam.pipeline.synth import textures
from dynacam.pipeline.synth.casting import cast
from dynacam.pipeline.synth.floor_plan import FloorPlan
from dynacam.pipeline.synth.layouts import LAYOUTS
from dynacam.pipeline.synth.outfit import dress
from dynacam.pipeline.synth.scene import R_LEVEL_SCENE, Actor, Prop, Scene
from dynacam.pipeline.synth.situations import SITUATIONS
from dynacam.pipeline.synth.stage import Stage

TRAVELS = ("dolly", "orbit", "walking", "forward")
_SPECIAL_ACTS = ("glide", "platform", "jump", "sit", "lie")
_ORBIT_RAD_S, _MAX_TRAVEL_M = 0.2, 4.0
_STEP_HZ, _BOB_M = 1.8, 0.025
"""The cadence of a walking camera operator, and how far the camera bobs and sways."""


@dataclass(frozen=True)
class Material:
    """The user's motions and backdrops. Either list may be empty."""

    motions: list[Path] = field(default_factory=list)
    backdrops: list[Path] = field(default_factory=list)


def _backdrop(material: Material, rng: np.random.Generator) -> np.ndarray:
    if not material.backdrops:
        return textures.skyline(rng)
    path = material.backdrops[rng.integers(len(material.backdrops))]
    image = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_COLOR_RGB) if path.stat().st_size else None
    if image is None or abs(image.shape[1] / image.shape[0] - 2) > 0.04:
        raise InputError(f"{path} is not a 2:1 equirectangular picture")
    return np.roll(image, rng.integers(image.shape[1]), axis=1)


def _travel(
    how: str, time_s: np.ndarray, start: np.ndarray, target: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Return the positions (T, 3) of a camera that travels in one of the ways in TRAVELS."""
    side = rng.choice([-1, 1])
    if how == "orbit":
        return target + rotations.exp(np.outer(side * _ORBIT_RAD_S * time_s, UP)) @ (start - target)
    reach_m = min(rng.uniform(0.6, 1.0) * time_s[-1], _MAX_TRAVEL_M)
    sideways = np.array([side, 0, rng.uniform(-0.5, 0.5)])
    line = start + np.outer(
        time_s / time_s[-1], reach_m * rotations.unit(sideways[::-1] * side if how == "forward" else sideways)
    )
    step = 2 * np.pi * _STEP_HZ * time_s
    return line + (how != "dolly") * _BOB_M * np.column_stack([np.sin(step / 2), np.sin(step), 0 * step])


def _crowd(stage: Stage, name: str) -> None:
    """Fill a stage with walkers, one special act and perhaps a pillar."""
    layout, variant, time_s, body, rng = stage.layout, stage.variant, stage.time_s, stage.body, stage.rng
    floor_plan, actors, props = stage.floor_plan, stage.actors, stage.props
    acts = ["walk", _SPECIAL_ACTS[variant % len(_SPECIAL_ACTS)], "walk", "free", "walk"][: layout.people]
    for k, act in enumerate(acts):
        betas = stage.adult_shape()
        motion = cast(act, stage.captures, time_s, betas, body, rng)
        lift = UP * (rng.uniform(0.5, 1.1) if act == "platform" else 0)
        roomy = act in ("platform", "lie")
        motion = floor_plan.place(
            replace(motion, root_m=motion.root_m + lift), 1.1 if roomy else 0.3, name == "panorama" and k == 0
        )
        actors.append(Actor(act, motion, betas, dress(body, rng)))
        spot, colour = motion.root_m.mean(0) * [1, 0, 1], stage.colour()
        if act == "platform":
            props.append(Prop(spot, np.array([1.6, lift[1], 1.6]), colour))
        elif act == "sit":
            props.append(Prop(spot, np.array([0.4, motion.root_m[0, 1] - 0.1, 0.4]), colour))

    # A pillar that the first walker passes behind; for a travelling camera, also things that show parallax.
    walker = actors[0].motion.root_m[len(time_s) // 3] * [1, 0, 1]
    spots = [walker - 1.2 * rotations.unit(walker)] if layout.people > 1 and variant % 2 else []
    sizes = [np.array([rng.uniform(0.6, 0.9), 3.2, 0.25])] * len(spots)
    if layout.travels:
        spots += list(rng.uniform([-9, 0, 3], [9, 0, 16], (14, 3)))
        sizes += list(rng.uniform([0.3, 0.4, 0.3], [1.0, 2.5, 1.0], (14, 3)))
    for spot, size in zip(spots, sizes, strict=True):
        if floor_plan.is_free(spot):
            props.append(Prop(spot, size, rng.uniform(90, 200) + rng.uniform(-30, 30, 3), np.arctan2(spot[0], spot[2])))


def compose(
    name: str, variant: int, time_s: np.ndarray, material: Material, body: Body, rng: np.random.Generator
) -> Scene:
    """Compose a random scene in the layout `name`, which is a key of LAYOUTS.

    `variant` steps through the special acts, the occluders and the ways to travel.
    """
    layout = LAYOUTS[name]
    position = np.tile(UP * rng.uniform(*layout.camera_height_m), (len(time_s), 1))
    target = np.array([0, layout.aim_height_m, np.mean(layout.distance_m)])
    how = TRAVELS[variant % len(TRAVELS)]
    if layout.travels:
        position = _travel(how, time_s, position[0], target, rng)
    if layout.travels and how == "forward":
        target = target + (position - position[0]) * [1, 0, 1]
    camera: Camera = Equirect(layout.size)
    R = np.tile(rotations.from_angles(0, *rng.normal(0, 0.015, 2)) @ R_LEVEL_SCENE, (len(time_s), 1, 1))
    if layout.fov_deg is not None:
        camera = Pinhole(
            intrinsics(focal_from_fov(rng.uniform(*layout.fov_deg), layout.size[0]), layout.size), layout.size
        )
        R = rotations.look_along((target - position) @ R_LEVEL_SCENE, rng.normal(0, 0.015)) @ R_LEVEL_SCENE
    elif layout.travels:
        R = R @ rotations.exp(np.outer(rng.normal(0, _ORBIT_RAD_S) * time_s, UP))

    floor_plan = FloorPlan(layout, camera, R, position, rng)
    stage = Stage(layout, variant, time_s, camera, R[0], position[0], floor_plan, material.motions, body, rng)
    if name in SITUATIONS:
        SITUATIONS[name](stage)
    else:
        _crowd(stage, name)

    backdrop = _backdrop(material, rng)
    floor_colour = np.clip(backdrop[int(0.55 * len(backdrop)) : int(0.7 * len(backdrop))].mean((0, 1)), 60, 190)
    sun = rotations.unit(np.array([rng.uniform(-1, 1), rng.uniform(1.2, 2.2), rng.uniform(-1, 0.3)]))
    shutter_s = rng.uniform(0.2, 0.6) * min(time_s[1], 1 / 30)
    ground = textures.ground(floor_colour, rng)
    return Scene(time_s, camera, R, position, stage.actors, stage.props, backdrop, ground, sun, shutter_s)
