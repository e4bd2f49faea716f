"""Find one scene in two splits, also where its footage has been renamed, cut, scaled or encoded again."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

import numpy as np

from dynacam.pipeline.dataset.reader import Dataset
from dynacam.pipeline.dataset.records import Record
from dynacam.pipeline.errors import InputError
from dynacam.pipeline.geometry.rotations import unit
from dynacam.pipeline.settings.layout import Layout
from dynacam.pipeline.video import scenes
from dynacam.pipeline.video.decode import Video, decode

_MAX_FRAMES = 3000
_NOISE_LEVELS = 4
"""A difference from the background of up to this many grey levels is not motion."""
_SAME_MOMENT, _LEAST_MOMENTS = 0.9, 3
"""Two videos overlap if what moves in them correlates better than the first, in as many frames as the second."""


@dataclass(frozen=True)
class Leak:
    """Two videos in different splits that have something in common."""

    is_error: bool
    """False for other moments of one scene, if the user chose both splits."""
    message: str


def tiny_frames(video: Video) -> np.ndarray:
    """Decode a video as tiny grey pictures. A long one is sampled evenly."""
    kept: list[np.ndarray] = []
    stride = 1
    for frame in decode(video):
        if frame.index % stride == 0:
            kept.append(scenes.tiny_picture(frame.thumbnail((2 * scenes.SIZE[0], 2 * scenes.SIZE[1]))))
        if len(kept) > _MAX_FRAMES:
            kept, stride = kept[::2], 2 * stride
    return np.array(kept)


def share_moments(a: np.ndarray, b: np.ndarray) -> bool:
    """Tell whether two videos of one scene overlap in time, by what moves in front of their background."""
    background = scenes.background_of(np.concatenate([a, b])).astype(np.float32)
    differences = ((frames - background).reshape(len(frames), -1) for frames in (a, b))
    first, second = (unit(np.sign(d) * np.maximum(np.abs(d) - _NOISE_LEVELS, 0)) for d in differences)
    same = first @ second.T > _SAME_MOMENT
    return bool(min(same.any(0).sum(), same.any(1).sum()) >= _LEAST_MOMENTS)


def find_leaks(dataset: Dataset) -> Iterator[Leak]:
    """Compare every two videos that have clips in different splits."""
    split_of = {row.video: row.split for row in dataset.rows() if row.clip and row.split}
    records = [record for record in dataset.records if record.id in split_of]
    if len(set(split_of.values())) < 2:
        return

    @cache
    def frames_of(k: int) -> np.ndarray | None:
        file, layout = dataset.footage(records[k].id), records[k].facts.get("layout")
        try:
            return (
                tiny_frames(Video(file, layout=Layout.of(layout if isinstance(layout, dict) else None)))
                if file
                else None
            )
        except InputError:
            return None

    owners, backgrounds, unseen = [], [], 0
    for k, record in enumerate(records):
        own = [scenes.from_text(text) for text in record.scene.backgrounds]
        if not own and (frames := frames_of(k)) is not None:
            own = [scenes.background_of(frames)]
        unseen += not own and record.footage_sha256 is not None
        owners += [k] * len(own)
        backgrounds += own
    pairs = {(owners[a], owners[b]) for a, b in scenes.same_scenes(backgrounds, backgrounds)}
    copies: dict[str, list[int]] = {}
    for k, record in enumerate(records):
        copies.setdefault(record.footage_sha256 or record.id, []).append(k)
    pairs |= {(a, b) for same in copies.values() for a in same for b in same}

    for a, b in sorted(pair for pair in pairs if pair[0] < pair[1]):
        first, second = records[a], records[b]
        if split_of[first.id] == split_of[second.id]:
            continue
        both = f"{first.id} ({split_of[first.id]}) and {second.id} ({split_of[second.id]})"
        if first.footage_sha256 and first.footage_sha256 == second.footage_sha256:
            yield Leak(True, f"{both} show the same footage")
        elif (ours := frames_of(a)) is None or (theirs := frames_of(b)) is None:
            yield Leak(True, f"{both} show the same scene, and may overlap; their footage is not at hand to tell")
        elif share_moments(ours, theirs):
            yield Leak(True, f"{both} show the same footage")
        elif _was_drawn(first) or _was_drawn(second):
            yield Leak(True, f"{both} show the same scene; build them again, or give each its split")
        elif first.origin == "footage":
            yield Leak(False, f"{both} show the same scene, at other moments")
    if unseen:
        yield Leak(False, f"the footage of {unseen} videos is not at hand, so only exact copies were looked for")


def _was_drawn(record: Record) -> bool:
    """Tell whether a video's split was drawn by a build, and not chosen by anyone."""
    return record.origin == "footage" and record.scene.given_split is None
