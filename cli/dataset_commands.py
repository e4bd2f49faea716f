"""The commands that look at a dataset, correct it and pass it on."""

import sys
import webbrowser
from argparse import Namespace
from contextlib import suppress

from dynacam.cli.report import list_problems, report
from dynacam.pipeline.dataset.folder import DatasetFolder
from dynacam.pipeline.dataset.records import Record
from dynacam.pipeline.errors import InputError

_BAR = 24


def _explain(folder: DatasetFolder, records: list[Record], name: str) -> None:
    from dynacam.pipeline.building.staleness import out_of_date
    from dynacam.pipeline.labels import Labels
    from dynacam.pipeline.report.summary import row_rejections

    found = [(r, row) for r in records for row in r.rows if name in (row.clip, row.source, row.video)]
    if not found:
        raise InputError(f"{folder.root} has no clip, source or video named {name}")
    for _, row in found:
        quality = "" if row.quality is None else f", quality {row.quality:.2f}"
        print(f"{row.clip or row.source}: {row.status}{quality}" + (f": {row.reason}" if row.reason else ""))
        if row.clip and (file := folder.clip_labels(row.clip)).exists():
            labels = Labels.load(file)
            lost = ", ".join(f"{count} {why}" for why, count in row_rejections(labels).most_common())
            print(f"  {labels.usable.sum()} rows are accepted" + (f"; rejected in view: {lost}" if lost else ""))
    reasons = out_of_date(folder, records).get(found[0][0].id)
    print(f"The next build redoes it: {'; '.join(reasons)}" if reasons else "Its files are up to date.")


def status(args: Namespace) -> int:
    from dynacam.pipeline.building.staleness import out_of_date
    from dynacam.pipeline.dataset.reader import open_dataset
    from dynacam.pipeline.report.summary import summarise

    dataset = open_dataset(args.folder)
    folder, records = dataset.folder, dataset.records
    if args.name:
        _explain(folder, records, args.name)
        return 0
    summary = summarise(folder, records)
    print(*summary.headline, *summary.notes, sep="\n")
    for title, table in summary.tables.items():
        print(f"\n{title}")
        for name, value in table.items():
            print(f"{value:>9.0f} {'#' * round(_BAR * value / (max(table.values()) or 1)):<{_BAR}} {name}")
    list_problems(
        [f"the next build redoes {name}: {'; '.join(why)}" for name, why in out_of_date(folder, records).items()]
    )
    return 0


def doctor(args: Namespace) -> int:
    from dynacam.pipeline.report.doctor import examine

    well = True
    for fine, line in examine(args.models, args.smpl):
        print(f"{'ok     ' if fine else 'MISSING'} {line}", flush=True)
        well &= fine
    return int(not well)


def preview(args: Namespace) -> int:
    from dynacam.pipeline.files import claim_folder, write_text
    from dynacam.pipeline.report.preview import preview
    from dynacam.pipeline.settings.manifest import read_manifest

    claim_folder(args.out, marker := "previews.txt")
    manifest = read_manifest(args.manifest)
    write_text(args.out / marker, f"Previews of the paths in {args.manifest.name}\n")
    for file in preview(manifest, args.out):
        print(file, flush=True)
    return 0


def validate(args: Namespace) -> int:
    from dynacam.pipeline.validation.dataset import validate

    problems = sorted(validate(args.folder), key=lambda problem: problem.level)
    errors = sum(problem.level == "error" for problem in problems)
    print(*problems, f"{errors} errors and {len(problems) - errors} warnings", sep="\n")
    return int(errors > 0)


def review(args: Namespace) -> int:
    from dynacam.pipeline.review.server import serve
    from dynacam.pipeline.review.session import Session

    def ready(url: str) -> None:
        print(f"Review at {url} and end with Ctrl-C.", flush=True)
        if not args.no_browser:
            webbrowser.open(url)

    session = Session(args.folder, args.smpl)
    with suppress(KeyboardInterrupt):
        serve(session, args.port, ready)
    if session.made:
        print(f"Your decisions are in {session.folder.decisions}. Build again to apply them.", file=sys.stderr)
    return 0


def release(args: Namespace) -> int:
    from dynacam.pipeline.release.publish import CARD, release

    list_problems(release(args.folder, args.out, args.licence))
    print(f"Released to {args.out}; read {args.out / CARD} before you publish it.")
    return 0


def regenerate(args: Namespace) -> int:
    from dynacam import flows

    for path in (args.release, *args.footage):
        if not path.exists():
            raise InputError(f"{path} does not exist")
    outcome = flows.regenerate(args.release, args.footage, args.out, args.workers, args.cluster)
    if other := sum(len(record.facts.get("encoded_differently", ())) for record in outcome.records):
        print(
            f"{other} videos show the released views but differ in their bytes, as with another encoder.",
            file=sys.stderr,
        )
    return report(outcome, args.out)
