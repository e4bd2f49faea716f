"""Score 500 clips and 48,000 frames with every metric, beside evo and TrackEval on the same data."""

import contextlib
import io
import json
import subprocess
import sys
import tempfile
import time
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
import trackeval
from evo.core import metrics, sync
from evo.tools import file_interface
from measuring import print_machine, print_table

from dynacam.benchmark.exporters import text
from dynacam.benchmark.exporters.item import Item, Options
from dynacam.pipeline import Labels, load_body
from dynacam.pipeline.clips.labels import clip_labels
from dynacam.pipeline.paths.planner import plan_paths
from dynacam.pipeline.reprojection import with_skeletons
from dynacam.pipeline.synth.staging import Material, compose

SCENES, CLIPS_EACH, FRAMES = 25, 20, 96


def write_data(work: Path) -> list[str]:
    """Write each clip as labels, as MOT text and as TUM text. Predictions are the truth with noise."""
    rng, body = np.random.default_rng(0), load_body()
    names: list[str] = []
    for number in range(SCENES):
        scene = compose("street", number, np.arange(FRAMES) / 30, Material(), body, rng)
        source = scene.truth(body, np.ones((FRAMES, len(scene.actors))))
        # evo cannot align a path that is exactly still or straight.
        source = source.with_arrays(root_world=rng.normal(source["root_world"], 0.005))
        for path in islice(plan_paths(source, FRAMES, [number]), CLIPS_EACH):
            truth = clip_labels(source, path, body)
            truth = truth.rows(truth.usable & (np.bincount(truth.person_id, truth.usable)[truth.person_id] > 10))
            noise = {"root_world": 0.1, "pose": 0.1, "betas": 0.3}
            found = with_skeletons(
                truth.with_arrays(**{key: rng.normal(truth[key], s) for key, s in noise.items()}), body
            )
            shift = rng.uniform(-0.36, 0.36, (len(truth), 1)) * (truth["box_xyxy"][:, 2:3] - truth["box_xyxy"][:, :1])
            found = found.with_arrays(
                box_xyxy=(truth["box_xyxy"] + shift * [1, 0, 1, 0]).clip(0, np.tile(truth.size, 2) - 1)
            )
            names.append(name := f"clip{len(names):03d}")
            plain = found.with_arrays(**dict.fromkeys(("joints_world", "keypoints_world", "keypoints_2d", "betas")))
            plain.save(work / "plain" / name / "labels.npz")
            for side, labels in (("truth", truth), ("found", found)):
                labels.save(work / side / name / "labels.npz")
                item = Item(name, Labels.load(work / side / name / "labels.npz"), None, "test", side == "truth")
                list(text.write_mot([item], work / "mot" / side, Options()))
                list(text.write_tum([item], work / "tum" / side, Options()))
    return names


def with_evo(work: Path) -> dict[str, float]:
    found: dict[str, list[float]] = {"ate_m": [], "ape": []}
    for file in sorted((work / "tum" / "truth").glob("*/person_*.txt")):
        paths = file, work / "tum" / "found" / file.parent.name / file.name
        reference, estimate = sync.associate_trajectories(*map(file_interface.read_tum_trajectory_file, paths))
        estimate.align(reference, correct_scale=True)
        for values, relation in zip(found.values(), ("translation_part", "full_transformation"), strict=True):
            error = metrics.APE(metrics.PoseRelation[relation])
            error.process_data((reference, estimate))
            values.append(error.get_statistic(metrics.StatisticsType.rmse))
    return {name: float(np.mean(values)) for name, values in found.items()}


def with_trackeval(work: Path, names: list[str]) -> dict[str, float]:
    folders = {"GT_FOLDER": str(work / "mot" / "truth"), "TRACKERS_FOLDER": str(work / "mot"), "TRACKER_SUB_FOLDER": ""}
    choice = {"SKIP_SPLIT_FOL": True, "SEQ_INFO": dict.fromkeys(names, FRAMES), "TRACKERS_TO_EVAL": ["found"]}
    quiet = dict.fromkeys(("PRINT_RESULTS", "OUTPUT_SUMMARY", "OUTPUT_DETAILED", "PLOT_CURVES", "TIME_PROGRESS"), False)
    with contextlib.redirect_stdout(io.StringIO()):
        wanted = [trackeval.metrics.HOTA(), trackeval.metrics.CLEAR(), trackeval.metrics.Identity()]
        result = trackeval.Evaluator(quiet).evaluate([trackeval.datasets.MotChallenge2DBox(folders | choice)], wanted)[
            0
        ]
    whole = result["MotChallenge2DBox"]["found"]["COMBINED_SEQ"]["pedestrian"]
    return {"mota": whole["CLEAR"]["MOTA"], "idf1": whole["Identity"]["IDF1"], "hota": whole["HOTA"]["HOTA"].mean()}


def with_ours(work: Path, predictions: str) -> dict[str, float]:
    command: list[Path | str] = [Path(sys.executable).with_name("dynacam"), "eval", work / "truth", work / predictions]
    return dict(json.loads(subprocess.run([*command, "--json"], capture_output=True, check=True).stdout))


def main() -> None:
    print_machine()
    with tempfile.TemporaryDirectory() as folder:
        names, results, marks = write_data(work := Path(folder)), [], [time.perf_counter()]
        for score in (partial(with_ours, work, "found"), partial(with_ours, work, "plain"), partial(with_evo, work)):
            results.append(score())
            marks.append(time.perf_counter())
        theirs = results[2] | with_trackeval(work, names)
        every_s, plain_s, evo_s, trackeval_s = np.diff([*marks, time.perf_counter()])
    print(f"evo {evo_s:.1f} s, TrackEval {trackeval_s:.1f} s\n")
    rows = {"Every metric": every_s, "Without bodies": plain_s}.items()
    print_table(["", "dynacam eval", "Ratio"], [[k, f"{s:.1f} s", f"{(evo_s + trackeval_s) / s:.1f}"] for k, s in rows])
    print_table(["", "Ours", "Theirs"], [[k, f"{results[0][k]:.7f}", f"{value:.7f}"] for k, value in theirs.items()])


if __name__ == "__main__":
    main()
