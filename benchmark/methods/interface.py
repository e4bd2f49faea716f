"""What a method is, and all that it gets to see."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np

from dynacam.benchmark.methods.settings import Settings
from dynacam.pipeline.geometry.cameras import Pinhole, Size, assumed_intrinsics
from dynacam.pipeline.labels import Labels
from dynacam.pipeline.video.decode import Video, decode, probe
from dynacam.pipeline.video.frames import Frame


@dataclass
class Task:
    """One clip, as a method gets it. A sliding window's motion lies in its later intrinsics, so those are left out."""

    video: Path
    K_first: np.ndarray | None
    boxes_first: np.ndarray | None = None
    settings: Settings = field(default_factory=Settings)
    threads: int = 1
    log: Path | None = None
    truth: Labels | None = None
    """The true labels. Only controls and oracles get them."""
    stages: dict[Any, tuple[Any, dict[Any, float]]] = field(default_factory=dict)
    """Each shared result, with the seconds of every stage that went into it."""
    _charges: list[dict[Any, float]] = field(default_factory=lambda: [{}])
    _elsewhere_s: float = 0.0

    def frames(self) -> Iterator[Frame]:
        return decode(Video(self.video), self.threads)

    @cached_property
    def size(self) -> Size:
        return probe(Video(self.video)).size

    @property
    def time_s(self) -> np.ndarray:
        return self.shared(_times)

    @property
    def camera(self) -> Pinhole:
        """The first frame's intrinsics if they are given, or else those that the TRACE paper assumes."""
        return Pinhole(assumed_intrinsics(self.size) if self.K_first is None else self.K_first, self.size)

    def shared[Value](self, stage: Callable[[Task], Value], key: Any = None) -> Value:
        """Give a stage's result. It is computed once per clip, and its time is charged to every method that uses it.

        The stage is known by `key`, or else by itself.
        """
        if (key := key or stage) not in self.stages:
            self.stages[key] = self.timed(stage)
        value: Value = self.stages[key][0]
        self._charges[-1].update(self.stages[key][1])
        return value

    def loaded[Value](self, load: Callable[[], Value]) -> Value:
        """Load a model, without charging the time to any clip."""
        return self.timed(lambda task: load())[0]

    def timed[Value](self, work: Callable[[Task], Value]) -> tuple[Value, dict[Any, float]]:
        """Do some work. Gives its result, and the seconds of the work itself and of each shared stage that it used."""
        start, before = time.perf_counter(), self._elsewhere_s
        self._charges.append(charges := {})
        try:
            value = work(self)
        finally:
            self._charges.pop()
            spent = time.perf_counter() - start
            charges[work], self._elsewhere_s = spent - (self._elsewhere_s - before), before + spent
        return value, charges


def _times(task: Task) -> np.ndarray:
    return np.array([frame.time_s for frame in task.frames()])


@dataclass(frozen=True)
class Method:
    name: str
    run: Callable[[Task], Labels]
    note: str = ""
    role: Literal["control", "oracle"] | None = None
    """A control or an oracle may read the task's truth, and is not ranked."""
    shares_labeller: bool = False
    can_be_online: bool = False
    version: Callable[[Settings], Any] = lambda settings: 1
    """Gives the method's other inputs, such as weights, as JSON values. A change makes the method run again."""
