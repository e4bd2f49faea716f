"""From a manifest to jobs. Nothing heavy is imported here, so a build with nothing to do ends at once."""

import re
from collections import defaultdict
from collections.abc import Container
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from dynacam.pipeline.building.job import WorkerContext
from dynacam.pipeline.dataset.inputs import name_sources
from dynacam.pipeline.dataset.store import Record, Store
from dynacam.pipeline.decisions.decision import Decision, read_decisions
from dynacam.pipeline.files import OPEN_BODY_FILE, content_key, sha256_of
from dynacam.pipeline.models.catalog import Model, choose
from dynacam.pipeline.settings.fields import Manifest, Settings, Source

VERSIONS = {"survey": 2, "perceive": 2, "fit": 1, "paths": 1, "render": 1, "film": 1}
"""Raise a stage's number when the same input would give another result."""


@dataclass(frozen=True)
class Labeller:
    """The models that make a build's labels."""

    detector: Model
    pose: Model
    body: dict[str, str]

    def record(self) -> dict[str, Any]:
        return {"detector": self.detector.record(), "pose": self.pose.record(), "body": self.body}

    def __str__(self) -> str:
        return f"detector {self.detector.name}, pose {self.pose.name}, body {self.body['name']}"


@dataclass(frozen=True)
class VideoJob:
    id: str
    source: Source
    settings: Settings
    labeller: Labeller
    hashes: dict[str, str]
    """Of the source's files, by field: path, detections, keypoints."""
    decisions_file: Path
    decisions: tuple[Decision, ...] = ()

    @property
    def origin(self) -> str:
        return str(self.source.path.resolve())

    @property
    def resolved(self) -> dict[str, Any]:
        """The source's settings, with files named by their contents."""
        return self.source.model_dump(mode="json", exclude_defaults=True, exclude={"id", *self.hashes}) | {
            "file": self.source.path.name,
            "sha256": self.hashes,
        }

    @property
    def key(self) -> str:
        review = [str(self.decisions_file), [decision.model_dump() for decision in self.decisions]]
        return content_key(VERSIONS, self.id, self.resolved, described(self.settings), self.labeller.record(), review)

    def run(self, context: WorkerContext) -> Record:
        from dynacam.pipeline.building.video import VideoBuild

        return VideoBuild(self, context).run()


def described(settings: Settings) -> dict[str, Any]:
    """Without the choice of models, which is recorded by its outcome."""
    return settings.model_dump(mode="json", exclude={"models", "detector", "pose", "smpl"})


def choose_labeller(settings: Settings, store: Store) -> Labeller:
    recorded = store.description().get("models", {})
    body = {"name": "open", "sha256": sha256_of(OPEN_BODY_FILE)}
    if settings.smpl is not None:
        body = {"name": "smpl", "sha256": store.hash_of(settings.smpl)}
        if body != recorded.get("body"):
            from dynacam.pipeline.body.model import load_body

            load_body(settings.smpl)
    return Labeller(
        choose("detector", settings.models, settings.detector, recorded.get("detector", {})),
        choose("pose", settings.models, settings.pose, recorded.get("pose", {})),
        body,
    )


def _decisions_file(manifest: Manifest, store: Store, video: str) -> Path:
    """Absolute, or within the dataset. A video keeps its decisions even if it is now named in another way."""
    usual, record = manifest.review or Path("review.jsonl"), store.record(video)
    earlier = Path(record.decisions_file) if record and record.decisions_file else usual
    return earlier if not (store.root / usual).exists() and (store.root / earlier).exists() else usual


def _by_video(decisions: list[Decision], videos: Container[str]) -> dict[str, list[Decision]]:
    found = defaultdict(list)
    for decision in decisions:
        found[decision.source if decision.source in videos else re.sub(r"-s\d+$", "", decision.source)].append(decision)
    return found


def plan_jobs(manifest: Manifest, store: Store) -> tuple[Labeller, list[VideoJob]]:
    sources = name_sources(manifest.sources, {r.id: Path(r.origin) for r in store.records() if r.origin})
    settings, jobs = manifest.settings, []
    labeller = choose_labeller(settings, store)
    read = cache(lambda file: _by_video(read_decisions(store.root / file), sources))
    for name, source in sources.items():
        files = {field: getattr(source, field) for field in ("path", "detections", "keypoints")}
        hashes = {field: store.hash_of(path) for field, path in files.items() if path is not None}
        file = _decisions_file(manifest, store, name)
        jobs.append(VideoJob(name, source, settings, labeller, hashes, file, tuple(read(file)[name])))
    return labeller, jobs
