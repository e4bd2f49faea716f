"""Plan camera paths that are smooth, keep their subject in view and never leave the source."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import count

import numpy as np
from scipy.ndimage import maximum_filter1d

from dynacam.pipeline.errors import InputError
from dynacam.pipeline.geometry import boxes, rotations
from dynacam.pipeline.geometry.cameras import Camera, Equirect, Pinhole, Size, nearest_turn
from dynacam.pipeline.labels import Labels
from dynacam.pipeline.paths.moves import ease, intend, smooth
from dynacam.pipeline.paths.path import CameraPath, window_path
from dynacam.pipeline.paths.style import Style
from dynacam.pipeline.paths.subjects import Schedule, Subject, subjects_of
from dynacam.pipeline.paths.turning import Scene, turning_view
from dynacam.pipeline.paths.window import ROOM, sliding_window
from dynacam.pipeline.settings.fields import FLAT_MOVES, PANORAMA_MOVES, WINDOW_MOVES, Move

_HANDOVER_DEG = 75.0
"""A handover goes only to someone who stays within this angle of the first subject."""
_LEVEL_DEG = 4.0
"""A panorama that is tilted by more than this is levelled. A smaller tilt may be an error of the fit."""
_MOSTLY = 0.5
"""A subject who is clear of the edge less often is kept as whole as the source has them."""
_ZOOM_STEP = 1.02


def _scaled(size: Size, scale: float) -> Size:
    """Scale a size, or less if it would then be over 1280 px long. Both sides become even."""
    scale = min(scale, 1280 / max(size))
    return max(2 * round(size[0] * scale / 2), 32), max(2 * round(size[1] * scale / 2), 32)


def default_size(source: Camera) -> Size:
    """Choose a clip's size: three quarters of a flat source's, or 16:9 for a panorama, and at most 1280 px long."""
    if isinstance(source, Equirect):
        width = np.clip(source.size[0] / 3, 320, 1280)
        return 2 * round(width / 2), 2 * round(width * 9 / 32)
    return _scaled(source.size, 0.75)


def _tightened(path: CameraPath, source: Camera, sigma_frames: float) -> CameraPath:
    """Zoom in smoothly, wherever and as far as a corner of the view would leave the source."""
    factor = np.ones(len(path.R_view_source))
    while (outside := ~path.zoomed(factor).stays_inside(source)).any():
        factor[outside] *= _ZOOM_STEP
    reach = int(4 * sigma_frames + 1)
    return path.zoomed(smooth(maximum_filter1d(factor, 2 * reach + 1, mode="nearest"), sigma_frames))


def _partner(subject: Subject, everyone: list[Subject], frames: np.ndarray, source: Camera) -> Subject | None:
    """Find the nearest other person who is present for the clip's second half, to hand over to."""

    def apart_deg(other: Subject) -> float:
        a, b = (source.rays(who.during(frames)[0][:, None]) for who in (subject, other))
        return float(np.degrees(np.arccos(np.clip((a * b).sum(-1), -1, 1))).max())

    half = len(frames) // 2
    present = [s for s in everyone if s is not subject and s.usable_frames(frames[-half], half) > 0.8 * half]
    return min((other for other in present if apart_deg(other) < _HANDOVER_DEG), key=apart_deg, default=None)


def _plan(
    move: Move,
    subject: Subject,
    everyone: list[Subject],
    frames: np.ndarray,
    labels: Labels,
    size: Size,
    style: Style,
    rng: np.random.Generator,
) -> CameraPath:
    """Plan one move around a subject. A handover that finds nobody to go to follows the subject instead."""
    source, time_s, subjects = labels.camera.at(frames), labels.time_s[frames], [subject.person_id]
    centre, half = subject.during(frames)
    partner = _partner(subject, everyone, frames, source) if move == "handover" else None
    if partner is not None:
        other, other_half = partner.during(frames)
        other[:, 0] = nearest_turn(other[:, 0], centre[:, 0], source.period_px)
        share = ease(np.linspace(-0.3, 1.3, len(frames)))[:, None]
        half = np.maximum(half, other_half) + np.abs(other - centre) * np.minimum(share, 1 - share) * 0.7
        centre = centre + share * (other - centre)
        subjects.append(partner.person_id)
    elif move == "handover":
        move = "track"

    if isinstance(source, Pinhole) and move in WINDOW_MOVES and labels.camera_motion == "fixed":
        view = sliding_window(
            centre, half, intend(move, time_s, style.vigour, rng), time_s, source, size, rng.uniform(*ROOM)
        )
        path = _tightened(CameraPath(0, *view, "translating", move), source, 0.3 / labels.step_s)
    else:
        outline = boxes.outline(np.hstack([centre - half, centre + half]), 2)
        is_clear = np.interp(frames, subject.frame, subject.whole) > 0.5
        is_clear |= is_clear.mean() < _MOSTLY
        path = turning_view(Scene(source, time_s, size, source.rays(outline), is_clear), move, style, rng)
    return replace(path, start=int(frames[0]), subjects=tuple(subjects))


def _levelling(labels: Labels) -> np.ndarray | None:
    """Return R_level_source (T, 3, 3) for a panorama that moves or whose horizon is clearly tilted, or else None."""
    if labels.K is not None:
        return None
    R, upright, moves = labels["T_camera_world"][:, :3, :3], np.array([0.0, -1, 0]), labels.camera_motion != "fixed"
    up = R[0] @ ground["up"] if (ground := labels.meta.get("ground")) else upright
    tilt = np.arccos(np.clip(up @ upright, -1, 1))
    if not (is_tilted := tilt > np.radians(_LEVEL_DEG)) and not moves:
        return None
    R_level_first = rotations.exp(tilt * rotations.unit(np.cross(up, upright))) if is_tilted else np.eye(3)
    return np.asarray(R_level_first @ R[0] @ R.mT if moves else np.broadcast_to(R_level_first, R.shape))


def _turned(labels: Labels, R_new_old: np.ndarray) -> Labels:
    """Rotate each frame's camera and boxes, as if a panorama had been filmed that way."""
    rays = labels.camera.rays(boxes.outline(labels["box_xyxy"], 2)[:, 1::2]) @ R_new_old[labels.frame].mT
    T_camera_world = rotations.rigid(R_new_old) @ labels["T_camera_world"]
    return labels.with_arrays(T_camera_world=T_camera_world, box_xyxy=boxes.around(rays, labels.camera))


def own_view(labels: Labels, size: Size | None = None) -> CameraPath:
    """Give the path that shows a whole flat shot as it was filmed, or as much of it as fits a clip of this size."""
    source, frames = labels.camera, len(labels.time_s)
    assert isinstance(source, Pinhole)
    size = size or _scaled(source.size, 1.0)
    centre_px, height_px = (np.array(source.size) - 1) / 2, min(source.size[1], source.size[0] * size[1] / size[0])
    view = window_path(source, np.tile(centre_px, (frames, 1)), np.full(frames, height_px), size)
    return _tightened(CameraPath(0, *view, "travelling", "source"), source, frames)


def plan_paths(
    labels: Labels,
    length: int,
    seed: Sequence[int],
    size: Size | None = None,
    moves: Sequence[Move] | None = None,
    style: Style = Style(),  # noqa: B008
) -> Iterator[CameraPath]:
    """Yield paths of `length` frames without end, taking the moves in turn.

    A path depends only on the labels, the seed and its place in the order.
    """
    if (R_level_source := _levelling(labels)) is not None:
        labels = _turned(labels, R_level_source)
    source, everyone = labels.camera.at(0), subjects_of(labels)
    if "replay" in (moves or ()) and style.recording is None:
        raise InputError("the move replay needs a recorded camera; give one as `replay` or --replay")
    length = min(length, len(labels.time_s))
    schedule = Schedule(everyone, len(labels.time_s), length)
    if moves is None:
        # Sources start at different moves, so that a dataset of one clip each still has them all.
        cycle = FLAT_MOVES if isinstance(source, Pinhole) else PANORAMA_MOVES
        first = np.random.default_rng(seed).integers(len(cycle))
        moves = cycle[first:] + cycle[:first]
    for k in count():
        rng = np.random.default_rng([*seed, k + 1])
        subject, start = schedule.draw(rng)
        frames = np.arange(start, start + length)
        path = _plan(moves[k % len(moves)], subject, everyone, frames, labels, size or default_size(source), style, rng)
        if R_level_source is not None:
            path = replace(path, R_view_source=path.R_view_source @ R_level_source[frames])
        yield path.over(labels.camera_motion)
