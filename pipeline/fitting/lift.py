"""Give every row of a track a first body: run the track regressor, mend left and right, then run RANSAC-PnP."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from dynacam.pipeline.fitting.evidence import Evidence, on_image_plane
from dynacam.pipeline.fitting.pnp import ransac_translation, translation
from dynacam.pipeline.fitting.pose_space import SHAPE_VALUES, Rig
from dynacam.pipeline.fitting.regressors.networks import WINDOW_S, features, load_track_regressor
from dynacam.pipeline.fitting.sides import mend_sides, swapped_order
from dynacam.pipeline.fitting.threads import one_torch_thread
from dynacam.pipeline.geometry import rotations
from dynacam.pipeline.skeleton import POINTS
from dynacam.pipeline.table import Table

_BATCH_ROWS = 2048
"""The regressor takes at most this many rows at once."""
_MAX_TIME_ERROR_S = 0.1
"""A slot of the regressor's window stays empty if no frame is this near to its time."""
_MIN_RAY_DEPTH = 0.2
"""A neighbouring frame's ray is not used if less than this of its unit depth is left in the row's own view."""
_MAX_LEVELLING_RAD = 0.35
"""A tilt up to this is corrected in full. The correction fades to none at twice this, where the regressor is lost."""
_MIRROR = swapped_order(POINTS)


@dataclass(frozen=True)
class Prediction(Table):
    """What the track regressor says of N rows, in each row's view. A spread is an expected absolute error."""

    R_view_root: np.ndarray
    orientation_spread_rad: np.ndarray
    """(N, 3), about the view's axes."""
    code: np.ndarray
    code_spread: np.ndarray
    contact: np.ndarray
    """(N, 4): the probability that each sole point is planted."""
    velocity_m_s: np.ndarray
    """(N, 3): the velocity of the hips, for a person of the mean shape."""
    velocity_spread_m_s: np.ndarray
    up: np.ndarray
    """(N, 3): the direction against gravity."""
    up_spread: np.ndarray

    def levelling(self, up_view: np.ndarray) -> np.ndarray:
        """Give the rotations (N, 3, 3) from the predicted up to the known one, which correct the body's tilt too."""
        turn = np.cross(self.up, up_view)
        share = np.clip(2 - np.linalg.norm(turn, axis=1, keepdims=True) / _MAX_LEVELLING_RAD, 0, 1)
        return rotations.exp(turn * share)


@dataclass(frozen=True)
class Lifted(Prediction):
    """The predictions, with a body of the mean shape placed in each row's view."""

    points: np.ndarray
    """(N, P, 3): the keypoints about the hips."""
    root_m: np.ndarray
    """(N, 3): the hips."""
    inliers: np.ndarray
    """(N, P): the weight that each keypoint had in placing the body."""


class _Window(NamedTuple):
    """The arguments of `features`."""

    xy: Tensor
    confidence: Tensor
    offset_s: Tensor
    cue_depth_m: Tensor


def _window(evidence: Evidence, rows: np.ndarray) -> _Window:
    """Gather each row's neighbours in time, as that row's view sees them."""
    time_s = evidence.time_s
    wanted = time_s[rows, None] + WINDOW_S
    window = np.round(np.interp(wanted, time_s, np.arange(len(time_s)))).astype(int)
    exists = np.abs(time_s[window] - wanted) < _MAX_TIME_ERROR_S
    rays = np.pad(evidence.xy[window], ((0, 0),) * 3 + ((0, 1),), constant_values=1)
    rays = rays @ (evidence.R_view_world[window] @ evidence.R_view_world[rows, None].mT)
    confidence = evidence.confidence[window] * (exists[..., None] & (rays[..., 2] > _MIN_RAY_DEPTH))
    xy = on_image_plane(rays, _MIN_RAY_DEPTH)
    offset_s = np.where(exists, time_s[window] - time_s[rows, None], WINDOW_S)
    return _Window(*(torch.from_numpy(a).float() for a in (xy, confidence, offset_s, evidence.cue_depth_m[rows])))


def _run_regressor(inputs: Tensor) -> Prediction:
    def array(output: Tensor) -> np.ndarray:
        return output.double().numpy()

    network = load_track_regressor()
    guess = network(inputs)
    gait = network.gait(guess)
    return Prediction(
        R_view_root=array(guess.R_view_root),
        orientation_spread_rad=array(guess.spread[:, :3]),
        code=array(guess.code),
        code_spread=array(guess.spread[:, 3:]),
        contact=array(gait.contact_logit.sigmoid()),
        velocity_m_s=array(gait.velocity_m_s),
        velocity_spread_m_s=array(gait.spread[:, :3]),
        up=array(gait.up),
        up_spread=array(gait.spread[:, 3:]),
    )


def _predict_in_mirror(window: _Window, rig: Rig) -> Prediction:
    """Run the regressor on the mirror image of a window without a depth cue, and mirror its prediction back."""
    xy, confidence = window.xy[:, :, _MIRROR] * torch.tensor([-1, 1]), window.confidence[:, :, _MIRROR]
    mirrored, flip = _run_regressor(features(xy, confidence, window.offset_s, window.cue_depth_m)), np.array([-1, 1, 1])
    return replace(
        mirrored,
        R_view_root=mirrored.R_view_root * np.outer(flip, flip),
        code=rig.space.mirrored(mirrored.code),
        contact=np.roll(mirrored.contact, 2, 1),
        velocity_m_s=mirrored.velocity_m_s * flip,
        up=mirrored.up * flip,
    )


def _predict(window: _Window, rig: Rig) -> Prediction:
    """Average the predictions without the depth cue, in a mirror, and with the cue if the pose model gives one."""
    without_cue = window._replace(cue_depth_m=window.cue_depth_m * torch.nan)
    predictions = [_run_regressor(features(*without_cue)), _predict_in_mirror(without_cue, rig)]
    if window.cue_depth_m.isfinite().any():
        predictions.append(_run_regressor(features(*window)))
    by_field = zip(*(vars(prediction).values() for prediction in predictions), strict=True)
    mean = Prediction(*(np.mean(values, 0) for values in by_field))
    return replace(mean, R_view_root=rotations.nearest(mean.R_view_root), up=rotations.unit(mean.up))


@one_torch_thread()
def _regress(evidence: Evidence, rig: Rig) -> Lifted:
    """Predict every row's body, and place it by all its keypoints."""
    parts = []
    for rows in np.array_split(np.arange(len(evidence)), -(-len(evidence) // _BATCH_ROWS)):
        prediction, confidence = _predict(_window(evidence, rows), rig), evidence.confidence[rows]
        points = rig.pose(prediction.R_view_root, prediction.code, np.zeros(SHAPE_VALUES)).points
        root = translation(points, evidence.xy[rows], confidence)
        parts.append(Lifted(**vars(prediction), points=points, root_m=root, inliers=confidence))
    return Lifted.joined(parts)


def lift(evidence: Evidence, rig: Rig) -> tuple[Evidence, Lifted]:
    """Give one track's evidence with its sides mended, and its bodies. Unseen rows get an interpolated position."""
    first = _regress(evidence, rig)
    evidence = mend_sides(evidence, first.points + first.root_m[:, None])
    lifted = _regress(evidence, rig)
    root, inliers = ransac_translation(lifted.points, evidence.xy, evidence.confidence)
    seen, world = evidence.seen, rotations.rotate(evidence.R_view_world.mT, root)
    world = np.stack([np.interp(evidence.time_s, evidence.time_s[seen], axis[seen]) for axis in world.T], -1)
    return evidence, replace(lifted, root_m=rotations.rotate(evidence.R_view_world, world), inliers=inliers)
