"""Say what a build would do, and at what cost, without doing it."""

from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np

from dynacam.pipeline.building.inputs import Holdings, find_inputs
from dynacam.pipeline.building.plan import choose_models, link_manifest, plan_build
from dynacam.pipeline.building.staleness import NEW, OLDER_VERSION, changed_inputs
from dynacam.pipeline.building.video_job import VideoJob
from dynacam.pipeline.dataset.folder import DatasetFolder
from dynacam.pipeline.dataset.lock import refuse_foreign
from dynacam.pipeline.dataset.records import Record
from dynacam.pipeline.dataset.recovery import current_decisions
from dynacam.pipeline.errors import InputError
from dynacam.pipeline.geometry.cameras import Equirect, Pinhole
from dynacam.pipeline.labelling.models import Models
from dynacam.pipeline.models.catalog import candidates
from dynacam.pipeline.paths.planner import default_size
from dynacam.pipeline.perception.detect import DETECTION_INTERVAL_S
from dynacam.pipeline.settings.fields import Manifest
from dynacam.pipeline.video.decode import Video, decode, probe

# One thread of an AMD EPYC, with the portable models and about four people in view.
_DETECTION_S, _PANORAMA_TILES, _PEOPLE_S_PER_FRAME, _DECODE_S_PER_MEGAPIXEL = 0.22, 3, 0.045, 0.012
_RENDER_S_PER_MEGAPIXEL, _START_S = 0.018, 15.0
_VIDEO_BYTES_PER_MEGAPIXEL, _LABEL_BYTES_PER_FRAME = 14_000, 5_000
_PAPER_RECIPE_COST = 3
"""Labelling a clip's frame by the paper's recipe costs this many times as much as labelling a source's."""


@dataclass(frozen=True)
class Forecast:
    """What a build would do with one video."""

    video: str
    reasons: list[str]
    """Why it would be built. The list is empty if it is up to date."""
    thread_seconds: float = 0.0
    size_bytes: float = 0.0


def _cost(job: VideoJob, relabel: bool, share_of_clips: float) -> tuple[float, float]:
    """Estimate a job's seconds on one thread, and the bytes that it writes."""
    source, video = job.source, Video(job.source.path, job.source.fps)
    found, step_s = probe(video), np.diff([frame.time_s for frame in islice(decode(video), 10)])
    frames, megapixels = found.frames or sum(1 for _ in decode(video)), np.prod(found.size) / 1e6
    looks_panoramic = source.projection == "auto" and found.size[0] == 2 * found.size[1]
    panoramic = looks_panoramic or source.projection in ("equirectangular", "cubemap")
    size = job.clip_size or default_size(Equirect(found.size) if panoramic else Pinhole(np.eye(3), found.size))
    clip_frames = (job.clip_count + len(source.paths)) * min(job.clip_frames, frames) * share_of_clips
    clip_megapixels = np.prod(size) / 1e6

    detection_s = _DETECTION_S * (min(float(np.median(step_s)) / DETECTION_INTERVAL_S, 1) if len(step_s) else 1)
    tiles = _PANORAMA_TILES if panoramic else 1
    labelling_s = frames * (tiles * detection_s + _PEOPLE_S_PER_FRAME + megapixels * _DECODE_S_PER_MEGAPIXEL)
    paper_s = _PAPER_RECIPE_COST * (detection_s + _PEOPLE_S_PER_FRAME) if job.settings.recipe == "paper" else 0
    clips_s = clip_frames * (clip_megapixels * _RENDER_S_PER_MEGAPIXEL + paper_s)
    disk = clip_frames * (clip_megapixels * _VIDEO_BYTES_PER_MEGAPIXEL + _LABEL_BYTES_PER_FRAME)
    return float(relabel * labelling_s + clips_s), float(disk + relabel * 3 * frames * _LABEL_BYTES_PER_FRAME)


def _forecast(job: VideoJob, reasons: list[str], record: Record | None) -> Forecast:
    relabel, share = True, 1.0
    if record is not None and record.outputs and not {NEW, OLDER_VERSION} & set(reasons):
        changed = changed_inputs(record, job.inputs)
        relabel = bool(set(changed) & set(job.label_inputs))
        share = 1 if changed else min(len(reasons) / len(record.rows), 1)
    try:
        return Forecast(job.id, reasons, *_cost(job, relabel, share)) if reasons else Forecast(job.id, [])
    except InputError as error:
        return Forecast(job.id, [f"it would fail: {error}"])


def forecast(manifest: Manifest, out: Path, prune: bool = False) -> tuple[list[Forecast], list[str]]:
    """Give a forecast for each video, and the notes that the build would print. The dataset is not changed."""
    refuse_foreign(folder := DatasetFolder(out.absolute()))
    holdings = Holdings(folder)
    inputs = find_inputs(manifest, holdings)
    link_manifest(log := current_decisions(folder, holdings.records), manifest)
    if holdings.records:
        models = choose_models(manifest, folder)
    else:
        # Everything is new whichever models are chosen, so none is downloaded.
        models = Models(candidates("detector", "auto")[0], candidates("pose", "auto")[0], {"sha256": ""})
    plan = plan_build(manifest.settings, inputs, holdings, models, log, prune)
    records = {record.id: record for record in holdings.records}
    named = {*plan.reasons, *plan.absent, *(job.replaces for job in plan.jobs)}
    pruned = [f"{r.id} would be removed" for r in holdings.records if prune and r.outputs and r.id not in named]
    return [_forecast(job, plan.reasons[job.id], records.get(job.id)) for job in plan.jobs], plan.notes + pruned


def wall_seconds(forecasts: list[Forecast], cores: int) -> float:
    """Estimate how long a build takes. Threads within one video gain less than further videos do."""
    costs = [f.thread_seconds for f in forecasts if f.reasons]
    return _START_S + max(sum(costs) / cores, max(costs) / cores**0.5) if costs else 0.0
