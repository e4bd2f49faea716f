"""The demo's real footage, and a panorama made from it."""

import shutil
from pathlib import Path

import cv2
import numpy as np

from dynacam.pipeline.files import atomic
from dynacam.pipeline.geometry import rotations
from dynacam.pipeline.geometry.cameras import Equirect, Pinhole, focal_from_fov, intrinsics
from dynacam.pipeline.models.downloads import WheelFile
from dynacam.pipeline.video.decode import Video, decode, probe
from dynacam.pipeline.video.encode import encoder

SPORTS2D_CLIP = WheelFile(
    "sports2d==0.8.34", "Sports2D/Demo/demo.mp4", "d9a66417185647b112304b57093f0c180f37a768e6a14daca75ca541f3b78039"
)
R_FLAT_PANORAMA = rotations.from_angles(np.pi, 0)
"""The clip is placed behind the panorama's camera, so that the seam runs down its middle."""
PANORAMA_SIZE = (3840, 1920)


def place_on_sphere(flat: Path, fov_deg: float, panorama: Path, size: tuple[int, int] = PANORAMA_SIZE) -> None:
    """Write the panorama that a 360° camera in the same spot would have seen; beyond the clip it is a blur."""
    video, sphere = Video(flat), Equirect(size)
    flat_size = probe(video).size
    camera = Pinhole(intrinsics(focal_from_fov(fov_deg, flat_size[0]), flat_size), flat_size)
    shrink = min(sphere.px_per_rad / camera.px_per_rad, 1)
    camera = camera.resized((round(flat_size[0] * shrink), round(flat_size[1] * shrink)))
    pixels = np.stack(np.meshgrid(*map(np.arange, size)), -1).astype(np.float32)
    where = np.nan_to_num(camera.project(sphere.rays(pixels) @ R_FLAT_PANORAMA.T), nan=-9).astype(np.float32)
    rows = np.flatnonzero(((where >= 0) & (where < camera.size)).all(-1).any(1))
    band = slice(rows[0], rows[-1] + 1)

    time_s = np.array([frame.time_s for frame in decode(video)])
    with encoder(panorama, size, time_s, crf=16) as write:
        for frame in decode(video):
            if frame.index == 0:
                shades = cv2.GaussianBlur(frame.thumbnail((32, 64)).mean(1, keepdims=True), (1, 15), 0)
                canvas = cv2.resize(shades.astype(np.uint8), size, interpolation=cv2.INTER_LINEAR)
            cv2.remap(
                frame.thumbnail(camera.size), where[band], None, cv2.INTER_LINEAR, canvas[band], cv2.BORDER_TRANSPARENT
            )
            write(canvas)


def prepare(flat: Path, panorama: Path, fov_deg: float) -> None:
    if not flat.exists():
        with atomic(flat) as scratch:
            shutil.copyfile(SPORTS2D_CLIP.fetch(), scratch)
    if not panorama.exists():
        place_on_sphere(flat, fov_deg, panorama)
