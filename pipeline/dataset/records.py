"""What a dataset holds: one record for each video, in `records/`. The index is written from these."""

from dataclasses import asdict, dataclass, field
from pathlib import PurePosixPath
from typing import Any, Literal

from pydantic import TypeAdapter, ValidationError

from dynacam.pipeline.dataset.folder import RESULT_FOLDERS, DatasetFolder
from dynacam.pipeline.errors import InputError
from dynacam.pipeline.files import read_json, write_json

Origin = Literal["footage", "synthetic", "imported", "regenerated"]
UNAPPLIED = "unapplied_decisions"
"""The fact that lists the review decisions which a build could not apply."""


@dataclass(frozen=True)
class Row:
    """One line of the index. A source that gave no clips has a line without one."""

    source: str
    video: str
    split: str | None
    status: str
    """ok, rejected or failed."""
    reason: str = ""
    clip: str | None = None
    kind: str | None = None
    move: str | None = None
    quality: float | None = None
    frames: int | None = None
    people: int | None = None
    cameras: str | None = None
    """exact, estimated or given."""


@dataclass(frozen=True)
class Output:
    """A file that a build wrote."""

    key: str
    """A hash of every input that affects the file."""
    sha256: str
    """The hash of the file as it was written."""


@dataclass(frozen=True)
class Scene:
    """What decides a video's split."""

    backgrounds: tuple[str, ...] = ()
    """A tiny picture of each labelled shot, as `video.scenes` writes them."""
    given_split: str | None = None
    """The split that the user chose for this video."""
    anchor: str = ""
    """The hash that the split is drawn from. All footage of one scene has the same."""
    settled: bool = False
    """Whether the video has been compared with the rest of the dataset since it was built."""


@dataclass(frozen=True)
class Record:
    """Everything that the dataset knows of one video."""

    id: str
    origin: Origin
    rows: list[Row]
    outputs: dict[str, Output] = field(default_factory=dict)
    """The video's files, by their names in the dataset."""
    inputs: dict[str, Any] = field(default_factory=dict)
    """All that the results depend on, under names that a user can read. A build compares them with its own."""
    facts: dict[str, Any] = field(default_factory=dict)
    """The video's entry in dataset.json."""
    decisions: list[dict[str, Any]] = field(default_factory=list)
    """The review decisions that the results were built with."""
    scene: Scene = Scene()

    @property
    def footage_sha256(self) -> str | None:
        """The identity of the footage, for a video that was built or regenerated from footage."""
        return self.facts.get("sha256", {}).get("path")

    @property
    def failure(self) -> str | None:
        """Why the last build of this video failed, if it did."""
        return next((row.reason for row in self.rows if row.status == "failed"), None)

    @property
    def succeeded(self) -> bool:
        return self.failure is None and any(row.status == "ok" for row in self.rows)


_RECORD = TypeAdapter(Record)


def is_result_name(name: str) -> bool:
    """Tell whether a name stays within the folders of results. A dataset may have come from someone else."""
    parts = PurePosixPath(name.replace("\\", "/")).parts
    return len(parts) > 1 and parts[0] in RESULT_FOLDERS and ".." not in parts


def read_record(folder: DatasetFolder, video: str) -> Record | None:
    """Read one video's record. A missing or damaged one gives None."""
    try:
        record = _RECORD.validate_python(read_json(folder.record(video)))
    except ValidationError:
        return None
    return record if record.id == video and all(map(is_result_name, record.outputs)) else None


def read_records(folder: DatasetFolder) -> list[Record]:
    """Read every record, in the order of their ids."""
    found = (read_record(folder, file.stem) for file in folder.records.glob("[!.]*.json"))
    return sorted(filter(None, found), key=lambda record: record.id)


def write_record(folder: DatasetFolder, record: Record) -> None:
    write_json(folder.record(record.id), asdict(record))


def refuse_taken_id(folder: DatasetFolder, record: Record | None, origin: Origin, **facts: Any) -> None:
    """Refuse an id whose present record has files of another origin, or other facts than these."""
    if record is not None and record.outputs:
        same = record.origin == origin and all(record.facts.get(name) == value for name, value in facts.items())
        if not same:
            raise InputError(f"{folder.root} already has another video with the id {record.id}; choose another --out")
