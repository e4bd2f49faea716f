"""Link a shot's detections into tracks with ByteTrack. In a panorama, tracks continue across the seam."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import supervision as sv
from trackers import BIoU, ByteTrackTracker
from trackers.utils.state_representations import XYXYStateEstimator

from dynacam.pipeline.geometry import boxes
from dynacam.pipeline.perception.detect import Detections
from dynacam.pipeline.perception.detectors import CONFIDENT

MEMORY_S = 1.0
"""A lost person keeps their track if they are found again within this time."""
_MIN_IOU = 0.15
_WIDENING = np.array([-0.1, 0, 0.1, 0])
"""What is added to a box before matching, as a share of its height."""


@dataclass(frozen=True)
class Track:
    """One person's detections. In a panorama the boxes run on past the seam without a jump."""

    frame: np.ndarray
    box_xyxy: np.ndarray
    score: np.ndarray

    def boxes_at(self, frames: np.ndarray) -> np.ndarray:
        """Interpolate the boxes linearly at any frames."""
        return boxes.interpolated(frames, self.frame, self.box_xyxy)


class _Detection(NamedTuple):
    frame: int
    box_xyxy: np.ndarray
    score: float


def _joined(detections: list[_Detection], period_px: float | None) -> Track:
    return Track(
        frame=np.array([each.frame for each in detections], int),
        box_xyxy=boxes.unwrapped(np.array([each.box_xyxy for each in detections], float), period_px),
        score=np.array([each.score for each in detections], float),
    )


def _tracker(period_px: float | None, rate_hz: float) -> ByteTrackTracker:
    class Overlap(BIoU):
        """IoU of slightly widened boxes, because a runner can clear their own box between two detections."""

        def _compute(self, boxes_1: np.ndarray, boxes_2: np.ndarray) -> np.ndarray:
            a, b = (box + np.tile(boxes.extent(box)[:, 1:], 4) * _WIDENING for box in (boxes_1, boxes_2))
            return boxes.iou(a[:, None], b[None], period_px)

    class Estimator(XYXYStateEstimator):
        """A Kalman filter that first moves each measured box to its own side of the seam."""

        def update(self, bbox: np.ndarray | None) -> None:
            here = boxes.centre(self.state_to_bbox())[0]
            super().update(None if bbox is None else boxes.beside(bbox, here, period_px))

    return ByteTrackTracker(
        # ByteTrack counts this in frames at 30 fps, whatever the frame rate.
        lost_track_buffer=round(30 * MEMORY_S),
        frame_rate=rate_hz,
        track_activation_threshold=CONFIDENT,
        high_conf_det_threshold=CONFIDENT,
        minimum_consecutive_frames=1,
        minimum_iou_threshold=_MIN_IOU,
        state_estimator_class=Estimator,
        iou=Overlap(),
    )


def track(detections: list[Detections], time_s: np.ndarray, period_px: float | None) -> list[Track]:
    """Link detections into tracks, in order of their first frame. `period_px` is a panorama's width, or None."""
    span_s = time_s[detections[-1].frame] - time_s[detections[0].frame]
    tracker = _tracker(period_px, max(len(detections) - 1, 1) / max(span_s, 1e-3))
    by_identity: dict[int, list[_Detection]] = {}
    unconfirmed: dict[object, _Detection] = {}
    for found in detections:
        known = set(tracker.tracks)
        result = tracker.update(sv.Detections(xyxy=found.box_xyxy, confidence=found.score))
        # ByteTrack gives a track an identity only at its second detection, so the first is kept until then.
        for tracklet in tracker.tracks:
            if tracklet not in known:
                k = boxes.iou(found.box_xyxy, tracklet.get_state_bbox(), period_px).argmax()
                unconfirmed[tracklet] = _Detection(found.frame, found.box_xyxy[k], found.score[k])
            elif tracklet.tracker_id >= 0 and tracklet in unconfirmed:
                by_identity[tracklet.tracker_id] = [unconfirmed.pop(tracklet)]
        assert result.confidence is not None and result.tracker_id is not None
        for box, score, identity in zip(result.xyxy, result.confidence, result.tracker_id.tolist(), strict=True):
            if identity >= 0:
                by_identity[identity].append(_Detection(found.frame, box, score))
    return [_joined(own, period_px) for own in by_identity.values()]
