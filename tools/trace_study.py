"""Measure the re-implementation of TRACE, for docs/trace.md.

train:    the shipped model's recipe, into WORK/run
scores:   the shipped model on held-out scenes and on PETS, with its ablations
sampling: fresh camera paths against a fixed set of clips, at equal steps
speed:    small against paper, and the loader against the network
"""

import json
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd
import study_data
from measuring import arguments, print_machine, print_table, seconds

from dynacam.benchmark.evaluate import score_cases
from dynacam.benchmark.inputs import case_of
from dynacam.benchmark.methods.still import standing_still
from dynacam.benchmark.results import shown
from dynacam.pipeline import Clip, Labels, load_body, open_dataset
from dynacam.pipeline.geometry import rotations
from dynacam.pipeline.reprojection import with_skeletons
from dynacam.trace_model import inference
from dynacam.trace_model.inference import Options
from dynacam.trace_model.network.trace import Trace
from dynacam.trace_model.settings import PRESETS
from dynacam.trace_model.trainer import Training, train
from dynacam.trace_model.weights import load_network

SHARES, SHORT_RUN_STEPS = (0.72, 0.2, 0.08), 1200
COLUMNS = "mota", "idf1", "id_switches", "pa_mpjpe_mm"
VARIANTS = {
    "small": Options(),
    "small, online": Options(online=True),
    "without motion offsets": Options(motion_offsets=False),
    "its camera-frame path": Options(world=False),
}


def clips_of(dataset: Path) -> list[Clip]:
    """List a dataset's clips, without those whose camera travels."""
    return [clip for clip in open_dataset(dataset).clips() if clip.labels.meta["kind"] != "travelling"]


def row(name: str, clips: list[Clip], found: list[Labels]) -> list[str]:
    """Score predictions of these clips, and format them as one row of a table."""
    result = score_cases(case_of(clip.id, clip.labels, own) for clip, own in zip(clips, found, strict=True))
    paths = [shown("traj_m", result.kinds[kind]["traj_m"]) for kind in ("rotating", "translating")]
    return [name, *(shown(key, result.scores[key]) for key in COLUMNS), *paths]


def variant_rows(network: Trace, clips: list[Clip], variants: dict[str, Options]) -> list[list[str]]:
    """Score each variant as one row. The network runs once, because the variants differ only after it."""
    found: dict[str, list[Labels]] = {name: [] for name in variants}
    for clip in clips:
        K = network.canvas.from_picture(clip.labels.size) @ clip.labels["K"][0]
        frames = zip(clip.labels.time_s, clip.frames(), strict=True)
        seen = list(inference.watch(network, frames, K, Options().memory.confidence))
        for name, options in variants.items():
            identified = inference.identify(seen, network.canvas, options)
            found[name].append(inference.assemble(identified, network, load_body(), clip.labels.size, options))
    return [row(name, clips, own) for name, own in found.items()]


def mean_pose(clips: list[Clip]) -> list[Labels]:
    """Return the truth standing still in the test set's own mean pose, which no constant pose can beat by much."""
    poses = np.concatenate([clip.labels["pose"][clip.labels.usable] for clip in clips])
    mean = rotations.log(rotations.nearest(rotations.exp(poses).mean(0)))
    stood = [standing_still(clip.labels) for clip in clips]
    return [
        with_skeletons(own.with_arrays(pose=own["pose"] * 0 + mean, betas=0 * own["betas"]), load_body())
        for own in stood
    ]


def speed(clip_frames: list[tuple[float, np.ndarray]], run: Path) -> None:
    """Print each preset's time per frame, and the training run's time in the loader and in the network.

    `paper` has random weights here, which take as long as trained ones.
    """
    small, paper = load_network(), Trace(PRESETS["paper"].architecture).eval()
    times = []
    for network, count in ((small, 96), (paper, 4)):
        work = partial(inference.run, network, clip_frames[:count], load_body(), None)
        times.append(seconds(work, 2 if network is small else 1) / count)
    print_table(["small", "paper", "Ratio"], [[*(f"{1000 * t:.0f} ms" for t in times), f"{times[1] / times[0]:.0f}"]])
    if (run / "log.jsonl").exists():
        log = pd.DataFrame(map(json.loads, (run / "log.jsonl").read_text().splitlines()))
        print_table(["Loader", "Network"], [[f"{log[key].sum() / 60:.1f} min" for key in ("loader_s", "network_s")]])


def main() -> None:
    args = arguments(__doc__, ["train", "scores", "sampling", "speed"], "out/study")
    print_machine()
    header, test = (
        ["", *COLUMNS, "Traj, rotating", "Traj, translating"],
        clips_of(study_data.synthetic_test(args.data, args.work)),
    )
    if "train" in args.only:
        train(
            Training(tuple(study_data.training_sets(args.data, args.work)), PRESETS["small"], shares=SHARES),
            args.work / "run",
        )
    if "scores" in args.only:
        references = [row("standing still, in the mean pose", test, mean_pose(test))]
        print_table(header, variant_rows(load_network(), test, VARIANTS) + references)
        pets = clips_of(study_data.pets_test(args.data, args.work))
        references = [row("standing still", pets, [standing_still(clip.labels) for clip in pets])]
        print_table(["PETS", *header[1:]], variant_rows(load_network(), pets, VARIANTS) + references)
    if "sampling" in args.only:
        short, rows = PRESETS["small"].model_copy(update={"steps": SHORT_RUN_STEPS}), []
        job = Training((study_data.training_sets(args.data, args.work)[1],), short)
        no_camera_motion = short.model_copy(
            update={"architecture": short.architecture.model_copy(update={"camera_motion": False})}
        )
        for name, own in {
            "fresh": job,
            "fixed": replace(job, fresh=False),
            "blind": replace(job, preset=no_camera_motion),
        }.items():
            train(own, args.work / f"run-{name}")
            rows += variant_rows(load_network(args.work / f"run-{name}"), test, {name: Options()})
        print_table(header, rows)
    if "speed" in args.only:
        speed(list(islice(zip(test[0].labels.time_s, test[0].frames(), strict=True), 96)), args.work / "run")


if __name__ == "__main__":
    main()
