"""One track's unknowns: what they are, where they start and how a step changes them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.ndimage import gaussian_filter1d, median_filter

from dynacam.pipeline.fitting.evidence import Evidence
from dynacam.pipeline.fitting.jacobian import CODE, ROOT, TURN
from dynacam.pipeline.fitting.lift import Lifted
from dynacam.pipeline.fitting.pose_space import SHAPE_VALUES, Rig
from dynacam.pipeline.fitting.settings import FitSettings
from dynacam.pipeline.geometry import rotations

SHAPE, FLOOR, TILT = slice(0, SHAPE_VALUES), SHAPE_VALUES, slice(SHAPE_VALUES + 1, SHAPE_VALUES + 3)
"""Where the shape, the camera's height above the floor and the ground's two tilts lie among the shared unknowns."""
TRAVEL = TILT.stop
"""Where the relative change of the scale of the camera's path lies among them."""
SHARED_UNKNOWNS = TRAVEL + 1
"""The number of unknowns that all frames of a track share. Tilts and travel come last, and are one for all tracks."""

_ORIENTATION_SMOOTHING_S, _POSE_SMOOTHING_S, _DISTANCE_SMOOTHING_S = 0.08, 0.03, 0.15
"""The standard deviations of the Gaussian filters that smooth the starting values."""
_DISTANCE_MEDIAN_S = 0.3
"""The starting distance is first median-filtered over this time before and after each frame."""
_UNSEEN_WEIGHT = 1e-3
"""The weight in those filters of a frame without keypoints."""
_POSING_BATCH = 1200
"""The body is posed for this many frames at once, which bounds the memory."""


@dataclass(frozen=True)
class TrackState:
    """The present estimate of one track of T frames, with the data that it is fitted to."""

    evidence: Evidence
    lifted: Lifted
    rig: Rig
    frame_weight: np.ndarray
    """(T,): the square root of each frame's duration in correlation times. It multiplies every per-frame term."""
    initial_distance_m: np.ndarray
    """(T,): the starting distance from the camera, which turns keypoint errors on the body into angles."""

    root: np.ndarray
    """(T, 3): the midpoint of the hips in the world."""
    R_root: np.ndarray
    """(T, 3, 3): the body's orientation in the world."""
    code: np.ndarray
    """(T, 32): the pose in the pose space."""
    betas: np.ndarray
    """(10,): the shape."""
    up: np.ndarray
    """(3,): the ground's normal in the world."""
    floor_m: float | None
    """The camera's height above the floor that this person mostly stands on, or None until it is found."""

    contact: np.ndarray
    """(T, 4): the probability that each sole point is planted."""
    contacts_refined: bool = False
    """Whether `contact` has been checked against the fitted motion."""
    travel_factor: float = 1.0
    """The factor by which the camera's path in `evidence` has been scaled."""

    def __len__(self) -> int:
        return len(self.root)

    @cached_property
    def points(self) -> np.ndarray:
        """(T, P, 3): the body's keypoints in the world."""
        batches = (slice(start, start + _POSING_BATCH) for start in range(0, len(self), _POSING_BATCH))
        about_hips = [self.rig.pose(self.R_root[rows], self.code[rows], self.betas).points for rows in batches]
        return np.asarray(np.concatenate(about_hips) + self.root[:, None])

    @cached_property
    def R_world_levelled(self) -> np.ndarray:
        """(T, 3, 3): the rotations that take the regressor's predictions into the world, under the present `up`."""
        return _world_from_levelled(self.evidence, self.lifted, self.up)

    @property
    def root_from_camera(self) -> np.ndarray:
        """(T, 3): the vector from the camera's centre to the hips, in the world's axes."""
        return self.root - self.evidence.origin_m

    @property
    def dt_s(self) -> np.ndarray:
        """(T − 1,): the time from each frame to the next."""
        return np.diff(self.evidence.time_s)

    def window(self, rows: np.ndarray) -> Self:
        """Give the state of some consecutive frames."""
        return replace(
            self,
            evidence=self.evidence.rows(rows),
            lifted=self.lifted.rows(rows),
            frame_weight=self.frame_weight[rows],
            initial_distance_m=self.initial_distance_m[rows],
            root=self.root[rows],
            R_root=self.R_root[rows],
            code=self.code[rows],
            contact=self.contact[rows],
        )

    def moved(self, frame_step: np.ndarray, shared_step: np.ndarray) -> Self:
        """Give the state after a step of the frames' unknowns (T, 38) and of the shared ones (14,)."""
        return replace(
            self,
            evidence=replace(self.evidence, origin_m=self.evidence.origin_m * (1 + shared_step[TRAVEL])),
            travel_factor=self.travel_factor * (1 + shared_step[TRAVEL]),
            root=self.root + frame_step[:, ROOT],
            R_root=rotations.exp(frame_step[:, TURN]) @ self.R_root,
            code=self.code + frame_step[:, CODE],
            betas=self.betas + shared_step[SHAPE],
            floor_m=None if self.floor_m is None else self.floor_m + shared_step[FLOOR],
            up=rotations.unit(self.up + shared_step[TILT] @ tilt_axes(self.up)),
        )


def tilt_axes(up: np.ndarray) -> np.ndarray:
    """Give the two horizontal directions (2, 3) towards which a step may tilt `up`."""
    right = rotations.unit(np.array([1.0, 0, 0]) - up[0] * up)
    return np.stack([right, np.cross(up, right)])


def _world_from_levelled(evidence: Evidence, lifted: Lifted, up: np.ndarray) -> np.ndarray:
    return np.asarray(evidence.R_view_world.mT @ lifted.levelling(evidence.R_view_world @ up))


def initial_state(evidence: Evidence, lifted: Lifted, rig: Rig, up: np.ndarray, settings: FitSettings) -> TrackState:
    """Start from the lifted bodies, smoothed over time, with the usual shape and no floor."""
    fps = evidence.fps

    def smoothed(values: np.ndarray, weight: np.ndarray, sigma_s: float) -> np.ndarray:
        weight = weight.reshape(-1, *[1] * (values.ndim - 1))
        total, norm = (gaussian_filter1d(v, sigma_s * fps, axis=0, mode="nearest") for v in (values * weight, weight))
        return np.asarray(total / norm)

    seen = evidence.seen + _UNSEEN_WEIGHT
    precision = seen / lifted.orientation_spread_rad.sum(1) ** 2
    R_root = _world_from_levelled(evidence, lifted, up) @ lifted.R_view_root

    # The direction to a person is known well, so only the distance is smoothed.
    from_camera = rotations.rotate(evidence.R_view_world.mT, lifted.root_m)
    median_frames = 2 * int(_DISTANCE_MEDIAN_S * fps) + 1
    distance_m = median_filter(np.linalg.norm(from_camera, axis=1), median_frames, mode="nearest")
    distance_m = smoothed(distance_m, seen, _DISTANCE_SMOOTHING_S)

    duration = np.gradient(evidence.time_s) / settings.correlation_time_s
    return TrackState(
        evidence=evidence,
        lifted=lifted,
        rig=rig,
        frame_weight=np.sqrt(np.minimum(duration, settings.max_frame_weight)),
        initial_distance_m=distance_m,
        root=evidence.origin_m + rotations.unit(from_camera) * distance_m[:, None],
        R_root=rotations.nearest(smoothed(R_root, precision, _ORIENTATION_SMOOTHING_S)),
        code=smoothed(lifted.code, precision, _POSE_SMOOTHING_S),
        betas=rig.usual_shape,
        up=up,
        floor_m=None,
        contact=lifted.contact * evidence.seen[:, None],
    )
