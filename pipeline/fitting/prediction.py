"""Run the track regressor on one track's evidence."""

from dataclasses import dataclass, replace

import numpy as np
import torch

from dynacam.pipeline.fitting.evidence import Evidence, on_image_plane
from dynacam.pipeline.fitting.pose_space import PoseSpace
from dynacam.pipeline.fitting.regressors.encoding import Sightings
from dynacam.pipeline.fitting.regressors.randomness import as_tensor
from dynacam.pipeline.fitting.regressors.track_network import USUAL_STEP_S, load_track_regressor
from dynacam.pipeline.fitting.sides import swapped_order
from dynacam.pipeline.fitting.threads import one_torch_thread
from dynacam.pipeline.geometry import rotations
from dynacam.pipeline.skeleton import LIMBS, POINTS, among_points
from dynacam.pipeline.table import Table

_BATCH_ROWS, _MARGIN_STEPS = 4096, 40
"""The regressor takes this many rows at once, and so many of its own steps on either side as their context."""
_MAX_LEVELLING_RAD = 0.35
"""A tilt up to this is corrected in full. The correction fades to none at twice this, where the regressor is lost."""
_MIRROR, _FLIP, _LIMBS = swapped_order(POINTS), np.array([-1, 1, 1]), among_points(LIMBS)


@dataclass(frozen=True)
class Prediction(Table):
    """What the track regressor says of N rows, in each row's view. A spread is an expected absolute error."""

    R_view_root: np.ndarray
    orientation_spread_rad: np.ndarray
    """(N, 3), about the view's axes."""
    code: np.ndarray
    code_spread: np.ndarray
    points: np.ndarray
    """(N, P, 3): the keypoints about the hips, for a person of the mean stature with their own proportions."""
    bone_spread_m: np.ndarray
    """(N, B, 3), of the bones between those points."""
    contact: np.ndarray
    """(N, 4): the probability that each sole point is planted."""
    velocity_m_s: np.ndarray
    """(N, 3): the velocity of the hips."""
    velocity_spread_m_s: np.ndarray
    up: np.ndarray
    """(N, 3): the direction against gravity."""
    up_spread: np.ndarray
    keypoint_spread_m: np.ndarray
    """(N, P): how far each observed keypoint is expected to be wrong along an image axis, in metres on the body."""
    disagreement_m: np.ndarray
    """(N,): how far the limb points differ between the readings that were averaged."""

    def levelling(self, up_view: np.ndarray) -> np.ndarray:
        """Give the rotations (N, 3, 3) from the predicted up to the known one, which correct the body's tilt too."""
        turn = np.cross(self.up, up_view)
        share = np.clip(2 - np.linalg.norm(turn, axis=1, keepdims=True) / _MAX_LEVELLING_RAD, 0, 1)
        return rotations.exp(turn * share)


def _read(
    evidence: Evidence, distance_m: np.ndarray, stride: int, lens_known: bool, mirror: bool, cue: bool
) -> Prediction:
    """Run the regressor once. A fast video is read as `stride` interleaved sequences."""
    count = len(evidence)
    rows = np.arange(-(-count // stride) * stride).reshape(-1, stride).T
    exists, rows = rows < count, rows.clip(max=count - 1)
    previous = (rows - stride).clip(min=0)
    camera_move = (evidence.origin_m[rows] - evidence.origin_m[previous]) / distance_m[rows, None]
    previous_place = rotations.rotate(evidence.R_view_world[rows], evidence.R_view_world[previous, 2] - camera_move)
    step_s = np.where(
        exists & (rows >= stride), evidence.time_s[rows] - evidence.time_s[previous], stride / evidence.fps
    )
    order, flip = (_MIRROR, _FLIP[:2]) if mirror else (slice(None), 1)
    seen = Sightings(
        xy=as_tensor(evidence.xy[:, order][rows] * flip),
        confidence=as_tensor(evidence.confidence[:, order][rows]),
        cue_depth_m=as_tensor(evidence.cue_depth_m[:, order][rows] * (1 if cue else np.nan)),
        previous_axis_xy=as_tensor(on_image_plane(previous_place) * flip),
        camera_growth=as_tensor(-np.log(np.linalg.norm(previous_place, axis=-1))),
        step_s=as_tensor(step_s),
        lens_known=torch.full((stride,), lens_known),
        exists=torch.tensor(exists),
    )
    guess = load_track_regressor()(seen)
    arrays = {name: value.transpose(0, 1).flatten(0, 1)[:count].double() for name, value in vars(guess).items()}
    arrays["contact"] = arrays.pop("contact_logit").sigmoid()
    return Prediction(**{name: value.numpy() for name, value in arrays.items()}, disagreement_m=np.zeros(count))


def _mirrored_back(mirrored: Prediction, direct: Prediction, space: PoseSpace) -> Prediction:
    """Turn the reading of a mirror image round again. It takes the spreads of the direct reading."""
    return replace(
        direct,
        R_view_root=mirrored.R_view_root * np.outer(_FLIP, _FLIP),
        code=space.mirrored(mirrored.code),
        points=mirrored.points[:, _MIRROR] * _FLIP,
        contact=np.roll(mirrored.contact, 2, 1),
        velocity_m_s=mirrored.velocity_m_s * _FLIP,
        up=mirrored.up * _FLIP,
    )


def _averaged(
    evidence: Evidence, distance_m: np.ndarray, stride: int, lens_known: bool, space: PoseSpace
) -> Prediction:
    """Average a reading with the pose model's depths and one in a mirror without them, whose errors differ."""
    direct = _read(evidence, distance_m, stride, lens_known, mirror=False, cue=True)
    mirrored = _mirrored_back(_read(evidence, distance_m, stride, lens_known, mirror=True, cue=False), direct, space)
    mean = Prediction(*((a + b) / 2 for a, b in zip(vars(direct).values(), vars(mirrored).values(), strict=True)))
    return replace(
        mean,
        R_view_root=rotations.nearest(mean.R_view_root),
        up=rotations.unit(mean.up),
        disagreement_m=np.linalg.norm(direct.points - mirrored.points, axis=-1)[:, _LIMBS].mean(1),
    )


@one_torch_thread()
def predict(
    evidence: Evidence, space: PoseSpace, lens_known: bool, distance_m: np.ndarray | float = np.inf
) -> Prediction:
    """Predict a body for every row of a track. With `lens_known`, its size says how strong the perspective is.

    Given the person's distance in each row, the camera's own travel is taken out of their motion in the picture.
    """
    distance_m = np.broadcast_to(distance_m, len(evidence))
    count, stride, parts = len(evidence), max(1, round(USUAL_STEP_S * evidence.fps)), []
    for own in np.array_split(np.arange(count), -(-count // _BATCH_ROWS)):
        rows = np.arange(max(own[0] - _MARGIN_STEPS * stride, 0), min(own[-1] + 1 + _MARGIN_STEPS * stride, count))
        parts.append(
            _averaged(evidence.rows(rows), distance_m[rows], min(stride, count), lens_known, space).rows(own - rows[0])
        )
    return Prediction.joined(parts)
