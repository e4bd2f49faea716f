"""The three stages of perception: detect people in a shot, track them, and observe their 2D poses."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Self

import numpy as np

from dynacam.pipeline.geometry import boxes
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
    on_screen: np.ndarray

    @classmethod
    def of(cls, frames: list[Detections]) -> Self:
        searched = np.array([found.frame for found in frames])
        frame = np.repeat(searched, [len(found.score) for found in frames])
        box_xyxy, score = np.vstack([found.box_xyxy for found in frames]), np.hstack([found.score for found in frames])
        on_screen = np.hstack([np.broadcast_to(found.on_screen, len(found.score)) for found in frames])
        return cls(searched, frame, box_xyxy, score, on_screen)

    def by_frame(self) -> list[Detections]:
        rows = dict.fromkeys(self.searched_frames.tolist(), np.zeros(0, int)) | groups(self.frame)
        return [Detections(frame, self.box_xyxy[own], self.score[own]) for frame, own in rows.items()]

    def marked(self, seen: Observations, period_px: float | None) -> Observations:
        """Say of the rows that were detected whether they lie within a screen."""
        on_screen, by_frame = np.full(len(seen), np.nan, np.float32), groups(self.frame)
        for frame, rows in groups(seen.frame).items():
            if frame in by_frame:
                iou = boxes.iou(seen.box_xyxy[rows, None], self.box_xyxy[by_frame[frame]], period_px)
                on_screen[rows] = np.where(seen.score[rows] > 0, self.on_screen[by_frame[frame][iou.argmax(1)]], np.nan)
        return replace(seen, on_screen=on_screen)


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

    watcher = partial(PictureWatcher, shot.survey, camera_moves=shot.shot.camera_moves)
    seen = observe(frames, tracks, searched, follower, context.threads, context.checkpoint, watcher)
    return detections.marked(seen, _camera_of(shot).period_px)
