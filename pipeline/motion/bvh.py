"""Read a BVH motion capture and retarget it to the body."""

import gzip
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from dynacam.pipeline.body import kinematics
from dynacam.pipeline.body.model import Body
from dynacam.pipeline.errors import InputError
from dynacam.pipeline.geometry import rotations
from dynacam.pipeline.motion.cmu import is_cmu, straightened
from dynacam.pipeline.motion.sequence import UP, Motion, contacts, leg_length_m, on_floor
from dynacam.pipeline.skeleton import SMPL_JOINTS, SMPL_PARENTS

# SMPL's joints under the names that CMU, Mixamo and MotionBuilder give them; the first that a file has is used.
# A file with a pelvis may use SMPL's own names, as our export does.
# fmt: off
_NAMES = {
    "pelvis": ["hips"], "spine1": ["lowerback", "spine"], "spine2": ["spine"], "spine3": ["spine2", "spine1", "spine"],
    "neck": ["neck1", "neck"], "head": ["head"], "hip": ["upleg"], "knee": ["leg"], "ankle": ["foot"],
    "shoulder": ["arm"], "elbow": ["forearm"], "wrist": ["hand"],
}
# fmt: on
_LIMB_CHILDREN = {1: 4, 2: 5, 4: 7, 5: 8, 16: 18, 17: 19, 18: 20, 19: 21}
"""For each SMPL joint at which a limb's bone begins, the joint at which it ends."""
_COLLAR_SHARE = 0.15
"""The share of the arm's swing that the collar follows."""
_HEAD_BIAS_SHARE = 0.7
"""The share of the head's median tilt that is put down to the markers, and removed."""


@dataclass(frozen=True)
class Capture:
    """A BVH file's skeleton and motion, in the file's own units."""

    names: list[str]
    rest: np.ndarray
    """(J, 3): the joints' positions with no rotation applied."""
    R_world_joint: np.ndarray
    """(T, J, 3, 3)"""
    positions: np.ndarray
    """(T, J, 3)"""
    frame_time_s: float


def parse_bvh(text: str) -> Capture:
    """Parse BVH text, and compute every joint's rotation and position in every frame."""
    header, _, rest = text.upper().partition("MOTION")
    words = iter(header.split())
    names: list[str] = []
    parents: list[int] = []
    offsets: list[list[float]] = []
    channels: list[list[str]] = []
    stack = [-1]
    for word in words:
        if word in ("ROOT", "JOINT", "END"):
            names.append(next(words).lower().rpartition(":")[2])
            parents.append(stack[-1])
            channels.append([])
        elif word == "{":
            stack.append(len(names) - 1)
        elif word == "}":
            stack.pop()
        elif word == "OFFSET":
            offsets.append([float(next(words)) for _ in range(3)])
        elif word == "CHANNELS":
            channels[-1] = [next(words) for _ in range(int(next(words)))]
    numbers = rest.partition("TIME:")[2].split()
    frame_time_s, table = float(numbers[0]), np.array(numbers[1:], float).reshape(-1, sum(map(len, channels)))
    if len(table) < 2 or not frame_time_s > 0 or not np.isfinite(table).all():
        raise ValueError("it needs two or more frames of finite numbers and a positive frame time")

    R, positions = np.empty((len(table), len(names), 3, 3)), np.empty((len(table), len(names), 3))
    rest_joints, columns = np.array(offsets), iter(table.T)
    for joint, parent in enumerate(parents):
        local, shift = np.eye(3), np.tile(offsets[joint], (len(table), 1))
        for channel in channels[joint]:
            if channel.endswith("POSITION"):
                shift[:, "XYZ".index(channel[0])] = next(columns)
            else:
                local = local @ Rotation.from_euler(channel[0], next(columns)[:, None], degrees=True).as_matrix()
        if parent < 0:
            R[:, joint], positions[:, joint] = local, shift
        else:
            rest_joints[joint] += rest_joints[parent]
            R[:, joint] = R[:, parent] @ local
            positions[:, joint] = positions[:, parent] + rotations.rotate(R[:, parent], shift)
    return Capture(names, rest_joints, R, positions, frame_time_s)


def _match_joints(capture: Capture) -> dict[int, int]:
    """Map SMPL's joint indices to the capture's, by name."""
    matched = {}
    for joint, name in enumerate(SMPL_JOINTS):
        side, _, part = name.rpartition("_")
        if part in _NAMES:
            smpl_names = [name.replace("_", ""), name] if "pelvis" in capture.names else []
            options = smpl_names + [side + word for word in _NAMES[part]]
            present = [option for option in options if option in capture.names]
            if not present:
                raise ValueError(f"its skeleton has no joint named {side + _NAMES[part][-1]}")
            matched[joint] = capture.names.index(present[0])
    return matched


def retarget(capture: Capture, body: Body, name: str) -> Motion:
    """Point each limb of the body where the capture's points, and scale the path by leg length."""
    match, rest = _match_joints(capture), body.joint_basis[..., 0]
    align = np.tile(np.eye(3), (24, 1, 1))
    for joint, child in _LIMB_CHILDREN.items():
        bone = capture.rest[match[child]] - capture.rest[match[joint]]
        align[joint] = align[child] = rotations.between(rest[child] - rest[joint], bone)
    R = np.empty((len(capture.positions), 24, 3, 3))
    for joint, parent in enumerate(SMPL_PARENTS):
        driven = joint in match and not SMPL_JOINTS[joint].endswith("wrist")
        R[:, joint] = capture.R_world_joint[:, match[joint]] @ align[joint] if driven else R[:, parent]
    for collar, shoulder in ((13, 16), (14, 17)):
        # Captures rarely move the collar, though a real one follows the arm part of the way.
        swing = rotations.log(R[:, 9].mT @ R[:, shoulder]) * [0, 1, 1]
        R[:, collar] = R[:, 9] @ rotations.exp(_COLLAR_SHARE * swing)

    leg = sum(np.linalg.norm(capture.rest[match[a]] - capture.rest[match[b]]) for a, b in ((1, 4), (4, 7)))
    root = capture.positions[:, [match[1], match[2]]].mean(1) * leg_length_m(body) / leg
    motion = Motion(name, np.arange(len(R)) * capture.frame_time_s, rotations.log(kinematics.to_local(R)), root)

    # Foot markers sit at an angle that differs between captures. A planted foot is flat, so it reveals that angle.
    soles = contacts(motion.keypoints(body), motion.time_s)
    planted = soles[:, 0::2] & soles[:, 1::2]
    for ankle, still in zip((7, 8), planted.T, strict=True):
        level = still & (R[:, ankle, 1, 1] > 0.8)
        if level.sum() >= 3:
            R[:, [ankle, ankle + 3]] = R[:, [ankle]] @ rotations.between(UP, np.median(R[level, ankle, 1], 0))
    pose = rotations.log(kinematics.to_local(R))
    # Head markers differ too: most of a head's steady tilt is the capture's, not the person's.
    pose[:, [12, 15]] -= _HEAD_BIAS_SHARE * np.median(pose[:, [12, 15]], 0)
    return on_floor(replace(motion, pose=straightened(pose) if is_cmu(capture.names) else pose), body)


def read_bvh(path: Path, body: Body) -> Motion:
    """Read a BVH file, which may be gzipped, as a motion of this body."""
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rt", encoding="utf-8-sig") as file:
            return retarget(parse_bvh(file.read()), body, path.name.partition(".")[0])
    except (OSError, EOFError, ValueError, IndexError, StopIteration, ZeroDivisionError) as error:
        raise InputError(f"{path} cannot be read as a BVH capture: {str(error) or 'it ends early'}") from error
