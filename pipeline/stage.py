"""What a stage is given besides its inputs, and the plain way to run one.

A stage is a function from typed inputs to a typed result. Its last parameter is a `StageContext`, which never affects
the result.
"""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from dynacam.pipeline.checkpoint import Checkpoint
from dynacam.pipeline.progress import Progress, silent


@dataclass(frozen=True)
class StageContext:
    name: str = ""
    """The stage's name in progress bars and reports."""
    threads: int = 1
    progress: Progress = silent
    checkpoint: Checkpoint = field(default_factory=Checkpoint)


def stage_name(stage: Callable[..., Any]) -> str:
    """Give the verb that a stage function's name begins with: `detect` for `detect_people`."""
    return stage.__name__.partition("_")[0]


class StageRunner:
    """Runs stages and times them. Subclasses reuse results: a build from its cache, and methods from each other."""

    def __init__(self, threads: int = 1, progress: Progress = silent) -> None:
        self.threads, self.progress = threads, progress
        self.seconds: dict[str, float] = defaultdict(float)

    def __call__[Result](self, stage: Callable[..., Result], *inputs: Any) -> Result:
        return self.compute(stage, inputs, Checkpoint())

    def compute[Result](self, stage: Callable[..., Result], inputs: tuple[Any, ...], checkpoint: Checkpoint) -> Result:
        with self.timing(name := stage_name(stage)):
            return stage(*inputs, StageContext(name, self.threads, self.progress, checkpoint))

    @contextmanager
    def timing(self, name: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self.seconds[name] += time.perf_counter() - start
