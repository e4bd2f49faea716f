"""Find an odometry's scale in metres from the people in view, and place those people in its world."""

import numpy as np

from dynacam.pipeline.geometry import rotations
from dynacam.pipeline.geometry.cameras import Pinhole
from dynacam.pipeline.labels import Labels, groups
from dynacam.pipeline.odometry.bundle import Odometry
from dynacam.pipeline.reprojection import moved_rows
from dynacam.pipeline.skeleton import SOLES

_NEIGHBOURS = 24
"""The ground's plane is fitted to this many tracked points around a foot."""
_STRIDE_S = 1.0


def scale_by_feet(found: Odometry, people: Labels, camera: Pinhole) -> float:
    """Return the metres per odometry unit that put the ground at the depth of people's feet, or 0 if unknown.

    `people` are given in each frame's camera. Over a plane, inverse depth is an affine function of the pixel, so a
    robust fit to the points around the lowest foot gives the ground's inverse depth there.
    """
    soles = people["keypoints_world"][:, SOLES].astype(float)
    feet = soles[np.arange(len(people)), np.nan_to_num(soles[..., 1]).argmax(1)]
    pixels, by_frame, ratios = camera.project(feet), groups(found.sightings.frame), []
    for row in np.flatnonzero(np.isfinite(pixels[:, 0]) & np.isin(people.frame, list(by_frame))):
        rows = by_frame[people.frame[row]]
        offsets = (found.sightings.pixel[rows] - pixels[row]) * feet[row, 2] / camera.px_per_rad
        # What lies above the feet in the picture may well be a wall.
        near = np.argsort(np.linalg.norm(offsets * np.where(offsets[:, 1:] < 0, [1, 4], 1), axis=1))[:_NEIGHBOURS]
        if len(near) < _NEIGHBOURS:
            continue
        design = np.column_stack([offsets[near], np.ones(len(near))])
        values, weight = found.inverse_depth[rows[near]], np.ones(len(near))
        for _ in range(4):
            plane = np.linalg.lstsq(design * weight[:, None], values * weight)[0]
            residual = np.abs(design @ plane - values)
            weight = 1 / (1 + np.square(residual / (np.median(residual) + 1e-9)))
        ratios.append(plane[2] * feet[row, 2])
    return max(float(np.median(ratios)), 0.0) if ratios else 0.0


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
