"""Open a dataset and read its clips."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dynacam.pipeline.dataset.folder import DESCRIPTION, INDEX, DatasetFolder
from dynacam.pipeline.dataset.footage_hints import find_by_hash
from dynacam.pipeline.dataset.index import read_rows
from dynacam.pipeline.dataset.records import Record, Row
from dynacam.pipeline.dataset.recovery import all_footage_hints, all_records
from dynacam.pipeline.errors import InputError
from dynacam.pipeline.labels import Labels, groups
from dynacam.pipeline.video.decode import Video, decode


@dataclass(frozen=True)
class Clip:
    """One clip's video and labels. Iterating gives each image with the labels of that frame."""

    id: str
    video: Path
    labels: Labels

    def __len__(self) -> int:
        return len(self.labels.time_s)

    def frames(self) -> Iterator[np.ndarray]:
        """Yield RGB images (H, W, 3), decoding each as it is asked for."""
        return (frame.rgb for frame in decode(Video(self.video)))

    def __iter__(self) -> Iterator[tuple[np.ndarray, Labels]]:
        rows = groups(self.labels.frame)
        for k, image in enumerate(self.frames()):
            yield image, self.labels.rows(rows.get(k, np.zeros(0, int))).frames(k, k + 1)


class Dataset:
    """A dataset, opened for reading."""

    def __init__(self, root: Path) -> None:
        self.root, self.folder = root, DatasetFolder(root)
        self.description: dict[str, Any] = self.folder.description()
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

    def rows(self) -> list[Row]:
        """Read the lines of the index as records with named fields."""
        return read_rows(self.folder)

    @cached_property
    def records(self) -> list[Record]:
        """What the dataset knows of each of its videos."""
        return all_records(self.folder)

    @cached_property
    def _footage_hints(self) -> dict[str, list[Path]]:
        return all_footage_hints(self.folder, self.records)

    def clip(self, clip_id: str) -> Clip:
        if not self.folder.clip_labels(clip_id).exists():
            raise KeyError(f"{self.root} has no clip {clip_id}")
        return Clip(clip_id, self.folder.clip_video(clip_id), Labels.load(self.folder.clip_labels(clip_id)))

    def clips(self, split: str | None = None) -> Iterator[Clip]:
        """Yield the clips whose status is ok, of one split or of all."""
        if split not in (None, "train", "val", "test"):
            raise ValueError(f"split is train, val or test, not {split!r}")
        rows = self.index[(self.index["status"] == "ok") & self.index["clip"].notna()]
        return map(self.clip, rows["clip"] if split is None else rows["clip"][rows["split"] == split])

    def footage(self, video_id: str) -> Path | None:
        """Find the video that sources were labelled in. Gives None if it is not where it was last seen."""
        # An imported sequence is a clip under its own name.
        for kept in (self.folder.kept_video(video_id), self.folder.clip_video(video_id)):
            if kept.exists() and "sha256" not in self.description["videos"].get(video_id, {}):
                return kept
        sha256 = self.description["videos"].get(video_id, {}).get("sha256", {}).get("path")
        return find_by_hash(self.folder, sha256, self._footage_hints.get(sha256, [])) if sha256 else None

    def source(self, source_id: str) -> Labels:
        """Load a source's labels, which are in the same world as its clips'."""
        if not self.folder.source_labels(source_id).exists():
            raise KeyError(f"{self.root} has no labelled source {source_id}")
        return Labels.load(self.folder.source_labels(source_id))


def open_dataset(root: Path | str) -> Dataset:
    """Open the dataset in a folder."""
    return Dataset(Path(root))
