"""Regenerate the table of all methods in docs/methods.md, TRACE included. It takes under half an hour on two cores."""

from itertools import starmap
from pathlib import Path

import numpy as np
import study_data
from measuring import arguments, print_machine, print_table

from dynacam.benchmark.evaluate import score_cases
from dynacam.benchmark.inputs import Case, label_files, paired_files, read_case
from dynacam.benchmark.leaderboard.standings import Ranking
from dynacam.benchmark.methods.catalog import BUNDLED
from dynacam.benchmark.methods.interface import Settings
from dynacam.benchmark.methods.still import standing_still
from dynacam.benchmark.results import shown
from dynacam.flows.leaderboard import run_leaderboard

SEED = 41
"""No method was tuned on the scenes of this seed."""
EVERYONE = [method.name for method in BUNDLED]
TRACKERS = ["bytetrack", "bev-bytetrack", "t3dp-reimpl", "trace", "dynacam"]


def board(dataset: Path, methods: list[str], online: bool = False) -> list[Ranking]:
    out = dataset.with_name(f"{dataset.name}-board" + "-online" * online)
    done = run_leaderboard(dataset, out, methods, Settings(models="portable", online=online))
    print(*done.misses, sep="\n", end="")
    return done.rankings


def table(columns: dict[str, Ranking], names: list[str], metrics: list[str]) -> None:
    found = [{entry.method: entry.scores for entry in ranking.entries} for ranking in columns.values()]
    rows = [[name, *(" / ".join(shown(m, own[name][m]) for m in metrics) for own in found)] for name in names]
    print_table([" / ".join(metrics), *columns], rows)


def by_act(dataset: Path, method: str, act: str) -> list[str]:
    """Give the Traj of the people who do one thing, beside the Traj of their standing still."""
    every = []
    predictions = dataset.with_name(f"{dataset.name}-board") / "predictions" / method
    for case in starmap(read_case, paired_files(label_files(dataset, True), predictions)):
        doing = np.array(case.truth.meta["acts"])[case.truth.person_id] == act
        every.append(Case(case.id, case.truth.with_arrays(accepted=case.truth.usable & doing), case.predicted))
    still = [Case(case.id, case.truth, standing_still(case.truth)) for case in every]
    return [shown("traj_m", score_cases(own).scores["traj_m"]) for own in (every, still)]


def main() -> None:
    args = arguments(__doc__, ["paths", "interruptions"], "out/study")
    print_machine()
    synthetic = study_data.synthetic_test(args.data, args.work, SEED)
    if "paths" in args.only:
        sets = {"Synthetic": synthetic, "PETS": study_data.pets_test(args.data, args.work)}
        columns = {f"{name}, {r.kind}": r for name, dataset in sets.items() for r in board(dataset, EVERYONE)}
        with_paths = [name for name in EVERYONE if name not in ("bytetrack", "t3dp-reimpl")]
        for metrics in (["traj_m"], ["capped_traj_m", "coverage"], ["pa_mpjpe_mm"], ["camera_rotation_deg"]):
            table(columns, with_paths, metrics)
        table(columns, TRACKERS, ["mota", "idf1", "id_switches"])
        speeds = [{entry.method: entry.frames_per_s for entry in ranking.entries} for ranking in columns.values()]
        print_table(
            ["Frames/s", *columns],
            [[name, *(f"{own[name]:.0f}" for own in speeds)] for name in EVERYONE if name != "still"],
        )
        rows = [
            [name, act, *by_act(synthetic, name, act)]
            for name in ("glamr-reimpl", "dynacam")
            for act in ("walk", "glide")
        ]
        print_table(["Method", "Act", "Traj", "Standing still"], rows)
    if "interruptions" in args.only:
        dataset = study_data.interrupted(synthetic, args.work)
        table({ranking.kind: ranking for ranking in board(dataset, TRACKERS)}, TRACKERS, ["id_switches", "idf1"])
        online = {f"{ranking.kind}, online": ranking for ranking in board(dataset, ["t3dp-reimpl"], online=True)}
        table(online, ["t3dp-reimpl"], ["id_switches", "idf1"])


if __name__ == "__main__":
    main()
