"""Build the props that a person needs: a seat under their hips, steps under their feet, or a poster of them."""

from dataclasses import replace

import numpy as np
from scipy.ndimage import find_objects, label

from dynacam.pipeline.body.model import Body, affine
from dynacam.pipeline.geometry import rotations
from dynacam.pipeline.geometry.cameras import Pinhole, intrinsics
from dynacam.pipeline.motion.sequence import UP, contacts, sole_clearance_m
from dynacam.pipeline.skeleton import SOLES
from dynacam.pipeline.synth.raycast import Renderer
from dynacam.pipeline.synth.scene import R_LEVEL_SCENE, Actor, Prop, Scene

_SEAT_SIDE_M, _HIPS_ABOVE_SEAT_M, _SEAT_BEHIND_HIPS_M = 0.42, 0.1, 0.04
_MIN_RISE_M, _STAIR_WIDTH_M, _LANDING_M = 0.08, 1.3, 0.7
_TOE_ROOM_M = 0.04
POSTER_ASPECT = 0.5
"""A poster's width over its height."""
_POSTER_PX, _POSTER_FILL, _STUDIO_DISTANCE_M = 512, 0.88, 4.0
"""A poster's height, the share of it that its person fills, and the distance from which they are photographed."""


def heading_of(actor: Actor, frame: int) -> float:
    """Give the angle about the vertical from the scene's z to where an actor's hips face."""
    left = rotations.exp(actor.motion.pose[frame, 0])[:, 0]
    return float(np.arctan2(-left[2], left[0]))


def seat(actor: Actor, colour: np.ndarray) -> Prop:
    """Make a block under the hips of someone who is seated in the last frame."""
    hips_m, heading = actor.motion.root_m[-1], heading_of(actor, -1)
    centre_m = hips_m * [1, 0, 1] - _SEAT_BEHIND_HIPS_M * np.array([np.sin(heading), 0, np.cos(heading)])
    return Prop(centre_m, np.array([_SEAT_SIDE_M, hips_m[1] - _HIPS_ABOVE_SEAT_M, _SEAT_SIDE_M]), colour, heading)


def footholds_m(actor: Actor, body: Body) -> np.ndarray:
    """Find where the feet rest, as (N, 2, 3): each foothold's toe and heel, both at the height of its surface."""
    motion = actor.motion
    keypoints = body.keypoints(motion.pose, np.tile(actor.betas, (len(motion.pose), 1)), motion.root_m)
    soles = (keypoints[:, SOLES] - np.outer(sole_clearance_m(body), UP)).reshape(-1, 2, 2, 3)
    soles[..., 1] = soles[..., 1].min(-1, keepdims=True)
    planted = contacts(keypoints, motion.time_s).reshape(-1, 2, 2).all(-1)
    rests = [soles[span, foot] for foot in (0, 1) for (span,) in find_objects(label(planted[:, foot])[0])]
    return np.reshape([np.median(rest, 0) for rest in rests], (-1, 2, 3))


def staircase(actor: Actor, body: Body, colour: np.ndarray) -> list[Prop]:
    """Make a block for each level that the feet rest on. It begins just beyond the footholds of the level below."""
    path_m, holds = actor.motion.root_m, footholds_m(actor, body)
    low, high = sorted(path_m[[0, -1]], key=lambda point: point[1])
    uphill, heading = rotations.unit((high - low) * [1, 0, 1]), np.arctan2(*(high - low)[::2])
    holds = holds[np.argsort(holds[:, 0, 1])]
    origin = path_m.mean(0) * [1, 0, 1]
    along_m = (holds - origin) @ uphill
    end_m, level_m, steps = (high - origin) @ uphill + _LANDING_M, 0.0, []
    for k, height_m in enumerate(holds[:, 0, 1]):
        if height_m > level_m + _MIN_RISE_M:
            start_m, level_m = along_m[:k].max() + _TOE_ROOM_M if k else along_m[0].min(), height_m
            size_m = np.array([_STAIR_WIDTH_M, height_m, end_m - start_m])
            steps.append(Prop(origin + uphill * (start_m + end_m) / 2, size_m, colour, heading))
    return steps


def portrait(actor: Actor, body: Body, paper: np.ndarray) -> np.ndarray:
    """Photograph an actor's first pose from the front, against a plain RGB colour."""
    stature_m, size = body.stature_basis @ affine(actor.betas), (round(POSTER_ASPECT * _POSTER_PX), _POSTER_PX)
    turned = actor.motion.turned(rotations.exp(UP * (np.pi - heading_of(actor, 0))))
    position_m = turned.root_m[:1] * [1, 0, 1] + [0, stature_m / 2, -_STUDIO_DISTANCE_M]
    camera = Pinhole(intrinsics(_POSTER_FILL * _POSTER_PX * _STUDIO_DISTANCE_M / stature_m, size), size)
    backdrop, ground = np.full((8, 16, 3), paper, np.uint8), np.full((8, 8, 3), paper, np.float32)
    sun, sitter = rotations.unit(np.array([0.3, 1.0, -1.0])), replace(actor, motion=turned)
    studio = Scene(np.zeros(1), camera, R_LEVEL_SCENE[None], position_m, [sitter], [], backdrop, ground, sun, 0.0)
    return next(Renderer(studio, body).frames())[0]
