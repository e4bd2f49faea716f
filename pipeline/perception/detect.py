"""Detect people on some of a shot's frames, tile by tile."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from dynacam.pipeline.checkpoint import Checkpoint, State
from dynacam.pipeline.geometry import boxes
from dynacam.pipeline.geometry.cameras import Camera
from dynacam.pipeline.perception.detectors import Detector, ScoredBoxes
from dynacam.pipeline.perception.tiles import spare_resolution, tiles_for
from dynacam.pipeline.perception.watcher import COARSE, TileWatcher
from dynacam.pipeline.video.frames import Frame

DETECTION_INTERVAL_S = 0.13
_MIN_ZOOM, _MAX_ZOOM = 1.3, 1.8
"""Finer tiles need at least _MIN_ZOOM of spare resolution, and use at most _MAX_ZOOM of it."""
_SMALL_PX = 60
"""Finer tiles are tried if someone is shorter than this in the usual tiles."""
_PROBE_EVERY = 24
"""They are tried on one detected frame in this many."""
_SAME_PERSON_IOU = 0.45
_SAME_PERSON_INSIDE = 0.5
"""A box that a tile's edge cut matches another if more than this share of the smaller one lies in both."""
_CUT_PENALTY = 0.6
"""In merging, a cut box ranks as if its score were this much lower."""


@dataclass(frozen=True)
class Detections:
    """The people found in one frame of a shot."""

    frame: int
    box_xyxy: np.ndarray
    """(N, 4), in source pixels."""
    score: np.ndarray
    on_screen: np.ndarray | bool = False


@dataclass
class _Candidate:
    """One tile's detection, in source pixels, before the tiles are merged."""

    box_xyxy: np.ndarray
    score: float
    on_screen: bool
    cut_by_tile: bool
    tile: int


class FrameDetector:
    """Detects people in every tile of a frame, and merges the tiles' results."""

    def __init__(self, detector: Detector, camera: Camera, zoom: float = 1.0) -> None:
        self._camera, tiles = camera, tiles_for(camera, zoom)
        scale = max(tile.view.px_per_rad for tile in tiles) / camera.px_per_rad / COARSE
        self._small = camera.resized((round(camera.size[0] * scale), round(camera.size[1] * scale)))
        self._watchers = [TileWatcher(tile, detector, camera, self._small) for tile in tiles]

    def __call__(self, frame: Frame) -> ScoredBoxes:
        """Return one box per person, in source pixels."""
        small, candidates = frame.thumbnail(self._small.size), []
        for k, watcher in enumerate(self._watchers):
            found = watcher(frame, small)
            in_source, cut = watcher.tile.to_source(found.box_xyxy, self._camera), watcher.tile.cuts(found.box_xyxy)
            for box, score, on_screen, is_cut in zip(in_source, found.score, found.on_screen, cut, strict=True):
                candidates.append(_Candidate(box, score, on_screen, cut_by_tile=is_cut, tile=k))
        return _merged(candidates, self._camera.period_px)

    def state(self, name: str) -> State:
        """Return what the tiles remember, for a checkpoint, under keys that begin with `name`."""
        state = {}
        for k, watcher in enumerate(self._watchers):
            state[f"{name} {k} shown"] = watcher.reference
            state[f"{name} {k} found"] = watcher.found.packed()
        return state

    def restore(self, name: str, state: State) -> None:
        for k, watcher in enumerate(self._watchers):
            watcher.reference = state[f"{name} {k} shown"]
            watcher.found = ScoredBoxes.unpacked(state[f"{name} {k} found"])


class ZoomingDetector:
    """Tries finer tiles now and then while people are small or absent, and switches for good once they find more."""

    def __init__(self, detector: Detector, camera: Camera) -> None:
        self._spare, self._calls = spare_resolution(camera), 0
        self._usual, self._fine = FrameDetector(detector, camera), None
        if detector.any_size and self._spare >= _MIN_ZOOM:
            self._fine = FrameDetector(detector, camera, min(self._spare, _MAX_ZOOM))

    def __call__(self, frame: Frame) -> ScoredBoxes:
        found = self._usual(frame)
        heights_px = boxes.extent(found.confident().box_xyxy)[:, 1] / self._spare
        small_or_absent = not len(heights_px) or heights_px.min() < _SMALL_PX
        if self._fine is not None and self._calls % _PROBE_EVERY == 0 and small_or_absent:
            finer = self._fine(frame)
            if len(finer.confident()) > len(heights_px):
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


def _same_person(a: _Candidate, b: _Candidate, period_px: float | None) -> bool:
    """Test whether two candidates are the same person, seen by different tiles."""
    if a.tile == b.tile:
        return False
    box = _beside(a, b, period_px)
    if boxes.iou(box, b.box_xyxy) > _SAME_PERSON_IOU:
        return True
    inside = boxes.intersection(box, b.box_xyxy) / min(boxes.area(box), boxes.area(b.box_xyxy))
    return bool(inside > _SAME_PERSON_INSIDE) and (a.cut_by_tile or b.cut_by_tile)


def _beside(a: _Candidate, b: _Candidate, period_px: float | None) -> np.ndarray:
    """Return a's box, moved to b's side of a panorama's seam."""
    return boxes.beside(a.box_xyxy, boxes.centre(b.box_xyxy)[0], period_px)


def _merged(candidates: list[_Candidate], period_px: float | None) -> ScoredBoxes:
    """Keep the best box of each person. If a tile's edge cut it, grow it to hold their other boxes."""
    kept: list[_Candidate] = []
    for candidate in sorted(candidates, key=lambda c: c.cut_by_tile * _CUT_PENALTY - c.score):
        better = next((other for other in kept if _same_person(candidate, other, period_px)), None)
        if better is None:
            kept.append(candidate)
        elif better.cut_by_tile:
            better.box_xyxy = boxes.union(better.box_xyxy, _beside(candidate, better, period_px))
    box_xyxy = np.reshape([c.box_xyxy for c in kept], (-1, 4))
    return ScoredBoxes(box_xyxy, np.array([c.score for c in kept]), np.array([c.on_screen for c in kept], bool))


def detection_frames(time_s: np.ndarray, interval_s: float = DETECTION_INTERVAL_S) -> np.ndarray:
    """Choose the frames to run the detector on: about one per `interval_s`, including the first and the last."""
    stride = max(round(interval_s / np.median(np.diff(time_s))), 1)
    return np.union1d(np.arange(0, len(time_s), stride), [len(time_s) - 1])


def detect(
    frames: Iterable[Frame],
    wanted: np.ndarray,
    detector: Detector,
    camera: Camera,
    checkpoint: Checkpoint | None = None,
) -> list[Detections]:
    """Detect people in the `wanted` frames, which count from the shot's first. It resumes from `checkpoint`."""
    find, checkpoint = ZoomingDetector(detector, camera), checkpoint or Checkpoint()
    found: list[ScoredBoxes] = []
    if saved := checkpoint.load():
        find.restore(saved)
        found = [ScoredBoxes.unpacked(rows) for rows in np.split(saved["rows"], np.cumsum(saved["counts"])[:-1])]

    def state() -> State:
        return {"rows": ScoredBoxes.joined(found).packed(), "counts": list(map(len, found)), **find.state()}

    left = set(wanted[len(found) :].tolist())
    for k, frame in enumerate(frames):
        if k in left:
            found.append(find(frame))
            checkpoint.offer(state)
    return [Detections(k, **vars(each)) for k, each in zip(wanted.tolist(), found, strict=False)]
