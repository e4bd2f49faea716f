"""Cut training samples from finished clips, or film them along new camera paths over fixed-camera sources."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np

from dynacam.pipeline.body.model import Body
from dynacam.pipeline.clips.labels import clip_labels
from dynacam.pipeline.dataset.reader import Dataset
from dynacam.pipeline.geometry.cameras import Pinhole, Size
from dynacam.pipeline.geometry.warp import Warp
from dynacam.pipeline.labels import Labels
from dynacam.pipeline.paths.planner import default_size, plan_paths
from dynacam.pipeline.settings.fields import FLAT_MOVES, PANORAMA_MOVES, WINDOW_MOVES
from dynacam.pipeline.settings.layout import Layout
from dynacam.trace_model.canvas import Canvas
from dynacam.trace_model.data.footage import Footage

_PATH_S = 3.0
"""A fresh path is planned as for a clip of this length, and the sample is a piece of it."""
_KEPT_WIDTHS = {"flat": 2.5, "panorama": 6.4}
"""A source's frames are cached at most this many canvases wide, which is enough for the tightest usual view."""

_load = lru_cache(maxsize=512)(Labels.load)


@dataclass(frozen=True)
class Material:
    """This is a labelled clip, or with `fresh` a labelled source, from which samples are cut."""

    labels_file: Path
    footage: Footage
    fresh: bool

    def cut(
        self, count: int, gaps_s: tuple[float, float], canvas: Canvas, body: Body, rng: np.random.Generator
    ) -> tuple[list[np.ndarray], Labels]:
        """Return `count` frames around a random accepted row, with their labels.

        The time between frames is drawn from the range `gaps_s`. Footage that is too short repeats its last frame.
        """
        labels = _load(self.labels_file)
        total, step_s = len(labels.time_s), labels.step_s
        stride = int(np.clip(round(rng.uniform(*gaps_s) / step_s), 1, max((total - 1) // max(count - 1, 1), 1)))
        span, anchor = min((count - 1) * stride + 1, total), rng.choice(labels.frame[labels.usable])

        def around(length: int, low: int, high: int) -> int:
            return int(np.clip(anchor - rng.integers(length), low, high - length))

        length = min(max(span, round(_PATH_S / step_s), 2), total) if self.fresh else total
        start = around(length, 0, total)
        frames = np.minimum(around(span, start, start + length) + stride * np.arange(count), total - 1)
        images = [self.footage.read(k) for k in frames.tolist()]
        if not self.fresh:
            return images, labels.at_frames(frames)

        source = labels.camera.at(0)
        moves = (*FLAT_MOVES, *WINDOW_MOVES) if isinstance(source, Pinhole) else PANORAMA_MOVES
        size = canvas.fitted(default_size(source) if rng.random() < 0.8 else (4, 3))
        part, seed, move = labels.frames(start, start + length), rng.integers(2**31), moves[rng.integers(len(moves))]
        path = next(plan_paths(part, length, [int(seed)], size, [move])).at_frames(frames - start)
        kept = source.resized(self.footage.size)
        views = [Warp(kept, path.camera.at(k), path.R_view_source[k])(image) for k, image in enumerate(images)]
        return views, clip_labels(labels.at_frames(frames), path, body)


def _shrunk(size: Size, longest: float) -> Size:
    """Scale a size down so that its longer side is at most `longest`, and round both sides to even numbers."""
    scale = min(longest / max(size), 1)
    return max(2 * round(size[0] * scale / 2), 2), max(2 * round(size[1] * scale / 2), 2)


def materials_of(dataset: Dataset, split: str | None, fresh: bool, canvas: Canvas) -> list[Material]:
    """List the clips and sources of a split that can be trained on.

    With `fresh`, a source replaces its clips wherever its footage is available and its camera is fixed.
    """
    index, found = dataset.index, []
    index = index[(index["status"] == "ok") & ((index["split"] == split) | (split is None))]
    for (source, video), rows in index.groupby(["source", "video"]):
        file, origin = dataset.folder.source_labels(source), dataset.footage(video) if fresh else None
        if origin is not None and file.exists() and (labels := _load(file)).camera_is_fixed and labels.usable.any():
            size = _shrunk(labels.size, canvas.size[0] * _KEPT_WIDTHS["panorama" if labels.K is None else "flat"])
            start, layout = int(labels["source_frame"][0]), Layout.of(labels.meta.get("layout"))
            found.append(Material(file, Footage(origin, start, len(labels.time_s), size, layout), True))
            continue
        for clip in rows["clip"].dropna():
            file, origin = dataset.folder.clip_labels(clip), dataset.folder.clip_video(clip)
            if origin.exists() and (labels := _load(file)).usable.any():
                found.append(Material(file, Footage(origin, 0, len(labels.time_s), canvas.fitted(labels.size)), False))
    return found
