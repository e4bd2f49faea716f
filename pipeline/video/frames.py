"""A decoded frame, as RGB for the models or as YUV planes for rendering."""

from dataclasses import dataclass
from functools import cached_property

import av
import numpy as np
from av.video.reformatter import ColorRange, Colorspace, VideoReformatter

from dynacam.pipeline.geometry.cameras import Size

_BT601, _UNSPECIFIED = 6, 2


@dataclass(frozen=True)
class Planes:
    """A picture in limited-range YUV 4:2:0, which H.264 takes as it is."""

    y: np.ndarray
    u: np.ndarray
    v: np.ndarray
    colorspace: int = _BT601
    """FFmpeg's number for the YUV matrix."""


@dataclass
class Frame:
    """One decoded frame, which is converted to RGB or to planes on first use."""

    index: int
    time_s: float
    picture: av.VideoFrame
    _converter: VideoReformatter

    @cached_property
    def rgb(self) -> np.ndarray:
        return self._converter.reformat(self.picture, format="rgb24", threads=1).to_ndarray()

    def thumbnail(self, size: Size) -> np.ndarray:
        """Return a small RGB copy, without converting the whole frame."""
        small = self._converter.reformat(self.picture, *size, format="rgb24", interpolation="AREA", threads=1)
        return np.ascontiguousarray(small.to_ndarray())

    @cached_property
    def planes(self) -> Planes:
        return to_planes(self.picture, self._converter)


def to_planes(picture: av.VideoFrame, converter: VideoReformatter) -> Planes:
    """Return a picture's YUV planes, converting it only if it is not already limited-range 4:2:0."""
    from_rgb = picture.format.is_rgb or picture.format.has_palette
    colorspace = _BT601 if from_rgb or picture.colorspace == _UNSPECIFIED else picture.colorspace
    if picture.format.name != "yuv420p" or picture.color_range == ColorRange.JPEG:
        matrix = Colorspace.ITU601 if from_rgb else None
        picture = converter.reformat(
            picture, format="yuv420p", dst_colorspace=matrix, dst_color_range=ColorRange.MPEG, threads=1
        )
    y, u, v = (
        np.frombuffer(memoryview(p), np.uint8).reshape(-1, p.line_size)[: p.height, : p.width] for p in picture.planes
    )
    return Planes(y, u, v, colorspace)


def to_picture(planes: Planes) -> av.VideoFrame:
    packed = np.concatenate([plane.ravel() for plane in (planes.y, planes.u, planes.v)])
    picture = av.VideoFrame.from_numpy_buffer(packed.reshape(-1, planes.y.shape[1]), format="yuv420p")
    picture.colorspace, picture.color_range = planes.colorspace, ColorRange.MPEG
    return picture
