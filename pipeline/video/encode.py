"""Write H.264 with real timestamps."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from av.video.reformatter import ColorRange, VideoReformatter

from dynacam.pipeline.files import atomic
from dynacam.pipeline.geometry.cameras import Size
from dynacam.pipeline.video.frames import Planes, to_picture, to_planes

_TICK_S = Fraction(1, 90000)


@contextmanager
def encoder(
    path: Path, size: Size, time_s: np.ndarray, crf: int = 18
) -> Iterator[Callable[[Planes | np.ndarray], None]]:
    """Yield a function that encodes each frame in turn, as planes or RGB. The file appears only once it is complete."""
    ticks = iter(np.round((time_s - time_s[0]) / float(_TICK_S)).astype(int).tolist())
    step_s = float(np.median(np.diff(time_s))) if len(time_s) > 1 else 1 / 30
    converter = VideoReformatter()
    with atomic(path) as scratch, scratch.open("wb") as file, av.open(file, "w", format="mp4") as container:
        rate = Fraction(1 / step_s).limit_denominator(1001)
        stream = container.add_stream(
            "libx264", rate, options={"preset": "veryfast", "crf": str(crf), "x264-params": "cpu-independent=1"}
        )
        codec = stream.codec_context
        codec.width, codec.height = size
        # x264 gives the same bytes twice only on one thread, and with its cpu-independent setting.
        codec.time_base, codec.thread_count, codec.color_range = _TICK_S, 1, ColorRange.MPEG

        def write(image: Planes | np.ndarray) -> None:
            if isinstance(image, np.ndarray):
                image = to_planes(av.VideoFrame.from_ndarray(image, format="rgb24"), converter)
            if not codec.is_open:
                codec.colorspace = image.colorspace
            picture = to_picture(image)
            picture.pts, picture.time_base = next(ticks), _TICK_S
            container.mux(stream.encode(picture))

        yield write
        container.mux(stream.encode())
