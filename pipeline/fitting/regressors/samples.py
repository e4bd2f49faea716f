"""Training samples for the regressors: varied motion captures, seen by a random camera and a simulated pose model."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy.spatial.transform import Rotation
from torch import Tensor

from dynacam.pipeline import skeleton
from dynacam.pipeline.fitting.bias import keypoint_bias_m
from dynacam.pipeline.fitting.pose_space import SHAPE_VALUES, Rig
from dynacam.pipeline.fitting.regressors.networks import features
from dynacam.pipeline.fitting.regressors.pose_errors import as_depth_cue, as_estimated, chance, uniform
from dynacam.pipeline.geometry import rotations
from dynacam.pipeline.motion.sequence import CONTACT_SPEED_M_S, UP, Motion
from dynacam.pipeline.skeleton import among_points

FPS = 30
"""The captures are resampled at this rate."""
_COLLARS, _ARM_JOINTS = [13, 14], [16, 17, 18, 19]
_TRUNK_JOINTS, _LEG_JOINTS = [3, 6, 9, 12, 15], [1, 2, 4, 5, 7, 8]
_SOLES = among_points(skeleton.SOLES)

# How a capture is varied. A chance is a probability, and a range is sampled uniformly.
_MIRROR_CHANCE = 0.5
"""Left and right are exchanged this often."""
_OTHER_ARMS_CHANCE, _OTHER_ARMS_MOVE_CHANCE = 0.3, 0.6
"""The arms come from another capture this often, and then move this often rather than holding one pose."""
_ARM_SIGMA_RAD, _TRUNK_SIGMA_RAD, _LEG_SIGMA_RAD = 0.13, 0.05, 0.035
"""Each joint gets a constant offset with this standard deviation."""
_ODD_LEGS_CHANCE, _ODD_LEG_SIGMA_RAD = 0.12, 0.3
"""This often, the legs get that much larger offsets."""
_GLIDE_CHANCE, _GLIDE_SLOWDOWN = 0.08, 8
"""This often, the pose plays that many times slower while the person is carried along, as on skates."""
_GLIDE_SPEED_RANGE_M_S, _GLIDE_HEADING_SIGMA_RAD = (0.5, 3.5), 0.6
"""A glide has such a speed, and goes about this far from where the person faces."""
_TUMBLE_CHANCE = 0.07
"""This often, the body gets a random orientation, as when lying, leaning or tumbling."""
_SHAPE_SIGMA = 1.2
"""The standard deviation of every shape value but the first, which stays zero."""
_BIAS_FACTOR_RANGE, _BIAS_SIGMA_M = (-0.3, 1.4), 0.009
"""Keypoints are offset by such a multiple of BlazePose's bias, and by noise of this size, to stand for any model."""

# How a sample is drawn and filmed.
_LENGTH_EXPONENT = -0.6
"""A frame is drawn in proportion to this power of its capture's length, since walks are short and commonly seen."""
_LOG_TEMPO_RANGE = (-0.35, 0.4)
"""The range of the logarithm of the playing speed."""
_FRAME_STEPS = torch.tensor([1, 1, 1, 2, 3, 4])
"""The video shows every such frame of the capture, which simulates low frame rates."""
_USUAL_CAMERA_CHANCE = 0.85
"""The camera's pitch and its roll are each of the usual kind this often."""
_USUAL_DOWN_RANGE_RAD, _UNUSUAL_DOWN_RANGE_RAD = (-0.2, 0.65), (-0.7, 1.2)
"""The camera looks down on the person by such an angle."""
_USUAL_ROLL_SIGMA_RAD, _UNUSUAL_ROLL_SIGMA_RAD = 0.06, 0.3
"""The standard deviation of the camera's roll."""
_LOG_DISTANCE_RANGE = (0.6, 3.6)
"""The range of the logarithm of the person's distance in metres."""
_MIN_DEPTH_SHARE = 0.3
"""No point is projected as if it were nearer than this share of that distance."""
_CONTACT_SOFTNESS_M_S = 0.05
"""A change of a sole's speed by this much changes the log odds of its contact label by one."""


@dataclass(frozen=True)
class Batch:
    """A network's inputs, and the truth in each sample's view."""

    inputs: Tensor
    R_view_root: Tensor
    code: Tensor
    contact: Tensor
    velocity_m_s: Tensor
    up: Tensor


def _varied(motion: Motion, other: Motion, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Make new poses and a new path out of a capture, since few captures must stand for many people."""
    motion = motion.mirrored() if rng.random() < _MIRROR_CHANCE else motion
    pose, root = motion.pose.copy(), motion.root_m
    if rng.random() < _OTHER_ARMS_CHANCE:
        there_and_back = np.concatenate([other.pose, other.pose[::-1]])
        frames = rng.integers(len(other.pose)) + np.arange(len(pose)) * (rng.random() < _OTHER_ARMS_MOVE_CHANCE)
        arms = _COLLARS + _ARM_JOINTS
        pose[:, arms] = there_and_back[frames % len(there_and_back)][:, arms]
    spread = np.zeros((24, 1))
    spread[_ARM_JOINTS], spread[_TRUNK_JOINTS] = _ARM_SIGMA_RAD, _TRUNK_SIGMA_RAD
    spread[_LEG_JOINTS] = _ODD_LEG_SIGMA_RAD if rng.random() < _ODD_LEGS_CHANCE else _LEG_SIGMA_RAD
    pose += spread * rng.standard_normal((24, 3))
    if rng.random() < _GLIDE_CHANCE:
        pose = pose[np.minimum(rng.integers(len(pose)) + np.arange(len(pose)) // _GLIDE_SLOWDOWN, len(pose) - 1)]
        heading = rotations.unit(rotations.exp(pose[:, 0])[:, :, 2] * [1, 0, 1])
        heading = heading @ rotations.exp(UP * rng.normal(0, _GLIDE_HEADING_SIGMA_RAD))
        root = np.cumsum(heading * rng.uniform(*_GLIDE_SPEED_RANGE_M_S) / FPS, 0)
    if rng.random() < _TUMBLE_CHANCE:
        pose[:, 0] = rotations.log(Rotation.random(rng=rng).as_matrix() @ rotations.exp(pose[:, 0]))
    return pose, root


class Pool:
    """One random variation of every capture, ready to be sampled."""

    def __init__(self, motions: list[Motion], rig: Rig, rng: np.random.Generator) -> None:
        poses, roots = zip(*(_varied(m, motions[rng.integers(len(motions))], rng) for m in motions), strict=True)
        lengths = np.array([len(pose) for pose in poses])
        pose, root = np.concatenate(poses), np.concatenate(roots)
        betas = rng.standard_normal((len(lengths), SHAPE_VALUES)) * _SHAPE_SIGMA
        betas[:, 0] = 0
        R_root, code = rotations.exp(pose[:, 0]), rig.space.encode(pose)
        R, _, points = rig.pose(R_root, code, np.repeat(betas, lengths, 0))
        ends = np.cumsum(lengths)
        velocity = np.concatenate(
            [np.gradient(part, axis=0) * FPS for part in np.split(points + root[:, None], ends[:-1])]
        )
        bias = keypoint_bias_m("blazepose") * rng.uniform(*_BIAS_FACTOR_RANGE, (len(lengths), 1, 1))
        bias = np.repeat(bias + rng.normal(0, _BIAS_SIGMA_M, bias.shape), lengths, 0)

        def tensor(array: np.ndarray) -> Tensor:
            return torch.from_numpy(array).float()

        self._points = tensor(points + root[:, None] + np.einsum("npij,npj->npi", R[:, rig.carrier], bias))
        self._root, self._R_root, self._code = tensor(root), tensor(R_root), tensor(code)
        self._sole_speed = tensor(np.linalg.norm(velocity[:, _SOLES], axis=-1))
        self._velocity = tensor(velocity[:, among_points(skeleton.HIPS)].mean(1))
        self._first, self._last = (torch.from_numpy(np.repeat(edge, lengths)) for edge in (ends - lengths, ends - 1))
        self._weight = tensor(np.repeat(lengths**_LENGTH_EXPONENT, lengths))

    def sample(self, count: int, window_s: tuple[float, ...]) -> Batch:
        """Draw `count` samples, each with the frames that lie `window_s` about its own."""
        frame = torch.multinomial(self._weight, count, replacement=True)
        tempo = uniform(count, *_LOG_TEMPO_RANGE).exp()[:, None]
        interval_s = _FRAME_STEPS[torch.randint(len(_FRAME_STEPS), (count, 1))] / FPS
        offset_s = (torch.tensor(window_s) / interval_s).round() * interval_s
        window = frame[:, None] + (offset_s * tempo * FPS).round().long()
        exists = (window >= self._first[frame, None]) & (window <= self._last[frame, None])
        window = torch.where(exists, window, frame[:, None])

        usual = chance(count, _USUAL_CAMERA_CHANCE)
        down = torch.where(usual, uniform(count, *_USUAL_DOWN_RANGE_RAD), uniform(count, *_UNUSUAL_DOWN_RANGE_RAD))
        roll = torch.randn(count)
        roll *= torch.where(chance(count, _USUAL_CAMERA_CHANCE), _USUAL_ROLL_SIGMA_RAD, _UNUSUAL_ROLL_SIGMA_RAD)
        level = rotations.from_angles(uniform(count, 0, 2 * np.pi).numpy(), -down.numpy(), roll.numpy())
        R_view_world = torch.from_numpy(level).float() * torch.tensor([-1, -1, 1])
        points = ((self._points[window] - self._root[frame, None, None]).flatten(1, 2) @ R_view_world.mT).unflatten(
            1, (len(window_s), -1)
        )
        distance_m = uniform(count, *_LOG_DISTANCE_RANGE).exp()[:, None, None, None]
        xy = points[..., :2] / (1 + points[..., 2:] / distance_m).clamp(min=_MIN_DEPTH_SHARE)
        xy, confidence, order = as_estimated(xy)
        middle = len(window_s) // 2
        cue = as_depth_cue(points[:, middle], down).gather(1, order[:, middle])
        return Batch(
            inputs=features(xy, confidence * exists[..., None], offset_s, cue),
            R_view_root=R_view_world @ self._R_root[frame],
            code=self._code[frame],
            contact=torch.sigmoid((CONTACT_SPEED_M_S - self._sole_speed[frame]) / _CONTACT_SOFTNESS_M_S),
            velocity_m_s=(R_view_world @ self._velocity[frame, :, None])[..., 0] * tempo,
            up=R_view_world[:, :, 1],
        )
