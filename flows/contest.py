"""Run methods over a dataset as a Prefect flow, then rank them."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from dynacam.benchmark.evaluate import truth_files
from dynacam.benchmark.leaderboard.gather import STILL, leaderboard
from dynacam.benchmark.leaderboard.publish import MARKER
from dynacam.benchmark.leaderboard.standings import Ranking
from dynacam.benchmark.methods.catalog import method_named
from dynacam.benchmark.methods.interface import Settings
from dynacam.benchmark.methods.running import Entrant, dataset_jobs
from dynacam.pipeline.dataset.store import Store
from dynacam.pipeline.errors import InputError
from dynacam.pipeline.files import checked_name, claim_folder, write_json


@dataclass(frozen=True)
class Contest:
    rankings: list[Ranking]
    misses: list[str]
    """A line for each clip that a method failed on."""


def contest(
    dataset: Path,
    out: Path,
    methods: Sequence[str],
    settings: Settings,
    entries: Sequence[tuple[str | None, Path]] = (),
    protocol: str | None = None,
    split: str | None = None,
    workers: int | None = None,
    cluster: str | None = None,
) -> Contest:
    """`entries` are predictions that exist already. Each clip is one task, so that methods can share its stages."""
    claim_folder(out, MARKER)
    truth_files(dataset, protocol, split)
    if absent := [path for _, path in entries if not path.exists()]:
        raise InputError(f"{absent[0]} does not exist")
    names = {checked_name(method_named(name).name): name for name in methods if name != STILL}
    entrants = [Entrant.of(given, out.absolute() / "predictions" / name, settings) for name, given in names.items()]
    misses = []
    if entrants:
        jobs, store = dataset_jobs(dataset.absolute(), split, settings, entrants), Store(out.absolute())
        with store.building():
            if not (out / MARKER).exists():
                write_json(out / MARKER, {})
            if pending := [job for job in jobs if job.pending()]:
                from dynacam.flows.jobs import run_jobs

                run_jobs(pending, store, workers, cluster)
        for name, entrant in zip(names, entrants, strict=True):
            misses += [
                f"{name} failed on {clip}; see {entrant.log(clip)}" for clip in entrant.close([job.id for job in jobs])
            ]
    everyone = [*entries, *((None, entrant.folder.root) for entrant in entrants)]
    return Contest(leaderboard(dataset, out, everyone, protocol, split, settings.smpl), misses)
