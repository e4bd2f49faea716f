"""What an exporter is given."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import cv2

from dynacam.pipeline.files import atomic
from dynacam.pipeline.labels import Labels
from dynacam.pipeline.video.decode import Video, decode


@dataclass(frozen=True)
class Options:
    smpl: Path | None = None
    into_split: str | None = None
    """Replaces every clip's own."""


@dataclass(frozen=True)
class Item:
    id: str
    labels: Labels
    video: Path | None
    split: str
    is_truth: bool
    predicted: Labels | None = None


def write_frames(video: Path | None, file_of: Callable[[int], Path]) -> None:
    for frame in decode(Video(video)) if video else ():
        with atomic(path := file_of(frame.index)) as scratch:
            cv2.imencode(path.suffix, cv2.cvtColor(frame.rgb, cv2.COLOR_RGB2BGR))[1].tofile(scratch)
