"""Run one method in this process, on a dataset or on any video."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from dynacam.benchmark.bodies import Bodies
from dynacam.benchmark.methods.running import ClipJob, MethodRun, dataset_jobs
from dynacam.benchmark.methods.settings import Settings
from dynacam.pipeline.building.job import WorkerContext
from dynacam.pipeline.cores import available_cores
from dynacam.pipeline.errors import InputError
from dynacam.pipeline.geometry.cameras import focal_from_fov, intrinsics
from dynacam.pipeline.labels import Labels
from dynacam.pipeline.progress import Progress, silent
from dynacam.pipeline.video.decode import Video, probe
from dynacam.pipeline.viz.overlay import write_video_overlay


def _run(jobs: Sequence[ClipJob], method_run: MethodRun, overlay: bool, progress: Progress) -> dict[str, str]:
    """Run a method on clips. Gives each clip with the reason why it failed, or an empty one."""
    for done, job in enumerate(jobs):
        file = method_run.folder.file(job.id)
        if job.pending():
            progress(job.id, done, len(jobs))
            file.with_name("overlay.mp4").unlink(missing_ok=True)
            job.run(WorkerContext(available_cores()))
        if overlay and file.exists() and not file.with_name("overlay.mp4").exists():
            labels = Labels.load(file)
            write_video_overlay(
                job.video, labels, Bodies(job.settings.smpl).of(labels, -1), file.with_name("overlay.mp4")
            )
    outcome = dict.fromkeys((job.id for job in jobs), "")
    for clip in method_run.close(list(outcome)):
        last = method_run.log(clip).read_text(encoding="utf-8", errors="replace").splitlines()[-1]
        outcome[clip] = f"{last} (see {method_run.log(clip)})"
    return outcome


def predict_dataset(
    dataset: Path,
    method: str,
    out: Path,
    settings: Settings,
    split: str | None = None,
    overlay: bool = False,
    progress: Progress = silent,
) -> dict[str, str]:
    method_run = MethodRun.of(method, out, settings)
    return _run(dataset_jobs(dataset, split, settings, [method_run]), method_run, overlay, progress)


def predict_video(
    video: Path,
    method: str,
    out: Path,
    settings: Settings,
    fov_deg: float | None = None,
    boxes_first: np.ndarray | None = None,
    overlay: bool = True,
) -> dict[str, str]:
    """Run a method on one video or folder of frames. `fov_deg` is horizontal."""
    found = probe(Video(video))
    if found.mapping is not None:
        raise InputError(f"{video.name} is a panorama; cut clips from it with `dynacam build` first")
    if fov_deg is not None and not 1 <= fov_deg <= 170:
        raise InputError("--fov: expected 1 to 170 degrees")
    if boxes_first is not None and not (boxes_first[:, 2:] > boxes_first[:, :2]).all():
        raise InputError("--box: expected left, top, right and bottom, in that order")
    K = None if fov_deg is None else intrinsics(focal_from_fov(fov_deg, found.size[0]), found.size)
    settings = replace(settings, intrinsics=K is not None, first_boxes=boxes_first is not None)
    method_run = MethodRun.of(method, out, settings)
    # A dataset's clips all have one file name.
    name = video.absolute().parent.name if video.name == "video.mp4" else video.absolute().stem
    return _run([ClipJob(name, video, None, settings, (method_run,), K, boxes_first)], method_run, overlay, silent)
