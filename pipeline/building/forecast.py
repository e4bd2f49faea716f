"""What a build would do, and at what cost, without doing it."""

from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np

from dynacam.pipeline.building.plan import VideoJob, described, plan_jobs
from dynacam.pipeline.dataset.inputs import name_sources
from dynacam.pipeline.dataset.store import Record, Store
from dynacam.pipeline.decisions.decision import read_decisions
from dynacam.pipeline.errors import InputError
from dynacam.pipeline.geometry.cameras import Equirect, Pinhole
from dynacam.pipeline.paths.planner import default_size
from dynacam.pipeline.perception.detect import DETECTION_INTERVAL_S
from dynacam.pipeline.settings.fields import Manifest, Settings, Source
from dynacam.pipeline.video.decode import Video, decode, probe

# One thread of an AMD EPYC, with the portable models and about four people in view.
_DETECTION_S, _PANORAMA_TILES, _PEOPLE_S_PER_FRAME, _DECODE_S_PER_MEGAPIXEL = 0.22, 3, 0.045, 0.012
_RENDER_S_PER_MEGAPIXEL, _START_S = 0.018, 15.0
_VIDEO_BYTES_PER_MEGAPIXEL, _LABEL_BYTES_PER_FRAME = 14_000, 5_000
_ONLY_CLIPS = {"clips", "frames", "size", "seed", "moves", "paths", "splits", "split", "licence", "credit", "file"}


@dataclass(frozen=True)
class Forecast:
    video: str
    reasons: list[str]
    """Empty if it is up to date."""
    thread_seconds: float = 0.0
    size_bytes: float = 0.0


def damage(store: Store, record: Record) -> list[str]:
    """Why a video would be built again even if its manifest has not changed."""
    reasons = [] if record.key else ["its last build failed"]
    for name, key in record.outputs.items():
        if not store.is_fresh(store.root / name, key):
            reasons.append(f"{name} {'has changed' if (store.root / name).exists() else 'is missing'}")
    if record.key and record.origin and Path(record.origin).exists():
        reasons += ["its footage has changed"] * (store.hash_of(Path(record.origin)) != record.facts["sha256"]["path"])
    if record.decisions_file:
        sources = {row.source for row in record.rows}
        own = [
            d.model_dump(mode="json") for d in read_decisions(store.root / record.decisions_file) if d.source in sources
        ]
        reasons += ["its review decisions have changed"] * (
            own != [d for d in record.decisions if d["source"] in sources]
        )
    return reasons


def _changes(job: VideoJob, record: Record) -> list[str]:
    old = record.facts
    # A record has these two even where the build chose them itself.
    names = {*Source.model_fields, *job.resolved} - ({"projection", "split"} - set(job.resolved))
    own = [name for name in names if old.get(name) != job.resolved.get(name)]
    shared = [name for name, value in described(job.settings).items() if old.get("settings", {}).get(name) != value]
    return sorted({*own, *shared})


def _cost(source: Source, settings: Settings, relabel: bool, share_of_clips: float = 1.0) -> tuple[float, float]:
    video = Video(source.path, source.fps)
    found, step_s = probe(video), np.diff([frame.time_s for frame in islice(decode(video), 10)])
    frames, megapixels = found.frames or sum(1 for _ in decode(video)), np.prod(found.size) / 1e6
    panoramic = source.projection in ("equirectangular", "cubemap") or (
        source.projection == "auto" and found.size[0] == 2 * found.size[1]
    )
    size = (
        source.size
        or settings.size
        or default_size(Equirect(found.size) if panoramic else Pinhole(np.eye(3), found.size))
    )
    count = source.clips if source.clips is not None else 0 if source.paths else settings.clips
    clip_frames = (count + len(source.paths)) * min(source.frames or settings.frames, frames) * share_of_clips
    detections = min(float(np.median(step_s)) / DETECTION_INTERVAL_S, 1) if len(step_s) else 1
    per_frame_s = detections * _DETECTION_S + _PEOPLE_S_PER_FRAME
    labelling_s = frames * (
        per_frame_s
        + megapixels * _DECODE_S_PER_MEGAPIXEL
        + panoramic * (_PANORAMA_TILES - 1) * detections * _DETECTION_S
    )
    clips_s = clip_frames * (
        np.prod(size) / 1e6 * _RENDER_S_PER_MEGAPIXEL + (settings.recipe == "paper") * 3 * per_frame_s
    )
    disk = clip_frames * (np.prod(size) / 1e6 * _VIDEO_BYTES_PER_MEGAPIXEL + _LABEL_BYTES_PER_FRAME)
    return float(relabel * labelling_s + clips_s), float(disk + relabel * 3 * frames * _LABEL_BYTES_PER_FRAME)


def _forecast(
    name: str, source: Source, settings: Settings, reasons: list[str], relabel: bool, share: float = 1
) -> Forecast:
    try:
        return Forecast(name, reasons, *_cost(source, settings, relabel, share))
    except InputError as error:
        return Forecast(name, [f"it would fail: {error}"])


def forecast(manifest: Manifest, out: Path) -> list[Forecast]:
    store, settings = Store(out.absolute()), manifest.settings
    if not store.description():
        sources = name_sources(manifest.sources, {})
        return [_forecast(name, source, settings, ["it is new"], True) for name, source in sources.items()]
    labeller, jobs = plan_jobs(manifest, store)
    found, other_models = [], labeller.record() != store.description().get("models")
    for job in jobs:
        if store.is_done(job.id, job.key):
            found.append(Forecast(job.id, []))
        elif (record := store.record(job.id)) is None:
            found.append(_forecast(job.id, job.source, settings, ["it is new"], True))
        else:
            changed = (_changes(job, record) if record.key else []) + ["models"] * other_models
            reasons = damage(store, record) + [f"{name} changed" for name in changed if name != "sha256"]
            relabel = not record.key or bool(set(changed) - _ONLY_CLIPS) or not reasons
            share = 1 if changed or relabel else min(len(reasons) / len(record.rows), 1)
            found.append(
                _forecast(
                    job.id, job.source, settings, reasons or ["DynaCam or its models have changed"], relabel, share
                )
            )
    return found


def wall_seconds(forecasts: list[Forecast], cores: int) -> float:
    """Threads within one video gain less than further videos do."""
    costs = [f.thread_seconds for f in forecasts if f.reasons]
    return _START_S + max(sum(costs) / cores, max(costs) / cores**0.5) if costs else 0.0
