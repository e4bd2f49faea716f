"""What a dataset keeps in `.cache` besides the stages' results. All of it may be deleted."""

import shutil
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

from dynacam.pipeline.dataset.folder import DatasetFolder
from dynacam.pipeline.dataset.records import Output, is_result_name
from dynacam.pipeline.files import content_key, read_json, sha256_of, write_json
from dynacam.pipeline.footage_files import frame_files

UNFINISHED = Output("", "")
"""The note for a file that a build has begun to write."""


def hash_of(folder: DatasetFolder, path: Path) -> str:
    """Give the hash of a file or a folder of frames. It is read again only if a size or a time has changed."""
    files = frame_files(path) if path.is_dir() else [path]
    stats = [(file.name, file.stat()) for file in files]
    signature = content_key([(name, s.st_size, s.st_mtime_ns, s.st_ctime_ns, s.st_ino) for name, s in stats])
    memo = folder.cache / "hashes" / f"{content_key(str(path.resolve()))}.json"
    known = read_json(memo)
    if known and known["signature"] == signature:
        return str(known["sha256"])
    digest = content_key([sha256_of(file) for file in files]) if path.is_dir() else sha256_of(path)
    # Commands that only read must work on a dataset that cannot be written to, and must not create one.
    with suppress(OSError):
        if folder.cache.is_dir():
            write_json(memo, {"signature": signature, "sha256": digest})
    return digest


class Journal:
    """The files that a video's running build has written, until its record names them.

    It lets a killed build keep its finished files. Without it, those would be set aside as someone else's.
    """

    def __init__(self, folder: DatasetFolder, video: str) -> None:
        self._folder = folder.cache / "journal" / content_key(video)

    def read(self) -> dict[str, Output]:
        notes = filter(None, map(read_json, self._folder.glob("[!.]*.json")))
        return {note["name"]: Output(note["key"], note["sha256"]) for note in notes if is_result_name(note["name"])}

    def note(self, name: str, output: Output) -> None:
        write_json(self._folder / f"{content_key(name)}.json", {"name": name, **asdict(output)})

    def clear(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)


def _timings_file(folder: DatasetFolder, video: str) -> Path:
    return folder.cache / "timings" / f"{content_key(video)}.json"


def write_timings(folder: DatasetFolder, video: str, seconds: dict[str, float]) -> None:
    write_json(_timings_file(folder, video), {stage: round(spent, 3) for stage, spent in seconds.items()})


def read_timings(folder: DatasetFolder, video: str) -> dict[str, float]:
    """Give the seconds that each stage took in the video's latest build."""
    return read_json(_timings_file(folder, video)) or {}
