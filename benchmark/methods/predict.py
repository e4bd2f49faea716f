"""Run one method in this process, on a dataset or on any video."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from dynacam.benchmark.bodies import Bodies
from dynacam.benchmark.methods.running import ClipJob, MethodRun, clear_stale, dataset_jobs
from dynacam.benchmark.methods.settings import Settings
from dynacam.pipeline.building.job import WorkerContext
from dynacam.pipeline.cores import available_cores
from dynacam.pipeline.errors import InputError
from dynacam.pipeline.geometry.cameras import focal_from_fov, intrinsics
from dynacam.pipeline.labels import Labels
from dynacam.pipeline.progress import Progress, silent
from dynacam.pipeline.video.decode import Video, probe
from dynacam.pipeline.viz.overlay import write_video_overlay
from dynacam.pipeline.viz.top_down import write_top_view


def _run(
    jobs: Sequence[ClipJob], method_run: MethodRun, overlay: bool, progress: Progress, others: Sequence[str] = ()
) -> dict[str, str]:
    """Run a method on clips. Gives each clip with the reason why it failed, or an empty one.

    `others` are earlier clips that stay in the folder. Without any, it is left with only these clips.
    """
    pending = {job.id for job in clear_stale(jobs, keep_others=bool(others))}
    for done, job in enumerate(jobs):
        if job.id in pending:
            progress(job.id, done, len(jobs))
            job.run(WorkerContext(available_cores()))
        file, overlay_file = method_run.folder.file(job.id), method_run.overlay(job.id)
        if overlay and file.exists() and not overlay_file.exists():
            labels = Labels.load(file)
            write_video_overlay(job.video, labels, Bodies(job.settings.smpl).of(labels, -1), overlay_file)
            if labels.root_world is not None:
                write_top_view(labels, "people; the camera is thin", method_run.top_view(job.id))
    outcome = dict.fromkeys((job.id for job in jobs), "")
    for clip in outcome.keys() & method_run.close([*others, *outcome]):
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
    """Run a method on a dataset's clips. Its results for any other clip are removed from `out`."""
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
    """Run a method on one video or folder of frames. Its results for other videos stay. `fov_deg` is horizontal."""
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
    if others := method_run.other_clips([name]):
        method_run.refuse_other_version()
    job = ClipJob(name, video, None, settings, (method_run,), K, boxes_first)
    return _run([job], method_run, overlay, silent, others)
