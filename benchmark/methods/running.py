"""Run methods on clips. What is already there is kept, and a failure costs only its own clip."""

import platform
import sys
import traceback
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from dynacam.benchmark.inputs import PREDICTIONS, label_files
from dynacam.benchmark.methods.catalog import method_named
from dynacam.benchmark.methods.interface import Task
from dynacam.benchmark.methods.settings import Settings
from dynacam.benchmark.methods.subjects import chosen
from dynacam.benchmark.points import boxes_of
from dynacam.benchmark.prediction_folder import PredictionFolder
from dynacam.pipeline.building.job import WorkerContext
from dynacam.pipeline.dataset.folder import DESCRIPTION
from dynacam.pipeline.errors import InputError
from dynacam.pipeline.files import checked_name, content_key, read_json, sha256_of, write_text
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
    """A method, with the folder that its predictions go into."""

    method: str
    """The name or manifest by which workers find the method."""
    name: str
    """The method's own name, which its results carry."""
    folder: PredictionFolder
    version: Any

    @classmethod
    def of(cls, name: str, out: Path, settings: Settings) -> MethodRun:
        method = method_named(name)
        note = method.note + ", online" * (settings.online and method.can_be_online)
        facts = {"method": method.name, "given": settings.given, "note": note, "role": method.role}
        folder = PredictionFolder(out, facts | {"shares_labeller": method.shares_labeller})
        return cls(name, method.name, folder, method.version(settings))

    def log(self, clip: str) -> Path:
        return self.folder.root / "logs" / f"{clip}.log"

    def overlay(self, clip: str) -> Path:
        return self.folder.file(clip).with_name("overlay.mp4")

    def top_view(self, clip: str) -> Path:
        return self.folder.file(clip).with_name("top.png")

    def _earlier(self) -> dict[str, Any]:
        """Give what the last finished run wrote about the folder."""
        return read_json(self.folder.root / PREDICTIONS) or {}

    def _key_of(self, clip: str) -> str | None:
        """Give the key of a clip's result, or None if the file in its place is not this method's."""
        try:
            meta = Labels.load(self.folder.file(clip)).meta
        except InputError:
            return None
        return meta.get("key") if (meta.get("method"), meta.get("clip_id")) == (self.name, clip) else None

    def is_current(self, clip: str, key: str) -> bool:
        """Tell whether a clip has the result with this key. Someone else's file in its place is refused."""
        if not (file := self.folder.file(clip)).exists():
            return False
        if (found := self._key_of(clip)) is None:
            raise InputError(f"{file} is not a result of {self.name}; move it, or choose another --out")
        return found == key

    def other_clips(self, clips: Collection[str]) -> list[str]:
        """List the clips besides these that the method has a result or a failure for."""
        places = {file.parent.name for file in self.folder.root.glob("clips/[!.]*/labels.npz")} - set(clips)
        failed = set(map(checked_name, self._earlier().get("failed", ()))) - places - set(clips)
        return sorted({*filter(self._key_of, places), *failed})

    def refuse_other_version(self) -> None:
        """Refuse to add to results that other weights or another version of the method have made."""
        if content_key(self._earlier().get("version", self.version)) != content_key(self.version):
            raise InputError(f"{self.folder.root} holds predictions with another version; choose another --out")

    def discard(self, clip: str) -> None:
        """Delete a clip's result with its pictures, and its log. The caller knows that they are this method's."""
        if (file := self.folder.file(clip)).exists():
            self.overlay(clip).unlink(missing_ok=True)
            self.top_view(clip).unlink(missing_ok=True)
            file.unlink()
            with suppress(OSError):
                file.parent.rmdir()
        self.log(clip).unlink(missing_ok=True)

    def close(self, clips: Sequence[str]) -> list[str]:
        """Write what the leaderboard reads. Gives the clips that have no result."""
        done = {clip: Labels.load(file).meta for clip in clips if (file := self.folder.file(clip)).exists()}
        hardware = "; ".join(sorted({meta["hardware"] for meta in done.values() if "hardware" in meta})) or None
        seconds = {clip: meta.get("seconds") for clip, meta in done.items()}
        failed = [clip for clip in clips if clip not in done]
        self.folder.close(version=self.version, hardware=hardware, seconds=seconds, failed=failed)
        return failed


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
        keyed = [(method_run, content_key(own, method_run.version)) for method_run in self.runs]
        return [(method_run, key) for method_run, key in keyed if not method_run.is_current(self.id, key)]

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
            method_run.discard(self.id)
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


def clear_stale(jobs: Sequence[ClipJob], keep_others: bool = False) -> list[ClipJob]:
    """Delete the jobs' outdated results, and those of all other clips unless `keep_others`. Gives the jobs with work.

    This comes before any work, so that a run which is killed or loses a worker leaves nothing stale to be scored.
    """
    pending = [(job, job.pending()) for job in jobs]
    for job, work in pending:
        for method_run, _ in work:
            method_run.discard(job.id)
    for method_run in () if keep_others else jobs[0].runs:
        for clip in method_run.other_clips([job.id for job in jobs]):
            method_run.discard(clip)
    return [job for job, work in pending if work]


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
