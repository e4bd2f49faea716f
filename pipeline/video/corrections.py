"""Make stored pictures progressive, upright and SDR, with square pixels and one eye; a sphere becomes 2:1."""

import struct
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from fractions import Fraction
from functools import lru_cache
from itertools import chain
from typing import Any

import av
import av.filter
import cv2
import numpy as np
from av.sidedata.sidedata import Type as SideData
from av.video.reformatter import VideoReformatter

from dynacam.pipeline.geometry.cameras import Equirect, Size
from dynacam.pipeline.geometry.cubemap import ARRANGEMENTS, Cubemap
from dynacam.pipeline.settings.layout import Layout
from dynacam.pipeline.video.frames import Planes, to_picture, to_planes

EQUIRECTANGULAR, CUBEMAP, RECTILINEAR = 0, 1, 4
"""Values of FFmpeg's AVSphericalProjection."""
_Step = tuple[str, str]
"""An FFmpeg filter's name and arguments."""
_TURNS = {90: [("transpose", "cclock")], 180: [("hflip", ""), ("vflip", "")], 270: [("transpose", "clock")]}
_EYES = {"left": ("crop", "iw/2:ih:0:0"), "top": ("crop", "iw:ih/2:0:0")}
_STEREO_TAGS = {1: "left", 2: "top"}
"""The eye to keep for FFmpeg's side-by-side and top-bottom stereo types."""
_HDR_TRANSFERS = (16, 18)
"""FFmpeg's numbers for PQ and HLG."""
_TO_SDR = "out_transfer=bt709:out_primaries=bt709:out_color_matrix=bt709:out_range=tv:intent=relative_colorimetric"
_PADDING_FIELD = 8
"""The position of a cubemap's padding in FFmpeg's spherical record."""


def _tag(picture: av.VideoFrame, kind: SideData, field: int = 0) -> int | None:
    """Read a 32-bit field of FFmpeg's spherical or stereo record, if the picture has one. Field 0 is the type."""
    if kind not in list(picture.side_data):
        return None
    return int(struct.unpack_from("I", bytes(picture.side_data[kind]), 4 * field)[0])


def tagged_mapping(picture: av.VideoFrame) -> int | None:
    """Return the spherical projection that the picture is tagged with, or None if it is untagged or flat."""
    return None if (mapping := _tag(picture, SideData.SPHERICAL)) == RECTILINEAR else mapping


def _graph(size: Size, pixel_format: str, steps: tuple[_Step, ...]) -> av.filter.Graph:
    graph = av.filter.Graph()
    graph.threads = 1
    source = graph.add_buffer(width=size[0], height=size[1], format=av.VideoFormat(pixel_format), time_base=Fraction(1))
    graph.link_nodes(source, *(graph.add(name, args or None) for name, args in steps), graph.add("buffersink"))
    graph.configure()
    return graph


@lru_cache(maxsize=2)
def _tone_mapper(size: Size, pixel_format: str, thread: int) -> av.filter.Graph:
    """Build the HDR-to-SDR filter. Its table takes seconds to make, so all of a thread's passes share it."""
    return _graph(size, pixel_format, (("scale", _TO_SDR), ("format", "yuv420p")))


def _in_sdr(picture: av.VideoFrame) -> av.VideoFrame:
    if picture.color_trc not in _HDR_TRANSFERS:
        return picture
    graph = _tone_mapper((picture.width, picture.height), picture.format.name, threading.get_ident())
    graph.vpush(picture)
    result = graph.vpull()
    result.pts, result.time_base = picture.pts, picture.time_base or Fraction(1)
    return result


def _steps(first: av.VideoFrame, pixel_aspect: float, layout: Layout) -> tuple[_Step, ...]:
    """List the FFmpeg filters that this video needs, judging by its first picture."""
    steps = [("bwdif", "mode=send_frame:deint=interlaced")] * first.interlaced_frame
    mapping, eye = tagged_mapping(first), _STEREO_TAGS.get(_tag(first, SideData.STEREO3D) or 0)
    steps += [_EYES[eye]] if eye else []
    if mapping is None and pixel_aspect != 1:
        steps.append(("scale", f"round(iw*{pixel_aspect}/2)*2:ih"))
    steps += _TURNS.get(round(first.rotation / 90) % 4 * 90, [])
    if layout.crop:
        steps.append(("crop", "x={:d}:y={:d}:w={:d}:h={:d}".format(*layout.crop)))
    steps += [_EYES[layout.eye]] if layout.eye else []
    is_sphere = layout.sphere == "equirectangular" or (mapping == EQUIRECTANGULAR and not layout.sphere)
    if is_sphere and (steps or first.width != 2 * first.height):
        steps.append(("scale", "iw:trunc(iw/4)*2"))
    return tuple(steps)


def _filtered(pictures: Iterator[av.VideoFrame], graph: av.filter.Graph) -> Iterator[av.VideoFrame]:
    """Pass pictures through a filter graph, one out for each one in, keeping their timestamps.

    The timestamps are queued here because deinterlacing holds a picture back, and has a clock of its own.
    """
    clocks: deque[tuple[int | None, Any]] = deque()
    for picture in chain(pictures, [None]):
        if picture is not None:
            clocks.append((picture.pts, picture.time_base))
        graph.vpush(picture)
        with suppress(av.BlockingIOError, av.EOFError):
            while True:
                result = graph.vpull()
                result.pts, time_base = clocks.popleft()
                result.time_base = time_base or Fraction(1)
                yield result


@lru_cache(maxsize=1)
def _sphere_maps(cube: Cubemap) -> list[tuple[np.ndarray, np.ndarray]]:
    """Build the cube-to-equirectangular maps for luma and chroma, at the cube's resolution along its equator."""
    height, maps = 2 * round(cube.face_px), []
    for shrink in (1, 2):
        sphere = Equirect((2 * height // shrink, height // shrink))
        columns = np.arange(sphere.size[0], dtype=np.float32)
        bands = np.array_split(np.arange(sphere.size[1], dtype=np.float32), 16)
        pixels = np.vstack([cube.project(sphere.rays(np.stack(np.meshgrid(columns, rows), -1))) for rows in bands])
        maps.append(cv2.convertMaps((pixels + 0.5) / shrink - 0.5, None, cv2.CV_16SC2))
    return maps


def _unfolded(pictures: Iterator[av.VideoFrame], arrangement: str, padding_px: int) -> Iterator[av.VideoFrame]:
    """Convert cubemap pictures to equirectangular ones."""
    converter = VideoReformatter()
    for picture in pictures:
        luma, chroma = _sphere_maps(Cubemap(arrangement, (picture.width, picture.height), padding_px))
        faces = to_planes(picture, converter)
        y, u, v = (
            cv2.remap(plane, *maps, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
            for plane, maps in ((faces.y, luma), (faces.u, chroma), (faces.v, chroma))
        )
        sphere = to_picture(Planes(y, u, v, faces.colorspace))
        sphere.pts, sphere.time_base = picture.pts, picture.time_base or Fraction(1)
        yield sphere


def corrected(
    first: av.VideoFrame, later: Iterator[av.VideoFrame], pixel_aspect: float, layout: Layout
) -> Iterator[av.VideoFrame]:
    """Apply to `first` and the `later` pictures every correction that the file's tags and the layout call for."""
    pictures: Iterator[av.VideoFrame] = chain([first], later)
    if steps := _steps(first, pixel_aspect, layout):
        pictures = _filtered(pictures, _graph((first.width, first.height), first.format.name, steps))
    pictures = map(_in_sdr, pictures)
    if layout.sphere in ARRANGEMENTS:
        pictures = _unfolded(pictures, layout.sphere, _tag(first, SideData.SPHERICAL, field=_PADDING_FIELD) or 0)
    return pictures
