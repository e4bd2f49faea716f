"""What the measurement scripts share."""

import argparse
import os
import platform
import time
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import cv2
from threadpoolctl import threadpool_limits

from dynacam.pipeline.building.inputs import Holdings, find_inputs
from dynacam.pipeline.building.job import WorkerContext, run_job
from dynacam.pipeline.building.plan import choose_models, plan_build
from dynacam.pipeline.dataset.cache import read_timings
from dynacam.pipeline.dataset.decision_log import DecisionLog
from dynacam.pipeline.dataset.folder import DatasetFolder
from dynacam.pipeline.dataset.lock import writing_dataset
from dynacam.pipeline.labelling.models import Models
from dynacam.pipeline.labelling.shot import label_shot, perceive
from dynacam.pipeline.labels import Labels
from dynacam.pipeline.models.catalog import Model, choose
from dynacam.pipeline.perception.given_bodies import GivenBodies
from dynacam.pipeline.perception.observations import Observations
from dynacam.pipeline.settings.fields import Hints, Manifest
from dynacam.pipeline.stage import StageRunner, stage_name
from dynacam.pipeline.video.decode import Video
from dynacam.pipeline.video.footage import Footage, ShotFootage
from dynacam.pipeline.video.survey import Shot, Survey

PETS_TEST = Shot(400, 795, None)
"""Frames 1 to 400 are for tuning."""


def arguments(description: str | None, parts: Sequence[str], work: str = "out/measure") -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, default=os.environ.get("DYNACAM_DATA", "../shared/data"))
    parser.add_argument("--work", type=Path, default=work, help="what is made on the way is kept here")
    parser.add_argument("--parkour", type=Path, help="a checkout of the LAAS Parkour dataset")
    parser.add_argument("--real", type=Path, help="a folder of real clips from moving cameras")
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    args = parser.parse_args()
    if not (args.data / "pets09").is_dir():
        parser.error(f"{args.data} lacks the real data; docs/development.md says what belongs there")
    return args


@cache
def portable() -> tuple[Model, Model]:
    return choose("detector", "portable", None, {}), choose("pose", "portable", None, {})


def use_threads(count: int) -> None:
    import torch

    torch.set_num_threads(count)
    cv2.setNumThreads(count)
    threadpool_limits(count)


def seconds(work: Callable[[], object], repeats: int = 1) -> float:
    """Time some work, and give the least of several runs."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def perceive_shot(video: Path, survey: Survey, shot: Shot, threads: int) -> Observations:
    footage = ShotFootage(Footage(Video(video), sha256=""), shot, survey)
    return perceive(footage, Models(*portable(), {"name": "open"}), StageRunner(threads))


class _AlreadyObserved(StageRunner):
    """Skips perception, and gives these observations as its result."""

    def __init__(self, seen: Observations) -> None:
        super().__init__()
        self._seen = seen

    def __call__(self, stage: Callable[..., Any], *inputs: Any) -> Any:
        return self._seen if stage_name(stage) == "observe" else None


def label_observed(
    seen: Observations, survey: Survey, shot: Shot, hints: Hints, bodies: GivenBodies | None = None
) -> Labels:
    """Label a fixed camera's shot as a build does, from observations that were made or changed beforehand."""
    footage, models = (
        ShotFootage(Footage(Video(Path()), sha256=""), shot, survey),
        Models(*portable(), {"name": "open"}),
    )
    return label_shot(footage, hints, models, _AlreadyObserved(seen), bodies=bodies)


def build_in_process(manifest: Manifest, folder: DatasetFolder) -> tuple[str, dict[str, float]]:
    """Build a manifest's one video on one thread, without the flow. Gives its id, and the seconds of each stage."""
    with writing_dataset(folder):
        holdings, models = Holdings(folder), choose_models(manifest, folder)
        (job,) = plan_build(
            manifest.settings, find_inputs(manifest, holdings), holdings, models, DecisionLog(folder)
        ).jobs
        run_job(job, WorkerContext())
    return job.id, read_timings(folder, job.id)


def print_table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    for row in (header, ["---"] * len(header), *rows):
        print("|", " | ".join(map(str, row)), "|", flush=True)
    print()


def print_machine() -> None:
    print(f"{platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}\n", flush=True)
