"""Render all the clips of a source from one pass over its frames."""

from collections.abc import Callable, Iterable
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from dynacam.pipeline.clips.blur import blurred, streaks_px
from dynacam.pipeline.geometry.cameras import Camera, Pinhole
from dynacam.pipeline.geometry.warp import Warp
from dynacam.pipeline.paths.path import CameraPath
from dynacam.pipeline.video.encode import encoder
from dynacam.pipeline.video.frames import Frame, Planes

MAX_OPEN_CLIPS = 12
"""Each open encoder holds tens of megabytes; more clips than this at one moment take another pass."""


def view_of(planes: Planes, source: Camera, view: Pinhole, R_view_source: np.ndarray) -> Planes:
    """Warp a frame into a view. Working on YUV planes saves two colour conversions and half of the samples."""
    half_view = view.resized((view.size[0] // 2, view.size[1] // 2))
    chroma = Warp(source.resized(planes.u.shape[::-1]), half_view, R_view_source)
    return Planes(Warp(source, view, R_view_source)(planes.y), chroma(planes.u), chroma(planes.v), planes.colorspace)


def _passes(clips: dict[Path, CameraPath]) -> list[dict[Path, CameraPath]]:
    """Group the clips into passes over the source, each with at most MAX_OPEN_CLIPS open at any frame."""
    passes: list[dict[Path, CameraPath]] = []
    for file, path in sorted(clips.items(), key=lambda item: item[1].start):
        free = (p for p in passes if sum(other.stop > path.start for other in p.values()) < MAX_OPEN_CLIPS)
        if (chosen := next(free, None)) is None:
            passes.append(chosen := {})
        chosen[file] = path
    return passes


def render(
    frames: Callable[[int, int], Iterable[Frame]],
    source: Camera,
    time_s: np.ndarray,
    clips: dict[Path, CameraPath],
    finished: Callable[[Path], None] = lambda file: None,
) -> None:
    """Write each clip to its file, and call `finished` with each file once it is complete.

    `frames(start, stop)` and `time_s` count within the shot.
    """
    for batch in _passes(clips):
        start, stop = min(path.start for path in batch.values()), max(path.stop for path in batch.values())
        waiting, running = list(batch)[::-1], {}
        with ExitStack() as everything:
            for k, frame in enumerate(frames(start, stop), start):
                while waiting and batch[waiting[-1]].start == k:
                    file, own = waiting.pop(), everything.enter_context(ExitStack())
                    write = own.enter_context(encoder(file, batch[file].camera.size, time_s[k : batch[file].stop]))
                    running[file] = own, write, streaks_px(batch[file])
                for file, (own, write, streaks) in list(running.items()):
                    path = batch[file]
                    in_clip = k - path.start
                    view = view_of(frame.planes, source.at(k), path.camera.at(in_clip), path.R_view_source[in_clip])
                    write(blurred(view, streaks[in_clip]))
                    if k == path.stop - 1:
                        own.close()
                        del running[file]
                        finished(file)
