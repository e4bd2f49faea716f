"""Turn one person's detections into a track by filling gaps, smoothing, and summing world steps."""

from dataclasses import dataclass

import numpy as np
from scipy.interpolate import make_interp_spline
from scipy.ndimage import gaussian_filter1d
from scipy.signal import lfilter

from dynacam.pipeline.geometry import rotations
from dynacam.pipeline.table import Table


@dataclass(frozen=True)
class Rows(Table):
    """Each row is one person in one frame.

    Positions and orientations are rotated into the first frame's axes by the estimated camera.
    """

    frame: np.ndarray
    person: np.ndarray
    confidence: np.ndarray
    root: np.ndarray
    R_parent_joint: np.ndarray
    """(N, 24, 3, 3)"""
    betas: np.ndarray
    velocity: np.ndarray
    """(N, 3) in metres per second. This and `R_world_body` come from the world head."""
    R_world_body: np.ndarray


@dataclass(frozen=True)
class Smoothing:
    """These are the time constants of the smoothing filters, in seconds."""

    pose_s: float = 0.08
    across_s: float = 0.05
    depth_s: float = 0.2
    shape_s: float = 2.0
    pull_across_s: float = 0.1
    """The summed steps return to the person's observed position this fast, across the line of sight."""
    pull_along_s: float = 1.0


def low_pass(values: np.ndarray, frames: float, online: bool) -> np.ndarray:
    """Smooth along the first axis over about `frames` frames: exponentially online, with a Gaussian offline."""
    if online:
        keep = np.exp(-1 / max(frames, 1e-3))
        return np.asarray(lfilter([1 - keep], [1, -keep], values - values[0], axis=0) + values[0])
    return np.asarray(gaussian_filter1d(values, max(frames, 1e-3), axis=0, mode="reflect"))


def _filled(rows: Rows, online: bool) -> Rows:
    """Give a track a row in every frame from its first to its last. Gaps are held online, and interpolated offline."""
    frames = np.arange(rows.frame[0], rows.frame[-1] + 1)
    if online or len(frames) == len(rows):
        values = vars(rows.rows(np.searchsorted(rows.frame, frames, "right") - 1))
    else:
        values = {name: make_interp_spline(rows.frame, value, k=1)(frames) for name, value in vars(rows).items()}
    confidence = np.where(np.isin(frames, rows.frame), values["confidence"], 0)
    return Rows(**values | {"frame": frames, "person": np.full(len(frames), rows.person[0]), "confidence": confidence})


def finish(
    rows: Rows, time_s: np.ndarray, step_s: float, smoothing: Smoothing, online: bool, anchored: bool
) -> tuple[Rows, np.ndarray]:
    """Return the smoothed track and its world path (N, 3).

    Rows that fill a gap have confidence 0, and are left out online. `anchored` says that the camera's motion was
    estimated, so that `root` is itself a noisy world path.
    """
    rows = _filled(rows, online)

    def smooth(values: np.ndarray, seconds: float) -> np.ndarray:
        return low_pass(values, seconds / step_s, online)

    distance = np.linalg.norm(rows.root, axis=1, keepdims=True)
    sight = rows.root / distance
    steps = rows.velocity * np.diff(time_s[rows.frame], prepend=time_s[rows.frame[0]])[:, None]
    path = np.cumsum(steps, 0)
    gap = rows.root - path
    if anchored:
        slow = smooth(gap, smoothing.pull_along_s)
        rest = gap - slow
        path += slow + smooth(rest - sight * (rest * sight).sum(1, keepdims=True), smoothing.pull_across_s)
    else:
        path += gap[0]
    if anchored and not online:
        sight = rotations.unit(smooth(sight, smoothing.across_s))
    track = Rows(
        rows.frame,
        rows.person,
        rows.confidence,
        sight * smooth(distance, smoothing.depth_s / (3 if online else 1)),
        rotations.nearest(smooth(rows.R_parent_joint, smoothing.pose_s)),
        smooth(rows.betas, smoothing.shape_s),
        rows.velocity,
        rotations.nearest(smooth(rows.R_world_body, smoothing.pose_s)),
    )
    kept = (rows.confidence > 0) | (not online)
    return track.rows(kept), path[kept]
