"""The commands that train, run and rank methods."""

import sys
from argparse import Namespace
from functools import partial
from pathlib import Path

import numpy as np

from dynacam.benchmark.methods.settings import Settings
from dynacam.cli.options import settings_from
from dynacam.cli.report import list_problems
from dynacam.pipeline.errors import InputError, require_extra


def train(args: Namespace) -> int:
    require_extra("train", "accelerate", "training")
    from dynacam.pipeline.settings.manifest import SUFFIXES
    from dynacam.trace_model.run_settings import PresetChoice, Training

    job = settings_from(args, Training, datasets=args.datasets, preset=settings_from(args, PresetChoice).resolved())
    say, whole = partial(print, flush=True), True
    if any(path.suffix.lower() in SUFFIXES for path in args.datasets):
        from dynacam.flows.experiment import experiment

        whole = experiment(job, args.out, args.val, say, args.cluster)
    elif args.cluster:
        raise InputError("--cluster builds and scores a manifest; to train on several machines, use torchrun")
    else:
        from dynacam.flows import training

        training.train(job, args.out, args.val, say)
    say(f"Run the model with: dynacam predict VIDEO --method trace --checkpoint {args.out} --out DIR")
    return 0 if whole else 1


def predict(args: Namespace) -> int:
    from dynacam.benchmark.methods.predict import predict_dataset, predict_video
    from dynacam.pipeline.dataset.folder import DESCRIPTION

    settings, box = settings_from(args, Settings), args.box and np.array(args.box)
    if not args.input.exists():
        raise InputError(f"{args.input} does not exist")
    if (args.input / DESCRIPTION).exists():
        if args.box or args.fov_deg:
            raise InputError("--box and --fov are for a video; a dataset has --first-boxes and its own intrinsics")
        done = predict_dataset(args.input, args.method, args.out, settings, args.split, bool(args.overlay), _progress)
    else:
        done = predict_video(args.input, args.method, args.out, settings, args.fov_deg, box, args.overlay is not False)
    list_problems([f"{clip}: {reason}" for clip, reason in done.items() if reason])
    print(f"{sum(not reason for reason in done.values())} of {len(done)} clips in {args.out}")
    return int(any(done.values()))


def _progress(clip: str, done: int, total: int) -> None:
    print(f"[{done + 1}/{total}] {clip}", file=sys.stderr, flush=True)


def _entry(text: str) -> tuple[str | None, Path]:
    name, named, path = text.partition("=")
    return (name, Path(path)) if named and not Path(text).exists() else (None, Path(text))


def leaderboard(args: Namespace) -> int:
    from dynacam.benchmark.leaderboard.tables import as_markdown, heading, tables_of
    from dynacam.benchmark.methods.catalog import default_names
    from dynacam.flows.leaderboard import run_leaderboard

    methods = args.methods if args.methods is not None else [] if args.predictions else default_names()
    settings, entries = settings_from(args, Settings), [_entry(text) for text in args.predictions]
    done = run_leaderboard(
        args.dataset, args.out, methods, settings, entries, args.protocol, args.split, args.workers, args.cluster
    )
    for ranking in done.rankings:
        print(f"## {heading(ranking)}\n\n{as_markdown(tables_of(ranking)[0])}")
    list_problems(done.misses)
    print(f"The whole leaderboard: {args.out / 'index.html'}")
    return int(bool(done.misses))
