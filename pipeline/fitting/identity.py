"""Mend identities offline: cut tracks wherever they may have changed person, and join the pieces again."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.signal import find_peaks

from dynacam.pipeline.fitting.evidence import overlaps
from dynacam.pipeline.geometry import boxes, rotations
from dynacam.pipeline.geometry.cameras import Camera
from dynacam.pipeline.labels import groups
from dynacam.pipeline.perception.observations import Observations
from dynacam.pipeline.skeleton import LIMBS

MAX_OVERLAP_S = 0.35
CROSSING_IOU = 0.2
DOUBLE_IOU = 0.3
TOP_SPEED_M_S = 8.0
WANDER = 0.4
"""How fast a walker strays from a straight line."""

# Costs are log odds that two pieces show different people.
JOIN_COST = 5.0
TRACKER_BONUS = 1.5
LEAP_COST = 4.0
VANISHING_COST = 6.0

COLOUR_SPREAD = np.array([12.0, 2.5, 3.0]) * np.array([3, 1, 1, 1.3, 1, 1.3])[:, None]
"""Of each part's Lab colour, from one stretch of a track to another."""
LOOKS = 2.0
"""The weight of appearance against motion."""
ALIKE = 0.65
"""How often two strangers match in one part."""
GLIMPSE_S = 0.8
"""A part seen for this long counts half."""
CONVINCING = 0.9
"""The least sum of a real person's mean detection score and mean pose confidence."""
_HEADING_S = 0.9
_MIN_SECONDS = 0.6


@dataclass(frozen=True)
class Absence:
    """How readily someone who has gone is taken to have come back."""

    gaps_s: tuple[float, ...]
    """Pieces are joined over short gaps first, so that no join leaps over a piece that lies between."""
    cost_per_s: float
    exit_cost: float


FIXED_VIEW = Absence((0.3, 1.0, 2.0, 4.0), 1.0, 5.0)
MOVING_VIEW = Absence((0.3, 1.0, 2.0, 4.0, 8.0), 0.3, 0.0)
"""Here people leave the picture without leaving the scene."""


@dataclass(frozen=True)
class _Scene:
    """Per row."""

    seen: Observations
    time_s: np.ndarray
    root_m: np.ndarray
    clear_s: np.ndarray
    """The row's duration, less where someone else is in the way."""
    at_edge: np.ndarray
    up: np.ndarray
    absence: Absence


@dataclass(frozen=True)
class _Piece:
    scene: _Scene
    rows: np.ndarray

    @cached_property
    def span_s(self) -> np.ndarray:
        return self.scene.time_s[self.rows[[0, -1]]]

    @cached_property
    def colours(self) -> tuple[np.ndarray, np.ndarray]:
        """Each part's summed colour, and the time that it is summed over."""
        weighted, weight = _colours(self.scene, self.rows)
        return weighted.sum(0), weight.sum(0)

    @cached_property
    def ends(self) -> list[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Position, velocity and the velocity's uncertainty, at the start and at the end."""
        found = []
        for end_s in self.span_s:
            rows = self.rows[np.abs(self.scene.time_s[self.rows] - end_s) < _HEADING_S]
            weight = self.scene.clear_s[rows] / 0.1 + 0.02
            design = np.column_stack([np.ones(len(rows)), self.scene.time_s[rows] - end_s])
            inverse = np.linalg.inv(design.T * weight @ design + np.diag([0, 0.02]))
            position, velocity = inverse @ (design.T * weight) @ self.scene.root_m[rows]
            found.append((position, velocity, inverse))
        return found


def _colours(scene: _Scene, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    colours = scene.seen.appearance[rows]
    weight = (
        np.isfinite(colours[..., :1]) * (scene.clear_s[rows] * scene.seen.keypoints[rows, :, 2].any(1))[:, None, None]
    )
    return np.nan_to_num(colours) * weight, weight


def _looks_cost(sum_a: np.ndarray, time_a: np.ndarray, sum_b: np.ndarray, time_b: np.ndarray) -> np.ndarray:
    """Log odds that two sets of colours are different people's. A brief sight gives little either way."""
    time_a, time_b = time_a + 1e-6, time_b + 1e-6
    same = COLOUR_SPREAD**2 * (1 + 0.3 / time_a + 0.3 / time_b)
    other = same + (4 * COLOUR_SPREAD) ** 2
    squared = np.square(sum_a / time_a - sum_b / time_b)
    near, far = (4 * np.log1p((squared / spread).sum(-1) / 5) + np.log(spread).sum(-1) / 2 for spread in (same, other))
    # Strangers often wear the same colour, so a match says little and a mismatch much.
    brief_s = np.minimum(time_a, time_b)[..., 0]
    return np.asarray(
        LOOKS * (np.log(ALIKE + (1 - ALIKE) * np.exp(near - far)) * brief_s / (brief_s + GLIMPSE_S)).sum(-1)
    )


def _motion_cost(a: _Piece, b: _Piece) -> float:
    (position_a, velocity_a, doubt_a), (position_b, velocity_b, doubt_b) = a.ends[1], b.ends[0]
    gap_s, up = b.span_s[0] - a.span_s[1], a.scene.up
    ray, distance_m = rotations.unit(position_a), np.linalg.norm(position_a)
    aside_m = np.linalg.norm(rotations.unit(position_b) - ray) * min(distance_m, np.linalg.norm(position_b))
    if aside_m > 1 + TOP_SPEED_M_S * abs(gap_s):
        return np.inf
    share = doubt_b[1, 1] / (doubt_a[1, 1] + doubt_b[1, 1])
    miss = position_b - position_a - gap_s * (share * velocity_a + (1 - share) * velocity_b)
    one_row = 0.1**2 * np.eye(3) + (0.07 * distance_m) ** 2 * np.outer(ray, ray)
    level = np.eye(3) - 0.95 * np.outer(up, up)
    spread = one_row * (1 + min(doubt_a[0, 0] + doubt_b[0, 0], 3) + gap_s**2 * share * doubt_a[1, 1] / 2)
    spread += level * WANDER**2 * (0.1 + np.abs(gap_s)) ** 2.5
    turn = velocity_b - velocity_a
    turn_spread = one_row * (doubt_a[1, 1] + doubt_b[1, 1]) + level * (0.5**2 + WANDER**2 * np.abs(gap_s))
    fit = 3 * np.log1p(miss @ np.linalg.solve(spread, miss) / 4) + 1.5 * np.log1p(
        turn @ np.linalg.solve(turn_spread, turn) / 3
    )
    # A leap or a fall follows no such model, and the size of a tumbling body says little of its distance.
    wild = one_row * 6 + np.eye(3) * (0.3 + 2 * np.abs(gap_s)) ** 2
    moved = position_b - position_a
    leap = LEAP_COST + moved @ np.linalg.solve(wild, moved) / 2
    return float(
        min(
            cost + np.log(np.linalg.det(s) / np.linalg.det(2 * one_row)) / 2
            for cost, s in ((fit, spread), (leap, wild))
        )
    )


def _join_cost(a: _Piece, b: _Piece) -> float:
    track, absence = a.scene.seen.track, a.scene.absence
    kept = TRACKER_BONUS * (track[a.rows[-1]] == track[b.rows[0]])
    gap_s = max(b.span_s[0] - a.span_s[1], 0)
    left = absence.exit_cost * (a.scene.at_edge[[a.rows[-1], b.rows[0]]].all() and gap_s > 0.5)
    return float(_motion_cost(a, b) + _looks_cost(*a.colours, *b.colours) - kept + left + absence.cost_per_s * gap_s)


def _colour_changes(scene: _Scene, rows: np.ndarray) -> np.ndarray:
    """Where the two seconds before and after look like different people."""
    sums, times = (np.concatenate([0 * part[:1], np.cumsum(part, 0)]) for part in _colours(scene, rows))
    time_s, here = scene.time_s[rows], np.arange(len(rows))
    start, stop = np.searchsorted(time_s, time_s - 2), np.searchsorted(time_s, time_s + 2)
    cost = _looks_cost(
        sums[here] - sums[start], times[here] - times[start], sums[stop] - sums[here], times[stop] - times[here]
    )
    return np.asarray(find_peaks(cost, height=0, prominence=1)[0])


def _cut(scene: _Scene, crowding: np.ndarray, own: np.ndarray) -> list[_Piece]:
    pieces = []
    for rows in groups(scene.seen.track).values():
        rows = rows[own[rows]]
        if not len(rows):
            continue
        lost = scene.seen.score[rows] == 0
        gaps = np.flatnonzero((np.diff(scene.seen.frame[rows]) > 1) | (lost[:-1] & ~lost[1:])) + 1
        crossings = find_peaks(crowding[rows], height=CROSSING_IOU, prominence=0.15)[0]
        cuts = np.unique(np.concatenate([gaps, crossings, _colour_changes(scene, rows)]))
        pieces += [_Piece(scene, part) for part in np.split(rows, cuts) if len(part)]
    return pieces


def _joined(pieces: list[_Piece], gap_s: float, limit: float, costs: dict[tuple[int, ...], float]) -> list[_Piece]:
    """Join the pairs that cost less than `limit` and have no better partner."""
    pieces = sorted(pieces, key=lambda piece: piece.span_s[0])
    starts = np.array([piece.span_s[0] for piece in pieces])
    options = []
    for i, a in enumerate(pieces):
        for j in range(*np.searchsorted(starts, a.span_s[1] + np.array([-MAX_OVERLAP_S, gap_s]))):
            b = pieces[j]
            if b.span_s[0] > a.span_s[0] and b.span_s[1] > a.span_s[1]:
                key = a.rows[0], a.rows[-1], len(a.rows), b.rows[0], b.rows[-1], len(b.rows)
                if key not in costs:
                    costs[key] = _join_cost(a, b)
                if costs[key] < limit:
                    options.append((costs[key], i, j))
    following: dict[int, int] = {}
    preceded = set()
    for _, i, j in sorted(options):
        if i not in following and j not in preceded:
            following[i] = j
            preceded.add(j)

    chains = []
    for first in sorted(set(range(len(pieces))) - preceded):
        parts, k = [pieces[first].rows], first
        while k in following:
            time_s, k = pieces[k].span_s[1], following[k]
            parts.append(pieces[k].rows[pieces[k].scene.time_s[pieces[k].rows] > time_s])
        chains.append(pieces[first] if len(parts) == 1 else _Piece(pieces[first].scene, np.concatenate(parts)))
    return chains


def _boxes_at(piece: _Piece, frames: np.ndarray, period_px: float | None) -> np.ndarray:
    known = piece.scene.seen.frame[piece.rows]
    return boxes.interpolated(frames, known, boxes.unwrapped(piece.scene.seen.box_xyxy[piece.rows], period_px))


def _without_doubles(pieces: list[_Piece], posed: np.ndarray, period_px: float | None) -> list[_Piece]:
    """Merge tracks that follow one person by turns: always in the same place, and hardly ever both with a pose."""
    done: list[_Piece] = []
    current: list[_Piece] = []
    for piece in sorted(pieces, key=lambda piece: piece.span_s[0]):
        done += [other for other in current if other.span_s[1] < piece.span_s[0]]
        current = [other for other in current if other.span_s[1] >= piece.span_s[0]]
        seen = piece.scene.seen
        for k, other in enumerate(current):
            frames = np.arange(seen.frame[piece.rows[0]], seen.frame[[piece.rows[-1], other.rows[-1]]].min() + 1)
            a, b = (_boxes_at(one, frames, period_px) for one in (piece, other))
            both = np.intersect1d(*(seen.frame[one.rows[posed[one.rows]]] for one in (piece, other)))
            together = np.mean(boxes.iou(a, b, period_px) > DOUBLE_IOU) > 0.75 and len(both) < 0.2 * len(frames)
            if together and _looks_cost(*piece.colours, *other.colours) < 1:
                rows = np.concatenate([other.rows, piece.rows])
                rows = rows[np.lexsort((-seen.score[rows], ~posed[rows], seen.frame[rows]))]
                current[k] = _Piece(piece.scene, rows[np.unique(seen.frame[rows], return_index=True)[1]])
                break
        else:
            current.append(piece)
    return done + current


def _as_track(seen: Observations, rows: np.ndarray, number: int, period_px: float | None) -> Observations:
    """With an empty row for each frame that no piece covers."""
    known = seen.rows(rows)
    frame = np.arange(known.frame[0], known.frame[-1] + 1)
    nearest = np.searchsorted(known.frame, frame)
    track, hole = known.rows(nearest), known.frame[nearest] != frame
    track.score[hole], track.keypoints[hole], track.cue_m[hole], track.appearance[hole] = (
        0,
        [np.nan, np.nan, 0],
        np.nan,
        np.nan,
    )
    box = boxes.interpolated(frame, known.frame, boxes.unwrapped(known.box_xyxy, period_px))
    return replace(track, frame=frame, track=np.full(len(frame), number), box_xyxy=box)


def mend_identities(
    seen: Observations,
    time_s: np.ndarray,
    root_m: np.ndarray,
    up: np.ndarray,
    camera: Camera,
    absence: Absence = FIXED_VIEW,
) -> Observations:
    """`root_m` is each row's rough place in the world. People are numbered in order of appearance."""
    period_px, posed = camera.period_px, seen.posed
    crowding, covered = overlaps(seen, period_px)
    duration_s = np.gradient(time_s)[seen.frame]
    margin = np.concatenate([seen.box_xyxy[:, :2], np.array(camera.size) - seen.box_xyxy[:, 2:]], 1).min(1)
    at_edge = (margin < 0.01 * max(camera.size)) & (period_px is None)
    scene = _Scene(seen, time_s[seen.frame], root_m, duration_s * np.exp(-crowding / 0.2), at_edge, up, absence)

    pieces, costs = _cut(scene, crowding, posed | ((seen.score > 0) & ~covered)), dict[tuple[int, ...], float]()
    for limit in np.linspace(JOIN_COST - 8, JOIN_COST, 5):
        for gap_s in absence.gaps_s:
            pieces = _joined(pieces, gap_s, limit, costs)
        pieces = _without_doubles(pieces, posed, period_px)

    def is_person(rows: np.ndarray) -> bool:
        """Something that never shows a pose must at least convince the detector."""
        lasts = duration_s[rows].sum() > min(_MIN_SECONDS, 0.4 * np.ptp(time_s))
        score = seen.score[rows].sum() / (np.ptp(seen.frame[rows]) + 1)
        pose = np.nan_to_num(seen.keypoints[rows][:, LIMBS, 2]).mean()
        return bool(lasts and (score > 0.75 or (score > 0.2 and pose > 0.2 and score + pose > CONVINCING)))

    # People do not vanish in plain sight, so those who are left may be joined on weaker evidence.
    pieces = [piece for piece in pieces if is_person(piece.rows)]
    clear = [piece for piece in pieces if posed[piece.rows].mean() > 0.5]
    vague = [piece for piece in pieces if posed[piece.rows].mean() <= 0.5]
    pieces = _joined(clear, absence.gaps_s[1], JOIN_COST + VANISHING_COST, costs) + vague
    people = sorted((piece.rows for piece in pieces), key=lambda rows: (seen.frame[rows[0]], rows[0]))
    tracks = [seen.rows(np.zeros(0, int)), *(_as_track(seen, rows, k, period_px) for k, rows in enumerate(people))]
    return Observations.joined(tracks)
