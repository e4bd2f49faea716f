"""Re-implement GLAMR (Yuan et al., CVPR 2022), which infers paths from poses, and cameras from the people.

Its world here is y-up, with the floor at 0. The published one is z-up, which changes no result.
"""

from dataclasses import dataclass

import numpy as np
import torch
from scipy.ndimage import gaussian_filter1d
from torch import Tensor

from dynacam.benchmark.methods import glamr_networks as nets
from dynacam.benchmark.methods import stages
from dynacam.benchmark.methods.interface import Task
from dynacam.pipeline.body.model import load_body
from dynacam.pipeline.geometry import rotations
from dynacam.pipeline.labelling.steadying import resampled, sound_rows
from dynacam.pipeline.labels import Labels, groups
from dynacam.pipeline.reprojection import with_skeletons
from dynacam.pipeline.skeleton import LIMBS
from dynacam.trace_model.geometry import from_6d

STEPS, RATE = 250, 0.03
WEIGHTS = {
    "reprojection": 1.0,
    "orientation": 3.0,
    "between_people": 0.3,
    "turn": 30.0,
    "step": 1.0,
    "tilt": 30.0,
    "camera_turn": 300.0,
    "camera_travel": 100.0,
    "upright": 100.0,
}
_UP = np.array([0.0, 1, 0])


@dataclass(frozen=True)
class _Person:
    """This is one person's track, resampled to the networks' rate from step `start` on."""

    rows: np.ndarray
    start: int
    seen: np.ndarray
    pose: np.ndarray
    R_camera_body: np.ndarray
    root_camera: np.ndarray
    values: np.ndarray
    """(T, 11): the trajectory predictor's output."""


def _tensor(array: np.ndarray) -> Tensor:
    return torch.tensor(array, dtype=torch.float32)


def infilled(pose: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """Fill in the poses (T, 23, 3) that were not `seen`, window by window. Each takes the last result as its past."""
    pose, known = pose.reshape(-1, 69).copy(), seen.copy()
    for start in range(0, len(pose), nets.CURRENT):
        now = slice(start, start + nets.CURRENT)
        if not known[now].all():
            window = np.clip(start - nets.PAST + np.arange(nets.WINDOW), 0, len(pose) - 1)
            found = nets.trained()["infiller"](_tensor(pose[None, window]), _tensor(known[None, window]))[0]
            guess = found[0, nets.PAST :][: len(pose[now])].numpy()
            pose[now], known[now] = np.where(known[now, None], pose[now], guess), True
    return pose.reshape(-1, 23, 3)


def _person(bodies: Labels, smooth: Labels, rows: np.ndarray, clock_s: np.ndarray) -> _Person:
    """Resample one track to the networks' clock, fill its gaps, and predict its trajectory."""
    own_s, good_s = (bodies.time_s[bodies.frame[part]] for part in (rows, sound_rows(bodies, rows)))
    start, stop = np.searchsorted(clock_s, own_s[0], "right") - 1, np.searchsorted(clock_s, own_s[-1]) + 1
    time_s = clock_s[start:stop]
    seen = np.searchsorted(good_s, time_s + bodies.step_s + 0.04) > np.searchsorted(
        good_s, time_s - bodies.step_s - 0.04
    )
    R = rotations.nearest(resampled(rotations.exp(smooth["pose"][rows]), own_s, time_s))
    pose = infilled(rotations.log(R[:, 1:]), seen)
    values = nets.trained()["trajectory"](_tensor(nets.local_joints(pose)[None]))[0][0].numpy()
    return _Person(rows, start, seen, pose, R[:, 0], resampled(smooth["root_world"][rows], own_s, time_s), values)


def _first_cameras(people: list[_Person], frames: int) -> np.ndarray:
    """Estimate initial rotations R_camera_world (T, 3, 3), smoothed over time.

    Each person in turn, the most seen first, sets the frames that have no camera yet. The camera's tilt is the one that
    takes their predicted orientation to their observed one.
    """
    R, known = np.tile(np.diag([-1.0, -1, 1]), (frames, 1, 1)), np.zeros(frames, bool)
    for person in sorted(people, key=lambda person: -person.seen.sum()):
        span = person.start + np.arange(len(person.seen))
        level = from_6d(_tensor(person.values[:, 3:9])).numpy()
        up = rotations.unit(rotations.rotate(person.R_camera_body @ level.mT, _UP).sum(0))
        R[span[~known[span]]] = rotations.between(np.array([0.0, -1, 0]), up) @ np.diag([-1.0, -1, 1])
        known[span] = True
    return np.asarray(rotations.nearest(gaussian_filter1d(R, nets.RATE_HZ, axis=0, mode="nearest")))


class _Scene(torch.nn.Module):
    """This holds the variables and the loss of the joint optimisation of people and cameras.

    People are laid out as (P, T), and each one's path is the sum of their steps.
    """

    def __init__(self, people: list[_Person], frames: int, betas: np.ndarray) -> None:
        super().__init__()

        def laid(values: list[np.ndarray], how: str = "edge") -> Tensor:
            pads = (
                [(p.start, frames - p.start - len(v))] + [(0, 0)] * (v.ndim - 1)
                for p, v in zip(people, values, strict=True)
            )
            return _tensor(np.array([np.pad(v, pad, how) for v, pad in zip(values, pads, strict=True)]))  # type: ignore[call-overload]

        self.seen, self.there = (
            laid([p.seen for p in people], "constant"),
            laid([1 + 0 * p.seen for p in people], "constant"),
        )
        self.R_seen, self.root_seen = laid([p.R_camera_body for p in people]), laid([p.root_camera for p in people])
        values, body = laid([p.values for p in people]), load_body()
        self.steps, self.height, self.level = values[..., :2], values[..., 2], from_6d(values[..., 3:9])
        self.turning = torch.atan2(values[..., 10] * 3 / nets.RATE_HZ, values[..., 9]) * self.there
        upright = [np.pad(p.pose, ((0, 0), (1, 0), (0, 0))) for p in people]
        self.points = laid(
            [body.keypoints(pose, np.tile(betas, (len(pose), 1)), 0 * pose[:, 0])[:, LIMBS] for pose in upright]
        )
        seen_points = self.points @ self.R_seen.mT + self.root_seen[..., None, :]
        self.rays = seen_points[..., :2] / seen_points[..., 2:].clamp_min(0.1)

        self.R_first = _tensor(_first_cameras(people, frames))
        heading = np.unwrap(nets.heading_of((self.R_first.mT @ self.R_seen @ self.level.mT).numpy()))
        self.heading = torch.nn.Parameter(_tensor(gaussian_filter1d(heading, 2, mode="nearest")))
        self.step_change = torch.nn.Parameter(torch.zeros(len(people), frames, 3))
        self.tilt = torch.nn.Parameter(torch.zeros(len(people), frames, 3))
        self.camera_turn, self.camera_steps = (torch.nn.Parameter(torch.zeros(frames, 3)) for _ in range(2))
        self.places = torch.nn.Parameter(torch.zeros(len(people), 3))
        self.camera_place = torch.nn.Parameter(torch.zeros(3))
        with torch.no_grad():
            # The camera starts out moving so that everyone stays where they are seen.
            away = self.world()[1] - rotations.rotate(self.R_first.mT, self.root_seen)
            both = (self.there[:, 1:] * self.there[:, :-1])[..., None]
            self.camera_steps[1:] = (away.diff(dim=1) * both).sum(0) / both.sum(0).clamp_min(1) * nets.RATE_HZ
            weight = self.there[..., None] / self.there.sum(1)[:, None, None]
            self.places.copy_(((self.world()[3] - away) * weight).sum(1))

    def world(self) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Return the people's orientations and roots, and the cameras' rotations and centres."""
        R_heading = rotations.exp(self.heading[..., None] * _tensor(_UP), torch)
        forward = torch.stack([self.steps[..., 0], 0 * self.height, self.steps[..., 1]], -1) + self.step_change
        path = (rotations.rotate(R_heading, forward) * self.there[..., None]).cumsum(1) / nets.RATE_HZ
        root = path + self.height[..., None] * _tensor(_UP) + self.places[:, None]
        R_camera = rotations.exp(0.1 * self.camera_turn.cumsum(0), torch) @ self.R_first
        centre = self.camera_place + self.camera_steps.cumsum(0) / nets.RATE_HZ
        return R_heading @ rotations.exp(0.3 * self.tilt, torch) @ self.level, root, R_camera, centre

    def loss(self) -> Tensor:
        """Return the sum of the terms that `WEIGHTS` names, each under its weight."""
        R, root, R_camera, centre = self.world()
        R_seen, root_seen = R_camera @ R, rotations.rotate(R_camera, root - centre)
        points = self.points @ R_seen.mT + root_seen[..., None, :]
        miss = (
            ((points[..., :2] / points[..., 2:].clamp_min(0.1) - self.rays) * self.root_seen[..., None, 2:])
            .square()
            .sum(-1)
        )
        apart = (root_seen - self.root_seen) * self.seen[..., None]
        shared = apart.sum(0) / self.seen.sum(0).clamp_min(1)[:, None]
        terms = {
            "reprojection": 30 * (miss / (1 + miss)).mean(-1) * self.seen,
            "orientation": (R_seen - self.R_seen).square().sum((-1, -2)) * self.seen,
            "between_people": (apart - shared).square().sum(-1) * self.seen,
            "turn": (self.heading.diff(dim=1) - self.turning[:, 1:]).square() * self.there[:, 1:],
            "step": (self.step_change.square() * _tensor(np.array([1, 10, 1]))).sum(-1),
            "tilt": 0.09 * self.tilt.square().sum(-1),
            "camera_turn": R_camera.diff(dim=0).square().sum((-1, -2)),
            "camera_travel": (self.camera_steps.diff(dim=0) / nets.RATE_HZ).square().sum(-1),
            "upright": R_camera[:, 0, 1].square(),
        }
        return torch.stack([WEIGHTS[name] * term.sum() for name, term in terms.items()]).sum()


def reconstruct(bodies: Labels) -> Labels:
    """Recover world paths and cameras from per-frame bodies in their cameras' frames."""
    smooth = stages.steadied(bodies)
    clock_s = bodies.time_s[0] + np.arange(int(np.ptp(bodies.time_s) * nets.RATE_HZ) + 3) / nets.RATE_HZ
    tracks = [rows for rows in groups(bodies.person_id).values() if len(sound_rows(bodies, rows))]
    if not tracks:
        return smooth
    people = [_person(bodies, smooth, rows, clock_s) for rows in tracks]
    scene = _Scene(people, len(clock_s), smooth["betas"][tracks[0][0]])
    optimiser = torch.optim.Adam(scene.parameters(), RATE, fused=True)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, STEPS)
    for _ in range(STEPS):
        optimiser.zero_grad()
        scene.loss().backward()
        optimiser.step()
        schedule.step()

    R, roots, R_camera, centre = (part.detach().double().numpy() for part in scene.world())
    root, pose = smooth["root_world"].copy(), smooth["pose"].copy()
    for k, person in enumerate(people):
        own_s, span = bodies.time_s[bodies.frame[person.rows]], slice(person.start, person.start + len(person.seen))
        turns = np.concatenate([R[k, span, None], rotations.exp(person.pose)], 1)
        root[person.rows] = resampled(roots[k], clock_s, own_s)
        pose[person.rows] = rotations.log(rotations.nearest(resampled(turns, clock_s[span], own_s)))
    R_camera, centre = (resampled(part, clock_s, bodies.time_s) for part in (R_camera, centre))
    cameras = stages.poses_of(rotations.nearest(R_camera), centre)
    world = smooth.with_arrays(root_world=root, pose=pose, root_camera=smooth["root_world"], T_camera_world=cameras)
    return with_skeletons(world, load_body())


def run(task: Task) -> Labels:
    task.loaded(nets.trained)
    return reconstruct(task.shared(stages.frame_bodies))
