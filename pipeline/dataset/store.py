"""The dataset's folder: where things go, and whether they are up to date. Nothing heavy is imported here."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from dynacam.pipeline.errors import InputError
from dynacam.pipeline.files import FORMAT_VERSION, content_key, is_scratch, sha256_of, write_json, write_text
from dynacam.pipeline.footage_files import frame_files

DESCRIPTION, INDEX = "dataset.json", "index.parquet"
_OURS = (DESCRIPTION, INDEX, "sources", "clips")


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


@dataclass(frozen=True)
class Record:
    """What one video's build left behind."""

    id: str
    key: str
    """Of everything that it depended on; empty if it failed and should be tried again."""
    rows: list[Row]
    outputs: dict[str, str] = field(default_factory=dict)
    """Each file's content key, by its path in the dataset."""
    origin: str = ""
    """The footage's path on this machine."""
    facts: dict[str, Any] = field(default_factory=dict)
    """For dataset.json."""
    seconds: dict[str, float] = field(default_factory=dict)
    """Per stage, in the run that last did any work."""
    decisions_file: str = ""
    """Absolute, or within the dataset."""
    decisions: list[dict[str, Any]] = field(default_factory=list)
    """Those of the review, as that file had them."""

    @property
    def succeeded(self) -> bool:
        return bool(self.key) and any(row.status == "ok" for row in self.rows)


def _read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_text(encoding="utf-8"))
    except FileNotFoundError, ValueError:
        return None


@dataclass(frozen=True)
class Store:
    root: Path

    @property
    def cache(self) -> Path:
        return self.root / ".cache"

    def source_labels(self, source: str) -> Path:
        return self.root / "sources" / source / "labels.npz"

    def clip_labels(self, clip: str) -> Path:
        return self.root / "clips" / clip / "labels.npz"

    def clip_video(self, clip: str) -> Path:
        return self.root / "clips" / clip / "video.mp4"

    def unreviewed_labels(self, source: str) -> Path:
        """Kept once a source has decisions, so that undoing one needs no new fit."""
        return self.cache / "unreviewed" / f"{source}.npz"

    def kept_video(self, video: str) -> Path:
        """Footage that the dataset itself holds."""
        return self.root / "videos" / f"{video}.mp4"

    def description(self) -> dict[str, Any]:
        """The contents of dataset.json; empty if the folder is not a dataset."""
        found = _read_json(self.root / DESCRIPTION)
        if not isinstance(found, dict) or "format_version" not in found:
            return {}
        if found["format_version"] > FORMAT_VERSION:
            raise InputError(f"{self.root} was written by a newer DynaCam; upgrade to use it")
        return found

    @contextmanager
    def building(self) -> Iterator[None]:
        """Hold the folder for one build."""
        if self.root.exists() and not self.root.is_dir():
            raise InputError(f"{self.root} is a file; --out needs a folder")
        foreign = [name for name in _OURS if (self.root / name).exists()]
        if foreign and not self.description() and not (self.cache / "records").exists():
            raise InputError(f"{self.root} has a {foreign[0]} that DynaCam did not make; choose another --out")
        try:
            (self.cache / "records").mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"{self.root} cannot be written to: {error.strerror}") from error
        try:
            lock = FileLock(self.cache / "lock", timeout=0).acquire()
        except Timeout as error:
            raise InputError(f"another build is using {self.root}") from error
        with lock:
            yield

    def hash_of(self, path: Path) -> str:
        """The sha256 of a file or a folder of frames, read again only if a size or time has changed."""
        files = frame_files(path) if path.is_dir() else [path]
        stats = [(file.name, file.stat()) for file in files]
        signature = content_key([(name, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for name, s in stats])
        memo = self.cache / "hashes" / f"{content_key(str(path.resolve()))}.json"
        known = _read_json(memo)
        if known and known["signature"] == signature:
            return str(known["sha256"])
        digest = content_key([sha256_of(file) for file in files]) if path.is_dir() else sha256_of(path)
        # Commands that only read must work on a dataset that cannot be written to.
        with suppress(OSError):
            write_json(memo, {"signature": signature, "sha256": digest})
        return digest

    def name_of(self, path: Path) -> str:
        return path.relative_to(self.root).as_posix()

    def _stamp_file(self, path: Path) -> Path:
        return self.cache / "stamps" / f"{content_key(self.name_of(path))}.json"

    def stamp(self, path: Path, key: str) -> None:
        """Note that `path`, as it is now, is the result of `key`."""
        write_json(self._stamp_file(path), {"key": key, "sha256": self.hash_of(path)})

    def stamped_sha256(self, path: Path) -> str | None:
        """Of the file as it was written."""
        return (_read_json(self._stamp_file(path)) or {}).get("sha256")

    def is_fresh(self, path: Path, key: str) -> bool:
        return path.is_file() and _read_json(self._stamp_file(path)) == {"key": key, "sha256": self.hash_of(path)}

    def _claims(self, video: str) -> Path:
        return self.cache / "claims" / content_key(video)

    def claim(self, video: str, path: Path) -> None:
        """Before a job writes `path`. What is there from then on is the build's own, even if it is killed."""
        note = self._claims(video) / content_key(self.name_of(path))
        if not (note.exists() and self.stamped_sha256(path) is None):
            self._spare(path)
            write_text(note, self.name_of(path))
            self._stamp_file(path).unlink(missing_ok=True)

    def _spare(self, path: Path) -> None:
        """Move a file out of harm's way, unless it is as a build wrote it."""
        if path.is_file() and (digest := self.hash_of(path)) != self.stamped_sha256(path):
            kept = self.cache / "set-aside" / digest[:12] / self.name_of(path)
            kept.parent.mkdir(parents=True, exist_ok=True)
            path.replace(kept)

    def set_aside(self) -> set[Path]:
        return {path for path in (self.cache / "set-aside").rglob("*") if path.is_file()}

    def sweep(self) -> None:
        """Remove the half-written files of killed workers. Only for the holder of the folder."""
        folders = [self.cache, *(self.root / name for name in ("sources", "clips", "videos"))]
        for path in [*self.root.iterdir(), *(path for folder in folders for path in folder.rglob(".partial-*"))]:
            if is_scratch(path):
                path.unlink(missing_ok=True)

    def _record_file(self, video: str) -> Path:
        return self.cache / "records" / f"{content_key(video)}.json"

    def record(self, video: str) -> Record | None:
        return _as_record(_read_json(self._record_file(video)))

    def records(self) -> list[Record]:
        found = (_as_record(_read_json(path)) for path in (self.cache / "records").glob("[!.]*.json"))
        return sorted(filter(None, found), key=lambda record: record.id)

    def is_done(self, video: str, key: str) -> bool:
        record = self.record(video)
        if record is None or record.key != key:
            return False
        return all(self.is_fresh(self.root / name, key) for name, key in record.outputs.items())

    def commit(self, record: Record) -> None:
        """Replace a video's record, and remove the files that only earlier builds made."""
        self._tidy(record.id, kept=set(record.outputs))
        write_json(self._record_file(record.id), asdict(record))

    def commit_failure(self, video: str, origin: str, reason: str) -> None:
        """What an earlier build made of this video stays on disk."""
        failed = Record(video, "", [Row(video, video, None, "failed", reason)], origin=origin)
        if old := self.record(video):
            failed = replace(failed, outputs=old.outputs, decisions_file=old.decisions_file)
        write_json(self._record_file(video), asdict(failed))

    def drop(self, record: Record) -> None:
        self._tidy(record.id, kept=set())
        self._record_file(record.id).unlink()

    def _tidy(self, video: str, kept: set[str]) -> None:
        old = self.record(video)
        claimed = {note.read_text(encoding="utf-8") for note in self._claims(video).glob("[!.]*")}
        for name in {*(old.outputs if old else ()), *claimed} - kept:
            if (path := self.root / name).resolve().is_relative_to(self.root.resolve()):
                self.claim(video, path)
                path.unlink(missing_ok=True)
                with suppress(OSError):
                    path.parent.rmdir()
        shutil.rmtree(self._claims(video), ignore_errors=True)


def _as_record(stored: Any) -> Record | None:
    return Record(**{**stored, "rows": [Row(**row) for row in stored["rows"]]}) if stored else None
