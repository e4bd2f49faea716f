"""Define the input that all exporters take, and write video frames as image files."""

from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import cv2
import numpy as np

from dynacam.pipeline.cores import available_cores
from dynacam.pipeline.files import atomic
from dynacam.pipeline.labels import Labels
from dynacam.pipeline.video.decode import Video, decode
from dynacam.pipeline.viz.upright import upright_world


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
    source_file: Path | None = None
    """The labels of the source that the clip was cut from."""

    @property
    def T_upright_world(self) -> np.ndarray:
        """The move onto a level floor, which all clips of a source share."""
        if self.source_file is None:
            return upright_world(self.labels)
        return _upright_world_of(self.source_file, self.source_file.stat().st_mtime_ns)


@lru_cache(maxsize=1)
def _upright_world_of(file: Path, _modified_ns: int) -> np.ndarray:
    return upright_world(Labels.load(file))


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
