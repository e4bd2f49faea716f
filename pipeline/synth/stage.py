"""A scene while it is being composed: its camera is set, and people and props are added."""

from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from dynacam.pipeline.body.model import Body
from dynacam.pipeline.geometry import rotations
from dynacam.pipeline.geometry.cameras import Camera
from dynacam.pipeline.motion.sequence import UP
from dynacam.pipeline.synth.casting import cast
from dynacam.pipeline.synth.floor_plan import FloorPlan
from dynacam.pipeline.synth.layouts import Layout
from dynacam.pipeline.synth.outfit import dress
from dynacam.pipeline.synth.scene import Actor, Prop

FACING_CAMERA = np.pi
"""The heading of someone who looks back along the scene's z."""


@dataclass(frozen=True)
class Stage:
    layout: Layout
    variant: int
    """A number that successive scenes of a layout step through."""
    time_s: np.ndarray
    camera: Camera
    R_camera_scene: np.ndarray
    position_m: np.ndarray
    """The camera's position. Like its rotation, it is that of the first frame."""
    floor_plan: FloorPlan
    captures: list[Path]
    body: Body
    rng: np.random.Generator
    actors: list[Actor] = field(default_factory=list)
    props: list[Prop] = field(default_factory=list)

    def adult_shape(self) -> np.ndarray:
        return self.body.with_stature(self.rng.normal(0, 0.8, 10), self.rng.normal(1.70, 0.08))

    def colour(self) -> np.ndarray:
        """Draw a muted RGB colour for a prop."""
        return self.rng.uniform(90, 200) + self.rng.uniform(-25, 25, 3)

    def actor(self, act: str, betas: np.ndarray | None = None) -> Actor:
        """Make an actor, an adult unless a shape is given, who is at the origin halfway through and travels along z."""
        betas = self.adult_shape() if betas is None else betas
        motion = cast(act, self.captures, self.time_s, betas, self.body, self.rng)
        return Actor(act, motion, betas, dress(self.body, self.rng))

    def put(self, actor: Actor, x_m: float, z_m: float, turn: float) -> Actor:
        """Turn an actor about the origin, move them to a spot and add them to the scene."""
        turned = actor.motion.turned(rotations.exp(UP * turn))
        self.actors.append(replace(actor, motion=replace(turned, root_m=turned.root_m + np.array([x_m, 0, z_m]))))
        return self.actors[-1]

    def put_anywhere(self, actor: Actor) -> None:
        """Add an actor to the scene, in view and clear of the others who were added in this way."""
        self.actors.append(replace(actor, motion=self.floor_plan.place(actor.motion, 0.3, across_seam=False)))
