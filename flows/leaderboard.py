"""Run methods over a dataset as a Prefect flow, then rank them."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from dynacam.benchmark.evaluate import truth_files
from dynacam.benchmark.leaderboard.gather import STILL, leaderboard
from dynacam.benchmark.leaderboard.publish import MARKER
from dynacam.benchmark.leaderboard.standings import Ranking
from dynacam.benchmark.methods.catalog import method_named
from dynacam.benchmark.methods.running import MethodRun, clear_stale, dataset_jobs
from dynacam.benchmark.methods.settings import Settings
from dynacam.pipeline.dataset.lock import locked
from dynacam.pipeline.errors import InputError
from dynacam.pipeline.files import checked_name, claim_folder, write_json


@dataclass(frozen=True)
class Leaderboard:
    rankings: list[Ranking]
    misses: list[str]
    """A line for each clip that a method failed on."""


def run_leaderboard(
    dataset: Path,
    out: Path,
    methods: Sequence[str],
    settings: Settings,
    entries: Sequence[tuple[str | None, Path]] = (),
    protocol: str | None = None,
    split: str | None = None,
    workers: int | None = None,
    cluster: str | None = None,
) -> Leaderboard:
    """Run methods on a dataset and rank them, together with `entries`, which are predictions that exist already.

    Each clip is one task, so that the methods can share its stages.
    """
    claim_folder(out, MARKER)
    truth_files(dataset, protocol, split)
    if absent := [path for _, path in entries if not path.exists()]:
        raise InputError(f"{absent[0]} does not exist")
    names = {checked_name(method_named(name).name): name for name in methods if name != STILL}
    runs = [MethodRun.of(given, out.absolute() / "predictions" / name, settings) for name, given in names.items()]
    misses = []
    if runs:
        jobs = dataset_jobs(dataset.absolute(), split, settings, runs)
        with locked(out):
            if not (out / MARKER).exists():
                write_json(out / MARKER, {})
            if pending := clear_stale(jobs):
                from dynacam.flows.jobs import run_jobs

                run_jobs(pending, out.absolute(), workers, cluster)
        for name, run in zip(names, runs, strict=True):
            misses += [f"{name} failed on {clip}; see {run.log(clip)}" for clip in run.close([job.id for job in jobs])]
    everyone = [*entries, *((None, run.folder.root) for run in runs)]
    return Leaderboard(leaderboard(dataset, out, everyone, protocol, split, settings.smpl), misses)
