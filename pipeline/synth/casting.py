"""Give each act a motion: a captured one if the library has one that fits, and otherwise a procedural one."""

from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
from scipy.ndimage import gaussian_filter1d

from dynacam.pipeline.body.model import Body, load_body
from dynacam.pipeline.geometry import rotations
from dynacam.pipeline.motion import procedural
from dynacam.pipeline.motion.library import described_as, read_motion
from dynacam.pipeline.motion.sequence import UP, Motion, contacts, leg_length_m, sole_clearance_m
from dynacam.pipeline.skeleton import NECK, SOLES
from dynacam.pipeline.synth.episodes import EPISODES

_PROCEDURAL: dict[str, procedural.Act] = {
    "walk": procedural.walk,
    "free": procedural.jump,
    "jump": procedural.jump,
    "platform": procedural.stand,
    "sit": procedural.sit,
    "lie": procedural.lie,
    "glide": procedural.glide,
    "stand": procedural.stand,
    "sit_still": procedural.sit_still,
    "stand_still": procedural.stand_still,
    "sit_down": procedural.sit_down,
    "upstairs": procedural.upstairs,
    "downstairs": procedural.downstairs,
}
_TRIES = 60
_SEARCH_STEP_S = 0.4
_MIN_WALK_M, _MAX_PLATFORM_M = 2.0, 0.9
"""How far a capture must range to serve as a walk, and may range to fit on a platform."""
_MAX_STAND_M, _MAX_STOOP_M = 0.5, 0.15
"""How far someone who stands in one place may range, and lower their neck."""
_MIN_PLANTED_SHARE, _MAX_DRIFT_M = 0.3, 0.09
_MIN_PLAYBACK_SPEED = 0.8
"""A short capture may be slowed down this far to fill a shot."""


@cache
def _read(path: Path) -> Motion:
    return read_motion(path, load_body())


def _suits(act: str, motion: Motion, body: Body) -> bool:
    reach_m = np.linalg.norm(np.ptp(motion.root_m[:, ::2], axis=0))
    if act == "stand":
        stoop_m = body.keypoint_basis[NECK, 1, 0] - body.template[:, 1].min() - motion.keypoints(body)[:, NECK, 1].min()
        return bool(reach_m < _MAX_STAND_M and stoop_m < _MAX_STOOP_M)
    return bool({"walk": reach_m > _MIN_WALK_M, "platform": reach_m < _MAX_PLATFORM_M, "free": True}[act])


def _levelled(motion: Motion, body: Body) -> Motion | None:
    """Remove a capture's small drift in height. Return None if it climbs on things that the scene lacks."""
    keypoints = motion.keypoints(body)
    height = (keypoints[:, SOLES, 1] - sole_clearance_m(body)).min(1)
    planted = contacts(keypoints, motion.time_s).any(1)
    if planted.mean() < _MIN_PLANTED_SHARE or np.abs(height[planted]).max() > _MAX_DRIFT_M:
        return None
    drift = np.interp(motion.time_s, motion.time_s[planted], height[planted])
    frames_per_s = len(height) / motion.duration_s
    return replace(motion, root_m=motion.root_m - UP * gaussian_filter1d(drift, 0.2 * frames_per_s)[:, None])


def _episode(act: str, files: list[Path], time_s: np.ndarray, body: Body, rng: np.random.Generator) -> Motion | None:
    """Search the captures whose descriptions name an act for a stretch that shows it."""
    episode = EPISODES[act]
    named = described_as(files, episode.word)
    for k in rng.permutation(len(named))[:_TRIES]:
        capture = _read(named[k])
        for start_s in rng.permutation(np.arange(0, capture.duration_s - time_s[-1], _SEARCH_STEP_S)):
            if episode.is_shown_by(part := capture.at(start_s + time_s), body):
                return replace(part, time_s=time_s)
    return None


def _lowest_m(motion: Motion, betas: np.ndarray, body: Body) -> np.ndarray:
    """Return the height of the mesh's lowest vertex in every fifth frame."""
    pose, root_m = motion.pose[::5], motion.root_m[::5]
    return body.vertices(pose, np.tile(betas, (len(pose), 1)), root_m)[..., 1].min(1)


def cast(
    act: str, files: list[Path], time_s: np.ndarray, betas: np.ndarray, body: Body, rng: np.random.Generator
) -> Motion:
    """Choose a motion for an act, and scale it to this shape.

    The person passes over the origin halfway through, and their overall travel is along +z.
    """
    motion = _episode(act, files, time_s, body, rng) if act in EPISODES else None
    for _ in range(_TRIES if files and act in ("walk", "platform", "free", "stand") else 0):
        capture = _read(files[rng.integers(len(files))])
        speed = min(rng.uniform(0.9, 1.15), capture.duration_s / time_s[-1])
        if speed >= _MIN_PLAYBACK_SPEED:
            part = capture.at(rng.uniform(0, max(capture.duration_s - speed * time_s[-1], 0)) + speed * time_s)
            part = replace(part.mirrored() if rng.random() < 0.5 else part, time_s=time_s)
            if _suits(act, part, body) and (motion := _levelled(part, body)):
                break
    motion = motion or _PROCEDURAL[act](body, time_s, rng)

    # Scale the path by leg length, then lift it so that this shape meets the floor as the mean shape did.
    centred = motion.root_m - motion.root_m[len(time_s) // 2] * [1, 0, 1]
    root = centred * leg_length_m(body, betas) / leg_length_m(body)
    lift_m = np.median(_lowest_m(motion, 0 * betas, body) - _lowest_m(replace(motion, root_m=root), betas, body))
    motion = replace(motion, root_m=root + UP * lift_m)
    travel = motion.root_m[-1] - motion.root_m[0]
    return motion.turned(rotations.exp(-UP * np.arctan2(travel[0], travel[2])))
