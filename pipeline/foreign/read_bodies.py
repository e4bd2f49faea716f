"""Read a source's `bodies` file, whatever its format, and check it against the video."""

from dataclasses import fields, replace
from functools import lru_cache
from pathlib import Path

import numpy as np

from dynacam.pipeline.errors import InputError
from dynacam.pipeline.foreign.body_files import body_files
from dynacam.pipeline.foreign.fields import Fields
from dynacam.pipeline.foreign.found import Found, Reading
from dynacam.pipeline.foreign.joint_bodies import joint_bodies
from dynacam.pipeline.foreign.method_bodies import reader_for
from dynacam.pipeline.geometry import boxes
from dynacam.pipeline.geometry.cameras import Size
from dynacam.pipeline.perception.given_bodies import GivenBodies
from dynacam.pipeline.skeleton import LIMBS

_FRAME_SLACK = 2
"""Decoders disagree on a video's last frames, so a file may be longer or shorter than ours by this many."""
_SAME_SIZE, _SAME_SHAPE = 0.1, 0.02
"""As shares: how far a file's picture may be from ours and count as the same, or as the same at another scale."""
_MAX_SHARE_OUTSIDE = 0.5
"""If more boxes than this have their centre outside the image, the file was made for other footage."""


def _in_frames(found: Found, path: Path, frames: int) -> GivenBodies:
    """Join a file's tracks, and check that each row has its own place among the video's frames."""
    if found.frames is not None and abs(found.frames - frames) > _FRAME_SLACK:
        raise InputError(f"{path} has bodies for {found.frames} frames, but the video has {frames}")
    if not any(np.isfinite(track.keypoints_m[:, LIMBS]).any() for track in found.tracks):
        raise InputError(f"{path} holds no bodies")
    columns = ([getattr(track, field.name) for track in found.tracks] for field in fields(GivenBodies))
    bodies = GivenBodies(*map(np.concatenate, columns))
    bodies = bodies.rows(np.isfinite(bodies.keypoints_m[:, LIMBS]).any((1, 2)))
    first, last = bodies.frame.min(), bodies.frame.max()
    if first >= frames or last >= frames + _FRAME_SLACK:
        raise InputError(f"{path} has bodies in frames {first} to {last}, counted from 0; the video has {frames}")
    bodies = bodies.rows(np.lexsort((bodies.frame, bodies.person)))
    if (twice := (np.diff(bodies.frame) == 0) & (np.diff(bodies.person) == 0)).any():
        frame = bodies.frame[twice.argmax()]
        raise InputError(f"{path} has one person twice in frame {frame}; give each their own person_id")
    return bodies.during(0, frames)


def _in_pixels(box_xyxy: np.ndarray, own_size_px: np.ndarray | None, path: Path, size: Size) -> np.ndarray:
    """Scale boxes that were found in a smaller or larger copy of the video, and check that they lie in the picture."""
    if own_size_px is not None and np.abs((ratio := own_size_px / np.array(size)) - 1).max() > _SAME_SIZE:
        if ratio.min() <= 0 or np.ptp(ratio) > _SAME_SHAPE * ratio.max():
            theirs = "{:.0f}×{:.0f}".format(*own_size_px)
            raise InputError(f"{path} was made for a {theirs} video, but this one is {size[0]}×{size[1]}")
        box_xyxy = box_xyxy / np.tile(ratio, 2)
    known = np.isfinite(box_xyxy).all(1) & (boxes.extent(box_xyxy) > 0).all(1)
    middle = boxes.centre(box_xyxy[known])
    if known.any() and (((middle < 0) | (middle > size)).any(1).mean() > _MAX_SHARE_OUTSIDE or middle.max() <= 1):
        raise InputError(f"{path} does not place its people in the pixels of this {size[0]}×{size[1]} video")
    return np.where(known[:, None], box_xyxy, np.nan)


@lru_cache(maxsize=1)
def _read(path: Path, changed_ns: tuple[int, ...], reading: Reading, frames: int) -> GivenBodies:
    """`changed_ns` is only part of the cache's key, so that an edited file is read again."""
    data = Fields.of(reading.files[0])
    if (reader := reader_for(data)) is None and path.is_dir():
        raise InputError(f"{path} is not the output folder of a known method; name the file of bodies itself")
    found = joint_bodies(data) if reader is None else reader(data, reading)
    bodies = _in_frames(found, path, frames)
    return replace(bodies, box_xyxy=_in_pixels(bodies.box_xyxy, found.size_px, path, reading.size))


def read_bodies(path: Path, size: Size, frames: int, smpl: Path | None = None) -> GivenBodies:
    """Read the bodies for a video of this size and length. With the user's SMPL, they get their own shapes."""
    files = tuple(body_files(path))
    return _read(path, tuple(file.stat().st_mtime_ns for file in files), Reading(files, size, smpl), frames)
