"""Generate motions from formulas, for when there are no captures and for acts that captures lack."""

from collections.abc import Callable
from dataclasses import replace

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
_RESTING_TEMPO = 0.1
"""Someone at rest sways this much more slowly. With no sway at all they would be a statue."""
_STEPS = 6
"""The length of a flight of stairs."""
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


def _leg_bones_m(body: Body) -> np.ndarray:
    return np.asarray(np.linalg.norm(np.diff(body.joint_basis[[_HIP, _KNEE, _ANKLE], :, 0], axis=0), axis=1))


def _reach(pose: np.ndarray, body: Body, ahead_m: np.ndarray, below_m: np.ndarray, side: int) -> None:
    """Bend one leg, by the law of cosines, so that its ankle lies this far ahead of its hip and below it."""
    thigh_m, shin_m = _leg_bones_m(body)
    cosine = (ahead_m**2 + below_m**2 - thigh_m**2 - shin_m**2) / (2 * thigh_m * shin_m)
    knee = np.arccos(np.minimum(cosine, 1))
    hip = np.arctan2(ahead_m, below_m) + np.arctan2(shin_m * np.sin(knee), thigh_m + shin_m * np.cos(knee))
    _bend_legs(pose, hip, knee, side)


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
    hips_m = _leg_bones_m(body).sum() * (0.945 + 0.03 * np.cos(4 * np.pi * (cycle - _STANCE / 2)))
    pose = _relaxed(time_s, rng, 0.3 * np.cos(2 * np.pi * cycle))
    for side, _ in _SIDES:
        share = (cycle + side / 2) % 1
        swing = np.pi * np.maximum(share - _STANCE, 0) / (1 - _STANCE)
        ahead_m, below_m = stride_m * (_STANCE / 2 - share + (1 - np.cos(swing)) / 2), hips_m - 0.08 * np.sin(swing)
        _reach(pose, body, ahead_m, below_m, side)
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


def sit_still(body: Body, time_s: np.ndarray, rng: np.random.Generator) -> Motion:
    """Generate someone who sits all but motionless."""
    return replace(sit(body, _RESTING_TEMPO * time_s, rng), name="sit_still", time_s=time_s)


def stand_still(body: Body, time_s: np.ndarray, rng: np.random.Generator) -> Motion:
    """Generate someone who stands all but motionless, with straight knees and a straight back."""
    pose = _relaxed(_RESTING_TEMPO * time_s, rng)
    pose[:, [_SPINE, _CHEST]] = 0
    return _planted("stand_still", body, time_s, pose)


def _eased(share: np.ndarray) -> np.ndarray:
    """Go smoothly from 0 to 1 as `share` does, and stay there beyond."""
    return np.asarray((1 - np.cos(np.pi * np.clip(share, 0, 1))) / 2)


def sit_down(body: Body, time_s: np.ndarray, rng: np.random.Generator) -> Motion:
    """Generate someone who stands, leans forward to sit down halfway through, and stays seated."""
    seated = _eased(0.5 + (time_s - time_s[-1] / 2) / min(rng.uniform(1.3, 1.9), time_s[-1]))
    pose, lean = _relaxed(time_s, rng), rng.uniform(0.4, 0.7) * np.sin(np.pi * seated**1.5)
    _bend_legs(pose, rng.uniform(1.3, 1.5) * seated, rng.uniform(1.45, 1.7) * seated)
    pose[:, 0, 0] = lean
    pose[:, _HIP : _HIP + 2, 0] -= lean[:, None]
    pose[:, _ELBOW : _ELBOW + 2, 1] *= 1 + 0.5 * seated[:, None]
    return _planted("sit_down", body, time_s, pose)


def _stairs(body: Body, time_s: np.ndarray, rng: np.random.Generator, rise_m: float) -> Motion:
    """Generate a walk over a flight of stairs, a foot to each step. It goes down if `rise_m` is negative."""
    step, tread_m = rng.uniform(1.4, 1.7) * time_s, rng.uniform(0.29, 0.33)
    last = np.clip(np.floor(step[-1]) - 2, 1, _STEPS)

    def height_m(number: np.ndarray) -> np.ndarray:
        return np.asarray(rise_m * np.clip(number - 1, 0, last) - min(rise_m * last, 0))

    # A foot rests on step n while `step` goes from n to n + 2 * _STANCE. The hips stay within the lower foot's reach.
    hips_m = np.minimum(height_m(step - 2 * _STANCE), height_m(step)) + 0.96 * _leg_bones_m(body).sum()
    forward_m = tread_m * (step - _STANCE)
    pose = _relaxed(time_s, rng, 0.2 * np.cos(np.pi * step))
    pose[:, _SPINE, 0] += max(rise_m, 0)
    for side, _ in _SIDES:
        left = 2 * np.floor((step - side) / 2) + side
        swing = np.clip((step - left - 2 * _STANCE) / (2 - 2 * _STANCE), 0, 1)
        # Going up, the foot rises early, and going down it drops late, so that it clears the edges.
        climbed = _eased(swing ** (0.6 if rise_m > 0 else 1.8))
        ankle_m = height_m(left) + climbed * (height_m(left + 2) - height_m(left)) + 0.05 * np.sin(np.pi * swing)
        _reach(pose, body, tread_m * (left + 2 * _eased(swing)) - forward_m, hips_m - ankle_m, side)
    ankle_clearance_m = body.joint_basis[_ANKLE, 1, 0] - body.template[:, 1].min()
    return Motion("stairs", time_s, pose, np.column_stack([0 * step, hips_m + ankle_clearance_m, forward_m]))


def upstairs(body: Body, time_s: np.ndarray, rng: np.random.Generator) -> Motion:
    return _stairs(body, time_s, rng, rng.uniform(0.15, 0.18))


def downstairs(body: Body, time_s: np.ndarray, rng: np.random.Generator) -> Motion:
    return _stairs(body, time_s, rng, -rng.uniform(0.15, 0.18))
