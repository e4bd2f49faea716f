"""Apply decisions to a source's labels. A decision that does not clearly fit them changes nothing."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from dynacam.pipeline.decisions.decision import Decision, Person
from dynacam.pipeline.geometry import boxes
from dynacam.pipeline.labels import Labels
from dynacam.pipeline.paths.path import CameraPath

REJECTED, TRIMMED, DROPPED = "rejected_in_review", "trimmed_in_review", "dropped_in_review"
REASONS = REJECTED, TRIMMED, DROPPED
_SIGHTINGS = 7
"""The number of frames by which a decision describes a person."""
_SAME_IOU, _LEAD_IOU = 0.6, 0.15
"""A box is the same person's from the first overlap on, if it leads every other box by the second."""


class UnappliedDecision(Exception):
    """A decision does not fit the labels. The message says why."""


@dataclass(frozen=True)
class Reviewed:
    """A source's labels after some decisions, with what those say of its clips."""

    labels: Labels
    verdicts: dict[str, Decision] = field(default_factory=dict)
    """The latest decision to accept or reject each clip."""
    trimmed: tuple[tuple[int, int], ...] = ()
    unapplied: tuple[str, ...] = ()

    def shortened(self, path: CameraPath) -> CameraPath:
        """Cut a path to its longest stretch without a trimmed frame. If it has none, it stays, all rejected."""
        frames = self.labels["source_frame"][path.start : path.stop]
        kept = np.ones(len(frames), bool)
        for first, last in self.trimmed:
            kept &= (frames < first) | (frames > last)
        starts, stops = np.flatnonzero(np.diff(np.r_[0, kept, 0])).reshape(-1, 2).T
        if kept.all() or (stops - starts).max(initial=0) < 2:
            return path
        best = (stops - starts).argmax()
        return replace(path.at_frames(np.arange(starts[best], stops[best])), start=path.start + int(starts[best]))

    def verdict(self, clip: str, source_frames: np.ndarray) -> str | None:
        """Give a clip's verdict. It holds only while the clip shows no frame beyond those that were looked at."""
        found = self.verdicts.get(clip)
        return (
            found.do if found and found.frames[0] <= source_frames[0] <= source_frames[-1] <= found.frames[1] else None
        )


def _clear_match(labels: Labels, frame: int, box: Sequence[float]) -> int | None:
    rows = np.flatnonzero(labels["source_frame"][labels.frame] == frame)
    overlap = np.r_[boxes.iou(np.array(box), labels["box_xyxy"][rows]), 0, 0]
    second, best = np.sort(overlap)[-2:]
    return int(labels.person_id[rows[overlap.argmax()]]) if best >= _SAME_IOU and best - second >= _LEAD_IOU else None


def described(labels: Labels, person: int) -> Person:
    """Describe a person by their boxes in a few frames, passing over those in which someone else is in the way."""
    rows = np.flatnonzero(labels.person_id == person)
    rows = rows[np.argsort(labels.frame[rows])]
    found = {}
    for number, part in enumerate(np.array_split(rows, min(_SIGHTINGS, max(len(rows), 1)))):
        for row in part[::-1] if number >= _SIGHTINGS / 2 else part:
            frame, box = (
                int(labels["source_frame"][labels.frame[row]]),
                labels["box_xyxy"][row].astype(float).round(1).tolist(),
            )
            if _clear_match(labels, frame, box) == person:
                found[frame] = (frame, box[0], box[1], box[2], box[3])
                break
    if not found:
        raise UnappliedDecision(f"person {person} cannot be told from the others in any frame")
    return list(found.values())


def _identity(labels: Labels, person: Person) -> int:
    found = {_clear_match(labels, frame, box) for frame, *box in person}
    if len(found) > 1 or (identity := found.pop()) is None:
        raise UnappliedDecision("no one track is now where that person was")
    return identity


def _rejecting(labels: Labels, rows: np.ndarray, reason: str) -> Labels:
    return labels.with_arrays(accepted=labels.usable & ~rows, rejection=np.where(rows, reason, labels["rejection"]))


def _merged(labels: Labels, kept: int, other: int) -> Labels:
    """Join two identities. Where both are in one frame they must be one person found twice; the better row stays."""
    if kept == other:
        return labels
    person = np.where(labels.person_id == other, kept, labels.person_id)
    rows = np.flatnonzero(person == kept)
    rows = rows[np.lexsort((-labels["quality"][rows] - labels.usable[rows], labels.frame[rows]))]
    twice = np.diff(labels.frame[rows]) == 0
    better, worse = rows[:-1][twice], rows[1:][twice]
    if (boxes.intersection(labels["box_xyxy"][better], labels["box_xyxy"][worse]) == 0).any():
        raise UnappliedDecision("those two are seen at the same time in different places")
    labels = labels.with_arrays(person_id=person).rows(~np.isin(np.arange(len(labels)), worse))
    return labels.rows(np.lexsort((labels.person_id, labels.frame)))


def step(state: Reviewed, decision: Decision, footage_sha256: str) -> Reviewed:
    """Apply one decision, or raise UnappliedDecision."""
    labels, (first, last) = state.labels, decision.frames
    if not decision.footage or not footage_sha256.startswith(decision.footage):
        raise UnappliedDecision("it was made on other footage")
    if first > last or not np.isin(decision.frames, labels["source_frame"]).all():
        raise UnappliedDecision("its frames are no longer in this shot")
    people, frame = [_identity(labels, person) for person in decision.people], labels["source_frame"][labels.frame]
    during, theirs = (frame >= first) & (frame <= last), np.isin(labels.person_id, people)
    if decision.do == "merge":
        return replace(state, labels=_merged(labels, *people))
    if decision.do == "split":
        if not (theirs & (frame < first)).any() or not (later := theirs & (frame >= first)).any():
            raise UnappliedDecision("that person is not seen both before and after that frame")
        return replace(
            state, labels=labels.with_arrays(person_id=np.where(later, labels.person_id.max() + 1, labels.person_id))
        )
    if decision.do == "drop":
        return replace(state, labels=_rejecting(labels, theirs & during, DROPPED))
    if decision.do == "trim":
        return replace(state, labels=_rejecting(labels, during, TRIMMED), trimmed=(*state.trimmed, decision.frames))
    return replace(
        state,
        labels=_rejecting(labels, theirs & during, REJECTED),
        verdicts=state.verdicts | {str(decision.clip): decision},
    )


def review(labels: Labels, decisions: Sequence[Decision], footage_sha256: str) -> Reviewed:
    """Apply decisions in order, and list those that do not fit. A clip's latest verdict replaces its earlier ones."""
    state, latest = Reviewed(labels), {d.clip: d for d in decisions if d.do in ("accept", "reject")}
    for decision in decisions:
        if decision.do not in ("accept", "reject") or latest[decision.clip] is decision:
            try:
                state = step(state, decision, footage_sha256)
            except UnappliedDecision as error:
                state = replace(state, unapplied=(*state.unapplied, f"{decision}: {error}"))
    return state


def with_rejections(clip: Labels, by_geometry: Labels) -> Labels:
    """Reject, in a clip that was labelled on its own, what the review rejected in its source."""
    for reason in REASONS:
        gone = by_geometry.rows(by_geometry["rejection"] == reason)
        span = clip.person_id.max(initial=0) + by_geometry.person_id.max(initial=0) + 1
        rows = np.isin(clip.frame * span + clip.person_id, gone.frame * span + gone.person_id)
        clip = _rejecting(clip, np.isin(clip.frame, gone.frame) if reason == TRIMMED else rows, reason)
    return clip
