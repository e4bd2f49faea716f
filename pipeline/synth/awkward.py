"""Save the same pictures in the many awkward formats that real footage comes in. Tests and tools/footage.py use it."""

import struct
from collections.abc import Callable, Iterable, Sequence
from fractions import Fraction
from functools import partial
from pathlib import Path
from typing import Any

import av
import av.filter
import cv2
import numpy as np

Images = Sequence[np.ndarray]
_QUALITY = {
    # The same bytes on every run and machine.
    "libx264": {"crf": "12", "preset": "veryfast", "x264-params": "cpu-independent=1:threads=1"},
    "libx265": {"crf": "12", "preset": "ultrafast", "x265-params": "log-level=none"},
    "libvpx-vp9": {"crf": "12", "b": "0", "deadline": "realtime", "cpu-used": "8"},
    "libsvtav1": {"crf": "12", "preset": "12"},
    "prores": {},
}
_BT709_TO_BT2020 = np.array([[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.0880, 0.8956]])
_BT2020_LUMA = np.array([0.2627, 0.678, 0.0593])
PQ, HLG = 16, 18
"""FFmpeg's numbers for the two HDR transfer functions."""
_BT2020 = 9
"""FFmpeg's number for BT.2020's matrix, and for its primaries."""
_INTERLACED_DCT, _INTERLACED_MOTION = 1 << 18, 1 << 29


def _picture(image: np.ndarray) -> av.VideoFrame:
    return av.VideoFrame.from_ndarray(np.ascontiguousarray(image), format="rgb24")


def write_video(
    path: Path,
    images: Iterable[np.ndarray | av.VideoFrame],
    time_s: Sequence[float] | np.ndarray | None = None,
    codec: str = "libx264",
    pix_fmt: str = "yuv420p",
    rotation: int = 0,
    fps: int = 25,
    muxing: dict[str, str] | None = None,
    **context: Any,
) -> Path:
    """Encode RGB images or frames, at `time_s` or else at a steady `fps`, and return the path.

    `rotation` is the display rotation in degrees. `muxing` holds the container's options, and `context` sets fields of
    the encoder.
    """
    with av.open(str(path), "w", options=muxing) as container:
        stream: Any = container.add_stream(codec, fps, options=_QUALITY.get(codec, {"qmin": "2", "qmax": "2"}))
        tick = Fraction(1, fps if time_s is None else 1000)
        stream.codec_context.pix_fmt, stream.codec_context.time_base = pix_fmt, tick
        if rotation:
            stream.set_display_rotation(rotation)
        for name, value in context.items():
            setattr(stream.codec_context, name, value)
        for k, image in enumerate(images):
            frame = _picture(image) if isinstance(image, np.ndarray) else image
            if k == 0:
                stream.codec_context.width, stream.codec_context.height = frame.width, frame.height
            frame.pts, frame.time_base = k if time_s is None else round(time_s[k] * 1000), tick
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def filtered(images: Images, *steps: tuple[str, str]) -> list[av.VideoFrame]:
    """Pass RGB images through FFmpeg's filters. Each step is a filter's name and its arguments."""
    graph, out = av.filter.Graph(), []
    height, width = images[0].shape[:2]
    source = graph.add_buffer(width=width, height=height, format=av.VideoFormat("rgb24"), time_base=Fraction(1))
    graph.link_nodes(source, *(graph.add(*step) for step in steps), graph.add("buffersink")).configure()
    for image in images:
        graph.vpush(_picture(image))
        out.append(graph.vpull())
    return out


def in_hdr(image: np.ndarray, transfer: int) -> av.VideoFrame:
    """Convert an RGB image to PQ or HLG by the formulas of ITU-R BT.2100, with white at BT.2408's 203 cd/m²."""
    light = (203 * (image / np.float32(255)) ** 2.4) @ _BT709_TO_BT2020.T
    if transfer == PQ:
        y = (light / 1e4) ** (2610 / 16384)
        signal = ((3424 / 4096 + 2413 / 128 * y) / (1 + 2392 / 128 * y)) ** (2523 / 32)
    else:
        scene = light / 1000 * (light @ _BT2020_LUMA / 1000 + 1e-12)[..., None] ** (-1 / 6)
        high = 0.17883277 * np.log(np.maximum(12 * scene - 0.28466892, 1e-9)) + 0.55991073
        signal = np.where(scene <= 1 / 12, np.sqrt(3 * scene), high)
    luma = signal @ _BT2020_LUMA
    planes = [
        64 + 876 * luma,
        512 + 896 * (signal[..., 2] - luma) / 1.8814,
        512 + 896 * (signal[..., 0] - luma) / 1.4746,
    ]
    height, width = luma.shape
    tagged = av.VideoFrame(width, height, "yuv444p10le")
    for plane, values in zip(tagged.planes, planes, strict=True):
        np.frombuffer(memoryview(plane), np.uint16).reshape(height, -1)[:, :width] = values.round()
    tagged.colorspace, tagged.color_primaries, tagged.color_trc, tagged.color_range = _BT2020, _BT2020, transfer, 1
    return tagged


def _add_box(path: Path, parents: Sequence[bytes], box: bytes) -> Path:
    """Append a box to the innermost of these nested parents, in an MP4 whose index comes last."""
    data = bytearray(path.read_bytes())
    start = data.rindex(b"moov") - 4
    for name in parents:
        start = data.index(name, start) - 4
        size = struct.unpack_from(">I", data, start)[0]
        struct.pack_into(">I", data, start, size + len(box))
    path.write_bytes(data[: start + size] + box + data[start + size :])
    return path


def _box(name: bytes, content: bytes) -> bytes:
    return struct.pack(">I4s", 8 + len(content), name) + content


def tag_spherical(path: Path, top_bottom: bool = False) -> Path:
    """Tag an MP4 as equirectangular, with version 1 of Google's Spherical Video metadata."""
    xml = (
        "<rdf:SphericalVideo><GSpherical:Spherical>true</GSpherical:Spherical>"
        "<GSpherical:Stitched>true</GSpherical:Stitched><GSpherical:StitchingSoftware>x</GSpherical:StitchingSoftware>"
        "<GSpherical:ProjectionType>equirectangular</GSpherical:ProjectionType>"
        + "<GSpherical:StereoMode>top-bottom</GSpherical:StereoMode>" * top_bottom
        + "</rdf:SphericalVideo>"
    ).encode()
    return _add_box(path, [b"moov", b"trak"], _box(b"uuid", bytes.fromhex("ffcc8263f8554a938814587a02521fdd") + xml))


def tag_cubemap(path: Path, padding_px: int) -> Path:
    """Tag an MP4 as a cubemap, with version 2 of Google's Spherical Video metadata."""
    mapping = _box(b"prhd", bytes(16)) + _box(b"cbmp", struct.pack(">III", 0, 0, padding_px))
    box = _box(b"sv3d", _box(b"svhd", bytes(5)) + _box(b"proj", mapping))
    return _add_box(path, [b"moov", b"trak", b"mdia", b"minf", b"stbl", b"stsd", b"avc1"], box)


Variant = Callable[[Path, Images, int], Path]
"""A function that saves images in a folder, at a frame rate, and returns the video's path."""


def saved(name: str, change: Callable[[Images], Any] = list, **options: Any) -> Variant:
    """Make a variant that applies `change` to the images, then writes them with `write_video`'s options."""
    return lambda folder, images, fps: write_video(folder / name, change(images), fps=fps, **options)


def _each(change: Callable[[np.ndarray], Any]) -> Callable[[Images], Any]:
    return partial(map, change)


def _timed(name: str, lead: int, start_s: float, jitter: float = 0) -> Variant:
    """Make a variant with unusual timestamps. Its `lead` extra frames become an edit list in MP4 if before time 0."""

    def save(folder: Path, images: Images, fps: int) -> Path:
        steps = np.arange(-lead, len(images))
        time_s = start_s + (steps + jitter * (steps % 3)) / fps
        return write_video(folder / name, [*[255 - images[0]] * lead, *images], time_s, fps=fps)

    return save


def _frames(folder: Path, images: Images, fps: int) -> Path:
    (folder := folder / "кадры, 1").mkdir()
    for k, image in enumerate(images):
        cv2.imencode(".jpg", image[..., ::-1])[1].tofile(folder / f"frame{k}.JPG")
    return folder


def _interlaced(images: Images) -> list[av.VideoFrame]:
    """Interlace the images. The lower field is half a frame later, which a blend with the next image imitates."""
    woven = [image.copy() for image in images]
    for image, later in zip(woven, images[1:], strict=False):
        image[1::2] = image[1::2] // 2 + later[1::2] // 2
    return filtered(woven, ("scale", "interl=1"), ("format", "yuv420p"), ("setfield", "tff"))


def _bars(rows: float, columns: float) -> Callable[[Images], Any]:
    """Make a change that adds black bars on both sides, each this share of the image's height or width."""

    def boxed(image: np.ndarray) -> np.ndarray:
        sides = [
            (2 * round(share * length / 2),) * 2 for share, length in zip((rows, columns, 0), image.shape, strict=True)
        ]
        return np.pad(image, sides)

    return _each(boxed)


def projected(kind: str, columns: int, rows: int, options: str = "") -> Callable[[Images], Any]:
    """Make a change that converts panoramas to a projection of FFmpeg's v360 filter, with this grid of faces."""

    def change(images: Images) -> list[av.VideoFrame]:
        face = images[0].shape[1] // 4
        return filtered(images, ("v360", f"input=e:output={kind}:w={columns * face}:h={rows * face}{options}"))

    return change


def _stereo(axis: int) -> Callable[[Images], Any]:
    return _each(lambda image: np.concatenate([image, np.roll(image, image.shape[1] // 400, 1)], axis))


def _hdr(name: str, transfer: int) -> Variant:
    tags = {"colorspace": _BT2020, "color_primaries": _BT2020, "color_trc": transfer}
    return saved(name, _each(partial(in_hdr, transfer=transfer)), codec="libx265", pix_fmt="yuv420p10le", **tags)


FLAT: dict[str, Variant] = {
    "H.264, compressed more": saved("a b, 視頻 %d.mp4", options={"crf": "18"}),
    "rotated phone video": saved("phone.MOV", _each(partial(np.rot90, k=-1)), rotation=90),
    "variable frame rate": _timed("variable.mkv", 0, 0, jitter=0.1),
    "late first timestamp": _timed("late.mp4", 0, 3600),
    "edit list": _timed("edited.mp4", 4, 0),
    "odd size": saved("odd.mp4", _each(lambda image: image[:-1, :-1]), pix_fmt="yuv444p"),
    "non-square pixels": saved(
        "anamorphic.mp4",
        _each(partial(cv2.resize, dsize=None, fx=0.75, fy=1, interpolation=cv2.INTER_AREA)),
        sample_aspect_ratio=Fraction(4, 3),
    ),
    "interlaced": saved("interlaced.mts", _interlaced, flags=_INTERLACED_DCT | _INTERLACED_MOTION),
    "grey": saved("grey.mkv", pix_fmt="gray", color_range=2),
    "10-bit HEVC": saved("deep.mp4", codec="libx265", pix_fmt="yuv420p10le"),
    "HDR, PQ": _hdr("pq.mp4", PQ),
    "HDR, HLG": _hdr("hlg.mov", HLG),
    "VP9": saved("vp9.webm", codec="libvpx-vp9"),
    "AV1": saved("av1.mkv", codec="libsvtav1"),
    "ProRes": saved("prores.mov", codec="prores", pix_fmt="yuv422p10le"),
    "MJPEG": saved("mjpeg.avi", codec="mjpeg", pix_fmt="yuvj420p"),
    "H.264 in AVI": saved("h264.avi"),
    "frames numbered without padding": _frames,
    "letterboxed": saved("letterbox.mp4", _bars(0.15, 0)),
    "pillarboxed": saved("pillarbox.mp4", _bars(0, 0.25)),
}
PANORAMIC: dict[str, Variant] = {
    "H.264, compressed more": saved("again.mp4", options={"crf": "18"}),
    "stereo, top-bottom": saved("above.mp4", _stereo(0)),
    "stereo, side by side": saved("beside.mp4", _stereo(1)),
    "cubemap": saved("cube.mp4", projected("c3x2", 3, 2)),
    "cubemap, as a strip": saved("strip.mp4", projected("c6x1", 6, 1)),
    "equi-angular cubemap": saved("eac.mp4", projected("eac", 3, 2)),
    "letterboxed": saved("letterbox.mp4", _bars(1 / 16, 0)),
}
