"""Make a release's clips again from one's own copy of its footage. No model is needed."""

import json
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from dynacam.pipeline.building.job import WorkerContext
from dynacam.pipeline.building.outputs import render_clips
from dynacam.pipeline.clips.labels import path_of
from dynacam.pipeline.dataset.cache import hash_of, write_timings
from dynacam.pipeline.dataset.checksums import read_checksums
from dynacam.pipeline.dataset.folder import DatasetFolder
from dynacam.pipeline.dataset.records import Record, Row, Scene, refuse_taken_id
from dynacam.pipeline.dataset.video_files import VideoFiles
from dynacam.pipeline.errors import InputError
from dynacam.pipeline.files import FORMAT_VERSION, atomic, checked_name, content_key, sha256_of
from dynacam.pipeline.footage_files import find_footage
from dynacam.pipeline.labels import Labels
from dynacam.pipeline.release.publish import RELEASE
from dynacam.pipeline.settings.layout import Layout
from dynacam.pipeline.stage import StageRunner
from dynacam.pipeline.video.decode import Video
from dynacam.pipeline.video.footage import Footage


class _Video(BaseModel):
    facts: dict[str, Any]
    rows: list[Row]
    video_sha256: dict[str, str]


class _Release(BaseModel):
    dataset: dict[str, Any]
    videos: dict[str, _Video]


@dataclass(frozen=True)
class RegenerateJob:
    """Render one released video's clips, and copy its labels."""

    id: str
    folder: DatasetFolder
    release: Path
    video: _Video
    checksums: dict[str, str]
    """The hashes of the video's files of labels."""
    footage: Path | None
    problem: str = ""
    """Why there is no footage, if there is none."""

    @property
    def inputs(self) -> dict[str, Any]:
        return {"the release": content_key(self.video.model_dump(), self.checksums)}

    def run(self, context: WorkerContext) -> None:
        if self.footage is None:
            raise InputError(self.problem)
        facts, rows, theirs = self.video.facts, self.video.rows, DatasetFolder(self.release)
        files, run = VideoFiles(self.folder, self.id), StageRunner(context.threads, context.progress)
        footage = Footage(
            Video(self.footage, facts.get("fps"), Layout.of(facts.get("layout"))), facts["sha256"]["path"]
        )
        for source in dict.fromkeys(row.source for row in rows):
            labels = Labels.load(theirs.source_labels(source))
            clips = [row.clip for row in rows if row.source == source and row.clip]
            paths = {clip: path_of(Labels.load(theirs.clip_labels(clip)), labels) for clip in clips}
            render_clips(files, footage, labels, paths, run)
        for name, digest in self.checksums.items():
            if not files.keep(path := self.folder.root / name, digest):
                with files.writing(path, digest), atomic(path) as scratch:
                    shutil.copyfile(self.release / name, scratch)
        released = self.video.video_sha256
        other = [clip for clip in released if hash_of(self.folder, self.folder.clip_video(clip)) != released[clip]]
        scene = Scene(given_split=facts.get("split"), settled=True)
        files.commit(
            Record(self.id, "regenerated", rows, {}, self.inputs, facts | {"encoded_differently": other}, [], scene)
        )
        write_timings(self.folder, self.id, run.seconds)

    def record_failure(self, reason: str) -> None:
        VideoFiles(self.folder, self.id).commit_failure("regenerated", reason)


def _read(release: Path) -> tuple[_Release, dict[str, str]]:
    try:
        whole = json.loads((release / RELEASE).read_text(encoding="utf-8"))
        if whole["format_version"] > FORMAT_VERSION:
            raise InputError(f"{release} was written by a newer DynaCam; upgrade to use it")
        described = _Release.model_validate(whole)
    except (OSError, ValueError, KeyError, TypeError, ValidationError) as error:
        raise InputError(f"{release} is not the folder of a release: {str(error).splitlines()[0]}") from error
    return described, read_checksums(release)


def plan_regeneration(
    release: Path, footage: list[Path], folder: DatasetFolder, records: list[Record]
) -> tuple[dict[str, Any], list[RegenerateJob]]:
    """Give the dataset's description, and a job for each video. Footage is found by its content, under any name."""
    (described, checksums), theirs = _read(release), DatasetFolder(release)
    files = [file for path in footage for file in find_footage(path, folder.root).footage]
    by_hash, jobs = {hash_of(folder, file): file.resolve() for file in files}, []
    held = {record.id: record for record in records}
    for name, video in described.videos.items():
        labels = [theirs.source_labels(checked_name(row.source)) for row in video.rows]
        labels += [theirs.clip_labels(checked_name(row.clip)) for row in video.rows if row.clip]
        own = {theirs.name_of(file): sha256_of(file) if file.is_file() else "" for file in labels}
        if broken := [file for file, digest in own.items() if checksums.get(file) != digest]:
            raise InputError(f"{release / broken[0]} is missing or damaged; get the release again")
        refuse_taken_id(folder, held.get(checked_name(name)), "regenerated", sha256=video.facts["sha256"])
        wanted, digest = video.facts["file"], video.facts["sha256"]["path"]
        namesake = next((file for file in files if file.name == wanted), None)
        problem = f"{namesake} is not the released {wanted}" if namesake else f"{wanted} is not among the footage"
        problem += f" (its sha256 begins {digest[:12]})"
        jobs.append(RegenerateJob(name, folder, release.absolute(), video, own, by_hash.get(digest), problem))
    return described.dataset, jobs
