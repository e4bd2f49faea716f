"""Open a dataset and read its clips."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dynacam.pipeline.dataset.store import DESCRIPTION, INDEX, Record, Row, Store
from dynacam.pipeline.errors import InputError
from dynacam.pipeline.labels import Labels, groups
from dynacam.pipeline.video.decode import Video, decode


@dataclass(frozen=True)
class Clip:
    id: str
    video: Path
    labels: Labels

    def __len__(self) -> int:
        return len(self.labels.time_s)

    def frames(self) -> Iterator[np.ndarray]:
        """RGB images (H, W, 3), decoded as they are asked for."""
        return (frame.rgb for frame in decode(Video(self.video)))

    def __iter__(self) -> Iterator[tuple[np.ndarray, Labels]]:
        """Each image with the labels of that one frame."""
        rows = groups(self.labels.frame)
        for k, image in enumerate(self.frames()):
            yield image, self.labels.rows(rows.get(k, np.zeros(0, int))).frames(k, k + 1)


class Dataset:
    def __init__(self, root: Path) -> None:
        self.root, self.store = root, Store(root)
        self.description: dict[str, Any] = self.store.description()
        """The contents of dataset.json."""
        if not self.description or not (root / INDEX).exists():
            raise InputError(f"{root} is not a DynaCam dataset: it needs {DESCRIPTION} and {INDEX}")

    @cached_property
    def index(self) -> pd.DataFrame:
        """A row per clip, and one for each source that gave none."""
        try:
            return pd.read_parquet(self.root / INDEX).astype({"frames": "Int64", "people": "Int64"})
        except (OSError, ValueError, KeyError) as error:
            raise InputError(f"{self.root / INDEX} cannot be read: {error}") from error

    def records(self) -> list[Record]:
        """One for each video. A copy without its cache has only what the index says."""
        by_video: dict[str, list[Row]] = {}
        for row in self.index.astype(object).where(self.index.notna(), None).to_dict("records"):
            by_video.setdefault(row["video"], []).append(Row(**row))
        facts = self.description.get("videos", {})
        found = (self.store.record(v) or Record(v, "copied", [], facts=facts.get(v, {})) for v in by_video)
        return [replace(record, rows=by_video[record.id]) for record in found]

    def clip(self, clip_id: str) -> Clip:
        if not self.store.clip_labels(clip_id).exists():
            raise KeyError(f"{self.root} has no clip {clip_id}")
        return Clip(clip_id, self.store.clip_video(clip_id), Labels.load(self.store.clip_labels(clip_id)))

    def clips(self, split: str | None = None) -> Iterator[Clip]:
        """The clips whose status is ok, of one split or of all."""
        if split not in (None, "train", "val", "test"):
            raise ValueError(f"split is train, val or test, not {split!r}")
        rows = self.index[(self.index["status"] == "ok") & self.index["clip"].notna()]
        return map(self.clip, rows["clip"] if split is None else rows["clip"][rows["split"] == split])

    def footage(self, video_id: str) -> Path | None:
        """The video that sources were labelled in, if it is still where the build found it, and unchanged."""
        # An imported sequence is a clip under its own name.
        for kept in (self.store.kept_video(video_id), self.store.clip_video(video_id)):
            if kept.exists():
                return kept
        record = self.store.record(video_id)
        if record is None or not record.origin or not (origin := Path(record.origin)).exists():
            return None
        return origin if self.store.hash_of(origin) == record.facts["sha256"]["path"] else None

    def source(self, source_id: str) -> Labels:
        """A source's labels, in the same world as its clips'."""
        if not self.store.source_labels(source_id).exists():
            raise KeyError(f"{self.root} has no labelled source {source_id}")
        return Labels.load(self.store.source_labels(source_id))


def open_dataset(root: Path | str) -> Dataset:
    return Dataset(Path(root))
