"""Define the input that all exporters take, and write video frames as image files."""

from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from dynacam.pipeline.cores import available_cores
from dynacam.pipeline.files import atomic
from dynacam.pipeline.labels import Labels
from dynacam.pipeline.video.decode import Video, decode


@dataclass(frozen=True)
class Options:
    """These are the user's choices for an export."""

    smpl: Path | None = None
    into_split: str | None = None
    """If set, this replaces every clip's own split."""


@dataclass(frozen=True)
class Item:
    """An item is one clip to export, with its video and a prediction if it has them."""

    id: str
    labels: Labels
    video: Path | None
    split: str
    is_truth: bool
    predicted: Labels | None = None


def write_frames(video: Path | None, file_of: Callable[[int], Path]) -> None:
    """Decode a video, and save frame k as the image `file_of(k)`. Without a video, do nothing."""

    def write(index: int, image: np.ndarray) -> None:
        with atomic(path := file_of(index)) as scratch:
            cv2.imencode(path.suffix, cv2.cvtColor(image, cv2.COLOR_RGB2BGR))[1].tofile(scratch)

    writing: deque[Future[None]] = deque()
    with ThreadPoolExecutor(cores := available_cores()) as pool:
        for frame in decode(Video(video), cores) if video else ():
            writing.append(pool.submit(write, frame.index, frame.rgb))
            if len(writing) > 2 * cores:
                writing.popleft().result()
        for future in writing:
            future.result()
