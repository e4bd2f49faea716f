"""A first body for every row of a track: the track regressor, left-right mending, then RANSAC-PnP."""

from dataclasses import dataclass, replace

import numpy as np
import torch

from dynacam.pipeline.fitting.evidence import Evidence
from dynacam.pipeline.fitting.pnp import ransac_translation, translation
from dynacam.pipeline.fitting.pose_space import Rig
from dynacam.pipeline.fitting.regressor import WINDOW_S, features, load_track_regressor, one_thread
from dynacam.pipeline.geometry import rotations
from dynacam.pipeline.skeleton import ARMS, LEGS, POINTS, among_points, swapped
from dynacam.pipeline.table import Table

_BATCH = 2048
_TRUNK = [k for k in POINTS if k not in ARMS + LEGS]
_ORDERS = np.array(
    [among_points([swapped(part)[k] for k in POINTS]) for part in ([], LEGS, ARMS, ARMS + LEGS, POINTS, _TRUNK + ARMS)]
)
_MIRROR = among_points([swapped(POINTS)[k] for k in POINTS])
_SWAP_COST = np.array([0, 2, 4, 6, 4, 4])
_Opinion = dict[str, np.ndarray]
"""The fields of `Lifted` that the regressor gives."""


@dataclass(frozen=True)
class Lifted(Table):
    """In each row's view, for a person of the mean shape."""

    R_view_root: np.ndarray
    code: np.ndarray
    spread: np.ndarray
    contact: np.ndarray
    velocity_m_s: np.ndarray
    velocity_spread: np.ndarray
    up: np.ndarray
    up_spread: np.ndarray
    points: np.ndarray
    """(N, P, 3) about the hips."""
    root_m: np.ndarray
    inliers: np.ndarray

    def levelling(self, up_view: np.ndarray) -> np.ndarray:
        """Turns (N, 3, 3) from the regressor's idea of up to the known one, which put its body's tilt right too."""
        turn = np.cross(self.up, up_view)
        return rotations.exp(turn * np.clip(2 - np.linalg.norm(turn, axis=1, keepdims=True) / 0.35, 0, 1))


def _window(evidence: Evidence, rows: np.ndarray) -> list[torch.Tensor]:
    """Each row's neighbours in time, seen in that row's view."""
    time_s = evidence.time_s
    wanted = time_s[rows, None] + WINDOW_S
    window = np.round(np.interp(wanted, time_s, np.arange(len(time_s)))).astype(int)
    exists = np.abs(time_s[window] - wanted) < 0.1
    rays = np.pad(evidence.xy[window], ((0, 0),) * 3 + ((0, 1),), constant_values=1)
    rays = rays @ (evidence.R_view_world[window] @ evidence.R_view_world[rows, None].mT)
    confidence = evidence.confidence[window] * (exists[..., None] & (rays[..., 2] > 0.2))
    xy = rays[..., :2] / np.maximum(rays[..., 2:], 0.2)
    offset_s = np.where(exists, time_s[window] - time_s[rows, None], WINDOW_S)
    return [torch.from_numpy(a).float() for a in (xy, confidence, offset_s, evidence.cue_depth_m[rows])]


def _ask(inputs: torch.Tensor) -> _Opinion:
    network = load_track_regressor()
    guess = network(inputs)
    gait = network.gait(guess)
    outputs = {
        "R_view_root": guess.R_view_root,
        "code": guess.code,
        "spread": guess.spread,
        "contact": gait.contact_logit.sigmoid(),
        "velocity_m_s": gait.velocity_m_s,
        "velocity_spread": gait.spread[:, :3],
        "up": gait.up,
        "up_spread": gait.spread[:, 3:],
    }
    return {name: output.double().numpy() for name, output in outputs.items()}


def _opinions(evidence: Evidence, rows: np.ndarray, rig: Rig) -> list[_Opinion]:
    """The regressor without the pose model's depth cue, the same in a mirror, and with the cue if there is one."""
    xy, confidence, offset_s, cue = _window(evidence, rows)
    plain, flip = _ask(features(xy, confidence, offset_s, cue * torch.nan)), np.array([-1, 1, 1])
    other = _ask(
        features(xy[:, :, _MIRROR] * torch.tensor([-1, 1]), confidence[:, :, _MIRROR], offset_s, cue * torch.nan)
    )
    other |= {
        "R_view_root": other["R_view_root"] * np.outer(flip, flip),
        "code": rig.space.mirrored(other["code"]),
        "contact": np.roll(other["contact"], 2, 1),
        "velocity_m_s": other["velocity_m_s"] * flip,
        "up": other["up"] * flip,
    }
    return [plain, other, *([_ask(features(xy, confidence, offset_s, cue))] if cue.isfinite().any() else [])]


@one_thread()
def _regress(evidence: Evidence, rig: Rig) -> Lifted:
    parts = []
    for rows in np.array_split(np.arange(len(evidence)), -(-len(evidence) // _BATCH)):
        opinions, confidence = _opinions(evidence, rows, rig), evidence.confidence[rows]
        mean = {name: np.mean([opinion[name] for opinion in opinions], 0) for name in opinions[0]}
        mean |= {"R_view_root": rotations.nearest(mean["R_view_root"]), "up": rotations.unit(mean["up"])}
        points = rig.pose(mean["R_view_root"], mean["code"], np.zeros(10))[2]
        root = translation(points, evidence.xy[rows], confidence)
        parts.append(Lifted(**mean, points=points, root_m=root, inliers=confidence))
    return Lifted.joined(parts)


def mend_sides(evidence: Evidence, points_view: np.ndarray) -> Evidence:
    """Give each row the left-right naming that best fits a body that moves smoothly."""
    costs = []
    for order in _ORDERS:
        trial = evidence.relabelled(np.tile(order, (len(evidence), 1)))
        miss = np.square(trial.errors(points_view)).sum(-1) / np.square(trial.sigma(points_view[..., 2].mean(1)))
        costs.append(np.log1p(miss / 4).sum(1))
    return evidence.relabelled(_ORDERS[(np.array(costs).T + _SWAP_COST / 2).argmin(1)])


def lift(evidence: Evidence, rig: Rig) -> tuple[Evidence, Lifted]:
    """For one track. Gives the mended evidence too; rows that were not seen get an interpolated position."""
    first = _regress(evidence, rig)
    evidence = mend_sides(evidence, first.points + first.root_m[:, None])
    lifted = _regress(evidence, rig)
    root, inliers = ransac_translation(lifted.points, evidence.xy, evidence.confidence)
    seen, world = evidence.seen, rotations.rotate(evidence.R_view_world.mT, root)
    world = np.stack([np.interp(evidence.time_s, evidence.time_s[seen], axis[seen]) for axis in world.T], -1)
    return evidence, replace(lifted, root_m=rotations.rotate(evidence.R_view_world, world), inliers=inliers)
