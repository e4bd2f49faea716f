"""Footage as the stages get it: known by its content, and read one shot at a time."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from dynacam.pipeline.geometry.cameras import Size
from dynacam.pipeline.settings.layout import Given
from dynacam.pipeline.stage import StageContext
from dynacam.pipeline.video.decode import Reader, Video
from dynacam.pipeline.video.frames import Frame
from dynacam.pipeline.video.survey import Shot, Survey, survey


@dataclass(frozen=True)
class Footage:
    """A video, with the hash that stands for it in cache keys."""

    video: Video
    sha256: str
    length: int | None = None
    """The number of frames, if known. It lets a decoder be freed as soon as the last is read."""
    _readers: dict[str, Reader] = field(default_factory=dict, init=False, compare=False)

    def frames(self, start: int, stop: int, context: StageContext) -> Iterator[Frame]:
        """Yield a range of frames. Each stage reads on from where it stopped, so many shots still cost one pass."""
        reader = self._readers.setdefault(context.name, Reader(self.video, context.threads, self.length))
        for done, frame in enumerate(reader.frames(start, stop)):
            context.progress(context.name, done, stop - start)
            yield frame

    def as_surveyed(self, found: Survey) -> Self:
        """Give the same footage, decoded with the crop and projection that a survey found."""
        return replace(self, video=replace(self.video, layout=found.layout), length=len(found.time_s))


def survey_footage(footage: Footage, given: Given, context: StageContext) -> Survey:
    """Find the footage's timestamps, projection and shots."""
    return survey(footage.video, given, context.threads, context.progress)


@dataclass(frozen=True)
class ShotFootage:
    """One shot of surveyed footage."""

    footage: Footage
    shot: Shot
    survey: Survey = field(compare=False)
    """It follows from the footage, so cache keys leave it out."""

    @classmethod
    def of_clip(cls, footage: Footage, size: Size, time_s: np.ndarray) -> Self:
        """Take a whole flat video as one shot from a moving camera, without a survey."""
        shot, no_drift = Shot(0, len(time_s), None, camera_moves=True), np.tile(np.eye(3), (len(time_s), 1, 1))
        return cls(footage, shot, Survey(size, False, "given", time_s, no_drift, [shot]))

    @property
    def time_s(self) -> np.ndarray:
        return self.survey.time_s[self.shot.start : self.shot.stop]

    def frames(self, context: StageContext) -> Iterator[Frame]:
        return self.footage.frames(self.shot.start, self.shot.stop, context)
