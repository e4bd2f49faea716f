"""Run the pose model on every frame of every track, with crops carried from frame to frame."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import repeat

import numpy as np

from dynacam.pipeline.checkpoint import Checkpoint, State
from dynacam.pipeline.geometry import boxes, rotations
from dynacam.pipeline.geometry.cameras import Camera, nearest_turn
from dynacam.pipeline.labels import groups
from dynacam.pipeline.perception.appearance import PARTS
from dynacam.pipeline.perception.crops import Aim, Look, aim_at, look
from dynacam.pipeline.perception.detectors import CONFIDENT
from dynacam.pipeline.perception.estimators import Estimator
from dynacam.pipeline.perception.observations import Observations
from dynacam.pipeline.perception.picture_watcher import PictureWatcher
from dynacam.pipeline.perception.track import Track
from dynacam.pipeline.video.frames import Frame

_GOOD_QUALITY = 0.45
"""Below this quality, other crops are tried. Below half of it, the crop's offset is forgotten."""
_RETRY_FRAMES = 3
"""Other crops are tried at most once in this many frames."""
_NEW_OFFSET_WEIGHT = 0.6
_LYING_ASPECT = 0.7
"""A box with a greater ratio of width to height may hold someone who is not upright."""
_MAX_SHIFT, _LOG_SCALE_RANGE = 1.2, (-0.4, 1.0)
_MIN_CONFIDENCE, _MIN_KEYPOINTS = 0.1, 4
_BOX_MARGIN = 0.08
"""A keypoint counts as inside a box up to this far outside it, as a share of the box's longer side."""
_MIN_FILL, _FILL_RAMP = 0.35, 0.35
"""Agreement is 0 where keypoints span _MIN_FILL of their box, and full where they span _FILL_RAMP more."""

Follower = Callable[[np.ndarray, int, np.ndarray, float], Look]
"""A function that returns one person's pose from the image, the frame's number in the shot, their box and its score."""


@dataclass(frozen=True)
class _CropOffset:
    """How the crop that the model asks for differs from the one around the detector's box."""

    shift: np.ndarray
    """(2,): x and y, in half heights of the box's crop."""
    log_scale: float
    roll: float

    @classmethod
    def between(cls, base: Aim, aim: Aim) -> _CropOffset:
        x, y, z = rotations.look_along(base.ray) @ aim.ray
        shift = np.clip(np.array([x, y]) / z / base.half_height, -_MAX_SHIFT, _MAX_SHIFT)
        log_scale = np.clip(np.log(aim.half_height / base.half_height + 1e-6), *_LOG_SCALE_RANGE)
        return cls(shift, log_scale, aim.roll)

    def applied_to(self, base: Aim) -> Aim:
        ray = np.append(self.shift * base.half_height, 1) @ rotations.look_along(base.ray)
        return Aim(rotations.unit(ray), base.half_height * np.exp(self.log_scale), self.roll)

    def smoothed(self, previous: _CropOffset) -> _CropOffset:
        """Blend the shift and scale with the previous frame's. The roll is left as it is."""
        new, old = _NEW_OFFSET_WEIGHT, 1 - _NEW_OFFSET_WEIGHT
        return _CropOffset(
            new * self.shift + old * previous.shift, new * self.log_scale + old * previous.log_scale, self.roll
        )


class CropFollower:
    """Estimates one person's pose from frame to frame.

    Each crop is aimed at the detector's box, corrected by the offset that the model last asked for. While the detector
    has lost the person, so that the score is 0, the model's own request is followed instead.
    """

    def __init__(self, camera: Camera, estimator: Estimator) -> None:
        self._camera, self._estimator = camera, estimator
        self._offset: _CropOffset | None = None
        self._next_aim: Aim | None = None
        self._last_retry_frame = -_RETRY_FRAMES

    def __call__(self, image: np.ndarray, frame: int, box: np.ndarray, score: float) -> Look:
        def look_at(aim: Aim) -> Look:
            return look(image, aim, self._camera, self._estimator)

        def quality(found: Look) -> float:
            return self._quality(found, box, score)

        base = aim_at(box, self._camera, self._estimator)
        if score == 0 and self._next_aim is not None:
            best = look_at(self._next_aim)
        else:
            best = look_at(base if self._offset is None else self._offset.applied_to(base))
        if best.next_aim is None:
            return best

        restarted = self._offset is None
        if quality(best) < _GOOD_QUALITY and score > 0 and frame >= self._last_retry_frame + _RETRY_FRAMES:
            self._last_retry_frame, restarted = frame, True
            width, height = boxes.extent(box)
            rolls = [] if self._offset is None else [0.0]
            # Someone lying down or in mid-flip is found only in a crop that turns with them.
            if score > CONFIDENT and width > _LYING_ASPECT * height:
                rolls += [np.pi / 2, -np.pi / 2, np.pi]
            best = max([best, *(look_at(replace(base, roll=roll)) for roll in rolls)], key=quality)
        if restarted and best.next_aim is not None and quality(best) > _GOOD_QUALITY / 2:
            best = max([look_at(best.next_aim), best], key=quality)

        if best.next_aim is None or quality(best) < _GOOD_QUALITY / 2:
            self._offset = self._next_aim = None
            return best
        offset = _CropOffset.between(base, best.next_aim)
        self._offset = offset if restarted or self._offset is None else offset.smoothed(self._offset)
        self._next_aim = best.next_aim
        return best

    def state(self) -> np.ndarray:
        """Pack what is carried between frames into ten numbers, for a checkpoint."""
        offset, aim = self._offset, self._next_aim
        if offset is None or aim is None:
            return np.array([self._last_retry_frame, *[np.nan] * 9])
        return np.array(
            [self._last_retry_frame, *offset.shift, offset.log_scale, offset.roll, *aim.ray, aim.half_height, aim.roll]
        )

    def restore(self, state: np.ndarray) -> None:
        last_retry_frame, shift_x, shift_y, log_scale, offset_roll, *ray, half_height, aim_roll = state
        self._last_retry_frame = int(last_retry_frame)
        if not np.isnan(shift_x):
            self._offset = _CropOffset(np.array([shift_x, shift_y]), log_scale, offset_roll)
            self._next_aim = Aim(np.array(ray), half_height, aim_roll)

    def _quality(self, found: Look, box: np.ndarray, score: float) -> float:
        """Return the estimate's confidence, reduced if its keypoints are not those of the person in the box."""
        sure = found.keypoints[found.keypoints[:, 2] > _MIN_CONFIDENCE, :2]
        if len(sure) < _MIN_KEYPOINTS:
            return 0.0
        return found.confidence * (1.0 if score == 0 else agreement(sure[None], box[None], self._camera.period_px)[0])


def agreement(pixels: np.ndarray, box: np.ndarray, period_px: float | None) -> np.ndarray:
    """Score from 0 to 1 how well keypoints (N, P, 2) lie in their box (N, 4) and fill it. NaN points are ignored."""
    middle, extent = boxes.centre(box)[:, None], boxes.extent(box)[:, None]
    offsets = pixels - middle
    offsets[..., 0] = nearest_turn(offsets[..., 0], 0, period_px)
    known = np.isfinite(offsets[..., 0])
    inside = (np.abs(offsets) < extent / 2 + _BOX_MARGIN * extent.max(-1, keepdims=True)).all(-1)
    spread = np.fmax.reduce(offsets, 1) - np.fmin.reduce(offsets, 1)
    filled = np.nan_to_num(spread.max(-1) / extent[:, 0].max(-1))
    share_inside = inside.sum(1) / np.maximum(known.sum(1), 1)
    return share_inside**2 * np.clip((filled - _MIN_FILL) / _FILL_RAMP, 0, 1)


def _unposed(tracks: list[Track], detected: np.ndarray) -> Observations:
    """Lay out a row for every frame of every track, with its box and score but no pose yet.

    A frame between two detector runs gets the lower of their scores, and a run that missed the person scores 0.
    """
    spans = [np.arange(track.frame[0], track.frame[-1] + 1) for track in tracks]
    scores = []
    for track, span in zip(tracks, spans, strict=True):
        asked = detected[np.searchsorted(detected, span[0]) : np.searchsorted(detected, span[-1], "right")]
        answers = np.zeros(len(asked))
        answers[np.searchsorted(asked, track.frame)] = track.score
        scores.append(
            np.minimum(answers[np.searchsorted(asked, span)], answers[np.searchsorted(asked, span, "right") - 1])
        )
    count = sum(map(len, spans))
    return Observations(
        frame=np.concatenate([np.zeros(0, int), *spans]),
        track=np.repeat(np.arange(len(tracks)), [len(span) for span in spans]),
        box_xyxy=np.concatenate([np.zeros((0, 4)), *map(Track.boxes_at, tracks, spans, strict=False)]),
        score=np.concatenate([np.zeros(0), *scores]),
        keypoints=np.zeros((count, 25, 3), np.float32),
        cue_m=np.zeros((count, 25, 3), np.float32),
        appearance=np.zeros((count, PARTS, 3), np.float32),
    )


def observe(
    frames: Iterable[Frame],
    tracks: list[Track],
    detected: np.ndarray,
    follower: Callable[[], Follower],
    threads: int,
    checkpoint: Checkpoint | None = None,
    watcher: Callable[[Observations], PictureWatcher] | None = None,
) -> Observations:
    """Estimate the pose in every frame of every track. It resumes from `checkpoint`.

    `detected` holds the frames that the detector ran on. `follower` is called once for each track, and the people of
    one frame are shared among the threads. A `watcher` adds what the picture itself shows.
    """
    seen, checkpoint, done = _unposed(tracks, detected), checkpoint or Checkpoint(), 0
    by_frame, followers = groups(seen.frame), [follower() for _ in tracks]
    remembering = [each for each in followers if isinstance(each, CropFollower)]
    if saved := checkpoint.load():
        done, states = int(saved.pop("done")), saved.pop("followers")
        seen = Observations(**saved)
        for each, own in zip(remembering, states, strict=True):
            each.restore(own)

    def fill(row: int, image: np.ndarray) -> None:
        found = followers[seen.track[row]](image, seen.frame[row], seen.box_xyxy[row], seen.score[row])
        seen.keypoints[row], seen.cue_m[row], seen.appearance[row] = found.keypoints, found.cue_m, found.appearance
        if found.hands is not None:
            seen.hands[row] = found.hands

    def state() -> State:
        return {"done": done, "followers": [each.state() for each in remembering], **vars(seen)}

    watching = watcher and watcher(seen)
    with ThreadPoolExecutor(threads) as pool:
        for k, frame in enumerate(frames):
            if k >= done and k in by_frame:
                list(pool.map(fill, by_frame[k], repeat(frame.rgb)))
                done = k + 1
                checkpoint.offer(state)
            # The watcher is cheap, so it sees the frames before a checkpoint again, and need not be saved.
            if watching and k in by_frame:
                watching.add(frame, by_frame[k], pool)
    return watching.completed() if watching else seen
