"""What samples are cut from: a finished clip, or a fixed camera's source over which any path can be laid."""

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
from dynacam.pipeline.settings.fields import FLAT_MOVES, PANORAMA_MOVES
from dynacam.pipeline.settings.layout import Layout
from dynacam.trace_model.canvas import Canvas
from dynacam.trace_model.data.footage import Footage

_PATH_S = 3.0
"""A fresh path is planned as a clip of this length would be; the sample is a piece of it."""
_KEPT_WIDTHS = {"flat": 2.5, "panorama": 6.4}
"""A source's frames are kept at most this many canvases wide: enough for the tightest usual view."""

_load = lru_cache(maxsize=512)(Labels.load)


@dataclass(frozen=True)
class Material:
    labels_file: Path
    footage: Footage
    fresh: bool

    def cut(
        self, count: int, gaps_s: tuple[float, float], canvas: Canvas, body: Body, rng: np.random.Generator
    ) -> tuple[list[np.ndarray], Labels]:
        """`count` frames around an accepted row. Footage that is too short repeats its last frame."""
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
        moves = FLAT_MOVES if isinstance(source, Pinhole) else PANORAMA_MOVES
        size = canvas.fitted(default_size(source) if rng.random() < 0.8 else (4, 3))
        part, seed, move = labels.frames(start, start + length), rng.integers(2**31), moves[rng.integers(len(moves))]
        path = next(plan_paths(part, length, [int(seed)], size, [move])).at_frames(frames - start)
        kept = source.resized(self.footage.size)
        views = [Warp(kept, path.camera.at(k), path.R_view_source[k])(image) for k, image in enumerate(images)]
        return views, clip_labels(labels.at_frames(frames), path, body)


def _shrunk(size: Size, longest: float) -> Size:
    scale = min(longest / max(size), 1)
    return max(2 * round(size[0] * scale / 2), 2), max(2 * round(size[1] * scale / 2), 2)


def materials_of(dataset: Dataset, split: str | None, fresh: bool, canvas: Canvas) -> list[Material]:
    """In fresh mode a source replaces its clips wherever its footage is at hand and its camera is fixed."""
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
