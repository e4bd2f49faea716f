"""Plan a view that turns, as an operator would: it keeps its subject whole, and sweeps the room that this leaves.

Directions are yaw and pitch in the source camera's axes, in radians. Pairs of sizes are half widths and half heights.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.ndimage import minimum_filter1d

from dynacam.pipeline.geometry import boxes, rotations
from dynacam.pipeline.geometry.cameras import Camera, Pinhole, Size
from dynacam.pipeline.paths.moves import ease, smooth, sway, zoom_closeness
from dynacam.pipeline.paths.path import CameraPath, turning_path
from dynacam.pipeline.paths.style import Style
from dynacam.pipeline.paths.tremor import tremor_rad
from dynacam.pipeline.settings.fields import Move

_PANORAMA_FOV_DEG = (45.0, 100.0)
"""The range of a view of a panorama, along its longer side."""
_FLAT_SHARE, _FLAT_MOST = (0.42, 0.68), 0.985
"""A view of a flat source has a share of its size in this range. For a large subject it may grow to the last."""
_ROOM, _SAFE_AREA = (1.5, 2.4), 0.94
"""The range of a view's size relative to its subject's, and the share of the view that the subject stays within."""
_FLAT_SPEED_DEG_S, _PANORAMA_SPEED_DEG_S, _SPEED_SPREAD = 8.5, 21.0, 0.3
"""The usual speed that a move aims for, and the standard deviation of its logarithm."""
_FOLLOWING_SHARE, _MAX_SWEEP_HZ = 0.35, 0.48
"""Following a fast subject leaves this share of that speed to the sweep. It goes to and fro no more often than this."""
_LAG_S = (-0.15, 0.15)
_TREMOR_SPREAD, _SHAKE_FACTOR, _STEADIER_BELOW_DEG = 0.35, 3.0, 45
"""Hands differ, and `shake` has more of the slow tremor. A view that is narrower than the last is held steadier."""
_WHIP_S, _WHIP_PAUSE_S = 0.3, (0.9, 1.6)
_LOST_S, _LOSING_S = 0.5, 0.85
"""A lost subject stays out of view for the first time. The turn away and the turn back each take the second."""
_TRIES = ((1.0, 1.0), (0.7, 1.0), (0.7, 1.15), (0.4, 1.15), (0.4, 1.4), (0.1, 1.4), (0.0, 3.0))
"""Factors on the move's reach and on the view's size, which are tried in turn until the subject is whole."""
_MIN_WHOLE_SHARE, _MIN_FOUND_SHARE = 0.93, 0.25
"""The subject is whole in the first share of the frames, or in the second if the move loses them."""
_PULL_STEP, _ZOOM_STEP = 0.04, 1.01


@dataclass(frozen=True)
class Scene:
    """What an operator has before the camera, over T frames."""

    source: Camera
    time_s: np.ndarray
    size: Size
    subject_rays: np.ndarray
    """(T, 8, 3): the corners and sides of the subject's box, as `boxes.outline` orders them."""
    is_clear: np.ndarray
    """(T,): whether the subject is clear of the source's edge. Elsewhere no view can be asked to show them whole."""

    @property
    def fps(self) -> float:
        return float(1 / np.median(np.diff(self.time_s)))

    @property
    def subject(self) -> tuple[np.ndarray, np.ndarray]:
        """The subject's direction and angular size, both (T, 2)."""
        top, right, bottom, left = np.unstack(self.subject_rays[:, 1::2], axis=1)
        yaw, pitch = rotations.yaw_pitch(top + bottom)
        chords = np.linalg.norm([right - left, top - bottom], axis=-1).T
        return np.column_stack([np.unwrap(yaw), pitch]), np.arcsin(np.minimum(chords / 2, 0.95))

    def shown(self, path: CameraPath) -> tuple[np.ndarray, np.ndarray]:
        """Say for each frame whether the subject is wholly in view, and whether wholly out of it."""
        box = boxes.around(self.subject_rays @ path.R_view_source.mT, path.camera)
        whole = (box[:, :2] >= -0.5).all(1) & (box[:, 2:] <= np.array(self.size) - 0.5).all(1)
        return whole, ~(boxes.area(boxes.clipped(box, self.size)) > 0)


def _source_tangents(source: Pinhole) -> tuple[np.ndarray, np.ndarray]:
    """Give the least and the greatest x / z and −y / z (2,) that a flat source shows along its whole edges, always."""
    rays = source.rays(boxes.outline(np.array([0, 0, *source.size]) - 0.5, 2)[None, 1::2])
    top, right, bottom, left = np.unstack(rays[..., :2] / rays[..., 2:] * [1, -1], axis=-2)
    return np.array([left[:, 0].max(), bottom[:, 1].max()]), np.array([right[:, 0].min(), top[:, 1].min()])


def _tan_half_height(scene: Scene, room: float, growth: float) -> float:
    """Choose the view's size."""
    aspect = scene.size[0] / scene.size[1]
    needed = np.percentile((np.tan(scene.subject[1]) / [aspect, 1]).max(1), 94) / _SAFE_AREA
    if not isinstance(scene.source, Pinhole):
        least, most = np.tan(np.radians(_PANORAMA_FOV_DEG) / 2) / max(aspect, 1)
        return float(min(np.clip(needed * room, least, most) * growth, most * 1.2))
    low, high = _source_tangents(scene.source)
    whole = ((high - low) / 2 / [aspect, 1]).min()
    usual = np.clip(needed * room, *np.multiply(_FLAT_SHARE, whole))
    return float(min(max(usual, needed) * growth, _FLAT_MOST * whole))


def _limits(source: Camera, tan_view: np.ndarray, yaw: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
    """Give the least and the greatest direction (T, 2) inside the source. A `yaw` leaves less room for pitch."""
    if not isinstance(source, Pinhole):
        return np.full(tan_view.shape, [-np.inf, -1.4]), np.full(tan_view.shape, [np.inf, 1.4])
    keystone = np.ones_like(tan_view)
    if yaw is not None:
        keystone[:, 1] = np.cos(yaw) - np.abs(np.sin(yaw)) * tan_view[:, 0]
    low, high = (np.arctan(edge * keystone) for edge in _source_tangents(source))
    middle, reach = (low + high) / 2, np.maximum((high - low) / 2 - 1.03 * np.arctan(tan_view), 0)
    return middle - reach, middle + reach


def _sweep(move: Move, time_s: np.ndarray, hz: float, rng: np.random.Generator) -> np.ndarray:
    """Give the view's place (T,), from −1 to 1 of the room that it has."""
    time_s, side = time_s - time_s[0], rng.choice([-1, 1])
    if move == "whip":
        starts_s = np.cumsum(rng.uniform(*_WHIP_PAUSE_S, int(time_s[-1] / _WHIP_PAUSE_S[0]) + 1))
        starts_s -= max(starts_s[0] - time_s[-1] / 2, 0)
        done = np.interp(time_s, np.add.outer(starts_s, [0, _WHIP_S]).ravel(), np.arange(1, 2 * len(starts_s) + 1) // 2)
        return np.asarray(side * np.cos(np.pi * done))
    if move in ("pan", "pan_past", "drift", "return"):
        # These go from one side to the other, and make at least one whole pass.
        return np.asarray(side * np.cos(2 * np.pi * max(hz, (1 if move == "return" else 0.5) / time_s[-1]) * time_s))
    phase = hz * time_s + rng.random() + 0.15 * sway(time_s, rng)[:, 0]
    return np.asarray(np.sin(2 * np.pi * phase))


def _kept_between(wanted: np.ndarray, low: np.ndarray, high: np.ndarray, fps: float) -> np.ndarray:
    """Alternate between enforcing limits and smoothing, a little less each time."""
    for sigma_s in np.linspace(0.3, 0.12, 8):
        wanted = smooth(np.clip(wanted, low, high), max(sigma_s * fps, 0.8))
    return wanted


def _aim(
    scene: Scene, move: Move, tan_view: np.ndarray, reach: float, style: Style, rng: np.random.Generator
) -> np.ndarray:
    """Give the view's direction (T, 2), without tremor."""
    (centre, half), time_s, aim = scene.subject, scene.time_s, np.zeros_like(tan_view)
    is_flat, lag_s = isinstance(scene.source, Pinhole), rng.uniform(*_LAG_S)
    slack = np.maximum(np.arctan(_SAFE_AREA * tan_view) - half, 0)
    slack[:, 0] /= np.maximum(np.cos(centre[:, 1]), 0.2)
    speed = np.radians(_FLAT_SPEED_DEG_S if is_flat else _PANORAMA_SPEED_DEG_S) * style.vigour
    speed *= rng.lognormal(0, _SPEED_SPREAD)
    for axis in (0, 1):
        low, high = (limit[:, axis] for limit in _limits(scene.source, tan_view, aim[:, 0] if axis else None))
        near, far = (np.clip(centre[:, axis] + sign * slack[:, axis], low, high) for sign in (-1, 1))
        middle = _kept_between(np.interp(time_s - lag_s, time_s, (near + far) / 2), near, far, scene.fps)
        room = smooth(np.clip(np.minimum(far - middle, middle - near), 0, None), 0.4 * scene.fps)
        if axis:
            offset = 0.7 * min(style.vigour, 1.3) * sway(time_s, rng)[:, 0]
        else:
            left = max(speed - np.abs(np.diff(middle)).mean() * scene.fps, _FOLLOWING_SHARE * speed)
            hz = min(left / (4 * reach * room.mean() + 1e-6), _MAX_SWEEP_HZ * np.sqrt(style.vigour))
            offset = _sweep(move, time_s, hz, rng) * (min(style.vigour, 1) if move == "whip" else 1)
        aim[:, axis] = middle + reach * room * offset
    return aim


def _losing(scene: Scene, aim: np.ndarray, tan_view: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Turn away from the subject in the middle of the clip, to the side that has more room, and then back."""
    (centre, half), time_s = scene.subject, scene.time_s
    low, high = (limit[:, 0] for limit in _limits(scene.source, tan_view))
    # A view that looks up or down spans more yaw at two of its corners.
    cos, sin = np.cos(centre[:, 1]), np.abs(np.sin(centre[:, 1]))
    apart = np.arctan2(tan_view[:, 0], cos - tan_view[:, 1] * sin) + 1.5 * half[:, 0] / np.maximum(cos, 0.2)
    away_s = np.abs(time_s - np.quantile(time_s, rng.uniform(0.45, 0.55)))
    share = ease((_LOST_S / 2 + _LOSING_S - away_s) / _LOSING_S)
    side = -np.sign(centre[away_s.argmin(), 0]) if isinstance(scene.source, Pinhole) else rng.choice([-1, 1])
    away = smooth(np.clip(centre[:, 0] + (side or 1) * apart, low, high), 0.2 * scene.fps)
    return np.column_stack([aim[:, 0] + share * (away - aim[:, 0]), aim[:, 1]])


def _inside(path: CameraPath, scene: Scene) -> CameraPath:
    """Bring a view inside a flat source: turn it smoothly to the middle where it must, or else narrow all of it."""
    source = scene.source
    if not isinstance(source, Pinhole):
        return path
    R_middle = rotations.from_angles(*np.arctan(_source_tangents(source)).mean(0))
    turn = rotations.log(path.R_view_source @ R_middle.T)

    def pulled(share: np.ndarray) -> CameraPath:
        return replace(path, R_view_source=rotations.exp(share[:, None] * turn) @ R_middle)

    share, sigma_frames = np.ones(len(turn)), 0.2 * scene.fps
    while (outside := ~pulled(share).stays_inside(source) & (share > 0)).any():
        share[outside] = np.maximum(share[outside] - _PULL_STEP, 0)
    path = pulled(smooth(minimum_filter1d(share, 2 * int(2 * sigma_frames) + 1, mode="nearest"), sigma_frames))
    while not path.stays_inside(source).all():
        path = path.zoomed(np.full(len(turn), _ZOOM_STEP))
    return path


def _filmed(scene: Scene, move: Move, style: Style, reach: float, growth: float, seed: int) -> CameraPath:
    rng, time_s, size = np.random.default_rng(seed), scene.time_s, scene.size
    room = rng.uniform(*_ROOM)
    tan_height = np.full(len(time_s), _tan_half_height(scene, _ROOM[0] if move == "lose" else room, growth))
    if move == "zoom":
        closest = (closeness := zoom_closeness(time_s, rng)).min()
        widest = _tan_half_height(scene, room, growth / closest)
        tightest = max(widest * closest, _tan_half_height(scene, 1, growth))
        tan_height = np.interp(closeness, [closest, 1], [tightest, widest])
    tan_view = np.outer(tan_height, [size[0] / size[1], 1])
    focal_px = size[1] / 2 / tan_view[:, 1]
    if move == "replay":
        assert style.recording is not None
        R_view_mean = rotations.exp(max(reach, 0.1) * rotations.log(style.recording.stretch(time_s, rng)))
        low, high = _limits(scene.source, tan_view)
        yaw, pitch = np.clip(scene.subject[0], low, high).mean(0)
        camera, R_mean = turning_path(yaw, pitch, 0.0, focal_px, size)
        return _inside(CameraPath(0, camera, R_view_mean @ R_mean, "rotating", move), scene)

    aim, roll = _aim(scene, move, tan_view, reach, style, rng), 0.03 * sway(time_s, rng)[:, 0]
    if move == "lose":
        aim = _losing(scene, aim, tan_view, rng)
    elif move == "roll":
        roll = rng.uniform(0.08, 0.2) * _sweep("pan", time_s, 0, rng)
    hand = style.vigour * rng.lognormal(0, _TREMOR_SPREAD)
    hand *= min(np.degrees(2 * np.arctan(tan_view.max())) / _STEADIER_BELOW_DEG, 1)
    tremor = hand * tremor_rad(time_s, rng, _SHAKE_FACTOR if move == "shake" else 1)
    yaw, pitch, roll = (np.column_stack([aim, reach * min(style.vigour, 1.5) * roll]) + tremor).T
    return _inside(CameraPath(0, *turning_path(yaw, pitch, roll, focal_px, size), "rotating", move), scene)


def turning_view(scene: Scene, move: Move, style: Style, rng: np.random.Generator) -> CameraPath:
    """Plan a move with the greatest reach that keeps the subject whole, or as nearly so as any does.

    `lose` is recorded as `track` if the source leaves no room to lose the subject.
    """
    seed, best, best_share = int(rng.integers(2**63)), None, -1.0
    if move == "lose":
        path = _filmed(scene, move, style, 0.5, 1.0, seed)
        whole, hidden = scene.shown(path)
        if hidden.sum() > _LOST_S / 2 * scene.fps and whole.mean() > _MIN_FOUND_SHARE:
            return path
        move = "track"
    for reach, growth in _TRIES:
        path = _filmed(scene, move, style, reach, growth, seed)
        whole, hidden = scene.shown(path)
        # A replay stays true to its recording while the subject is in view at all.
        share = ((~hidden if move == "replay" else whole) | ~scene.is_clear).mean()
        if share > best_share + (1 - _MIN_WHOLE_SHARE) / 2:
            best, best_share = path, share
        if best_share >= _MIN_WHOLE_SHARE:
            break
    assert best is not None
    return best
