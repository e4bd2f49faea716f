"""Find people in a shot, on some of its frames."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from dynacam.pipeline.checkpoint import Checkpoint, State
from dynacam.pipeline.geometry import boxes
from dynacam.pipeline.geometry.cameras import Camera
from dynacam.pipeline.perception.detectors import CONFIDENT, Detector
from dynacam.pipeline.perception.tiles import spare_resolution, tiles_for
from dynacam.pipeline.perception.watcher import COARSE, TileWatcher
from dynacam.pipeline.video.frames import Frame

DETECTION_INTERVAL_S = 0.13
_ZOOMS = (1.3, 1.8)
"""Finer tiles are worth having from this much spare resolution, and up to this much."""
_SMALL_PX, _PROBE_EVERY = 60, 24
_REMEMBERED = ("shown", "found")


@dataclass(frozen=True)
class Detections:
    """The people found in one frame of a shot."""

    frame: int
    box_xyxy: np.ndarray
    score: np.ndarray


class FrameDetector:
    """Asks each tile's watcher, and merges their answers."""

    def __init__(self, detector: Detector, camera: Camera, zoom: float = 1.0) -> None:
        self._camera, tiles = camera, tiles_for(camera, zoom)
        scale = max(tile.view.px_per_rad for tile in tiles) / camera.px_per_rad / COARSE
        self._small = camera.resized((round(camera.size[0] * scale), round(camera.size[1] * scale)))
        self._watchers = [TileWatcher(tile, detector, camera, self._small) for tile in tiles]

    def __call__(self, frame: Frame) -> np.ndarray:
        """Rows of x1, y1, x2, y2 and score."""
        small, rows = frame.thumbnail(self._small.size), []
        for k, watcher in enumerate(self._watchers):
            found, tile = watcher(frame, small), watcher.tile
            rows.append(
                np.column_stack([tile.to_source(found, self._camera), found[:, 4], tile.cuts(found), [k] * len(found)])
            )
        return _merged(np.concatenate(rows), self._camera.period_px)

    def state(self, name: str) -> State:
        return {f"{name} {k} {part}": getattr(w, part) for k, w in enumerate(self._watchers) for part in _REMEMBERED}

    def restore(self, name: str, state: State) -> None:
        for k, watcher in enumerate(self._watchers):
            vars(watcher).update({part: state[f"{name} {k} {part}"] for part in _REMEMBERED})


class ZoomingDetector:
    """Now and then tries finer tiles if the people are small or absent, and keeps to them once they find more."""

    def __init__(self, detector: Detector, camera: Camera) -> None:
        self._spare, self._calls = spare_resolution(camera), 0
        self._usual, self._fine = FrameDetector(detector, camera), None
        if detector.any_size and self._spare >= _ZOOMS[0]:
            self._fine = FrameDetector(detector, camera, min(self._spare, _ZOOMS[1]))

    def __call__(self, frame: Frame) -> np.ndarray:
        found = self._usual(frame)
        heights = boxes.extent(found[found[:, 4] > CONFIDENT, :4])[:, 1] / self._spare
        if (
            self._fine is not None
            and self._calls % _PROBE_EVERY == 0
            and (not len(heights) or heights.min() < _SMALL_PX)
        ):
            finer = self._fine(frame)
            if (finer[:, 4] > CONFIDENT).sum() > len(heights):
                self._usual, self._fine, found = self._fine, None, finer
        self._calls += 1
        return found

    def state(self) -> State:
        fine = {} if self._fine is None else self._fine.state("fine")
        return {"calls": self._calls, "choosing": bool(fine), **self._usual.state("usual"), **fine}

    def restore(self, state: State) -> None:
        self._calls = int(state["calls"])
        if self._fine is not None and state["choosing"]:
            self._fine.restore("fine", state)
        elif self._fine is not None:
            self._usual, self._fine = self._fine, None
        self._usual.restore("usual", state)


def _merged(found: np.ndarray, period_px: float | None) -> np.ndarray:
    """One box per person, from rows of box, score, whether the tile's edge cut it, and tile."""
    kept: list[np.ndarray] = []
    for row in found[np.argsort(found[:, 5] * 0.6 - found[:, 4], kind="stable")]:
        for other in (other for other in kept if other[6] != row[6]):
            box = boxes.beside(row[:4], boxes.centre(other[:4])[0], period_px)
            inside = boxes.intersection(box, other[:4]) / min(boxes.area(box), boxes.area(other[:4]))
            if boxes.iou(box, other[:4]) > 0.45 or (inside > 0.5 and (row[5] or other[5])):
                if other[5]:
                    other[:4] = *np.minimum(other[:2], box[:2]), *np.maximum(other[2:4], box[2:])
                break
        else:
            kept.append(row.copy())
    return np.reshape(kept, (-1, 7))[:, :5]


def detection_frames(time_s: np.ndarray, interval_s: float = DETECTION_INTERVAL_S) -> np.ndarray:
    """Evenly spaced frames, with the first and the last among them."""
    stride = max(round(interval_s / np.median(np.diff(time_s))), 1)
    return np.union1d(np.arange(0, len(time_s), stride), [len(time_s) - 1])


def detect(
    frames: Iterable[Frame],
    wanted: np.ndarray,
    detector: Detector,
    camera: Camera,
    checkpoint: Checkpoint | None = None,
) -> list[Detections]:
    """`wanted` counts from the shot's first frame."""
    find, checkpoint = ZoomingDetector(detector, camera), checkpoint or Checkpoint()
    found: list[np.ndarray] = []
    if saved := checkpoint.load():
        find.restore(saved)
        found = np.split(saved["rows"], np.cumsum(saved["counts"])[:-1])
    left = set(wanted[len(found) :].tolist())
    for k, frame in enumerate(frames):
        if k in left:
            found.append(find(frame))
            checkpoint.offer(lambda: {"rows": np.concatenate(found), "counts": list(map(len, found)), **find.state()})
    return [Detections(k, rows[:, :4], rows[:, 4]) for k, rows in zip(wanted.tolist(), found, strict=False)]
