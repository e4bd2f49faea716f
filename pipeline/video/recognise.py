"""Find a video's layout from a few of its frames: black bars, two eyes, a sphere or a cube."""

from contextlib import suppress
from dataclasses import replace
from typing import Literal

import cv2
import numpy as np

from dynacam.pipeline.errors import InputError
from dynacam.pipeline.settings.layout import Given, Layout
from dynacam.pipeline.video import projection
from dynacam.pipeline.video.corrections import CUBEMAP, EQUIRECTANGULAR
from dynacam.pipeline.video.decode import Video, decode, probe

_SAMPLES = (0.3, 0.6, 0.95)
"""The fractions of the way through a video at which later frames are sampled."""
_STITCH = "stitch it with the camera maker's app, and export it as equirectangular (if it is not, set its projection)"


def _pictures(video: Video) -> list[np.ndarray]:
    """Sample the first frame that is not blank, since a fade from black says nothing, and a few later ones."""
    first = next((frame for frame in decode(video) if frame.thumbnail((160, 90)).std() > 8), None)
    found = [(first or next(decode(video))).rgb]
    for share in _SAMPLES:
        # Not every file can be entered in the middle, and the survey will read all of it.
        with suppress(InputError):
            found.append(next(decode(video, start=share)).rgb)
    return [picture for picture in found if picture.shape == found[0].shape]


def _between_bars(grey: np.ndarray) -> tuple[int, int]:
    """Return the first row and the number of rows between black bars, which are equal pairs with straight edges."""
    lit = np.flatnonzero((grey > projection.BLACK).mean(1) > 0.3)
    if len(lit) < 0.2 * len(grey):
        return 0, len(grey)
    top, bottom = int(lit[0]), len(grey) - 1 - int(lit[-1])
    paired = min(top, bottom) >= max(0.01 * len(grey), 4) and abs(top - bottom) <= 0.01 * len(grey) + 2
    if not paired or np.median(grey[np.r_[:top, -bottom:0]]) > projection.BLACK / 2:
        return 0, len(grey)
    straight = all((grey[row] > projection.BLACK).mean() > 0.6 for row in (top + 2, -bottom - 3))
    top += top % 2
    return (top, (len(grey) - bottom - top) // 2 * 2) if straight else (0, len(grey))


def _crop(pictures: list[np.ndarray]) -> tuple[int, int, int, int] | None:
    """Return the left, top, width and height of what lies between black bars, or None if there are no bars."""
    grey = np.max([cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY) for picture in pictures], 0)
    left, top, width, height = cv2.boundingRect((grey > 4 * projection.BLACK).astype(np.uint8))
    rows, columns = _between_bars(grey[:, left : left + width + 1]), _between_bars(grey[top : top + height + 1].T)
    return None if (rows[1], columns[1]) == grey.shape else (columns[0], rows[0], columns[1], rows[1])


def _sphere(picture: np.ndarray, kind: str, any_shape: bool) -> str | None:
    """Return "equirectangular", a cubemap's arrangement, or None for a flat picture.

    `kind` is the projection if it is known, or "auto". With `any_shape`, a panorama need not be 2:1.
    """
    if kind in ("flat", "equirectangular"):
        return None if kind == "flat" else kind
    errors = projection.cube_seam_errors(picture)
    if kind == "cubemap" or min(errors.values()) < 1:
        return min(errors, key=errors.__getitem__)
    size = (2, 1) if any_shape else (picture.shape[1], picture.shape[0])
    return "equirectangular" if projection.looks_equirectangular(size, picture) else None


def _eye(picture: np.ndarray, kind: str, stereo: str) -> tuple[Literal["top", "left"] | None, np.ndarray]:
    """Return which half of a stereo picture to keep, and that half; or None and the whole picture.

    Unless the user says so, only a panorama is taken for stereo.
    """
    options: dict[str, tuple[Literal["top", "left"], int]] = {"top-bottom": ("top", 0), "side-by-side": ("left", 1)}
    for name, (eye, axis) in options.items():
        first, second = np.array_split(picture, 2, axis)
        if stereo == name or (
            stereo == "auto" and projection.halves_match(first, second) and _sphere(first, kind, True)
        ):
            return eye, first
    return None, picture


def recognise(video: Video, given: Given) -> tuple[Layout, str]:
    """Return the video's layout, and what decided between panorama and flat: "given", "metadata" or "content"."""
    name, tag = video.path.name, probe(video).mapping
    kind, origin = given.projection, "given"
    if kind == "auto" and tag not in (None, EQUIRECTANGULAR, CUBEMAP):
        raise InputError(
            f"{name} is tagged as a fisheye or partial panorama; export the whole sphere as equirectangular"
        )
    if kind == "auto" and tag is None:
        origin = "content"
    elif kind == "auto":
        kind, origin = "cubemap" if tag == CUBEMAP else "equirectangular", "metadata"
    pictures, layout = _pictures(replace(video, layout=Layout())), Layout()
    picture = pictures[0]
    if origin != "given" and (video.path.suffix.lower() == ".insv" or projection.looks_like_fisheyes(picture)):
        raise InputError(f"{name} is raw dual fisheye; {_STITCH}")
    # A panorama may well be black around its poles, and a cube's cross is at its corners.
    whole = tag is not None or _sphere(picture, "auto", any_shape=False)
    if given.bars == "auto" and (kind == "flat" or not whole) and (crop := _crop(pictures)):
        left, top, width, height = crop
        layout, picture = Layout(crop), picture[top : top + height, left : left + width]
    eye, picture = _eye(picture, kind, given.stereo)
    return replace(layout, eye=eye, sphere=_sphere(picture, kind, eye is not None)), origin
