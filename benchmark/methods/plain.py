"""Implement the controls, the oracle, and the detector with ByteTrack."""

import numpy as np

from dynacam.benchmark.methods import stages
from dynacam.benchmark.methods.interface import Task
from dynacam.benchmark.methods.still import standing_still
from dynacam.pipeline.errors import InputError
from dynacam.pipeline.labels import Labels
from dynacam.pipeline.odometry.scale import under_cameras


def bytetrack(task: Task) -> Labels:
    """Track the detector's boxes with ByteTrack, and interpolate them between detections."""
    tracks = task.shared(stages.tracks)
    spans = [np.arange(track.frame[0], track.frame[-1] + 1) for track in tracks]
    return Labels(
        task.time_s,
        np.concatenate([np.zeros(0, int), *spans]),
        np.repeat(np.arange(len(tracks)), [len(span) for span in spans]),
        image_size=np.array(task.size),
        box_xyxy=np.vstack(
            [np.zeros((0, 4)), *(track.boxes_at(span) for track, span in zip(tracks, spans, strict=True))]
        ),
    )


def camera_frame(task: Task) -> Labels:
    """Return smoothed per-frame bodies, with the camera's frame as the world."""
    return stages.steadied(task.shared(stages.frame_bodies))


def still(task: Task) -> Labels:
    """Keep everyone where they started. On a video without truth, the people come from the per-frame bodies."""
    return standing_still(camera_frame(task) if task.truth is None else task.truth)


def true_camera(task: Task) -> Labels:
    """Return smoothed per-frame bodies under the true cameras."""
    if task.truth is None or task.truth.K is None or task.truth.T_camera_world is None:
        raise InputError("true-camera needs a dataset whose cameras are known")
    K, T = task.truth.K, task.truth.T_camera_world
    known = np.flatnonzero(np.isfinite(T).all((1, 2)))
    nearest = known[np.minimum(np.searchsorted(known, np.arange(len(T))), len(known) - 1)]
    return stages.steadied(under_cameras(stages.bodies_under(task, K[nearest]), T[nearest]))
