"""Write and remove one video's files. Only what a build wrote, unchanged, is ever replaced or deleted."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from dynacam.pipeline.dataset.cache import UNFINISHED, Journal, hash_of
from dynacam.pipeline.dataset.folder import DatasetFolder
from dynacam.pipeline.dataset.records import Origin, Output, Record, Row, read_record, write_record


class VideoFiles:
    """The files of one video while it is built. Each is kept if it is up to date, or else written anew."""

    def __init__(self, folder: DatasetFolder, video: str) -> None:
        self.folder, self.video, self.earlier = folder, video, read_record(folder, video)
        self._journal = Journal(folder, video)
        self._recorded, self._journalled = self.earlier.outputs if self.earlier else {}, self._journal.read()
        self.outputs: dict[str, Output] = {}
        """The files that this build has kept or written so far."""

    def _as_written(self, path: Path) -> Output | None:
        """Give the note on a file, if it is still as a build wrote it."""
        name = self.folder.name_of(path)
        notes = [known[name] for known in (self._journalled, self._recorded) if name in known]
        return next((note for note in notes if path.is_file() and note.sha256 == hash_of(self.folder, path)), None)

    def holds(self, path: Path, key: str) -> bool:
        """Tell whether a file is the intact result of the inputs that `key` stands for."""
        return (note := self._as_written(path)) is not None and note.key == key

    def keep(self, path: Path, key: str) -> bool:
        """Count a file among the results if it is up to date. Gives whether it is."""
        if up_to_date := self.holds(path, key):
            self.outputs[self.folder.name_of(path)] = Output(key, hash_of(self.folder, path))
        return up_to_date

    def _note(self, path: Path, output: Output) -> None:
        self._journalled[self.folder.name_of(path)] = output
        self._journal.note(self.folder.name_of(path), output)

    def claim(self, path: Path) -> None:
        """Prepare to write a file. Whatever stands there, and is not as a build wrote it, is set aside."""
        name = self.folder.name_of(path)
        if self._journalled.get(name) != UNFINISHED:
            if path.is_file() and self._as_written(path) is None:
                kept = self.folder.set_aside / hash_of(self.folder, path)[:12] / name
                kept.parent.mkdir(parents=True, exist_ok=True)
                path.move(kept)
            self._note(path, UNFINISHED)

    def finish(self, path: Path, key: str) -> None:
        """Count a claimed file, now written, among the results."""
        self._note(path, output := Output(key, hash_of(self.folder, path)))
        self.outputs[self.folder.name_of(path)] = output

    @contextmanager
    def writing(self, path: Path, key: str) -> Iterator[Path]:
        self.claim(path)
        yield path
        self.finish(path, key)

    def delete(self, path: Path) -> None:
        self.claim(path)
        path.unlink(missing_ok=True)
        with suppress(OSError):
            path.parent.rmdir()

    def _delete_the_rest(self) -> None:
        for name in sorted({*self._recorded, *self._journalled} - set(self.outputs)):
            self.delete(self.folder.root / name)

    def commit(self, record: Record) -> Record:
        """Delete the files that only earlier builds made, and write the video's record with this build's files."""
        self._delete_the_rest()
        write_record(self.folder, record := replace(record, outputs=self.outputs))
        self._journal.clear()
        return record

    def commit_failure(self, origin: Origin, reason: str) -> None:
        """Record that the build failed. Earlier clips stay in the index if their files are as they were."""
        record = self.earlier or Record(self.video, origin, [])

        def intact(row: Row) -> bool:
            clip = [self.folder.clip_labels(row.clip), self.folder.clip_video(row.clip)] if row.clip else []
            names = {self.folder.name_of(path) for path in (self.folder.source_labels(row.source), *clip)}
            return not any(damage_of(self.folder, name, self._recorded[name]) for name in names & set(self._recorded))

        rows = [row for row in record.rows if row.status != "failed" and intact(row)]
        write_record(self.folder, replace(record, rows=[*rows, Row(self.video, self.video, None, "failed", reason)]))


def remove_video(folder: DatasetFolder, video: str) -> None:
    """Take a video out of the dataset. Decisions on it stay, and apply again if its footage returns."""
    files = VideoFiles(folder, video)
    files.commit(Record(video, "footage", []))
    folder.record(video).unlink()


def damage_of(folder: DatasetFolder, name: str, output: Output) -> str | None:
    """Say how a file differs from the one that was written, if it does."""
    if not (folder.root / name).is_file():
        return f"{name} is missing"
    return None if hash_of(folder, folder.root / name) == output.sha256 else f"{name} has changed"


def damage(folder: DatasetFolder, record: Record) -> list[str]:
    """List the reasons to build a video again that have nothing to do with its inputs."""
    reasons = ["its last build failed"] if record.failure is not None else []
    if not reasons and Journal(folder, record.id).read():
        reasons.append("its last build was interrupted")
    return reasons + list(filter(None, (damage_of(folder, name, output) for name, output in record.outputs.items())))
