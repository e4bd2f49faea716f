"""Why a video must be built again. A build, `--dry-run`, `status` and `release` all ask here."""

from collections.abc import Iterable, Sequence
from typing import Any, Protocol

from dynacam.pipeline.dataset.folder import DatasetFolder
from dynacam.pipeline.dataset.records import Record
from dynacam.pipeline.dataset.recovery import DECISIONS_UNKNOWN, current_decisions
from dynacam.pipeline.dataset.video_files import damage
from dynacam.pipeline.decisions.decision import Decision, by_video

NEW, OLDER_VERSION, DECISIONS_CHANGED = "it is new", "an older DynaCam built it", "its review decisions have changed"
_LATER_INPUTS = {"bodies": None, "cameras": None}
"""The inputs that older records lack, with the values that those were built with."""


class _Planned(Protocol):
    @property
    def id(self) -> str: ...

    @property
    def inputs(self) -> dict[str, Any]: ...


def changed_inputs(record: Record, inputs: dict[str, Any]) -> list[str]:
    """Name the inputs that differ from those that a video was built with. One that only one side has is no change."""
    built_with = _LATER_INPUTS | record.inputs
    return [name for name, value in inputs.items() if built_with.get(name, value) != value]


def decisions_changed(record: Record, decisions: Sequence[Decision]) -> bool:
    known = record.origin == "footage" and DECISIONS_UNKNOWN not in record.inputs
    return known and record.decisions != [decision.model_dump(mode="json") for decision in decisions]


def reasons_to_build(
    folder: DatasetFolder, record: Record | None, inputs: dict[str, Any], decisions: Sequence[Decision] = ()
) -> list[str]:
    """List why a video is out of date. The list is empty if it is not."""
    if record is None:
        return [NEW]
    reasons = damage(folder, record)
    if record.failure is not None and not record.outputs:
        return reasons
    if not record.inputs.keys() - {DECISIONS_UNKNOWN}:
        reasons.append(OLDER_VERSION)
    reasons += [f"{name} changed" for name in changed_inputs(record, inputs)]
    return reasons + [DECISIONS_CHANGED] * decisions_changed(record, decisions)


def stale_jobs[Job: _Planned](folder: DatasetFolder, records: list[Record], jobs: Sequence[Job]) -> list[Job]:
    """Pick the jobs whose videos are out of date, among jobs that take no review decisions."""
    held = {record.id: record for record in records}
    return [job for job in jobs if reasons_to_build(folder, held.get(job.id), job.inputs)]


def footage_by_id(records: Iterable[Record]) -> dict[str, str]:
    """Give the footage's hash for each video that can be reviewed."""
    return {r.id: r.footage_sha256 for r in records if r.origin == "footage" and r.footage_sha256}


def out_of_date(folder: DatasetFolder, records: list[Record]) -> dict[str, list[str]]:
    """Give the videos that the next build redoes even with the same settings, each with its reasons."""
    decisions = by_video(current_decisions(folder, records).decisions, footage_by_id(records))
    reasons = {r.id: damage(folder, r) + [DECISIONS_CHANGED] * decisions_changed(r, decisions[r.id]) for r in records}
    return {video: why for video, why in reasons.items() if why}
