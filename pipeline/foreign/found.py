"""What a reader of bodies is told, and what it gives back."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from dynacam.pipeline.geometry.cameras import Size
from dynacam.pipeline.perception.given_bodies import GivenBodies


@dataclass(frozen=True)
class Reading:
    """All that a reader may need besides the main file's contents."""

    files: Sequence[Path]
    size: Size
    """The size of the source's pictures."""
    smpl: Path | None = None


@dataclass(frozen=True)
class Found:
    """A file's bodies, before they are checked against the video, with what the file says of its own video."""

    tracks: Sequence[GivenBodies]
    frames: int | None = None
    size_px: np.ndarray | None = None
    """(2,): the width and height that its boxes refer to."""
