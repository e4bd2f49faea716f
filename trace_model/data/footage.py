"""Read video frames in random order.

A codec must decode from the last keyframe, so each stretch of video is decoded once and cached as JPEGs.
"""

import os
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from safetensors import safe_open
from safetensors.numpy import save_file

from dynacam.pipeline.files import atomic, content_key
from dynacam.pipeline.geometry.cameras import Size
from dynacam.pipeline.models.downloads import cache_dir
from dynacam.pipeline.settings.layout import Layout
from dynacam.pipeline.video.decode import Reader, Video

_FRAMES_PER_FILE = 256
_QUALITY = 90


@dataclass(frozen=True)
class Footage:
    """This is a stretch of `count` frames of a video, beginning at frame `start`."""

    video: Path
    start: int
    count: int
    size: Size
    """Frames are cached at this size."""
    layout: Layout = Layout()

    def _file(self, frame: int) -> Path:
        stat = self.video.stat()
        key = content_key(
            str(self.video), stat.st_size, stat.st_mtime_ns, self.start, self.count, self.size, self.layout.record()
        )
        folder = Path(os.environ.get("DYNACAM_FRAME_CACHE") or cache_dir() / "frames")
        return folder / f"{key}-{frame // _FRAMES_PER_FILE}.safetensors"

    def prepare(self) -> None:
        """Decode and cache the frames that are not cached yet."""
        reader = Reader(Video(self.video, layout=self.layout))
        for first in range(0, self.count, _FRAMES_PER_FILE):
            if not (file := self._file(first)).exists():
                frames = reader.frames(self.start + first, self.start + min(first + _FRAMES_PER_FILE, self.count))
                options = [cv2.IMWRITE_JPEG_QUALITY, _QUALITY]
                pictures = {
                    str(k): cv2.imencode(".jpg", frame.thumbnail(self.size)[..., ::-1], options)[1]
                    for k, frame in enumerate(frames, first)
                }
                with atomic(file) as scratch:
                    save_file(pictures, scratch)

    def read(self, frame: int) -> np.ndarray:
        """Return one frame as RGB. `frame` counts from `start`."""
        if not (file := self._file(frame)).exists():
            self.prepare()
        with safe_open(file, "numpy") as pictures:
            return np.asarray(cv2.imdecode(pictures.get_tensor(str(frame)), cv2.IMREAD_COLOR_RGB))
