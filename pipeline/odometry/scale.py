"""Find an odometry's scale in metres from the people in view, and place those people in its world."""

import numpy as np

from dynacam.pipeline.geometry import rotations
from dynacam.pipeline.labels import Labels, groups
from dynacam.pipeline.odometry.estimate import Depths
from dynacam.pipeline.reprojection import moved_rows
from dynacam.pipeline.skeleton import SOLES

_NEIGHBOURS, _WALL_FACTOR = 24, 4
"""The ground's plane is fitted to this many tracked points around a foot. Those above it count as so much further."""
_STRIDE_S = 1.0


def ground_at_feet(depths: Depths, frame: np.ndarray, foot_m: np.ndarray, reach_m: float = np.inf) -> np.ndarray:
    """Give the plane w (N, 3) of the points around each foot (N, 3), or NaN where too few lie within `reach_m` of it.

    Both are in their frames' cameras. Over a plane, inverse distance = w · unit ray, so w is the normal that points
    into it, and w · foot is the number of metres per odometry unit that puts the foot on it.
    """
    by_frame, planes = groups(depths.frame), np.full((len(frame), 3), np.nan)
    for row in np.flatnonzero(np.isfinite(foot_m[:, 0]) & np.isin(frame, list(by_frame))):
        rows, distance_m = by_frame[frame[row]], np.linalg.norm(foot_m[row])
        offsets_m = distance_m * (depths.ray[rows] @ rotations.look_along(foot_m[row] / distance_m).T - [0, 0, 1])
        # What lies above the feet in the picture may well be a wall.
        apart_m = np.linalg.norm(offsets_m * np.where(offsets_m[:, 1:2] < 0, [1, _WALL_FACTOR, 1], 1), axis=1)
        near = np.argsort(apart_m)[:_NEIGHBOURS]
        if len(near) < _NEIGHBOURS or apart_m[near[-1]] > reach_m:
            continue
        design, values, weight = depths.ray[rows[near]], depths.inverse_distance[rows[near]], np.ones(len(near))
        for _ in range(4):
            planes[row] = np.linalg.lstsq(design * weight[:, None], values * weight)[0]
            residual = np.abs(design @ planes[row] - values)
            weight = 1 / (1 + np.square(residual / (np.median(residual) + 1e-9)))
    return planes


def scale_by_feet(depths: Depths, people: Labels) -> float:
    """Return the median scale that puts the ground at people's lowest feet, or 0. They are in each frame's camera."""
    soles = people["keypoints_world"][:, SOLES].astype(float)
    feet = soles[np.arange(len(people)), np.nan_to_num(soles[..., 1]).argmax(1)]
    scales = np.vecdot(ground_at_feet(depths, people.frame, feet), feet)
    return max(float(np.nanmedian(scales)), 0.0) if np.isfinite(scales).any() else 0.0


def scale_by_least_motion(T_camera_world: np.ndarray, people: Labels) -> float:
    """Return the scale at which people move least from one second to the next. It needs no map of points.

    It minimises Σ |Δperson + scale × Δcamera|², where Δperson is the move relative to the camera, in the world's axes.
    The result is never negative.
    """
    T = np.linalg.inv(T_camera_world)
    turned, centre, moves = rotations.rotate(T[people.frame, :3, :3], people["root_world"]), T[:, :3, 3], []
    for rows in groups(people.person_id).values():
        rows = rows[np.argsort(people.frame[rows])]
        later = rows[np.minimum(np.arange(len(rows)) + round(_STRIDE_S / people.step_s), len(rows) - 1)]
        moves.append(
            np.hstack([turned[later] - turned[rows], centre[people.frame[later]] - centre[people.frame[rows]]])
        )
    seen, camera = np.hsplit(np.nan_to_num(np.vstack([np.zeros((0, 6)), *moves])), 2)
    return max(float(-(seen * camera).sum() / max(np.square(camera).sum(), 1e-12)), 0.0)


def under_cameras(people: Labels, T_camera_world: np.ndarray) -> Labels:
    """Move bodies from each frame's camera into the world, and store those cameras with them."""
    return moved_rows(people, np.linalg.inv(T_camera_world)[people.frame]).with_arrays(T_camera_world=T_camera_world)
