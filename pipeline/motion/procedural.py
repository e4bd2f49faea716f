"""Generate motions from formulas, for when there are no captures and for acts that captures lack."""

from collections.abc import Callable

import numpy as np

from dynacam.pipeline.body.model import Body
from dynacam.pipeline.geometry import rotations
from dynacam.pipeline.motion.sequence import UP, Motion, sole_clearance_m
from dynacam.pipeline.skeleton import SOLES

Act = Callable[[Body, np.ndarray, np.random.Generator], Motion]
"""A function that generates a random motion of a body at the given times."""
_STANCE = 0.55
"""The share of a gait cycle that each foot spends on the ground."""
_SIDES = ((0, 1.0), (1, -1.0))
"""For left and right: the offset from SMPL's left joint, and the sign of x on that side."""
_HIP, _SPINE, _KNEE, _CHEST, _ANKLE, _NECK, _COLLAR, _HEAD, _SHOULDER, _ELBOW = 1, 3, 4, 6, 7, 12, 13, 15, 16, 18
"""SMPL's joints; of a pair, the left."""
_LOAD_FALLOFF_M = 0.004
"""A sole point's share of the load falls by a factor of e for each such height above the lowest point."""


def _relaxed(time_s: np.ndarray, rng: np.random.Generator, arm_swing: np.ndarray | float = 0.0) -> np.ndarray:
    """Return poses (T, 24, 3) of someone who stands with their arms down, swaying a little."""
    pose = np.zeros((len(time_s), 24, 3))
    sway = np.sin(time_s[:, None, None] * rng.uniform(0.6, 2.0, (24, 3)) + rng.uniform(0, 6.3, (24, 3)))
    for side, sign in _SIDES:
        forward = np.multiply.outer(
            sign * arm_swing + 0.15 * sway[:, _SHOULDER + side, 0] - rng.uniform(0, 0.2), [1, 0, 0]
        )
        down = rotations.exp(np.array([0, 0, -sign * rng.uniform(1.05, 1.2)]))
        pose[:, _COLLAR + side, 2] = -sign * 0.2
        pose[:, _SHOULDER + side] = rotations.log(rotations.exp(forward) @ down)
        pose[:, _ELBOW + side, 1] = -sign * (rng.uniform(0.3, 0.9) + 0.2 * sway[:, _ELBOW + side, 1])
        pose[:, _HIP + side, 2], pose[:, _ANKLE + side, 2] = sign * 0.03, -sign * 0.03
    trunk = [_SPINE, _CHEST, _NECK, _HEAD]
    pose[:, trunk] += sway[:, trunk] * np.array([0.04, 0.04, 0.08, 0.1])[:, None]
    return pose


def _bend_legs(pose: np.ndarray, hip: np.ndarray | float, knee: np.ndarray | float, side: int | None = None) -> None:
    """Flex hips and knees, and keep the soles level."""
    for k in (0, 1) if side is None else (side,):
        pose[:, _HIP + k, 0], pose[:, _KNEE + k, 0], pose[:, _ANKLE + k, 0] = -hip, knee, hip - knee


def _planted(name: str, body: Body, time_s: np.ndarray, pose: np.ndarray) -> Motion:
    """Give a pose sequence the root path that keeps its lowest sole point still on the floor."""
    soles = Motion(name, time_s, pose, np.zeros((len(pose), 3))).keypoints(body)[:, SOLES]
    height = soles[..., 1] - sole_clearance_m(body)
    load = np.exp((height.min(1, keepdims=True) - height) / _LOAD_FALLOFF_M)[1:, :, None]
    steps = -(np.diff(soles, axis=0) * load).sum(1) / load.sum(1)
    root = np.concatenate([np.zeros((1, 3)), np.cumsum(steps, 0)])
    root[:, 1] = -height.min(1)
    return Motion(name, time_s, pose, root)


def walk(body: Body, time_s: np.ndarray, rng: np.random.Generator) -> Motion:
    """Generate a walk: each ankle follows a path under the hips, and the knee bends to reach it."""
    cycle, stride_m = rng.uniform(0.9, 1.1) * time_s + rng.random(), rng.uniform(0.9, 1.05)
    thigh_m, shin_m = np.linalg.norm(np.diff(body.joint_basis[[_HIP, _KNEE, _ANKLE], :, 0], axis=0), axis=1)
    hips_m = (thigh_m + shin_m) * (0.945 + 0.03 * np.cos(4 * np.pi * (cycle - _STANCE / 2)))
    pose = _relaxed(time_s, rng, 0.3 * np.cos(2 * np.pi * cycle))
    for side, _ in _SIDES:
        share = (cycle + side / 2) % 1
        swing = np.pi * np.maximum(share - _STANCE, 0) / (1 - _STANCE)
        ahead_m, below_m = stride_m * (_STANCE / 2 - share + (1 - np.cos(swing)) / 2), hips_m - 0.08 * np.sin(swing)
        # Two-bone inverse kinematics, by the law of cosines.
        cosine = (ahead_m**2 + below_m**2 - thigh_m**2 - shin_m**2) / (2 * thigh_m * shin_m)
        knee = np.arccos(np.minimum(cosine, 1))
        hip = np.arctan2(ahead_m, below_m) + np.arctan2(shin_m * np.sin(knee), thigh_m + shin_m * np.cos(knee))
        _bend_legs(pose, hip, knee, side)
    pose[:, 0, 1] = rng.uniform(-0.2, 0.2) * np.sin(time_s / 4) * 4
    heading = np.column_stack([np.sin(pose[:, 0, 1]), 0 * time_s, np.cos(pose[:, 0, 1])])
    root = np.cumsum(heading * (stride_m * np.gradient(cycle))[:, None], 0)
    return Motion("walk", time_s, pose, root + UP * _planted("walk", body, time_s, pose).root_m)


def stand(body: Body, time_s: np.ndarray, rng: np.random.Generator) -> Motion:
    pose, dip = _relaxed(time_s, rng), 0.08 + 0.05 * np.sin(time_s * rng.uniform(1, 2))
    _bend_legs(pose, dip, 2 * dip)
    return _planted("stand", body, time_s, pose)


def jump(body: Body, time_s: np.ndarray, rng: np.random.Generator) -> Motion:
    """Generate repeated forward jumps, each a crouch followed by a ballistic flight."""
    flight_s, rest_s, speed_m_s = rng.uniform(0.4, 0.55), rng.uniform(0.7, 1.0), rng.uniform(0, 1.2)
    jumps, clock = np.divmod(time_s + rng.uniform(0, 1), flight_s + rest_s)
    aloft_s = np.maximum(clock - rest_s, 0)
    crouch = 0.1 + 0.7 * np.sin(np.pi * np.minimum(clock / rest_s, 1))
    pose = _relaxed(time_s, rng)
    _bend_legs(pose, crouch, 1.6 * crouch)
    pose[:, _SPINE, 0] += 0.5 * crouch
    flight = np.column_stack(
        [0 * time_s, 9.81 / 2 * aloft_s * (flight_s - aloft_s), speed_m_s * (jumps * flight_s + aloft_s)]
    )
    return Motion("jump", time_s, pose, _planted("jump", body, time_s, pose).root_m + flight)


def sit(body: Body, time_s: np.ndarray, rng: np.random.Generator) -> Motion:
    pose = _relaxed(time_s, rng)
    _bend_legs(pose, rng.uniform(1.3, 1.5), rng.uniform(1.2, 1.6))
    pose[:, _ELBOW : _ELBOW + 2, 1] *= 1.5
    return _planted("sit", body, time_s, pose)


def lie(body: Body, time_s: np.ndarray, rng: np.random.Generator) -> Motion:
    """Generate someone who lies on their back with one knee raised."""
    pose = _relaxed(time_s, rng)
    _bend_legs(pose, 0.7, 1.4, side=0)
    pose[:, 0, 0] = -np.pi / 2
    return Motion("lie", time_s, pose, np.tile(0.13 * UP, (len(pose), 1)))


def glide(body: Body, time_s: np.ndarray, rng: np.random.Generator) -> Motion:
    """Generate skating, in which the legs hardly move and no foot is ever still."""
    pose, lean = _relaxed(time_s, rng), 0.3 + 0.08 * np.sin(time_s * rng.uniform(1, 3))
    _bend_legs(pose, lean + 0.2, 0.6, side=0)
    _bend_legs(pose, lean - 0.2, 0.4, side=1)
    pose[:, _SPINE, 0] += 0.2
    pose[:, 0, 1] = heading = rng.uniform(-0.5, 0.5) * np.sin(time_s / 2)
    velocity = rng.uniform(1.0, 2.0) * np.column_stack([np.sin(heading), 0 * heading, np.cos(heading)])
    root = np.cumsum(velocity * np.gradient(time_s)[:, None], 0)
    return Motion("glide", time_s, pose, root + UP * _planted("glide", body, time_s, pose).root_m)
