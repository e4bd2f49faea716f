"""Designed camera paths on their source, before anything is labelled."""

from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from dynacam.pipeline.building.inputs import Holdings, find_inputs
from dynacam.pipeline.building.naming import name_videos
from dynacam.pipeline.cameras.lens import given_camera
from dynacam.pipeline.dataset.folder import DatasetFolder
from dynacam.pipeline.errors import InputError
from dynacam.pipeline.geometry import boxes
from dynacam.pipeline.geometry.cameras import Camera
from dynacam.pipeline.geometry.warp import Warp
from dynacam.pipeline.paths.keyframes import designed_path, frames_of
from dynacam.pipeline.paths.path import CameraPath
from dynacam.pipeline.paths.planner import default_size
from dynacam.pipeline.settings.fields import Manifest
from dynacam.pipeline.video.decode import Reader, Video
from dynacam.pipeline.video.encode import encoder
from dynacam.pipeline.video.survey import survey

_HEIGHT_PX = 360


def _scaled(size: tuple[int, int], height: int) -> tuple[int, int]:
    return 2 * max(round(size[0] * height / size[1] / 2), 1), height


def _film(video: Video, camera: Camera, path: CameraPath, time_s: np.ndarray, file: Path) -> None:
    """Write a video of the source with the view's outline, and beside it the view."""
    small, large = (camera.resized(_scaled(camera.size, height)) for height in (_HEIGHT_PX, 2 * _HEIGHT_PX))
    views = path.camera.resized(_scaled(path.camera.size, _HEIGHT_PX))
    edge = boxes.outline(np.array([0, 0, *views.size]) - 0.5, 120)
    with encoder(file, (small.size[0] + views.size[0], _HEIGHT_PX), time_s[path.start : path.stop], crf=23) as write:
        for k, frame in enumerate(Reader(video, 0).frames(path.start, path.stop)):
            image, view = frame.thumbnail(large.size), views.at(k)
            whole = cv2.resize(image, small.size, interpolation=cv2.INTER_AREA)
            for x, y in small.project(view.rays(edge) @ path.R_view_source[k]).round().astype(int).tolist():
                cv2.circle(whole, (x, y), 1, (255, 220, 0), -1)
            write(np.hstack([whole, Warp(large, view, path.R_view_source[k])(image)]))


def preview(manifest: Manifest, out: Path) -> Iterator[Path]:
    """Film each designed path, and yield its file.

    A flat source without a given lens is shown with the usual one; the build may find another.
    """
    named = name_videos(find_inputs(manifest, Holdings(DatasetFolder(out.absolute()))).found, [])
    sources = {name: each.found.source for name, each in named.items() if each.found.source.paths}
    if not sources:
        raise InputError("the manifest designs no paths; planned ones follow people, so they need labels first")
    for name, source in sources.items():
        found = survey(Video(source.path, source.fps), source.given, 0)
        video = Video(source.path, source.fps, found.layout)
        camera = given_camera(found.size, found.panoramic, source.hints_under(found.layout))[0]
        for number, design in enumerate(source.paths):
            try:
                if len(frames_of(design, found.time_s)) < 2:
                    raise InputError(f"it covers under two frames; the video ends at {found.time_s[-1]:.2f} s")
                path = designed_path(design, camera, found.time_s, source.size or manifest.size or default_size(camera))
            except InputError as error:
                raise InputError(f"{name}, paths[{number}]: {error}") from error
            _film(video, camera, path, found.time_s, file := out / f"{name}-d{number:03d}.mp4")
            yield file
