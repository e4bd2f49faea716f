"""A long stage's state, saved now and then, so that a killed build goes on exactly as it would have."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from dynacam.pipeline.files import atomic

State = dict[str, Any]
EVERY_S = 4.0
_MAX_SHARE = 0.02
"""Of the stage's time that saving may take."""


class Checkpoint:
    def __init__(self, path: Path | None = None) -> None:
        """Without a path, nothing is kept."""
        self._path, self._due = path, time.monotonic() + EVERY_S

    def load(self) -> State:
        if self._path is None or not self._path.exists():
            return {}
        with np.load(self._path) as file:
            return dict(file)

    def offer(self, state: Callable[[], State]) -> None:
        if self._path is not None and (start := time.monotonic()) >= self._due:
            with atomic(self._path) as scratch:
                np.savez(scratch, **state())
            self._due = start + max(EVERY_S, (time.monotonic() - start) / _MAX_SHARE)
