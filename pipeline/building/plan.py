"""From a manifest to jobs. Nothing heavy is imported here, so a build with nothing to do ends at once."""

from dataclasses import dataclass
from pathlib import Path

from dynacam.pipeline.building.inputs import Holdings, Inputs
from dynacam.pipeline.building.naming import name_videos
from dynacam.pipeline.building.staleness import decisions_changed, footage_by_id, reasons_to_build
from dynacam.pipeline.building.video_job import FILE_FIELDS, VideoJob
from dynacam.pipeline.dataset.cache import hash_of
from dynacam.pipeline.dataset.decision_log import DecisionLog
from dynacam.pipeline.dataset.folder import DatasetFolder
from dynacam.pipeline.dataset.records import Record
from dynacam.pipeline.decisions.decision import Decision, by_video
from dynacam.pipeline.files import OPEN_BODY_FILE, content_key, sha256_of
from dynacam.pipeline.foreign.body_files import body_files
from dynacam.pipeline.foreign.camera_files import camera_files
from dynacam.pipeline.labelling.models import Models
from dynacam.pipeline.models.catalog import choose
from dynacam.pipeline.settings.fields import Manifest, Settings


@dataclass(frozen=True)
class Plan:
    """What a build is going to do."""

    jobs: list[VideoJob]
    """One for each video that is at hand, up to date or not."""
    reasons: dict[str, list[str]]
    """Why each job must run, by its id. The list is empty for one that need not."""
    absent: list[str]
    """The ids of the videos that the manifest names, but whose footage is not at hand."""
    notes: list[str]

    @property
    def stale_jobs(self) -> list[VideoJob]:
        return [job for job in self.jobs if self.reasons[job.id]]


def choose_models(settings: Settings, folder: DatasetFolder) -> Models:
    """Choose and fetch the models. Where the settings leave it open, a dataset keeps those that it has used."""
    recorded = folder.description().get("models", {})
    body = {"name": "open", "sha256": sha256_of(OPEN_BODY_FILE)}
    if settings.smpl is not None:
        body = {"name": "smpl", "sha256": hash_of(folder, settings.smpl)}
        if body != recorded.get("body"):
            from dynacam.pipeline.body.model import load_body

            load_body(settings.smpl)
    return Models(
        choose("detector", settings.models, settings.detector, recorded.get("detector", {})),
        choose("pose", settings.models, settings.pose, recorded.get("pose", {})),
        body,
        settings.smpl,
    )


def link_manifest(log: DecisionLog, manifest: Manifest) -> None:
    """Bring a manifest's own decisions into the dataset's."""
    if manifest.review is not None and manifest.file is not None:
        log.link(manifest.file, manifest.review)
    elif manifest.review is not None:
        log.take_over(manifest.review)


def _unapplied(decisions: dict[str | None, list[Decision]], others: list[Record]) -> list[str]:
    """Say which decisions this build has no job for."""
    sources = dict.fromkeys(decision.source for decision in decisions[None])
    notes = [f"Review decisions on {name} are not applied: the dataset does not have that footage" for name in sources]
    waiting = [record.id for record in others if decisions_changed(record, decisions[record.id])]
    return notes + [f"New review decisions on {name} are not applied: this build lacks its footage" for name in waiting]


def _content_hash(folder: DatasetFolder, field: str, path: Path) -> str:
    """Hash what one of a source's fields names. It may be several files, whose names then matter too."""
    files = {"bodies": body_files, "cameras": camera_files}.get(field, lambda one: [one])(path)
    hashes = {file.name: hash_of(folder, file) for file in files}
    return hashes[files[0].name] if len(files) == 1 else content_key(hashes)


def plan_build(
    settings: Settings, inputs: Inputs, holdings: Holdings, models: Models, log: DecisionLog, prune: bool = False
) -> Plan:
    """Make a job for each of a manifest's videos, and find which are out of date. Nothing is written."""
    folder, records = holdings.folder, {record.id: record for record in holdings.records}
    named = name_videos(inputs.found, holdings.staying(inputs, prune))
    replaced = {each.replaces for each in named.values()}
    others = [record for record in records.values() if record.id not in named and record.id not in replaced]
    decisions = by_video(log.decisions, footage_by_id(others) | {name: n.found.sha256 for name, n in named.items()})

    jobs, reasons, notes = [], {}, [*inputs.notes, *log.notes]
    for name, each in named.items():
        source = each.found.source
        hashes = {
            field: _content_hash(folder, field, path) for field in FILE_FIELDS if (path := getattr(source, field))
        }
        jobs.append(
            job := VideoJob(name, folder, source, settings, models, hashes, tuple(decisions[name]), each.replaces)
        )
        record = records.get(name)
        own = record if record and record.footage_sha256 in (None, each.found.sha256) else None
        reasons[name] = reasons_to_build(folder, own, job.inputs, job.decisions)
        if each.replaces:
            reasons[name] = [f"its id changed from {each.replaces}"]
            notes.append(f"{name} takes the place of {each.replaces}, which is the same footage")
    return Plan(jobs, reasons, [record.id for record in inputs.absent], notes + _unapplied(decisions, others))
