"""Bring a dataset up to date."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dynacam.pipeline.building.job import Job
from dynacam.pipeline.building.plan import described, plan_jobs
from dynacam.pipeline.building.synthetic import SynthSettings, plan_takes, write_footage_manifest
from dynacam.pipeline.dataset.index import write_index, write_overview
from dynacam.pipeline.dataset.store import Record, Store
from dynacam.pipeline.decisions.decision import read_decisions
from dynacam.pipeline.settings.fields import Manifest
from dynacam.pipeline.settings.manifest import read_manifest

Say = Callable[[str], None]


@dataclass(frozen=True)
class Outcome:
    records: list[Record]
    """One for each video that was asked for."""
    redone: int
    others: list[str]
    """Videos from earlier builds, which stay in the dataset."""
    set_aside: list[Path]
    """Where files went that stood in a result's place, and that no build had made."""

    @property
    def succeeded(self) -> bool:
        return all(record.succeeded for record in self.records)


def _update(
    store: Store,
    jobs: Sequence[Job],
    description: dict[str, Any],
    workers: int | None,
    prune: bool,
    cluster: str | None,
) -> Outcome:
    names = {job.id for job in jobs}
    stale = [job for job in jobs if not store.is_done(job.id, job.key)]
    set_aside = store.set_aside()
    try:
        # Written first too, so that even a killed build has recorded its models.
        write_index(store, description)
        if stale:
            from dynacam.flows.jobs import run_jobs

            run_jobs(stale, store, workers, cluster)
        for record in store.records():
            if record.id not in names and (prune or not record.outputs):
                store.drop(record)
    finally:
        if stale:
            store.sweep()
        write_index(store, description)
    write_overview(store)
    records = store.records()
    asked, others = [r for r in records if r.id in names], [r.id for r in records if r.id not in names]
    return Outcome(asked, len(stale), others, sorted(store.set_aside() - set_aside))


def build(
    manifest: Manifest | Path | str,
    out: Path | str,
    workers: int | None = None,
    prune: bool = False,
    say: Say = print,
    cluster: str | None = None,
) -> Outcome:
    """Label a manifest's footage and cut clips from it. `prune` removes videos that the manifest no longer names."""
    manifest = manifest if isinstance(manifest, Manifest) else read_manifest(Path(manifest))
    store = Store(Path(out).absolute())
    with store.building():
        labeller, jobs = plan_jobs(manifest, store)
        say(f"Models: {labeller}")
        applied = {decision.source for job in jobs for decision in job.decisions}
        for source in sorted(
            {decision.source for decision in read_decisions(store.root / jobs[0].decisions_file)} - applied
        ):
            say(f"Review decisions on {source} are not applied: this build has no such source")
        return _update(
            store,
            jobs,
            {"settings": described(manifest.settings), "models": labeller.record()},
            workers,
            prune,
            cluster,
        )


def synth(
    settings: SynthSettings,
    out: Path | str,
    workers: int | None = None,
    prune: bool = False,
    cluster: str | None = None,
) -> Outcome:
    """Render synthetic scenes, and cut clips with exact labels from them."""
    store = Store(Path(out).absolute())
    with store.building():
        jobs = plan_takes(settings, store)
        outcome = _update(store, jobs, {**store.description(), "synth": settings.described()}, workers, prune, cluster)
        write_footage_manifest(store)
        return outcome


def regenerate(
    release: Path, footage: list[Path], out: Path | str, workers: int | None = None, cluster: str | None = None
) -> Outcome:
    """Make a release's clips from these files and folders of footage."""
    from dynacam.pipeline.release.regenerate import plan_regeneration

    store = Store(Path(out).absolute())
    with store.building():
        description, jobs = plan_regeneration(release, footage, store)
        return _update(store, jobs, description, workers, False, cluster)
