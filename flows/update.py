"""Bring a dataset up to date: from footage, from synthetic scenes, or from a release."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from dynacam.pipeline.building.inputs import Holdings, find_inputs
from dynacam.pipeline.building.job import Job
from dynacam.pipeline.building.plan import choose_models, link_manifest, plan_build
from dynacam.pipeline.building.staleness import stale_jobs
from dynacam.pipeline.building.synthetic import footage_manifest, plan_takes, renew_footage_manifest
from dynacam.pipeline.dataset.decision_log import editing_decisions
from dynacam.pipeline.dataset.folder import DatasetFolder
from dynacam.pipeline.dataset.footage_hints import remember_footage
from dynacam.pipeline.dataset.index import write_index
from dynacam.pipeline.dataset.lock import sweep, writing_dataset
from dynacam.pipeline.dataset.records import Record, read_records
from dynacam.pipeline.dataset.splits import settle_splits
from dynacam.pipeline.dataset.video_files import remove_video
from dynacam.pipeline.report.renewal import renew_report
from dynacam.pipeline.settings.fields import Manifest
from dynacam.pipeline.settings.manifest import read_manifest
from dynacam.pipeline.settings.synth import SynthSettings

Say = Callable[[str], None]


@dataclass(frozen=True)
class Outcome:
    """What a build, or a command like it, has left."""

    records: list[Record]
    """One for each video that was asked for."""
    redone: int
    """How many of them were not up to date."""
    others: list[str]
    """Videos from earlier builds, which stay in the dataset."""
    set_aside: list[Path]
    """Where files went that stood in a result's place, and that no build had made."""
    notes: list[str] = field(default_factory=list)

    @property
    def succeeded(self) -> bool:
        return all(record.succeeded for record in self.records)


def _run_jobs(jobs: Sequence[Job], root: Path, workers: int | None, cluster: str | None) -> None:
    from dynacam.flows.jobs import run_jobs

    run_jobs(jobs, root, workers, cluster)


def _set_aside(folder: DatasetFolder) -> set[Path]:
    return {path for path in folder.set_aside.rglob("*") if path.is_file()}


def _pruned(folder: DatasetFolder, records: list[Record], asked: Collection[str], prune: bool) -> list[Record]:
    """Remove the videos that were not asked for: with `prune` all, or else those without files. Gives the rest."""
    kept = []
    for record in records:
        if record.id in asked or (record.outputs and not prune):
            kept.append(record)
        else:
            remove_video(folder, record.id)
    return kept


def _update(
    folder: DatasetFolder,
    records: list[Record],
    asked: Collection[str],
    stale: Sequence[Job],
    description: dict[str, Any],
    prune: bool,
    run: Callable[[Sequence[Job], Path], None],
) -> Outcome:
    """Run the stale jobs, then renew what sums the dataset up.

    `records` are those from before the jobs, and `asked` holds the id of every video that was named.
    """
    set_aside = _set_aside(folder)
    try:
        if stale:
            # Written first too, so that even a killed build has recorded its models.
            write_index(folder, description, records)
            run(stale, folder.root)
            records = read_records(folder)
        records, notes = settle_splits(folder, _pruned(folder, records, asked, prune))
    except BaseException:
        records = read_records(folder)
        raise
    finally:
        if stale:
            sweep(folder)
        write_index(folder, description, records)
    renew_report(folder, records)
    named, others = [r for r in records if r.id in asked], [r.id for r in records if r.id not in asked]
    return Outcome(named, len(stale), others, sorted(_set_aside(folder) - set_aside), notes)


def build(
    manifest: Manifest | Path | str,
    out: Path | str,
    workers: int | None = None,
    prune: bool = False,
    say: Say = print,
    cluster: str | None = None,
) -> Outcome:
    """Label a manifest's footage and cut clips from it. `prune` removes videos that the manifest no longer names."""
    folder = DatasetFolder(Path(out).absolute())
    if not isinstance(manifest, Manifest):
        manifest = read_manifest(Path(manifest), Holdings(folder).has_footage_from)
    with writing_dataset(folder) as records:
        holdings = Holdings(folder, records)
        inputs = find_inputs(manifest, holdings)
        models = choose_models(manifest, folder)
        say(f"Models: {models}")
        with editing_decisions(folder) as log:
            link_manifest(log, manifest)
            plan = plan_build(manifest.settings, inputs, holdings, models, log, prune)
        for note in plan.notes:
            say(note)
        remember_footage(folder, {job.hashes["path"]: job.footage for job in plan.jobs})
        description = folder.description() | {"settings": manifest.described(), "models": models.record()}
        run = partial(_run_jobs, workers=workers, cluster=cluster)
        return _update(folder, records, {*plan.reasons, *plan.absent}, plan.stale_jobs, description, prune, run)


def synth(
    settings: SynthSettings,
    out: Path | str,
    workers: int | None = None,
    prune: bool = False,
    cluster: str | None = None,
) -> Outcome:
    """Render synthetic scenes, and cut clips with exact labels from them."""
    with writing_dataset(folder := DatasetFolder(Path(out).absolute())) as records:
        jobs, earlier_manifest = plan_takes(settings, folder, records), footage_manifest(folder, records)
        stale = stale_jobs(folder, records, jobs)
        description = folder.description() | {"synth": settings.described()}
        try:
            run = partial(_run_jobs, workers=workers, cluster=cluster)
            return _update(folder, records, {job.id for job in jobs}, stale, description, prune, run)
        finally:
            renew_footage_manifest(folder, earlier_manifest)


def regenerate(
    release: Path, footage: list[Path], out: Path | str, workers: int | None = None, cluster: str | None = None
) -> Outcome:
    """Make a release's clips from these files and folders of footage."""
    from dynacam.pipeline.release.regenerate import plan_regeneration

    with writing_dataset(folder := DatasetFolder(Path(out).absolute())) as records:
        description, jobs = plan_regeneration(release, footage, folder, records)
        remember_footage(folder, {job.video.facts["sha256"]["path"]: job.footage for job in jobs if job.footage})
        stale = stale_jobs(folder, records, jobs)
        run = partial(_run_jobs, workers=workers, cluster=cluster)
        return _update(folder, records, {job.id for job in jobs}, stale, description, False, run)
