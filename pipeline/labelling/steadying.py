"""Smooth finished tracks over time, most of all in depth, which a single camera sees worst."""

import numpy as np
from scipy.interpolate import make_interp_spline
from scipy.ndimage import correlate1d, gaussian_filter1d

from dynacam.pipeline.body.model import Body
from dynacam.pipeline.certainty import MEASURES
from dynacam.pipeline.geometry import boxes, rotations
from dynacam.pipeline.labels import Labels, groups
from dynacam.pipeline.reprojection import with_skeletons

_DEPTH_OUTLIER = 0.1
"""In the logarithm of the distance: where a row's weight has fallen to a quarter."""
_SLOPE_DAMPING, _START_WEIGHT = 0.05, 0.01
_UNSOUND_WEIGHT = 0.1
"""The weight of a row that the filter rejects."""
_LEAST_SOUND_S = 0.25


def sound_rows(labels: Labels, rows: np.ndarray) -> np.ndarray:
    """Pick the rows of one track that the filter accepts, or all that have a body if it accepts too few."""
    bodied = rows[np.isfinite(labels["root_world"][rows, 0])]
    return bodied[labels.usable[bodied]] if labels.usable[bodied].sum() * labels.step_s > _LEAST_SOUND_S else bodied


def resampled(values: np.ndarray, known_s: np.ndarray, time_s: np.ndarray) -> np.ndarray:
    """Interpolate linearly between the known times, and hold the end values beyond them."""
    spline = make_interp_spline(known_s, values, k=min(len(known_s) - 1, 1))
    return np.asarray(spline(np.clip(time_s, known_s[0], known_s[-1])))


def _trend(values: np.ndarray, weight: np.ndarray, sigma_frames: float, start: np.ndarray) -> np.ndarray:
    """Fit a robust straight line through each frame's neighbours. It stays near `start` where they say little.

    Unlike a mean, it keeps the pace at a track's ends.
    """
    offsets = np.arange(-int(3 * sigma_frames) - 1, int(3 * sigma_frames) + 2) / sigma_frames
    kernels, found = [np.exp(-np.square(offsets) / 2) * offsets**power for power in range(3)], start
    for _ in range(4):
        trust = weight / (1 + np.square((values - found) / _DEPTH_OUTLIER)) ** 2
        sums = trust + _START_WEIGHT, trust * values + _START_WEIGHT * start
        (s0, s1, s2), (v0, v1, _) = ([correlate1d(v, k, mode="constant") for k in kernels] for v in sums)
        s2 = s2 + _SLOPE_DAMPING * s0
        found = (s2 * v0 - s1 * v1) / (s0 * s2 - s1 * s1)
    return np.asarray(found)


def _distances(measured: np.ndarray, weight: np.ndarray, sigma_frames: float) -> np.ndarray:
    """Smooth a track's distances from coarse to fine, so that the rest of it outvotes a run of wrong ones."""
    known = np.isfinite(measured)
    depth, weight = np.log(np.where(known, measured, 1)), np.where(known, weight, 0)
    found = np.full(len(depth), np.quantile(depth[known], 0.5, weights=weight[known], method="inverted_cdf"))
    for widening in (4, 2, 1):
        found = _trend(depth, weight, widening * sigma_frames, found)
    return np.asarray(np.exp(found))


def _disowned(labels: Labels, bridged: np.ndarray) -> Labels:
    """Withdraw the mask, errors and contacts of the rows whose own bodies gave way to their neighbours'."""
    changes = {key: labels[key].astype(float) for key in MEASURES if getattr(labels, key) is not None}
    for values in changes.values():
        values[bridged] = np.nan
    if labels.joint_estimated is not None:
        changes["joint_estimated"] = labels.joint_estimated & ~bridged[:, None]
    return labels.with_arrays(**changes)


def steadied(labels: Labels, body: Body, depth_s: float = 0.65, across_s: float = 0.04, pose_s: float = 0.06) -> Labels:
    """Bridge gaps, and smooth depth, direction and pose over these times. The defaults suit per-frame bodies."""
    root, pose, betas = (labels[key].astype(float) for key in ("root_world", "pose", "betas"))
    T, per_s = labels["T_camera_world"][labels.frame], 1 / labels.step_s
    centre = -rotations.rotate(T[:, :3, :3].mT, T[:, :3, 3])
    bridged = np.zeros(len(labels), bool)

    def smooth(values: np.ndarray, seconds: float) -> np.ndarray:
        return np.asarray(gaussian_filter1d(values, seconds * per_s + 1e-3, axis=0, mode="nearest"))

    for rows in groups(labels.person_id).values():
        if len(good := sound_rows(labels, rows)):
            times = labels.time_s[labels.frame[good]], labels.time_s[labels.frame[rows]]
            sight = resampled(root[good], *times) - centre[rows]
            if labels.box_xyxy is not None:
                # Where there is no body, the box still shows which way the person went.
                middle = boxes.centre(labels.box_xyxy[rows]).astype(float)[:, None]
                rays = (labels.camera.at(labels.frame[rows]).rays(middle) @ T[rows, :3, :3])[:, 0]
                aside = np.nan_to_num(rays - resampled(rays[np.isin(rows, good)], *times))
                sight += aside * np.linalg.norm(sight, axis=1, keepdims=True)
            weight = np.where(labels.usable[rows], labels["quality"][rows] ** 2, _UNSOUND_WEIGHT)
            distance = _distances(np.linalg.norm(root[rows] - centre[rows], axis=1), weight, depth_s * per_s)
            root[rows] = centre[rows] + rotations.unit(smooth(rotations.unit(sight), across_s)) * distance[:, None]
            pose[rows] = rotations.log(rotations.nearest(smooth(resampled(rotations.exp(pose[good]), *times), pose_s)))
            betas[rows] = betas[good[0]]
            bridged[np.setdiff1d(rows, good)] = True
    return with_skeletons(_disowned(labels, bridged).with_arrays(root_world=root, pose=pose, betas=betas), body)
