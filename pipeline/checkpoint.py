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
"""The share of a stage's time that saving may take."""


class Checkpoint:
    """The file in which one stage keeps its state. Without a path, nothing is kept."""

    def __init__(self, path: Path | None = None) -> None:
        self._path, self._due = path, time.monotonic() + EVERY_S

    def load(self) -> State:
        """Give the state that an earlier, killed run saved, or an empty one."""
        if self._path is None or not self._path.exists():
            return {}
        with np.load(self._path) as file:
            return dict(file)

    def offer(self, state: Callable[[], State]) -> None:
        """Save the state if a save is due. Only then is `state` called."""
        if self._path is not None and (start := time.monotonic()) >= self._due:
            with atomic(self._path) as scratch:
                np.savez(scratch, **state())
            self._due = start + max(EVERY_S, (time.monotonic() - start) / _MAX_SHARE)
