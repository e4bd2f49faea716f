"""Re-implement T3DP (Rajasegaran et al., NeurIPS 2021), which tracks by appearance, pose and 3D location."""

from collections import deque
from dataclasses import dataclass

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from dynacam.benchmark.methods import stages, t3dp_network
from dynacam.benchmark.methods.interface import Task
from dynacam.benchmark.methods.t3dp_network import Cues
from dynacam.pipeline.geometry import boxes
from dynacam.pipeline.labels import Labels, groups

WINDOW_S = 1.0
"""The transformer sees this many seconds at a time."""
GALLERY, GALLERY_STEP_S = 20, 0.1
MAX_AGE_S = 6.0
GATE = 0.75
"""A match needs an embedding distance below this. Training pushes different people 1 apart."""
CONTINUITY = 0.8
"""A box that overlaps the track's last one perfectly takes this much off the distance."""
_RECENT_S, _BRIDGED_S, _SHORTEST_S = 0.4, 1.0, 0.2


@dataclass
class _Track:
    identity: int
    gallery: deque[np.ndarray]
    box: np.ndarray
    seen_at_s: float
    stored_at_s: float = -np.inf


def embed(cues: Cues, online: bool) -> np.ndarray:
    """Return an embedding for each detection, computed one time window at a time."""
    found = np.zeros((len(cues), 0))
    for rows in groups(((cues.time_s - cues.time_s.min()) // WINDOW_S).astype(int)).values():
        values = t3dp_network.trained()(cues.rows(rows), online).numpy()
        found = found if found.size else np.zeros((len(cues), values.shape[1]))
        found[rows] = values
    return found


def associate(embedding: np.ndarray, people: Labels) -> np.ndarray:
    """Assign an identity to each row, by its least distance from each track's gallery of embeddings."""
    tracks: list[_Track] = []
    person, count = np.zeros(len(people), int), 0
    for frame, rows in groups(people.frame).items():
        now_s, box = people.time_s[frame], people["box_xyxy"][rows]
        tracks = [track for track in tracks if now_s - track.seen_at_s <= MAX_AGE_S]
        cost = np.zeros((len(tracks), len(rows)))
        for k, track in enumerate(tracks):
            overlap = boxes.iou(track.box, box) * (now_s - track.seen_at_s <= _RECENT_S)
            cost[k] = cdist(np.array(track.gallery), embedding[rows]).min(0) - CONTINUITY * overlap
        matched = {
            j: tracks[k]
            for k, j in zip(*linear_sum_assignment(np.minimum(cost, GATE)), strict=True)
            if cost[k, j] < GATE
        }
        for j, row in enumerate(rows):
            if j not in matched:
                matched[j], count = _Track(count, deque(maxlen=GALLERY), box[j], now_s), count + 1
                tracks.append(matched[j])
            track = matched[j]
            person[row], track.box, track.seen_at_s = track.identity, box[j], now_s
            if now_s - track.stored_at_s >= GALLERY_STEP_S - 1e-6:
                track.gallery.append(embedding[row])
                track.stored_at_s = now_s
    return person


def _bridged(people: Labels) -> Labels:
    """Drop very short tracks, and interpolate boxes over short gaps. This is done only offline."""
    parts = [(np.zeros(0, int), np.zeros(0, int), np.zeros((0, 4)))]
    for person, rows in groups(people.person_id).items():
        known = people.frame[rows]
        if len(rows) * people.step_s >= min(_SHORTEST_S, np.ptp(people.time_s) / 2):
            frames = np.arange(known[0], known[-1] + 1)
            gap = known[np.searchsorted(known, frames)] - known[np.searchsorted(known, frames, "right") - 1]
            frames = frames[gap * people.step_s <= _BRIDGED_S]
            parts.append(
                (frames, np.full(len(frames), person), boxes.interpolated(frames, known, people["box_xyxy"][rows]))
            )
    frame, identity, box = map(np.concatenate, zip(*parts, strict=True))
    return Labels(people.time_s, frame, identity, image_size=people.image_size, box_xyxy=box)


def detections(task: Task) -> tuple[Labels, Cues | None]:
    """Return every row that has a body, with its cues. The identities that perception gave them are not used."""
    bodies = task.shared(stages.frame_bodies)
    people = bodies.rows(np.isfinite(bodies["root_world"][:, 0]))
    rows = groups(people.frame)
    frames = (frame for frame in task.frames() if frame.index in rows)
    cues = [t3dp_network.cues_of(f.rgb, people.rows(rows[f.index]).frames(f.index, f.index + 1)) for f in frames]
    return people, Cues.joined(cues) if cues else None


def run(task: Task) -> Labels:
    task.loaded(t3dp_network.trained)
    (people, cues), online = task.shared(detections), task.settings.online
    person = people.person_id if cues is None else associate(embed(cues, online), people)
    tracked = Labels(people.time_s, people.frame, person, image_size=people.image_size, box_xyxy=people.box_xyxy)
    return tracked if online else _bridged(tracked)
