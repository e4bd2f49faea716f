"""Where a dataset's files lie. Nothing heavy is imported here."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dynacam.pipeline.errors import InputError
from dynacam.pipeline.files import FORMAT_VERSION, read_json

DESCRIPTION, INDEX, CHECKSUMS, REPORT = "dataset.json", "index.parquet", "checksums.sha256", "report.html"
RESULT_FOLDERS = ("sources", "clips", "videos")
"""Every file that a record names lies in one of these."""
RESERVED_FOLDERS = ("sources", "clips", "records", "set-aside", ".cache")
"""Only DynaCam writes into these, so they never hold footage."""


@dataclass(frozen=True)
class DatasetFolder:
    """The paths in one dataset's folder."""

    root: Path

    @property
    def cache(self) -> Path:
        return self.root / ".cache"

    @property
    def records(self) -> Path:
        return self.root / "records"

    @property
    def set_aside(self) -> Path:
        """Files that stood where a result belongs, and that no build had made, are moved here."""
        return self.root / "set-aside"

    @property
    def decisions(self) -> Path:
        return self.root / "review.jsonl"

    @property
    def decision_links(self) -> Path:
        return self.root / "review-links.json"

    @property
    def footage_hints(self) -> Path:
        return self.root / "footage.json"

    def record(self, video: str) -> Path:
        return self.records / f"{video}.json"

    def source_labels(self, source: str) -> Path:
        return self.root / "sources" / source / "labels.npz"

    def unreviewed_labels(self, source: str) -> Path:
        """A source with decisions also keeps its labels from before them, so that undoing one needs no new fit."""
        return self.root / "sources" / source / "unreviewed.npz"

    def clip_labels(self, clip: str) -> Path:
        return self.root / "clips" / clip / "labels.npz"

    def clip_video(self, clip: str) -> Path:
        return self.root / "clips" / clip / "video.mp4"

    def kept_video(self, video: str) -> Path:
        """Synthetic footage is kept in the dataset itself."""
        return self.root / "videos" / f"{video}.mp4"

    def name_of(self, path: Path) -> str:
        """Give the name by which records and checksums know a file."""
        return path.relative_to(self.root).as_posix()

    def description(self) -> dict[str, Any]:
        """Read dataset.json. The result is empty if the folder is not a dataset."""
        found = read_json(self.root / DESCRIPTION)
        if not isinstance(found, dict) or "format_version" not in found:
            return {}
        if found["format_version"] > FORMAT_VERSION:
            raise InputError(f"{self.root} was written by a newer DynaCam; upgrade to use it")
        return found
