"""Make new motions of new people out of captures, since few captures must stand for everyone.

A chance is a probability, and a range is sampled uniformly, or uniformly in its logarithm if it is of a factor.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from dynacam.pipeline.body.model import Body
from dynacam.pipeline.fitting.pose_space import SHAPE_VALUES, Rig, load_pose_space
from dynacam.pipeline.fitting.regressors.encoding import rotation_from_axes
from dynacam.pipeline.fitting.regressors.randomness import as_tensor, chance, log_uniform, uniform, wandering
from dynacam.pipeline.geometry import rotations
from dynacam.pipeline.motion.sequence import Motion
from dynacam.pipeline.skeleton import SMPL_MIRROR, SOLES, among_points

FPS = 30
"""The captures must have this rate."""
_ARMS, _LEFT_ARM = [13, 14, 16, 17, 18, 19], [13, 16, 18]
_SPINE, _HEAD, _LEGS, _KNEES = [3, 6, 9], [12, 15], [1, 2, 4, 5, 7, 8], [4, 5]

_LENGTH_EXPONENT = -0.5
"""A frame is drawn in proportion to this power of its capture's length, since walks are short and commonly seen."""
_MAX_RARITY = 3.0
"""A frame is also drawn in proportion to the mean square of its pose code, between one and this."""
_TEMPO_RANGE, _SLOW_CHANCE, _SLOW_TEMPO_RANGE = (0.7, 1.45), 0.08, (0.15, 0.7)
"""A capture plays at such a speed, or this often in slow motion."""
_HOLD_CHANCE, _RESTING_SPEED_M_S = 0.14, 0.2
"""This often, one pose is held. It comes from a frame in which the hips are slower than this."""
_UPRIGHT_CHANCE, _UPRIGHT_SHARE_RANGE = 0.35, (0.0, 0.4)
"""A held pose is this often made upright: legs and spine keep only such a share of their angles."""
_GLIDE_CHANCE, _GLIDE_SPEED_RANGE_M_S, _GLIDE_HEADING_SIGMA = 0.25, (0.5, 3.5), 0.5
"""Someone in slow motion is this often carried along at such a speed, as on skates, about the way that they face."""
_TUMBLE_CHANCE, _TUMBLE_SIGMA_RAD = 0.06, 1.2
"""This often, the whole motion is turned by such an angle about each axis, as when lying, leaning or tumbling."""
_OTHER_ARMS_CHANCE, _OTHER_TRUNK_CHANCE, _BOTH_ARMS_CHANCE = 0.3, 0.3, 0.1
"""The arms come from another capture this often, and then the trunk too that often. Or one arm mirrors the other."""
_ARM_SIGMA_RAD, _SPINE_SIGMA_RAD, _HEAD_SIGMA_RAD, _LEG_SIGMA_RAD = 0.1, 0.045, 0.08, 0.035
"""Each joint gets a steady offset and a wandering one, of about this size."""
_ODD_CHANCE, _ODD_GAIN_RANGE, _OFFSET_MEMORY_S = 0.15, (2.0, 7.0), 0.8
"""This often, a person's offsets are such a number of times larger. The wandering one stays alike for this long."""
_ADULT_SHARE_RANGE, _SHAPE_SIGMA = (0.0, 1.3), 1.1
"""A shape is such a multiple of the adult one, plus noise of this size."""
_CHILD_CHANCE, _CHILD_SIZE_RANGE = 0.06, (-4.5, -1.5)
"""This often, the first shape value is in this range, which gives a child's proportions."""
_STRIDE_RANGE = (0.93, 1.07)
"""The path is stretched by such a factor."""


@dataclass(frozen=True)
class Performance:
    """N people of the mean stature at T times, in a y-up world."""

    exists: Tensor
    """(N, T): false before a capture begins and after it ends."""
    R_joints: Tensor
    """(N, T, 24, 3, 3)"""
    code: Tensor
    points: Tensor
    """(N, T, P, 3): the keypoints about the hips."""
    root_m: Tensor
    velocity_m_s: Tensor
    sole_speed_m_s: Tensor
    """(N, T, 4)"""


def _joint_mask(joints: list[int]) -> Tensor:
    return as_tensor(np.isin(np.arange(24), joints)[:, None]) > 0


class Captures:
    """Motions at `FPS` and their mirror images, end to end, ready to be sampled."""

    def __init__(self, motions: list[Motion], body: Body) -> None:
        rig = Rig.of(body, load_pose_space())
        self.rig, self._adult = rig.converted(as_tensor), as_tensor(rig.usual_shape)
        self._encoder = as_tensor(np.linalg.pinv(rig.space.basis))
        self._growth = as_tensor(body.stature_basis[1:] / body.stature_basis[0])

        motions = [each for motion in motions for each in (motion, motion.mirrored())]
        lengths = np.array([len(motion.pose) for motion in motions])
        ends = np.cumsum(lengths)
        self._first, self._last = (torch.tensor(np.repeat(edge, lengths)) for edge in (ends - lengths, ends - 1))
        self._pose = as_tensor(np.concatenate([motion.pose for motion in motions]))
        self._root = as_tensor(np.concatenate([motion.root_m for motion in motions]))
        self._R_root, code = rotations.exp(self._pose[:, 0], torch), self._encoded(self._pose)

        points = self.rig.pose(self._R_root, code, torch.zeros(SHAPE_VALUES), torch).points
        self._velocity = self._rate(self._root[:, None])[:, 0]
        self._sole_speed = self._rate(points[:, among_points(SOLES)] + self._root[:, None]).norm(dim=-1)
        rarity = code.square().mean(1).clamp(1, _MAX_RARITY)
        self._weight = as_tensor(np.repeat(lengths**_LENGTH_EXPONENT, lengths)) * rarity
        self._resting_weight = self._weight * (self._velocity.norm(dim=1) < _RESTING_SPEED_M_S) + 1e-12

    def _encoded(self, pose: Tensor) -> Tensor:
        code: Tensor = (pose[..., 1:, :].flatten(-2) - self.rig.space.mean) @ self._encoder
        return code

    def _rate(self, points: Tensor) -> Tensor:
        """Differentiate points (F, P, 3) by time, within each capture."""
        frame = torch.arange(len(points))
        before, after = (frame - 1).maximum(self._first), (frame + 1).minimum(self._last)
        return (points[after] - points[before]) * (FPS / (after - before))[:, None, None]

    def _positions(self, frame: Tensor, played_s: Tensor) -> tuple[Tensor, Tensor]:
        """Give the fractional frames (N, T) that lie `played_s` from each of N frames, and whether they exist."""
        wanted = frame[:, None].double() + played_s * FPS
        position = wanted.clamp(self._first[frame, None], self._last[frame, None])
        return position, position == wanted

    def _varied(self, pose: Tensor, time_s: Tensor, tempo: Tensor) -> Tensor:
        """Give poses (N, T, 24, 3) other arms, and offsets at every joint."""
        count = len(pose)
        frame = torch.multinomial(self._weight, count, replacement=True)
        other = _at(self._pose, self._positions(frame, time_s * tempo)[0])
        other_arms = chance((count, 1, 1, 1), _OTHER_ARMS_CHANCE)
        other_trunk = other_arms & chance((count, 1, 1, 1), _OTHER_TRUNK_CHANCE)
        pose = other.where(other_arms & _joint_mask(_ARMS) | other_trunk & _joint_mask(_SPINE + _HEAD), pose)
        mirrored = pose[:, :, SMPL_MIRROR] * torch.tensor([1, -1, -1])
        pose = mirrored.where(chance((count, 1, 1, 1), _BOTH_ARMS_CHANCE) & _joint_mask(_LEFT_ARM), pose)

        sigmas = (
            (_ARMS[2:], _ARM_SIGMA_RAD),
            (_SPINE, _SPINE_SIGMA_RAD),
            (_HEAD, _HEAD_SIGMA_RAD),
            (_LEGS, _LEG_SIGMA_RAD),
        )
        sigma = sum(_joint_mask(joints) * sigma_rad for joints, sigma_rad in sigmas)
        gain = log_uniform((count, 1, 1, 1), *_ODD_GAIN_RANGE).where(chance((count, 1, 1, 1), _ODD_CHANCE), 1)
        moving = wandering(time_s, _OFFSET_MEMORY_S, 24, 3) * (torch.rand(count, 1) * tempo)[..., None, None]
        pose = pose + sigma * gain * (torch.randn(count, 1, 24, 3) + moving)
        pose[:, :, _KNEES, 0] = pose[:, :, _KNEES, 0].abs()
        return pose

    def _shapes(self, count: int) -> Tensor:
        betas = self._adult * uniform((count, 1), *_ADULT_SHARE_RANGE) + _SHAPE_SIGMA * torch.randn(count, SHAPE_VALUES)
        betas[:, 0] = uniform(count, *_CHILD_SIZE_RANGE).where(chance(count, _CHILD_CHANCE), betas[:, 0])
        return betas

    def perform(self, time_s: Tensor) -> Performance:
        """Draw N people, and pose each at their times (N, T), which count from the drawn frame."""
        count, frames = time_s.shape
        held, slow = chance((count, 1), _HOLD_CHANCE), chance((count, 1), _SLOW_CHANCE)
        tempo = log_uniform((count, 1), *_SLOW_TEMPO_RANGE).where(slow, log_uniform((count, 1), *_TEMPO_RANGE)) * ~held
        moving, resting = (torch.multinomial(w, count, replacement=True) for w in (self._weight, self._resting_weight))
        position, exists = self._positions(resting.where(held[:, 0], moving), time_s * tempo)
        pose, R_root = _at(self._pose, position), _at(self._R_root, position)

        upright = (held & chance((count, 1), _UPRIGHT_CHANCE))[..., None, None]
        kept = uniform((count, 1, 1, 1), *_UPRIGHT_SHARE_RANGE).where(upright & (R_root[..., 1:2, 1:2] > 0), 1)
        pose = (pose * kept).where(_joint_mask(_LEGS + _SPINE), pose)
        up_axis = torch.lerp(torch.tensor([0.0, 1, 0]), R_root[..., 1], kept[..., 0])
        R_root = rotation_from_axes(torch.cat([torch.linalg.cross(up_axis, R_root[..., 2]), up_axis], -1))
        code = self._encoded(self._varied(pose, time_s, tempo))

        heading = R_root[:, frames // 2, None, :, 2] + _GLIDE_HEADING_SIGMA * torch.randn(count, 1, 3)
        glide_m_s = uniform((count, 1), *_GLIDE_SPEED_RANGE_M_S) * (slow & chance((count, 1), _GLIDE_CHANCE))
        glide = F.normalize(heading * torch.tensor([1, 0, 1]), dim=-1) * glide_m_s[..., None]
        tumble = _TUMBLE_SIGMA_RAD * torch.randn(count, 1, 3) * chance((count, 1, 1), _TUMBLE_CHANCE)
        stride, betas = uniform((count, 1, 1), *_STRIDE_RANGE), self._shapes(count)
        R_root = rotations.exp(tumble, torch) @ R_root
        posed = self.rig.pose(R_root.flatten(0, 1), code.flatten(0, 1), betas.repeat_interleave(frames, 0), torch)
        return Performance(
            exists=exists,
            R_joints=posed.R_joints.unflatten(0, (count, frames)),
            code=code,
            points=posed.points.unflatten(0, (count, frames)) / (1 + betas @ self._growth)[:, None, None, None],
            root_m=_at(self._root, position) * stride + glide * time_s[..., None],
            velocity_m_s=_at(self._velocity, position) * stride * tempo[..., None] + glide,
            sole_speed_m_s=_at(self._sole_speed, position) * tempo[..., None] + glide_m_s[..., None],
        )


def _at(values: Tensor, position: Tensor) -> Tensor:
    """Interpolate values (F, ...) linearly at fractional frames (N, T)."""
    share = position.frac().float().view(*position.shape, *[1] * (values.ndim - 1))
    return torch.lerp(values[position.floor().long()], values[position.ceil().long()], share)
