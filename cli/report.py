"""What a command tells the user when it ends."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from dynacam.flows import Outcome

_MAX_LINES = 20


def list_problems(problems: list[str]) -> None:
    for line in problems[:_MAX_LINES]:
        print(line, file=sys.stderr)
    if len(problems) > _MAX_LINES:
        print(f"... and {len(problems) - _MAX_LINES} more", file=sys.stderr)


def report(outcome: Outcome, out: Path) -> int:
    """Print a summary, and give the exit status."""
    from dynacam.pipeline.dataset.records import UNAPPLIED

    list_problems(outcome.notes)
    rows = [row for record in outcome.records for row in record.rows]
    list_problems([f"{row.clip or row.source}: {row.status}: {row.reason}" for row in rows if row.status != "ok"])
    list_problems(
        [f"review decision not applied: {line}" for r in outcome.records for line in r.facts.get(UNAPPLIED, ())]
    )
    list_problems([f"a file that the build had not made is now {path}" for path in outcome.set_aside])
    clips = [row for row in rows if row.clip and row.status == "ok"]
    videos = sum(record.succeeded for record in outcome.records)
    frames = sum(row.frames or 0 for row in clips)
    summary = f"{len(clips)} clips ({frames} frames) from {videos} of {len(outcome.records)} videos"
    print(f"{summary} in {out}" + ("" if outcome.redone else "; nothing to do"))
    if outcome.others:
        print(f"The dataset also keeps {len(outcome.others)} from earlier builds; --prune removes them.")
    return 0 if outcome.succeeded else 1
