"""Stream a video file or a folder of frames, corrected and with real timestamps."""

from collections.abc import Generator, Iterator
from dataclasses import dataclass
from pathlib import Path

import av
from av.video.reformatter import VideoReformatter

from dynacam.pipeline.errors import InputError
from dynacam.pipeline.geometry.cameras import Size
from dynacam.pipeline.settings.layout import Layout
from dynacam.pipeline.video.container import Facts, stored_pictures
from dynacam.pipeline.video.corrections import corrected, tagged_mapping
from dynacam.pipeline.video.frames import Frame


@dataclass(frozen=True)
class Video:
    """A video file or a folder of frames, with how it is to be read."""

    path: Path
    fps: float | None = None
    """A frame rate that replaces the file's own timestamps."""
    layout: Layout = Layout()


@dataclass(frozen=True)
class Probe:
    size: Size
    frames: int
    """The number of frames that the container states, or 0."""
    mapping: int | None
    """The spherical projection that the file is tagged with."""


def _open(video: Video, threads: int, start: float = 0) -> tuple[Iterator[av.VideoFrame], Facts, int | None]:
    stored = stored_pictures(video.path, threads, start)
    if (head := next(stored, None)) is None:
        raise InputError(f"{video.path.name} has no frames; if it is truncated, copy or export it again")
    first, facts = head
    width, height = first.width, first.height

    def later() -> Iterator[av.VideoFrame]:
        for index, (picture, _) in enumerate(stored, 1):
            if (picture.width, picture.height) != (width, height):
                raise InputError(
                    f"frame {index} of {video.path.name} is {picture.width}×{picture.height}, "
                    f"but the first is {width}×{height}"
                )
            yield picture

    return corrected(first, later(), facts.pixel_aspect, video.layout), facts, tagged_mapping(first)


def probe(video: Video) -> Probe:
    """Read a video's size, length and tags from its first frame."""
    pictures, facts, mapping = _open(video, 1)
    picture = next(pictures)
    return Probe((picture.width, picture.height), facts.frames, mapping)


def decode(video: Video, threads: int = 1, start: float = 0) -> Generator[Frame]:
    """Yield each frame, from about the share `start` of the way in. Time starts at 0 and always rises."""
    (pictures, facts, _), converter = _open(video, threads, start), VideoReformatter()
    first_s, previous = None, -1.0
    for index, picture in enumerate(pictures):
        if video.fps is not None or picture.time is None:
            time_s = index / (video.fps or facts.rate)
        else:
            first_s = picture.time if first_s is None else first_s
            time_s = picture.time - first_s
        previous = time_s if time_s > previous else previous + 1 / facts.rate
        yield Frame(index, previous, picture, converter)


class Reader:
    """Serves ranges of frames, in rising order, from a single pass over a video."""

    def __init__(self, video: Video, threads: int = 1, length: int | None = None) -> None:
        """If `length`, the number of frames, is given, the decoder is freed as soon as the last is read."""
        self._video, self._threads, self._length = video, threads, length
        self._frames, self._position = decode(video, threads), 0

    def frames(self, start: int, stop: int) -> Iterator[Frame]:
        if start < self._position:
            self._frames, self._position = decode(self._video, self._threads), 0
        while self._position < stop:
            frame = next(self._frames, None)
            if frame is None:
                raise InputError(f"{self._video.path.name} ended at frame {self._position}; did it change meanwhile?")
            self._position += 1
            if self._position == self._length:
                self._frames.close()
            if frame.index >= start:
                yield frame
