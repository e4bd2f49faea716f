"""Run the pose model on every frame of every track, with crops carried from frame to frame."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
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
from dynacam.pipeline.perception.track import Track
from dynacam.pipeline.video.frames import Frame

_SURE = 0.45
_RETRY_FRAMES = 3
_BLEND = 0.6

Follower = Callable[[np.ndarray, int, np.ndarray, float], Look]
"""Gives one person's pose from the image, the frame's number in the shot, their box and its score."""


class CropFollower:
    """Aims at the detector's box, corrected by where the model last asked to look."""

    def __init__(self, camera: Camera, estimator: Estimator) -> None:
        self._camera, self._estimator = camera, estimator
        self._offset: np.ndarray | None = None
        """Shift in x and y, log of scale, and roll, relative to the box's own crop."""
        self._last: Aim | None = None
        self._searched = -_RETRY_FRAMES

    def __call__(self, image: np.ndarray, frame: int, box: np.ndarray, score: float) -> Look:
        base = aim_at(box, self._camera, self._estimator)
        carried = self._last if score == 0 else None
        best = look(image, carried or _applied(base, self._offset), self._camera, self._estimator)
        merit = self._merit(best, box, score)
        if best.wanted is None:
            return best
        fresh = self._offset is None
        if merit < _SURE and score > 0 and frame >= self._searched + _RETRY_FRAMES:
            self._searched, fresh = frame, True
            width, height = boxes.extent(box)
            rolls = [] if self._offset is None else [0.0]
            # Someone lying down or in mid-flip is found only in a crop that turns with them.
            if score > CONFIDENT and width > 0.7 * height:
                rolls += [np.pi / 2, -np.pi / 2, np.pi]
            tries = [look(image, replace(base, roll=roll), self._camera, self._estimator) for roll in rolls]
            best = max([best, *tries], key=lambda found: self._merit(found, box, score))
        if fresh and best.wanted is not None and self._merit(best, box, score) > _SURE / 2:
            second = look(image, best.wanted, self._camera, self._estimator)
            best = max([second, best], key=lambda found: self._merit(found, box, score))

        if best.wanted is None or self._merit(best, box, score) < _SURE / 2:
            self._offset = self._last = None
            return best
        self._last, offset = best.wanted, _offset_of(best.wanted, base)
        if self._offset is not None and not fresh:
            offset[:3] = _BLEND * offset[:3] + (1 - _BLEND) * self._offset[:3]
        self._offset = offset
        return best

    def state(self) -> np.ndarray:
        last = [np.nan] * 5 if self._last is None else [*self._last.ray, self._last.half_height, self._last.roll]
        return np.array([self._searched, *([np.nan] * 4 if self._offset is None else self._offset), *last])

    def restore(self, state: np.ndarray) -> None:
        self._searched = int(state[0])
        if not np.isnan(state[1]):
            self._offset, self._last = state[1:5], Aim(state[5:8], *state[8:])

    def _merit(self, found: Look, box: np.ndarray, score: float) -> float:
        """Confidence, less where the keypoints are not those of the person in the box."""
        sure = found.keypoints[found.keypoints[:, 2] > 0.1, :2]
        if len(sure) < 4:
            return 0.0
        return found.confidence * (1.0 if score == 0 else agreement(sure[None], box[None], self._camera.period_px)[0])


def agreement(pixels: np.ndarray, box: np.ndarray, period_px: float | None) -> np.ndarray:
    """From 0 to 1: whether keypoints (N, P, 2) lie in their box (N, 4) and fill it. NaN points are ignored."""
    middle, extent = boxes.centre(box)[:, None], boxes.extent(box)[:, None]
    offsets = pixels - middle
    offsets[..., 0] = nearest_turn(offsets[..., 0], 0, period_px)
    known = np.isfinite(offsets[..., 0])
    inside = (np.abs(offsets) < extent / 2 + 0.08 * extent.max(-1, keepdims=True)).all(-1)
    spread = np.fmax.reduce(offsets, 1) - np.fmin.reduce(offsets, 1)
    filled = np.nan_to_num(spread.max(-1) / extent[:, 0].max(-1))
    return (inside.sum(1) / np.maximum(known.sum(1), 1)) ** 2 * np.clip((filled - 0.35) / 0.35, 0, 1)


def _applied(base: Aim, offset: np.ndarray | None) -> Aim:
    if offset is None:
        return base
    ray = np.append(offset[:2] * base.half_height, 1) @ rotations.look_along(base.ray)
    return Aim(rotations.unit(ray), base.half_height * np.exp(offset[2]), offset[3])


def _offset_of(aim: Aim, base: Aim) -> np.ndarray:
    x, y, z = rotations.look_along(base.ray) @ aim.ray
    shift = np.clip(np.array([x, y]) / z / base.half_height, -1.2, 1.2)
    return np.array([*shift, np.clip(np.log(aim.half_height / base.half_height + 1e-6), -0.4, 1.0), aim.roll])


def _unposed(tracks: list[Track], detected: np.ndarray) -> Observations:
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
) -> Observations:
    """`detected` holds the frames that the detector was asked about."""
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

    def state() -> State:
        return {"done": done, "followers": [each.state() for each in remembering], **vars(seen)}

    with ThreadPoolExecutor(threads) as pool:
        for k, frame in enumerate(frames):
            if k >= done and k in by_frame:
                list(pool.map(fill, by_frame[k], repeat(frame.rgb)))
                done = k + 1
                checkpoint.offer(state)
    return seen
