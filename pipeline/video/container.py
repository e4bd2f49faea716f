"""Read the pictures of a video file or a folder of frames, as they are stored."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import av
from av.container import InputContainer

from dynacam.pipeline.errors import InputError
from dynacam.pipeline.footage_files import frame_files
from dynacam.pipeline.video.stills import MAX_PIXELS, TOO_LARGE, read_still

FOLDER_FPS = 30.0
_MISSING_S = 0.2
"""A file counts as truncated if it ends more than this time, plus two frames, before its stated end."""


@dataclass(frozen=True)
class Facts:
    """What a container states about its video stream."""

    rate: float
    """Frames per second."""
    frames: int
    """The number of frames that the container claims, or 0 if it does not say."""
    pixel_aspect: float = 1.0


def _stated_end_s(container: InputContainer, stream: av.VideoStream) -> float:
    """Return the time at which the file says that it ends, or 0 for formats whose length is only an estimate."""
    name = container.format.name
    if name == "avi":
        return float(stream.frames * (stream.time_base or 0))
    if name.startswith("mov"):
        return float(((stream.start_time or 0) + (stream.duration or 0)) * (stream.time_base or 0))
    return (container.duration or 0) / av.time_base if name.startswith("matroska") else 0.0


def _decoded_to_end(
    container: InputContainer, stream: av.VideoStream, name: str, rate: float
) -> Iterator[av.VideoFrame]:
    """Decode every picture, and raise if the file is truncated, which FFmpeg itself does not report."""
    end_s, cut = 0.0, False
    # Matroska states only the length of its longest stream.
    for packet in container.demux() if container.format.name.startswith("matroska") else container.demux(stream):
        if packet.size and packet.time_base:
            end_ticks = max(packet.pts or 0, packet.dts or 0) + (packet.duration or 0)
            end_s = max(end_s, float(end_ticks * packet.time_base))
        if packet.stream_index == stream.index:
            if cut := cut or (packet.is_corrupt and not container.format.name.startswith("mpeg")):
                break
            yield from stream.decode(packet)
    if cut or end_s + _MISSING_S + 2 / rate < _stated_end_s(container, stream):
        raise InputError(
            f"{name} is truncated: it breaks off at {end_s:.1f} s; copy it again, or re-encode what is left"
        )


def _of_file(path: Path, threads: int, start: float) -> Iterator[tuple[av.VideoFrame, Facts]]:
    # Given an open file, FFmpeg cannot take its name for a URL or a pattern. The whitelist stops it following links.
    links, size = {"protocol_whitelist": "none"}, {"max_pixels": str(MAX_PIXELS * 5 // 4)}
    try:
        with path.open("rb") as file, av.open(file, "r", options=size, container_options=links) as container:
            if not container.streams.video:
                raise InputError(f"{path.name} has no video stream")
            stream = container.streams.best("video")
            assert isinstance(stream, av.VideoStream)
            if (codec := stream.codec_context) is None:
                raise InputError(f"{path.name} is in a codec that cannot be decoded; export it as H.264 or HEVC")
            if not 0 < codec.width * codec.height <= MAX_PIXELS:
                raise InputError(f"{path.name} cannot be decoded: it is damaged, or {TOO_LARGE}")
            codec.thread_type, codec.thread_count, codec.options = "AUTO", threads, {**size}
            facts = Facts(
                float(stream.guessed_rate or FOLDER_FPS), stream.frames, float(stream.sample_aspect_ratio or 1)
            )
            if start:
                container.seek((container.start_time or 0) + int(start * (container.duration or 0)))
            # AVI stores no presentation times, only a rate.
            timed = container.format.name != "avi" or not codec.has_b_frames
            for picture in _decoded_to_end(container, stream, path.name, facts.rate):
                picture.pts = picture.pts if timed else None
                yield picture, facts
    except (av.FFmpegError, OSError) as error:
        cause = "it is empty" if path.is_file() and not path.stat().st_size else error.strerror
        advice = "if it is truncated or damaged, copy or export it again"
        raise InputError(f"{path.name} cannot be decoded ({cause}); {advice}") from error


def _of_folder(folder: Path, start: float) -> Iterator[tuple[av.VideoFrame, Facts]]:
    files = frame_files(folder)
    for file in files[int(start * len(files)) :]:
        yield av.VideoFrame.from_ndarray(read_still(file), format="rgb24"), Facts(FOLDER_FPS, len(files))


def stored_pictures(path: Path, threads: int, start: float = 0) -> Iterator[tuple[av.VideoFrame, Facts]]:
    """Yield the stored pictures, each with the stream's facts, from about the fraction `start` of the way in.

    A picture has no `time` where the file's timestamps cannot be trusted.
    """
    return _of_folder(path, start) if path.is_dir() else _of_file(path, threads, start)
