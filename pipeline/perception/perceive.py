"""Detection, tracking and 2D pose over one shot."""

from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path

import numpy as np

from dynacam.pipeline.geometry.cameras import Camera, Equirect, Pinhole, Size, intrinsics
from dynacam.pipeline.models.catalog import Model
from dynacam.pipeline.perception import proof
from dynacam.pipeline.perception.checkpoint import Checkpoint
from dynacam.pipeline.perception.detect import detect, detection_frames
from dynacam.pipeline.perception.detectors import Detector, Detr, Yolo
from dynacam.pipeline.perception.estimators import BlazePose, Estimator, VitPose
from dynacam.pipeline.perception.external import External
from dynacam.pipeline.perception.observations import Observations
from dynacam.pipeline.perception.pose import CropFollower, observe
from dynacam.pipeline.perception.track import track
from dynacam.pipeline.video.frames import Frame

FramePass = Callable[[str], Iterator[Frame]]
"""Gives the shot's frames from the start, for the named stage."""

_DETECTORS: dict[str, Callable[[Model, int], Detector]] = {"yolo": Yolo, "detr": Detr}
_ESTIMATORS: dict[str, Callable[[Model, int], Estimator]] = {"blazepose": BlazePose, "vitpose": VitPose}


@cache
def load_detector(model: Model, threads: int) -> Detector:
    detector = _DETECTORS[model.family](model, threads)
    proof.check_detector(detector, model.name)
    return detector


@cache
def load_estimator(model: Model, threads: int) -> Estimator:
    estimator = _ESTIMATORS[model.family](model, threads)
    proof.check_estimator(estimator, model.name)
    return estimator


def viewing_camera(size: Size, panoramic: bool) -> Camera:
    """Flat video is treated as a very long lens, so that crops do not depend on a focal length found later."""
    return Equirect(size) if panoramic else Pinhole(intrinsics(20.0 * max(size), size), size)


def perceive(
    frames: FramePass,
    time_s: np.ndarray,
    camera: Camera,
    detector: Model,
    pose: Model,
    threads: int = 1,
    given: External | None = None,
    scratch: Path | None = None,
) -> Observations:
    """Two passes, so that a crop between two detections can use both. What is `given` replaces its model.

    A call that is killed goes on from what it left in the folder `scratch`.
    """
    detecting, posing = (Checkpoint(scratch and scratch / f"{stage}.npz") for stage in ("detect", "pose"))
    if given is None:
        wanted = detection_frames(time_s)
        found = detect(frames("detect"), wanted, load_detector(detector, threads), camera, detecting)
    else:
        wanted, found = given.detections(len(time_s))
    tracks = track(found, time_s, camera.period_px)
    if given is not None and given.keypoints is not None:
        return observe(frames("pose"), tracks, wanted, lambda: given.look_up, threads)
    return observe(
        frames("pose"), tracks, wanted, lambda: CropFollower(camera, load_estimator(pose, threads)), threads, posing
    )
