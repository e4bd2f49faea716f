"""Give the rows that were too doubtful to link to the people whom they fit."""

import numpy as np
from scipy.optimize import linear_sum_assignment

from dynacam.pipeline.fitting.identity.tracklet import Scene, Tracklet
from dynacam.pipeline.geometry import boxes
from dynacam.pipeline.labels import groups

_MIN_IOU = 0.4
"""A row fills a gap if its box overlaps the person's interpolated one by more than this."""
_SAME_TRACK_BONUS = 0.25
"""Is added to that overlap for a row of the track that the person has on both sides of the gap."""
_MIN_SIZE_SHARE = 0.6
"""A track is followed beyond a person's end until its box shrinks to this share of theirs, unless at the edge."""


def _track_around(person: Tracklet, frames: np.ndarray) -> np.ndarray:
    """Give the tracker's number for a person before and after each missing frame, or −1 if the two differ."""
    seen = person.scene.seen
    track, after = seen.track[person.rows], np.searchsorted(seen.frame[person.rows], frames)
    return np.where(track[after - 1] == track[after], track[after], -1)


def _filled(scene: Scene, people: list[Tracklet], spare: np.ndarray) -> list[np.ndarray]:
    """Give each person's rows, with the spare ones that lie in their gaps. Those are cleared in `spare`."""
    seen, rows = scene.seen, [list(person.rows) for person in people]
    gaps = [np.setdiff1d(np.arange(*seen.frame[person.rows[[0, -1]]]), seen.frame[person.rows]) for person in people]
    expected = np.concatenate(list(map(Tracklet.boxes_at, people, gaps, strict=True)))
    track = np.concatenate(list(map(_track_around, people, gaps, strict=True)))
    owner, by_frame = np.repeat(np.arange(len(people)), list(map(len, gaps))), groups(seen.frame)
    for frame, missing in groups(np.concatenate(gaps)).items():
        offered = by_frame.get(frame, np.zeros(0, int))
        offered = offered[spare[offered]]
        iou = boxes.iou(expected[missing, None], seen.box_xyxy[offered], scene.period_px)
        iou += _SAME_TRACK_BONUS * (track[missing, None] == seen.track[offered])
        for i, j in zip(*linear_sum_assignment(iou * (iou > _MIN_IOU), maximize=True), strict=True):
            if iou[i, j] > _MIN_IOU:
                rows[owner[missing[i]]].append(offered[j])
                spare[offered[j]] = False
    return [np.array(own)[np.argsort(seen.frame[own])] for own in rows]


def _tail(scene: Scene, row: int, step: int, spare: np.ndarray) -> list[int]:
    """Take the spare rows that follow a row in its track without a break. With a `step` of −1, those before it."""
    track, box_xyxy, tail = scene.seen.track, scene.seen.box_xyxy, []
    least_px = _MIN_SIZE_SHARE * boxes.extent(box_xyxy[row]).max()
    while 0 <= (row := row + step) < len(track) and spare[row] and track[row] == track[row - step]:
        if boxes.extent(box_xyxy[row]).max() < least_px and not scene.at_edge[row]:
            break
        tail.append(row)
        spare[row] = False
    return tail[::step]


def with_spare_rows(scene: Scene, people: list[Tracklet], usable: np.ndarray) -> tuple[list[Tracklet], np.ndarray]:
    """Add the usable rows that no one has to people's gaps and ends. Also mark the rows that are still spare."""
    spare = usable.copy()
    for person in people:
        spare[person.rows] = False
    completed = [
        Tracklet(scene, np.array([*_tail(scene, rows[0], -1, spare), *rows, *_tail(scene, rows[-1], 1, spare)]))
        for rows in (_filled(scene, people, spare) if people else [])
    ]
    return completed, spare
