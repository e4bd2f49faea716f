"""Film performances with random cameras, which gives the networks' inputs and their truth.

A chance is a probability, and a range is sampled uniformly, or uniformly in its logarithm if it is of a factor.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from dynacam.pipeline.fitting.bias import keypoint_bias_m
from dynacam.pipeline.fitting.regressors.encoding import Sightings
from dynacam.pipeline.fitting.regressors.performances import Captures, Performance
from dynacam.pipeline.fitting.regressors.pose_errors import as_estimated
from dynacam.pipeline.fitting.regressors.randomness import as_tensor, chance, log_uniform, uniform
from dynacam.pipeline.fitting.sides import swapped_order
from dynacam.pipeline.motion.sequence import CONTACT_SPEED_M_S
from dynacam.pipeline.skeleton import POINTS

_STEP_RANGE_S, _LOW_RATE_CHANCE, _LOW_RATE_STEP_RANGE_S = (0.045, 0.1), 0.25, (0.09, 0.22)
"""Frames are such a time apart, or this often that longer time."""
_SHORT_CHANCE = 0.15
"""This often, a sequence is cut to a random length."""
_USUAL_CAMERA_CHANCE = 0.87
"""The camera's pitch and its roll are each of the usual kind this often."""
_USUAL_DOWN_RANGE_RAD, _UNUSUAL_DOWN_RANGE_RAD = (-0.2, 0.5), (-0.7, 1.2)
"""The camera looks down on the person by such an angle."""
_USUAL_ROLL_SIGMA_RAD, _UNUSUAL_ROLL_SIGMA_RAD = 0.06, 0.3
"""The standard deviation of the camera's roll."""
_DISTANCE_RANGE_M, _MIN_DISTANCE_M, _MIN_DEPTH_SHARE = (1.4, 25.0), 0.9, 0.3
"""The person is at such a distance. Frames that are nearer are dropped, and no point is nearer than that share."""
_FOLLOW_CHANCE, _CAMERA_SPEED_SIGMA_M_S = 0.1, 0.3
"""This often, the camera keeps up with some share of the person's speed, and drifts at about this speed."""
_LENS_KNOWN_CHANCE, _LOG_FOCAL_SIGMA = 0.65, 0.2
"""The network is told the lens this often. Its focal length is wrong by up to about this much."""
_BIAS_FACTOR_RANGE, _BIAS_SIGMA_M, _ASYMMETRY = (-0.3, 1.3), 0.011, 0.4
"""Keypoints are offset on the body by such a multiple of BlazePose's bias, and by noise of this size, to stand for
any model. The two sides' noise differs by that share."""
_CONTACT_SOFTNESS_M_S = 0.05
"""A change of a sole's speed by this much changes the log odds of its contact label by one."""


@dataclass(frozen=True)
class Batch:
    """A network's inputs for N sequences of T frames, and the truth in each frame's view."""

    seen: Sightings
    R_view_root: Tensor
    code: Tensor
    points: Tensor
    contact: Tensor
    velocity_m_s: Tensor
    up: Tensor
    keypoint_error_m: Tensor
    """(N, T, P, 2): each observed keypoint's error, in metres on the body."""


def _times(count: int, frames: int) -> tuple[Tensor, Tensor]:
    """Give the times (N, T) about the middle frame, and the step (N, 1) between them."""
    low_rate = chance((count, 1), _LOW_RATE_CHANCE)
    step_s = log_uniform((count, 1), *_LOW_RATE_STEP_RANGE_S).where(low_rate, log_uniform((count, 1), *_STEP_RANGE_S))
    return (torch.arange(frames) - frames // 2) * step_s, step_s


def _views(people: Performance, time_s: Tensor) -> tuple[Tensor, Tensor]:
    """Place a camera, and aim a view at the person in every frame. Give R_view_world, and the hips in that view."""
    count, middle = len(time_s), time_s.shape[1] // 2
    each = (count, 1)
    usual = chance(each, _USUAL_CAMERA_CHANCE)
    down = uniform(each, *_USUAL_DOWN_RANGE_RAD).where(usual, uniform(each, *_UNUSUAL_DOWN_RANGE_RAD))
    yaw = uniform(each, 0, 2 * np.pi)
    forward = torch.stack([down.cos() * yaw.sin(), -down.sin(), down.cos() * yaw.cos()], -1)
    roll = torch.randn(each) * torch.where(
        chance(each, _USUAL_CAMERA_CHANCE), _USUAL_ROLL_SIGMA_RAD, _UNUSUAL_ROLL_SIGMA_RAD
    )
    downward = torch.stack([roll.sin() * yaw.cos(), -roll.cos(), -roll.sin() * yaw.sin()], -1)

    pace = torch.rand(count, 1, 1) * people.velocity_m_s.mean(1, keepdim=True)
    pace = (pace + _CAMERA_SPEED_SIGMA_M_S * torch.randn(count, 1, 3)) * torch.tensor([1, 0, 1])
    centre = people.root_m[:, middle, None] - forward * log_uniform((count, 1, 1), *_DISTANCE_RANGE_M)
    from_camera = people.root_m - centre - pace * chance((count, 1, 1), _FOLLOW_CHANCE) * time_s[..., None]

    z = F.normalize(from_camera + (people.points.amin(2) + people.points.amax(2)) / 2, dim=-1)
    x = F.normalize(torch.linalg.cross(downward, z), dim=-1)
    R_view_world = torch.stack([x, torch.linalg.cross(z, x), z], -2)
    return R_view_world, _rotated(R_view_world, from_camera)


def _rotated(R: Tensor, vectors: Tensor) -> Tensor:
    return (R * vectors[..., None, :]).sum(-1)


def _bias_m(count: int) -> Tensor:
    """Draw where a pose model puts each keypoint (N, 1, P, 3), along the T-pose's axes."""
    noise = torch.randn(count, 1, len(POINTS), 3)
    symmetric = (noise + noise[:, :, swapped_order(POINTS)] * torch.tensor([-1, 1, 1])) / 2**0.5
    usual = as_tensor(keypoint_bias_m("blazepose")) * uniform((count, 1, 1, 1), *_BIAS_FACTOR_RANGE)
    return usual + _BIAS_SIGMA_M * (symmetric + _ASYMMETRY * torch.randn(noise.shape))


def sample(captures: Captures, count: int, frames: int) -> Batch:
    """Draw `count` sequences of this many frames."""
    time_s, step_s = _times(count, frames)
    people = captures.perform(time_s)
    R_view_world, root_m = _views(people, time_s)
    reach_s = (torch.rand(count, 1) * frames * step_s / 2).where(chance((count, 1), _SHORT_CHANCE), torch.inf)
    exists = people.exists & (time_s.abs() <= reach_s) & (root_m[..., 2] > _MIN_DISTANCE_M)

    biased = people.points + _rotated(people.R_joints[:, :, captures.rig.carrier], _bias_m(count))
    about_hips, distance_m = (
        _rotated(R_view_world[:, :, None], biased),
        root_m[..., None, 2:].clamp(min=_MIN_DISTANCE_M),
    )
    depth_share = (1 + about_hips[..., 2:] / distance_m).clamp(min=_MIN_DEPTH_SHARE)
    hips_xy_m = root_m[..., None, :2]
    true_xy_m = (about_hips[..., :2] + hips_xy_m) / depth_share - hips_xy_m
    up = R_view_world[..., 1]
    estimated = as_estimated(torch.cat([true_xy_m, about_hips[..., 2:]], -1), -up[..., 2].clamp(-1, 1).asin(), time_s)

    zoom = (_LOG_FOCAL_SIGMA * torch.rand(count, 1, 1) * torch.randn(count, 1, 1)).exp()
    seen = Sightings(
        xy=(estimated.xy_m + hips_xy_m) / distance_m * zoom[..., None],
        confidence=estimated.confidence,
        cue_depth_m=estimated.cue_depth_m,
        previous_axis_xy=_rotated(R_view_world, R_view_world[:, :, 2].roll(1, 1))[..., :2] * zoom,
        camera_growth=torch.zeros(count, frames),
        step_s=step_s.expand(count, frames),
        lens_known=chance(count, _LENS_KNOWN_CHANCE),
        exists=exists,
    )
    return Batch(
        seen=seen,
        R_view_root=R_view_world @ people.R_joints[:, :, 0],
        code=people.code,
        points=_rotated(R_view_world[:, :, None], people.points),
        contact=torch.sigmoid((CONTACT_SPEED_M_S - people.sole_speed_m_s) / _CONTACT_SOFTNESS_M_S),
        velocity_m_s=_rotated(R_view_world, people.velocity_m_s),
        up=up,
        keypoint_error_m=estimated.xy_m - true_xy_m,
    )
