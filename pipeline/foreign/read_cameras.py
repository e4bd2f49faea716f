"""Read a source's `cameras`: a COLMAP model, or a trajectory in TUM text."""

import re
from pathlib import Path

import numpy as np

from dynacam.pipeline.cameras.given import GivenCameras
from dynacam.pipeline.colmap import pycolmap
from dynacam.pipeline.errors import InputError
from dynacam.pipeline.foreign.camera_files import camera_files, is_colmap
from dynacam.pipeline.geometry import rotations
from dynacam.pipeline.geometry.cameras import Pinhole, Size
from dynacam.pipeline.tum import poses_of, read_tum

_PINHOLE_MODELS = ("SIMPLE_PINHOLE", "PINHOLE", "SIMPLE_RADIAL", "RADIAL", "OPENCV")
"""After the focal lengths and the principal point, these have the first of OpenCV's k1, k2, p1 and p2."""
_SAME_SHAPE, _SLACK_S = 0.02, 0.2
"""A model's pictures may differ from the video's shape by this share. A trajectory may end this much after it."""


def _tum(path: Path, time_s: np.ndarray) -> GivenCameras:
    """Its first column is in seconds, on any clock whose first row is the first frame. Or it counts frames."""
    table, end_s = read_tum(path), time_s[-1] - time_s[0] + _SLACK_S
    stamps = table[:, 0]
    if stamps[-1] > end_s and not (stamps % 1).any() and 0 <= stamps[0] <= stamps[-1] <= len(time_s):
        known_s = time_s[stamps.astype(int) - (stamps[-1] == len(time_s) and stamps[0] > 0)]
    elif stamps[-1] - stamps[0] <= end_s:
        known_s = time_s[0] + stamps - (stamps[0] if stamps[-1] > end_s else 0)
    else:
        raise InputError(f"{path} runs on past the video's end; its first column must be seconds or frame numbers")
    return GivenCameras(known_s, poses_of(table), lens=None, may_be_metric=True)


def _frames(names: list[str], path: Path, frames: int) -> np.ndarray:
    """Find each picture's frame from the last number in its name, which counts from 0 if any is 0, and else from 1."""
    found = [re.findall(r"\d{1,18}", Path(name).stem) for name in names]
    numbers = np.array([int(each[-1]) for each in found if each])
    if len(np.unique(numbers)) < len(names):
        raise InputError(f"{path}: its pictures' names must end in their frame numbers, as in 0001.jpg")
    frame = numbers.argsort().argsort() if len(names) == frames else numbers - min(numbers.min(), 1)
    if frame.max() >= frames:
        raise InputError(f"{path} has a picture numbered {numbers.max()}, but the video has {frames} frames")
    return np.asarray(frame)


def _lens(camera: pycolmap.Camera, path: Path, size: Size) -> Pinhole | None:
    if abs(camera.width / camera.height * size[1] / size[0] - 1) > _SAME_SHAPE:
        raise InputError(f"{path} was made for {camera.width}×{camera.height} pictures, not {size[0]}×{size[1]}")
    if camera.model.name == "EQUIRECTANGULAR":
        return None
    if camera.model.name not in _PINHOLE_MODELS:
        raise InputError(f"{path} has a {camera.model.name} lens; it must be one of {', '.join(_PINHOLE_MODELS)}")
    K, extra = camera.calibration_matrix(), camera.params[camera.extra_params_idxs()]
    K[:2, 2] -= 0.5  # COLMAP's pixel centres lie on halves.
    distortion = np.pad(extra, (0, 5 - len(extra))) if extra.any() else None
    return Pinhole(K, (camera.width, camera.height), distortion).resized(size)


def _colmap(folder: Path, size: Size, time_s: np.ndarray) -> GivenCameras:
    try:
        model = pycolmap.Reconstruction(folder)
    except (ValueError, IndexError, RuntimeError, MemoryError) as error:
        raise InputError(f"{folder} cannot be read as a COLMAP model: {error}") from error
    if not (images := [image for image in model.images.values() if image.has_pose]):
        raise InputError(f"{folder} holds no poses")
    frame = _frames([image.name for image in images], folder, len(time_s))
    images = [images[k] for k in frame.argsort()]
    T = np.array([image.cam_from_world().inverse().matrix() for image in images])
    lens = _lens(images[0].camera, folder, size)
    return GivenCameras(time_s[np.sort(frame)], rotations.rigid(T[..., :3], T[..., 3]), lens, may_be_metric=False)


def read_cameras(path: Path, size: Size, time_s: np.ndarray) -> GivenCameras:
    """Read the cameras of a video with this size and these frame times."""
    file = camera_files(path)[0]
    return _colmap(file.parent, size, time_s) if is_colmap(file) else _tum(file, time_s)
