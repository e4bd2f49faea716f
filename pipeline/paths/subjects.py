"""Choose whom a clip follows, and when it starts."""

from dataclasses import dataclass

import numpy as np

from dynacam.pipeline.geometry import boxes, rotations
from dynacam.pipeline.labels import Labels, groups

_BODY_MARGIN = np.array([-0.1, -0.08, 0.1, 0.02])
"""What is added to the box of someone's keypoints to hold their body, as shares of its width and height."""
_MIN_COVERAGE = 0.6
"""A clip needs this share of the accepted frames that the best possible clip has."""
_SAME_PERSON_DISCOUNT, _OTHER_PERSON_DISCOUNT = 0.85, 0.6
"""The share of its chance that a clip loses when a chosen one covers the same frames."""
_EDGE_SHARE, _WHOLE_PREFERENCE = 0.025, 16
"""A box within this share of the picture from its edge is cut, or leaves a camera no room. A clip's chance grows
with this power of the mean of 1 and the share of its frames that have the subject clear of the edge."""
_LIVELY_M_S, _STILL_APPEAL = 0.6, 0.25
"""Someone whose joints move this fast has full appeal, and someone at rest has that share of it."""
_PREFERENCE = 4
"""A clip's chance grows with this power of its subject's mean appeal."""


@dataclass(frozen=True)
class Subject:
    """One person's position and size over time, in source pixels. In a panorama, columns run on past the seam."""

    person_id: int
    frame: np.ndarray
    centre_px: np.ndarray
    half_size_px: np.ndarray
    usable: np.ndarray
    """Which rows are accepted."""
    appeal: np.ndarray
    """How much an operator would want each row: 0 unless it is accepted, and more if large, sure and moving."""
    whole: np.ndarray
    """Which rows are clear of the picture's edge."""

    def during(self, frames: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the centre and half size, both (T, 2), held still before the person comes and after they go."""
        x, y, half_width, half_height = (
            np.interp(frames, self.frame, v) for v in (*self.centre_px.T, *self.half_size_px.T)
        )
        return np.stack([x, y], -1), np.stack([half_width, half_height], -1)

    def usable_frames(self, starts: np.ndarray, length: int) -> np.ndarray:
        """Count the accepted rows in a clip that begins at each of `starts`."""
        good = self.frame[self.usable]
        return np.searchsorted(good, starts + length) - np.searchsorted(good, starts)

    def mean_of(self, values: np.ndarray, starts: np.ndarray, length: int) -> np.ndarray:
        """Average a value of each row over a clip that begins at each of `starts`. A frame without a row has 0."""
        before, after = np.r_[0, values.cumsum()][np.searchsorted(self.frame, [starts, starts + length])]
        return np.asarray((after - before) / length)


def _is_whole(person: Labels, box_xyxy: np.ndarray) -> np.ndarray:
    size = np.array(person.size)
    is_clear = (np.minimum(box_xyxy[:, :2], size - 1 - box_xyxy[:, 2:]) > _EDGE_SHARE * size).all(1)
    return np.asarray(is_clear | (person.K is None))


def _appeal(person: Labels, box_xyxy: np.ndarray) -> np.ndarray:
    """Rate one person's rows, which are in order of frame."""
    appeal = person["accepted"] * np.sqrt(boxes.extent(box_xyxy)[:, 1])
    if person.quality is not None:
        appeal *= person.quality
    if person.root_world is not None and len(person) > 1:
        points = person.root_world[:, None] if person.joints_world is None else person.joints_world
        speed_m_s = np.linalg.norm(np.gradient(points, person.time_s[person.frame], axis=0), axis=-1).mean(1)
        appeal *= np.interp(np.nan_to_num(speed_m_s), [0, _LIVELY_M_S], [_STILL_APPEAL, 1])
    return np.asarray(np.nan_to_num(appeal))


def subjects_of(labels: Labels) -> list[Subject]:
    """List everyone who has at least one accepted row."""
    box, period_px = labels["box_xyxy"].astype(float), labels.camera.period_px
    if period_px is not None and labels.keypoints_world is not None:
        # The stored box ends at the seam; the body does not.
        points = rotations.transform(labels["T_camera_world"][labels.frame], labels.keypoints_world)
        whole = boxes.around(points, labels.camera)
        box = np.where(np.isnan(whole), box, whole + np.tile(boxes.extent(whole), 2) * _BODY_MARGIN)
    found = []
    for person, rows in groups(labels.person_id).items():
        if labels["accepted"][rows].any():
            rows = rows[np.argsort(labels.frame[rows])]
            centre = boxes.centre(boxes.unwrapped(box[rows], period_px))
            own, half = labels.rows(rows), boxes.extent(box[rows]) / 2
            found.append(
                Subject(
                    person, own.frame, centre, half, own["accepted"], _appeal(own, box[rows]), _is_whole(own, box[rows])
                )
            )
    return found


class Schedule:
    """Draws a subject and a starting frame for each clip, preferring those that earlier clips have not used."""

    def __init__(self, subjects: list[Subject], frames: int, length: int) -> None:
        self._subjects, self._length = subjects, length
        step = max(length // 10, 1)
        options = []
        for k, subject in enumerate(subjects):
            first, last = np.clip([subject.frame[0] - length // 2, subject.frame[-1] - length // 2], 0, frames - length)
            starts = np.unique(np.clip([*range(first, last + 1, step), last, subject.frame[0]], 0, frames - length))
            merits = (subject.mean_of(own, starts, length) for own in (subject.usable, subject.appeal, subject.whole))
            options.append(np.column_stack([np.full(len(starts), k), starts, *merits]))
        who, start, usable, appeal, whole = np.concatenate(options).T
        self._who, self._start = who.astype(int), start.astype(int)
        liking = ((appeal + 1e-9) / (appeal.max() + 1e-9)) ** _PREFERENCE * ((1 + whole) / 2) ** _WHOLE_PREFERENCE
        self._weight = liking * (usable >= _MIN_COVERAGE * usable.max())

    def draw(self, rng: np.random.Generator) -> tuple[Subject, int]:
        """Draw the next subject and starting frame, and make clips that overlap this one less likely."""
        k = rng.choice(len(self._weight), p=self._weight / self._weight.sum())
        overlap = np.maximum(1 - np.abs(self._start - self._start[k]) / self._length, 0)
        self._weight *= 1 - overlap * np.where(self._who == self._who[k], _SAME_PERSON_DISCOUNT, _OTHER_PERSON_DISCOUNT)
        self._weight /= self._weight.max()
        return self._subjects[self._who[k]], int(self._start[k])
