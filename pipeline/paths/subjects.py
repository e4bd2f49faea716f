"""Choose whom a clip follows, and when it starts."""

from dataclasses import dataclass

import numpy as np

from dynacam.pipeline.geometry import boxes, rotations
from dynacam.pipeline.labels import Labels, groups

_BODY_MARGIN = np.array([-0.1, -0.08, 0.1, 0.02])
"""What is added to the box of someone's keypoints to hold their body, as shares of its width and height."""
_MIN_COVERAGE = 0.6
"""A clip needs this share of the accepted frames that the best possible clip has."""
_SAME_PERSON_DISCOUNT, _OTHER_PERSON_DISCOUNT = 0.95, 0.7
"""The share of its chance that a clip loses when a chosen one covers the same frames."""


@dataclass(frozen=True)
class Subject:
    """One person's position and size over time, in source pixels. In a panorama, columns run on past the seam."""

    person_id: int
    frame: np.ndarray
    centre_px: np.ndarray
    half_size_px: np.ndarray
    usable: np.ndarray
    """Which rows are accepted."""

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
            found.append(
                Subject(person, labels.frame[rows], centre, boxes.extent(box[rows]) / 2, labels["accepted"][rows])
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
            options.append(np.column_stack([np.full(len(starts), k), starts, subject.usable_frames(starts, length)]))
        self._who, self._start, usable = np.concatenate(options).T
        self._weight = (usable / usable.max()) ** 8 * (usable >= _MIN_COVERAGE * usable.max())

    def draw(self, rng: np.random.Generator) -> tuple[Subject, int]:
        """Draw the next subject and starting frame, and make clips that overlap this one less likely."""
        k = rng.choice(len(self._weight), p=self._weight / self._weight.sum())
        overlap = np.maximum(1 - np.abs(self._start - self._start[k]) / self._length, 0)
        self._weight *= 1 - overlap * np.where(self._who == self._who[k], _SAME_PERSON_DISCOUNT, _OTHER_PERSON_DISCOUNT)
        self._weight /= self._weight.max()
        return self._subjects[self._who[k]], int(self._start[k])
