"""Make a release's clips again from one's own copy of its footage. No model is needed."""

import json
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from dynacam.pipeline.building.job import WorkerContext
from dynacam.pipeline.building.outputs import Outputs
from dynacam.pipeline.clips.labels import path_of
from dynacam.pipeline.dataset.index import read_checksums
from dynacam.pipeline.dataset.inputs import find_footage
from dynacam.pipeline.dataset.store import Record, Row, Store
from dynacam.pipeline.errors import InputError
from dynacam.pipeline.files import FORMAT_VERSION, atomic, checked_name, content_key, sha256_of
from dynacam.pipeline.labels import Labels
from dynacam.pipeline.release.publish import RELEASE
from dynacam.pipeline.settings.layout import Layout
from dynacam.pipeline.video.decode import Reader, Video


class _Video(BaseModel):
    facts: dict[str, Any]
    rows: list[Row]
    video_sha256: dict[str, str]


class _Release(BaseModel):
    dataset: dict[str, Any]
    videos: dict[str, _Video]


@dataclass(frozen=True)
class RegenerateJob:
    id: str
    release: Path
    video: _Video
    checksums: dict[str, str]
    """Of its labels."""
    origin: str
    problem: str = ""
    """Why there is no footage."""

    @property
    def key(self) -> str:
        return content_key(self.video.model_dump(), self.checksums)

    def run(self, context: WorkerContext) -> Record:
        if self.problem:
            raise InputError(self.problem)
        store, facts, outputs = context.store, self.video.facts, Outputs(self.id, "", context)
        video = Video(Path(self.origin), facts.get("fps"), Layout.of(facts.get("layout")))
        reader, theirs = Reader(video, context.threads), Store(self.release)
        for source in dict.fromkeys(row.source for row in self.video.rows):
            labels, clips = (
                Labels.load(theirs.source_labels(source)),
                [r.clip for r in self.video.rows if r.source == source and r.clip],
            )
            paths = {clip: path_of(Labels.load(theirs.clip_labels(clip)), labels) for clip in clips}
            outputs.render(reader, facts["sha256"]["path"], labels, paths)
        for name, digest in self.checksums.items():
            if not outputs.is_fresh(store.root / name, digest):
                with atomic(store.root / name) as scratch:
                    shutil.copyfile(self.release / name, scratch)
                store.stamp(store.root / name, digest)
        other = [
            clip for clip, digest in self.video.video_sha256.items() if store.hash_of(store.clip_video(clip)) != digest
        ]
        made = outputs.record(self.key, self.origin, {})
        return Record(
            self.id,
            self.key,
            self.video.rows,
            made.outputs,
            self.origin,
            facts | {"encoded_differently": other},
            made.seconds,
        )


def _read(release: Path) -> tuple[_Release, dict[str, str]]:
    try:
        whole = json.loads((release / RELEASE).read_text(encoding="utf-8"))
        if whole["format_version"] > FORMAT_VERSION:
            raise InputError(f"{release} was written by a newer DynaCam; upgrade to use it")
        described = _Release.model_validate(whole)
    except (OSError, ValueError, KeyError, TypeError, ValidationError) as error:
        raise InputError(f"{release} is not the folder of a release: {str(error).splitlines()[0]}") from error
    return described, read_checksums(release)


def plan_regeneration(release: Path, footage: list[Path], store: Store) -> tuple[dict[str, Any], list[RegenerateJob]]:
    """Footage is known by its contents, whatever it is called. Gives the dataset's description too."""
    (described, checksums), theirs = _read(release), Store(release)
    files = [file for path in footage for file in find_footage(path)]
    by_hash, jobs = {store.hash_of(file): file for file in files}, []
    for name, video in described.videos.items():
        labels = [theirs.source_labels(checked_name(row.source)) for row in video.rows]
        labels += [theirs.clip_labels(checked_name(row.clip)) for row in video.rows if row.clip]
        own = {theirs.name_of(file): sha256_of(file) if file.is_file() else "" for file in labels}
        if broken := [file for file, digest in own.items() if checksums.get(file) != digest]:
            raise InputError(f"{release / broken[0]} is missing or damaged; get the release again")
        if (
            (earlier := store.record(name))
            and earlier.outputs
            and "encoded_differently" not in earlier.facts
            and earlier.key
        ):
            raise InputError(f"{store.root} already has a video {name} of its own; choose another --out")
        wanted, digest = video.facts["file"], video.facts["sha256"]["path"]
        namesake = next((file for file in files if file.name == wanted), None)
        problem = (
            f"{wanted} is not among the footage" if namesake is None else f"{namesake} is not the released {wanted}"
        )
        origin = by_hash.get(digest)
        problem = "" if origin else f"{problem} (its sha256 begins {digest[:12]})"
        jobs.append(
            RegenerateJob(name, release.absolute(), video, own, str(origin.resolve()) if origin else "", problem)
        )
    return described.dataset, jobs
