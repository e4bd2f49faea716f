"""The three stages of perception: detect people in a shot, track them, and observe their 2D poses."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from typing import Self

import numpy as np

from dynacam.pipeline.geometry.cameras import Camera, Equirect, Pinhole, Size, intrinsics
from dynacam.pipeline.labels import groups
from dynacam.pipeline.models.catalog import Model
from dynacam.pipeline.perception import proof
from dynacam.pipeline.perception.detect import Detections, detect, detection_frames
from dynacam.pipeline.perception.detectors import Detector, Detr, Yolo
from dynacam.pipeline.perception.estimators import BlazePose, Estimator, VitPose
from dynacam.pipeline.perception.external import External
from dynacam.pipeline.perception.observations import Observations
from dynacam.pipeline.perception.picture_watcher import PictureWatcher
from dynacam.pipeline.perception.pose import CropFollower, observe
from dynacam.pipeline.perception.track import Track, track
from dynacam.pipeline.stage import StageContext
from dynacam.pipeline.video.footage import ShotFootage

_DETECTORS: dict[str, Callable[[Model, int], Detector]] = {"yolo": Yolo, "detr": Detr}
_ESTIMATORS: dict[str, Callable[[Model, int], Estimator]] = {"blazepose": BlazePose, "vitpose": VitPose}


@cache
def load_detector(model: Model, threads: int) -> Detector:
    """Load a detector once per process, and check it on a known picture."""
    detector = _DETECTORS[model.family](model, threads)
    proof.check_detector(detector, model.name)
    return detector


@cache
def load_estimator(model: Model, threads: int) -> Estimator:
    """Load a pose model once per process, and check it on a known picture."""
    estimator = _ESTIMATORS[model.family](model, threads)
    proof.check_estimator(estimator, model.name)
    return estimator


def viewing_camera(size: Size, panoramic: bool) -> Camera:
    """Give the camera that crops are cut with.

    Flat video is treated as a very long lens, so that crops do not depend on a focal length that is found later.
    """
    return Equirect(size) if panoramic else Pinhole(intrinsics(20.0 * max(size), size), size)


def _camera_of(shot: ShotFootage) -> Camera:
    return viewing_camera(shot.survey.size, shot.survey.panoramic)


@dataclass(frozen=True)
class ShotDetections:
    """The people found in a shot, with a row for each box. Frames count from the shot's first."""

    searched_frames: np.ndarray
    frame: np.ndarray
    box_xyxy: np.ndarray
    score: np.ndarray

    @classmethod
    def of(cls, frames: list[Detections]) -> Self:
        searched = np.array([found.frame for found in frames])
        frame = np.repeat(searched, [len(found.score) for found in frames])
        box_xyxy, score = np.vstack([found.box_xyxy for found in frames]), np.hstack([found.score for found in frames])
        return cls(searched, frame, box_xyxy, score)

    def by_frame(self) -> list[Detections]:
        rows = dict.fromkeys(self.searched_frames.tolist(), np.zeros(0, int)) | groups(self.frame)
        return [Detections(frame, self.box_xyxy[own], self.score[own]) for frame, own in rows.items()]


def detect_people(shot: ShotFootage, detector: Model | External, context: StageContext) -> ShotDetections:
    """Find people on some of a shot's frames, or take them from the user's file."""
    if isinstance(detector, External):
        return ShotDetections.of(detector.detections(len(shot.time_s))[1])
    loaded, frames = load_detector(detector, context.threads), shot.frames(context)
    return ShotDetections.of(
        detect(frames, detection_frames(shot.time_s), loaded, _camera_of(shot), context.checkpoint)
    )


def track_people(shot: ShotFootage, detections: ShotDetections, context: StageContext) -> list[Track]:
    """Link detections into one track for each person."""
    return track(detections.by_frame(), shot.time_s, _camera_of(shot).period_px)


def observe_people(
    shot: ShotFootage, detections: ShotDetections, tracks: list[Track], pose: Model | External, context: StageContext
) -> Observations:
    """Estimate each track's keypoints on every frame, or take them from the user's file.

    This is a second pass over the shot, so that a crop between two detections can use both.
    """
    frames, searched = shot.frames(context), detections.searched_frames
    if isinstance(pose, External):
        return observe(frames, tracks, searched, lambda: pose.look_up, context.threads)

    def follower() -> CropFollower:
        return CropFollower(_camera_of(shot), load_estimator(pose, context.threads))

    watcher = None if shot.camera_moves else partial(PictureWatcher, shot.survey)
    return observe(frames, tracks, searched, follower, context.threads, context.checkpoint, watcher)
