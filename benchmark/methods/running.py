"""Run methods on clips. What is already there is kept, and a failure costs only its own clip."""

import platform
import sys
import traceback
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from dynacam.benchmark.inputs import label_files
from dynacam.benchmark.methods.catalog import method_named
from dynacam.benchmark.methods.interface import Task
from dynacam.benchmark.methods.settings import Settings
from dynacam.benchmark.methods.subjects import chosen
from dynacam.benchmark.points import boxes_of
from dynacam.benchmark.prediction_folder import PredictionFolder
from dynacam.pipeline.building.job import WorkerContext
from dynacam.pipeline.dataset.folder import DESCRIPTION
from dynacam.pipeline.errors import InputError
from dynacam.pipeline.files import content_key, sha256_of, write_text
from dynacam.pipeline.footage_files import frame_files
from dynacam.pipeline.labels import Labels


@cache
def _processor() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text(encoding="utf-8").splitlines() if info.exists() else []
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return next(names, platform.processor() or platform.machine())


def _hardware(threads: int) -> str:
    torch = sys.modules.get("torch")
    card = f", {torch.cuda.get_device_name()}" if torch and torch.cuda.is_initialized() else ""
    return f"{_processor()}, {threads} thread{'s' * (threads > 1)}{card}"


@dataclass(frozen=True)
class MethodRun:
    """A method, with the folder that its predictions go into. The method travels to workers by its name."""

    method: str
    folder: PredictionFolder
    version: Any

    @classmethod
    def of(cls, name: str, out: Path, settings: Settings) -> MethodRun:
        method = method_named(name)
        note = method.note + ", online" * (settings.online and method.can_be_online)
        facts = {"method": method.name, "given": settings.given, "note": note, "role": method.role}
        folder = PredictionFolder(out, facts | {"shares_labeller": method.shares_labeller})
        return cls(name, folder, method.version(settings))

    def log(self, clip: str) -> Path:
        return self.folder.root / "logs" / f"{clip}.log"

    def close(self, clips: Sequence[str]) -> list[str]:
        """Write what the leaderboard reads. Gives the clips that have no result."""
        done = {clip: Labels.load(file).meta for clip in clips if (file := self.folder.file(clip)).exists()}
        hardware = "; ".join(sorted({meta["hardware"] for meta in done.values() if "hardware" in meta})) or None
        seconds = {clip: meta.get("seconds") for clip, meta in done.items()}
        self.folder.close(version=self.version, hardware=hardware, seconds=seconds)
        return [clip for clip in clips if clip not in done]


@dataclass(frozen=True)
class ClipJob:
    """Run several methods on one clip."""

    id: str
    video: Path
    truth: Path | None
    settings: Settings
    runs: tuple[MethodRun, ...]
    K_first: np.ndarray | None = None
    boxes_first: np.ndarray | None = None

    @property
    def footage(self) -> Path:
        return self.video

    @property
    def key(self) -> str:
        known = [None if value is None else value.tolist() for value in (self.K_first, self.boxes_first)]
        footage = frame_files(self.video) if self.video.is_dir() else [self.video]
        files = [sha256_of(file) for file in (*footage, self.truth) if file is not None]
        return content_key(files, known, self.settings.subjects, self.settings.online)

    def pending(self) -> list[tuple[MethodRun, str]]:
        """List the methods that have no current result for this clip, each with the key that its result will carry."""
        own = self.key
        keyed = [
            (method_run, content_key(own, method_run.version), method_run.folder.file(self.id))
            for method_run in self.runs
        ]
        return [(e, key) for e, key, file in keyed if not file.exists() or Labels.load(file).meta.get("key") != key]

    def run(self, context: WorkerContext) -> None:
        task = Task(self.video, self.K_first, self.boxes_first, self.settings, context.threads)
        pending = self.pending()
        for done, (method_run, key) in enumerate(pending):
            method = method_named(method_run.method)
            context.progress(method.name, done, len(pending))
            task.truth, task.log = (
                Labels.load(self.truth) if method.role and self.truth else None,
                method_run.log(self.id),
            )
            method_run.folder.file(self.id).unlink(missing_ok=True)
            task.log.unlink(missing_ok=True)
            method_run.folder.begin()
            try:
                labels, charges = task.timed(method.run)
                labels = chosen(labels, self.boxes_first, self.settings.subjects)
            except Exception as error:
                task.log.parent.mkdir(exist_ok=True)
                with task.log.open("a", encoding="utf-8") as log:
                    log.write(f"{error}\n" if isinstance(error, InputError) else traceback.format_exc())
                continue
            seconds = sum(charges.values())
            about = {"key": key, "method": method.name, "seconds": seconds, "hardware": _hardware(context.threads)}
            method_run.folder.save(self.id, labels.with_arrays(meta=labels.meta | about))

    def record_failure(self, reason: str) -> None:
        for method_run, _ in self.pending():
            method_run.folder.begin()
            write_text(method_run.log(self.id), f"{reason}\n")


def dataset_jobs(dataset: Path, split: str | None, settings: Settings, runs: Sequence[MethodRun]) -> list[ClipJob]:
    if not (dataset / DESCRIPTION).exists():
        raise InputError(f"{dataset} is not a DynaCam dataset")
    jobs = []
    for clip, file in label_files(dataset, True, split).items():
        if not (video := file.with_name("video.mp4")).exists():
            raise InputError(f"{dataset} has no video for {clip}, so no method can run on it")
        truth, K, box = Labels.load(file), None, None
        if settings.intrinsics and truth.K is not None:
            K = truth.K[np.isfinite(truth.K).all((1, 2)).argmax()]
        if settings.first_boxes and truth.usable.any():
            box = boxes_of(truth.rows(truth.usable & (truth.frame == truth.frame[truth.usable].min())))
        jobs.append(ClipJob(clip, video, file, settings, tuple(runs), K, box))
    if not jobs:
        raise InputError(f"{dataset} has no clips" + (f" in its {split} split" if split else ""))
    return jobs
