"""Recover the cameras that a method implies by giving each person both in its camera and in its world."""

import numpy as np

from dynacam.pipeline.geometry import rotations
from dynacam.pipeline.labels import Labels


def cameras_from_people(labels: Labels, R_camera_body: np.ndarray) -> np.ndarray:
    """Return T_camera_world (T, 4, 4), averaged over each frame's people.

    `R_camera_body` is (N, 3, 3). A frame without people takes the camera of the latest earlier frame that has some.
    """
    frames, known = len(labels.time_s), np.isfinite(R_camera_body + labels["pose"][:, :1]).all((1, 2))
    if not known.any():
        return np.tile(np.eye(4), (frames, 1, 1))
    frame, R, t = labels.frame[known], np.zeros((frames, 3, 3)), np.zeros((frames, 3))
    np.add.at(R, frame, R_camera_body[known] @ rotations.exp(labels["pose"][known, 0].astype(float)).mT)
    R, people = rotations.nearest(R), np.bincount(frame, minlength=frames)
    if labels.root_camera is not None:
        np.add.at(t, frame, labels.root_camera[known] - rotations.rotate(R[frame], labels["root_world"][known]))
    filled = np.flatnonzero(people)
    taken = filled[np.maximum(np.searchsorted(filled, np.arange(frames), "right") - 1, 0)]
    return rotations.rigid(R, t / np.maximum(people, 1)[:, None])[taken]
