"""What a method is, and all that it gets to see."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np

from dynacam.pipeline.geometry.cameras import Pinhole, Size, assumed_intrinsics
from dynacam.pipeline.labels import Labels
from dynacam.pipeline.models.catalog import ModelSet
from dynacam.pipeline.video.decode import Video, decode, probe
from dynacam.pipeline.video.frames import Frame

USUAL_TRACK = "the video and its first intrinsics"


@dataclass(frozen=True)
class Settings:
    """The same for every method of a run."""

    intrinsics: bool = True
    first_boxes: bool = False
    subjects: int | None = None
    online: bool = False
    models: ModelSet = "auto"
    checkpoint: Path | None = None
    smpl: Path | None = None

    @property
    def given(self) -> str:
        known = USUAL_TRACK if self.intrinsics else "the video alone"
        return known + ", with the first frame's boxes" * self.first_boxes


@dataclass
class Task:
    """One clip. A sliding window's motion lies in its later intrinsics, so those are not here."""

    video: Path
    K_first: np.ndarray | None
    boxes_first: np.ndarray | None = None
    settings: Settings = field(default_factory=Settings)
    threads: int = 1
    log: Path | None = None
    truth: Labels | None = None
    """Only for controls and oracles."""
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
        """The first frame's, or else the TRACE paper's guess."""
        return Pinhole(assumed_intrinsics(self.size) if self.K_first is None else self.K_first, self.size)

    def shared[Value](self, stage: Callable[[Task], Value]) -> Value:
        """A stage's result. It is computed once per clip, and its time is charged to every method that uses it."""
        if stage not in self.stages:
            self.stages[stage] = self.timed(stage)
        value: Value = self.stages[stage][0]
        self._charges[-1].update(self.stages[stage][1])
        return value

    def loaded[Value](self, load: Callable[[], Value]) -> Value:
        """Loading a model is charged to no clip."""
        return self.timed(lambda task: load())[0]

    def timed[Value](self, work: Callable[[Task], Value]) -> tuple[Value, dict[Any, float]]:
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
    """Such a method may read the task's truth, and is not ranked."""
    shares_labeller: bool = False
    can_be_online: bool = False
    version: Callable[[Settings], Any] = lambda settings: 1
    """Everything beyond the task that its result depends on, as JSON values. A change makes it run again."""
