"""One Prefect flow from manifests to datasets, a trained model and its scores."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from dynacam.flows.environment import configure_prefect

configure_prefect()

from prefect import flow, task  # noqa: E402
from prefect.cache_policies import NO_CACHE  # noqa: E402

from dynacam.benchmark.methods.settings import Settings  # noqa: E402
from dynacam.flows import leaderboard, training, update  # noqa: E402
from dynacam.flows.server import prefect_server  # noqa: E402
from dynacam.pipeline.dataset.reader import open_dataset  # noqa: E402
from dynacam.pipeline.settings.manifest import SUFFIXES  # noqa: E402
from dynacam.trace_model.run_settings import Training  # noqa: E402
from dynacam.trace_model.trainer import claim_run  # noqa: E402


def experiment(
    job: Training, out: Path, val: Path | None = None, say: Callable[[str], None] = print, cluster: str | None = None
) -> bool:
    """Build the job's manifests in `out/data`, train, and score the held-out clips in `out/scores`.

    Each step keeps what is done, so the same call goes on after a kill. Gives whether every video was built.
    """
    built = {
        path: out / "data" / f"{k}-{path.stem}"
        for k, path in enumerate(job.datasets)
        if path.suffix.lower() in SUFFIXES
    }
    job = replace(job, datasets=tuple(built.get(path, path) for path in job.datasets))

    @task(cache_policy=NO_CACHE, persist_result=False)
    def train() -> None:
        training.train(job, out, val, say)

    @flow(name="dynacam-experiment", persist_result=False)
    def from_manifest_to_scores() -> bool:
        outcomes = [update.build(manifest, folder, say=say, cluster=cluster) for manifest, folder in built.items()]
        train()
        for dataset in job.datasets:
            index = open_dataset(dataset).index
            held = set(index["split"][(index["status"] == "ok") & index["clip"].notna()]) - {job.split}
            if job.split is None or (split := next((name for name in ("test", "val") if name in held), None)) is None:
                say(f"{dataset} has no held-out clips to score")
                continue
            settings = Settings(checkpoint=out, smpl=job.smpl)
            leaderboard.run_leaderboard(
                dataset, out / "scores" / dataset.name, ["trace"], settings, split=split, cluster=cluster
            )
            say(f"Scores on the {split} split: {out / 'scores' / dataset.name / 'index.html'}")
        return all(outcome.succeeded for outcome in outcomes)

    claim_run(out)
    with prefect_server():
        return bool(from_manifest_to_scores())
