"""What the measurement scripts share."""

import argparse
import os
import platform
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import cv2
from threadpoolctl import threadpool_limits

from dynacam.pipeline.models.catalog import Model, choose
from dynacam.pipeline.perception.observations import Observations
from dynacam.pipeline.perception.perceive import perceive, viewing_camera
from dynacam.pipeline.video.decode import Reader, Video
from dynacam.pipeline.video.frames import Frame
from dynacam.pipeline.video.survey import Shot, Survey

PETS_TEST = Shot(400, 795, None)
"""Frames 1 to 400 are for tuning."""


def arguments(description: str | None, parts: Sequence[str], work: str = "out/measure") -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, default=os.environ.get("DYNACAM_DATA", "../shared/data"))
    parser.add_argument("--work", type=Path, default=work, help="what is made on the way is kept here")
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    args = parser.parse_args()
    if not (args.data / "pets09").is_dir():
        parser.error(f"{args.data} lacks the real data; docs/development.md says what belongs there")
    return args


def portable() -> tuple[Model, Model]:
    return choose("detector", "portable", None, {}), choose("pose", "portable", None, {})


def use_threads(count: int) -> None:
    import torch

    torch.set_num_threads(count)
    cv2.setNumThreads(count)
    threadpool_limits(count)


def seconds(work: Callable[[], object], repeats: int = 1) -> float:
    """The least of several runs."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def perceive_shot(video: Path, survey: Survey, shot: Shot, threads: int) -> Observations:
    def frames(stage: str) -> Iterator[Frame]:
        return Reader(Video(video), threads).frames(shot.start, shot.stop)

    camera = viewing_camera(survey.size, survey.panoramic)
    return perceive(frames, survey.time_s[shot.start : shot.stop], camera, *portable(), threads)


def print_table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    for row in (header, ["---"] * len(header), *rows):
        print("|", " | ".join(map(str, row)), "|", flush=True)
    print()


def print_machine() -> None:
    print(f"{platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}\n", flush=True)
