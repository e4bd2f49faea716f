"""What a job writes into the dataset: labels, clips and their lines in the index."""

from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from dynacam.pipeline.building.job import WorkerContext
from dynacam.pipeline.building.plan import VERSIONS
from dynacam.pipeline.clips.render import render
from dynacam.pipeline.dataset.store import Record, Row
from dynacam.pipeline.files import content_key
from dynacam.pipeline.fitting.quality import judge_clip
from dynacam.pipeline.labels import Labels
from dynacam.pipeline.paths.path import CameraPath
from dynacam.pipeline.video.decode import Reader
from dynacam.pipeline.video.frames import Frame


def source_id(video: str, shot: int, shots: int) -> str:
    return video if shots == 1 else f"{video}-s{shot}"


def reported(frames: Iterator[Frame], stage: str, total: int, context: WorkerContext) -> Iterator[Frame]:
    for done, frame in enumerate(frames):
        context.progress(stage, done, total)
        yield frame


class Outputs:
    """Makes each file only if it is missing or stale."""

    def __init__(self, video: str, split: str, context: WorkerContext) -> None:
        self._video, self._split, self._context, self._store = video, split, context, context.store
        self._keys: dict[str, str] = {}
        self._rows: list[Row] = []

    def is_fresh(self, path: Path, key: str) -> bool:
        """Also counts the file among this job's results. One that is not fresh may then be written."""
        self._keys[self._store.name_of(path)] = key
        if not (fresh := self._store.is_fresh(path, key)):
            self._store.claim(self._video, path)
        return fresh

    def labels(self, path: Path, key: str, make: Callable[[], Labels]) -> Labels:
        """Always read back from the file, so that a first build and a rerun go on from the same numbers."""
        if not self._store.is_fresh(path, key):
            made = make()
            self._store.claim(self._video, path)
            made.save(path)
            self._store.stamp(path, key)
        self._keys[self._store.name_of(path)] = key
        return Labels.load(path)

    def render(self, reader: Reader, footage_key: str, source: Labels, paths: dict[str, CameraPath]) -> dict[str, str]:
        """Gives the content key of each clip's video."""
        camera, first = source.camera.at(0), int(source["source_frame"][0])
        lens = [None if value is None else value.tolist() for value in (getattr(camera, "K", None), source.distortion)]
        keys, stale = {}, {}
        for clip, path in paths.items():
            numbers = [np.round(array, 6).tolist() for array in (path.camera.K, path.R_view_source)]
            keys[clip] = content_key(
                VERSIONS["render"], footage_key, lens, first + path.start, path.camera.size, numbers
            )
            if not self.is_fresh(self._store.clip_video(clip), keys[clip]):
                # Old labels must never stand beside new pixels.
                self._store.claim(self._video, self._store.clip_labels(clip))
                self._store.clip_labels(clip).unlink(missing_ok=True)
                stale[self._store.clip_video(clip)] = path

        def frames(start: int, stop: int) -> Iterator[Frame]:
            return reported(reader.frames(first + start, first + stop), "render", stop - start, self._context)

        with self._context.timing("render"):
            render(frames, camera, source.time_s, stale, lambda file: self._store.stamp(file, keys[file.parent.name]))
        return keys

    def add_clip(
        self, source: str, clip: str, key: str, make: Callable[[], Labels], verdict: str | None = None
    ) -> None:
        """A review's verdict outranks the filter's."""

        def named() -> Labels:
            labels = make()
            return labels.with_arrays(meta={**labels.meta, "source_id": source, "clip_id": clip})

        labels = self.labels(self._store.clip_labels(clip), key, named)
        quality, reason = judge_clip(labels)
        reason = {"accept": "", "reject": "rejected in review"}.get(verdict or "", reason)
        people = len(np.unique(labels.person_id[labels["accepted"]]))
        facts = clip, labels.meta["kind"], labels.meta["move"], round(quality, 4), len(labels.time_s), people
        self._rows.append(Row(source, self._video, self._split, "rejected" if reason else "ok", reason, *facts))

    def add_source(self, source: str, status: str, reason: str) -> None:
        """A line for a source that gave no clips."""
        self._rows.append(Row(source, self._video, self._split, status, reason))

    def record(self, key: str, origin: str, facts: dict[str, object]) -> Record:
        seconds = {stage: round(spent, 3) for stage, spent in self._context.seconds.items()}
        return Record(self._video, key, self._rows, self._keys, origin, {**facts, "split": self._split}, seconds)
