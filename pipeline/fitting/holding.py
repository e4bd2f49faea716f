"""Hold a keypoint in place while the picture around it is still, however the pose model's answers jump."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from dynacam.pipeline.cameras.shot_cameras import ShotCameras
from dynacam.pipeline.geometry import boxes, rotations
from dynacam.pipeline.perception.observations import Observations

MIN_STILL_S = 0.5
"""A shorter stretch without change may be a repeated frame, or a moment of slow motion."""
_AGREE_SHARE = 0.05
"""Two answers agree if they are closer than this share of the box's longer side."""
_CANDIDATES = 32
"""The best-supported answer is sought among at most this many of a stretch."""


def _stretches(duration_s: np.ndarray, confidence: np.ndarray) -> Iterator[tuple[np.ndarray, int]]:
    """Yield the rows and the keypoint of each stretch that is long enough, and in which that point is seen at all."""
    for point, still in enumerate(duration_s.T >= MIN_STILL_S):
        for start, stop in np.flatnonzero(np.diff(still, prepend=False, append=False)).reshape(-1, 2):
            if (confidence[rows := np.arange(start - 1, stop), point] > 0).any():
                yield rows, point


def _agreeing(rays: np.ndarray, confidence: np.ndarray, tolerance_rad: float) -> np.ndarray:
    """Mark the rays (N, 3) that agree with the best-supported one."""
    candidates = rays[confidence > 0][:: (confidence > 0).sum() // _CANDIDATES + 1]
    apart = np.linalg.norm(candidates[:, None] - rays, axis=-1) / tolerance_rad
    return np.asarray(apart[(np.exp(-(apart**2)) @ confidence).argmax()] < 1)


def held_still(seen: Observations, cameras: ShotCameras) -> Observations:
    """Keep keypoints from moving where the picture does not.

    While it is nearly still, answers far from the best-supported one are replaced, and the point's confidence falls by
    their share. While it is still, the point keeps one direction in the world: the mean.
    """
    if not (seen.nearly_still_s >= MIN_STILL_S).any():
        return seen
    camera, R_camera_world = cameras.camera.at(seen.frame), cameras.R_camera_world[seen.frame]
    keypoints, cue_m, held = seen.keypoints.copy(), seen.cue_m.copy(), np.zeros(seen.still_s.shape, bool)
    rays, confidence = camera.rays(keypoints[..., :2]) @ R_camera_world, keypoints[..., 2]
    tolerance_rad = _AGREE_SHARE * boxes.extent(seen.box_xyxy).max(1) / cameras.camera.px_per_rad

    for rows, point in _stretches(seen.nearly_still_s, confidence):
        agree = _agreeing(rays[rows, point], confidence[rows, point], tolerance_rad[rows].mean())
        kept, stray = (rows[agree], point), (rows[~agree], point)
        rays[stray], held[stray] = rotations.unit(confidence[kept] @ rays[kept]), True
        cue_m[stray], confidence[stray] = np.median(cue_m[kept], 0), confidence[kept].mean()
        confidence[rows, point] *= agree.mean()
    for stretch in _stretches(seen.still_s, confidence):
        rays[stretch], held[stretch] = rotations.unit(confidence[stretch] @ rays[stretch]), True
        confidence[stretch] = confidence[stretch].mean()

    keypoints[held, :2] = camera.project(rays @ R_camera_world.mT)[held]
    return replace(seen, keypoints=keypoints, cue_m=cue_m)
