"""The commands that score, import and export. None of them loads PyTorch or Prefect unless a file needs it."""

import json
import sys
from argparse import Namespace

from dynacam.cli.report import list_problems


def eval(args: Namespace) -> int:
    from dynacam.benchmark.evaluate import evaluate
    from dynacam.pipeline.cores import available_cores

    result = evaluate(args.truth, args.predictions, args.protocol, args.split, args.smpl, available_cores())
    print(json.dumps(result.as_json(), allow_nan=False) if args.json else result)
    return 0


def import_(args: Namespace) -> int:
    from dynacam.benchmark.bodies import Bodies
    from dynacam.benchmark.importers import predictions, truth
    from dynacam.benchmark.importers.convert import Options
    from dynacam.pipeline.errors import InputError

    for path in filter(None, (args.path, args.smpl)):
        if not path.exists():
            raise InputError(f"{path} does not exist")
    options = Options(Bodies(args.smpl), args.root, args.stride)
    if args.format in truth.READERS:
        records = truth.import_truth(args.format, args.path, args.out, options)
        outcome = {record.id: record.rows[0].reason for record in records}
        if blind := sum(record.facts.get("has_frames") is False for record in records):
            print(f"{blind} clips have no frames, so they serve for scoring but not for training", file=sys.stderr)
    else:
        outcome = predictions.import_predictions(args.format, args.path, args.out, options, args.dataset, args.name)
    list_problems([f"{clip}: {reason}" for clip, reason in outcome.items() if reason])
    print(f"{sum(not reason for reason in outcome.values())} of {len(outcome)} clips in {args.out}")
    return int(any(outcome.values()))


def export(args: Namespace) -> int:
    from dynacam.benchmark.exporters.export import export
    from dynacam.benchmark.exporters.item import Options

    done = export(args.folder, args.format, args.out, Options(args.smpl, args.into_split), args.split, args.predictions)
    list_problems(done.notes)
    print(f"{done.clips} clips read, and exported to {args.out}")
    return 0
