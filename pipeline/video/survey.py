"""One cheap pass over a video: its timestamps, its projection, its shots and whether each stands still."""

import math
from dataclasses import dataclass, field, replace
from itertools import accumulate

import numpy as np

from dynacam.pipeline.errors import InputError
from dynacam.pipeline.geometry import rotations
from dynacam.pipeline.geometry.cameras import Size
from dynacam.pipeline.progress import Progress, silent
from dynacam.pipeline.settings.layout import Given, Layout
from dynacam.pipeline.video import scenes
from dynacam.pipeline.video.decode import Video, decode, probe
from dynacam.pipeline.video.recognise import recognise
from dynacam.pipeline.video.shot_finder import ShotFinder
from dynacam.pipeline.video.steadiness import BackgroundTracker, Step, mapped, sample_pixels

MAX_DRIFT = 0.025
"""How far a flat picture may wander, as a share of its longer side: 1.5° of a 60° lens."""
MAX_TURN_DEG = 1.5
MAX_ZOOM = 0.015
_FULL_LIMITS_S, _LEAST_LIMIT_SHARE = 3.0, 0.1
"""A briefer shot is allowed less in proportion, down to this share, so that no piece of a pan passes as fixed."""
MIN_SHOT_FRAMES = 5
_THUMBNAIL_PX = 480


@dataclass(frozen=True)
class Shot:
    """The frames from `start` up to `stop`, and why they cannot be labelled, if they cannot."""

    start: int
    stop: int
    rejection: str | None
    camera_moves: bool = False


@dataclass(frozen=True)
class Survey:
    """What one pass over a video found."""

    size: Size
    panoramic: bool
    projection_from: str
    time_s: np.ndarray
    drift: np.ndarray
    """(T, 3, 3): how each frame's background has moved since its shot's first, as in `Step.change`."""
    shots: list[Shot]
    layout: Layout = Layout()
    """How the picture lies in the file's frames. `size` is the size of that picture."""
    backgrounds: np.ndarray = field(default_factory=lambda: np.zeros(0, np.uint8))
    """(shots, height, width): each shot's background, tiny and grey, by which its scene is recognised elsewhere."""

    @property
    def thumbnail_size(self) -> Size:
        return _thumbnail_size(self.size)


def _thumbnail_size(size: Size) -> Size:
    scale = _THUMBNAIL_PX / np.sqrt(size[0] * size[1]) * 0.75
    return max(round(size[0] * scale / 2) * 2, 32), max(round(size[1] * scale / 2) * 2, 32)


def _drift(steps: list[Step]) -> np.ndarray:
    drift = np.array(list(accumulate((s.change for s in steps[1:]), lambda total, c: c @ total, initial=np.eye(3))))
    return np.where(np.isclose(drift, np.eye(3), atol=1e-7).all((1, 2), keepdims=True), np.eye(3), drift)


def _moves(steps: list[Step], drift: np.ndarray, size: Size, panoramic: bool, duration_s: float) -> bool:
    """Say whether a shot's camera moves by more than a tripod would let it."""
    share = np.clip(duration_s / _FULL_LIMITS_S, _LEAST_LIMIT_SHARE, 1)
    if np.mean([step.stray > 0.35 or step.lost for step in steps[1:]]) > 0.3:
        return True
    if panoramic:
        return bool(np.degrees(np.linalg.norm(rotations.log(drift), axis=-1).max()) > share * MAX_TURN_DEG)
    pixels = sample_pixels(size)
    moved = mapped(drift, pixels)
    wander = np.linalg.norm(moved - pixels, axis=-1).mean(1).max() / max(size)
    zoom = np.percentile(np.abs(np.linalg.norm(moved.std(1), axis=-1) / np.linalg.norm(pixels.std(0)) - 1), 95)
    return not (wander <= share * MAX_DRIFT and zoom <= share * MAX_ZOOM)


def survey(video: Video, given: Given | None = None, threads: int = 1, progress: Progress = silent) -> Survey:
    """Decode a video once, at a small size, to find its layout, timestamps, shots and camera drift."""
    layout, origin = recognise(video, given or Given())
    video, panoramic = replace(video, layout=layout), layout.sphere is not None
    facts = probe(video)
    small = _thumbnail_size(facts.size)
    shot_finder, tracker = ShotFinder(), BackgroundTracker(small, panoramic)
    times, steps, samples = [], [], []
    for frame in decode(video, threads):
        thumbnail = frame.thumbnail(small)
        shot_finder.add(thumbnail)
        steps.append(tracker.add(thumbnail))
        times.append(frame.time_s)
        if frame.index % MIN_SHOT_FRAMES == 0:
            samples.append(scenes.tiny_picture(thumbnail))
        progress("survey", len(times), facts.frames)
    if len(times) < 2:
        raise InputError(f"{video.path.name} is a single picture; give a video, or the folder that holds its frames")

    shots, drifts, backgrounds = [], [], []
    for start, stop, blended, between_views in shot_finder.parts(np.array([step.shift_px for step in steps])):
        drifts.append(_drift(steps[start:stop]))
        if blended:
            shots.append(Shot(start, stop, "a dissolve or a fade"))
        elif stop - start < MIN_SHOT_FRAMES:
            shots.append(
                Shot(start, stop, f"too short: {stop - start} of the {MIN_SHOT_FRAMES} frames that a shot needs")
            )
        elif _moves(steps[start:stop], drifts[-1], small, panoramic, times[stop - 1] - times[start]):
            shots.append(Shot(start, stop, None, camera_moves=True))
        else:
            shots.append(Shot(start, stop, "a transition between two views" if between_views else None))
        own = samples[math.ceil(start / MIN_SHOT_FRAMES) : math.ceil(stop / MIN_SHOT_FRAMES)]
        backgrounds.append(scenes.background_of(own or samples[-1:]))
    drift = np.concatenate(drifts)
    return Survey(facts.size, panoramic, origin, np.array(times), drift, shots, layout, np.array(backgrounds))
