"""Lay out rankings as tables, and write those as Markdown, LaTeX and CSV. Names are escaped in each format."""

import csv
import io
import json
import re
from dataclasses import dataclass
from pathlib import Path

from dynacam.benchmark.leaderboard.standings import Interval, Ranking
from dynacam.benchmark.results import METRICS, shown
from dynacam.pipeline.files import markdown_text

ASSETS = Path(__file__).parents[1] / "assets"
_HEADLINE = "traj_m", "velocity_m_per_frame", "pa_mpjpe_mm", "mota", "idf1", "hota", "id_switches"
_LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "°": r"$^\circ$"} | {
    "³": "$^3$",
    "–": "--",
    "<": "$<$",
    ">": "$>$",
    "|": "$|$",
    "[": "{[}",
    "\n": " ",
    **{mark: "\\" + mark for mark in "&%$#_{}"},
}


@dataclass(frozen=True)
class Table:
    """This is a titled table whose cells are already formatted as text."""

    title: str
    header: list[str]
    rows: list[list[str]]
    detail: bool = False
    """If set, the table starts collapsed on the page."""


def published() -> list[Table]:
    """Load the tables of scores that are quoted from papers."""
    return [Table(**table) for table in json.loads((ASSETS / "published.json").read_text(encoding="utf-8"))]


def heading(ranking: Ranking) -> str:
    return f"{ranking.kind.capitalize()} cameras, under {ranking.protocol}, given {ranking.given}"


def _range(name: str, interval: Interval) -> str:
    return "–" if interval is None else f"{shown(name, interval[0])} to {shown(name, interval[1])}"


def tables_of(ranking: Ranking) -> list[Table]:
    """Lay out one ranking as its main table, notes, further scores, breakdowns and paired differences."""
    by, entries = ranking.ranked_by, ranking.entries
    known = [
        name for name in METRICS if name not in (by, "coverage") and any(e.scores[name] is not None for e in entries)
    ]
    first = [name for name in known if name in _HEADLINE or len(known) < len(_HEADLINE)]
    rest, parts = (
        [name for name in known if name not in first],
        list(dict.fromkeys(k for e in entries for k in e.breakdown)),
    )
    tables = [
        Table(
            f"{ranking.clips} clips from {ranking.sources} sources",
            ["Rank", "Method", METRICS[by], "95% interval", "Coverage", *(METRICS[name] for name in first), "Frames/s"],
            [
                [str(e.rank or "–"), e.method, shown(by, e.scores[by]), _range(by, e.interval)]
                + [shown(name, e.scores[name]) for name in ("coverage", *first)]
                + ["–" if e.frames_per_s is None else f"{e.frames_per_s:.1f}"]
                for e in entries
            ],
        ),
        Table("Notes", ["Method", "Note", "Hardware"], [[e.method, e.note, e.hardware or "–"] for e in entries]),
        Table(
            "Further scores",
            ["Method", "Coverage", *(METRICS[name] for name in rest)],
            [[e.method, *(shown(name, e.scores[name]) for name in ("coverage", *rest))] for e in entries if rest],
            detail=True,
        ),
        Table(
            f"{METRICS[by]} by camera motion and by distance",
            ["Method", *parts],
            [[e.method, *(shown(by, e.breakdown.get(part)) for part in parts)] for e in entries if parts],
            detail=True,
        ),
        Table(
            f"Paired differences in {METRICS[by]}",
            ["Better", "Worse", "By", "95% interval", "Clear"],
            [
                [
                    c.better,
                    c.worse,
                    shown(by, c.difference),
                    _range(by, c.interval),
                    "yes" if c.interval and c.interval[0] > 0 else "no",
                ]
                for c in ranking.comparisons
            ],
            detail=True,
        ),
    ]
    return [table for table in tables if table.rows]


def as_markdown(table: Table) -> str:
    rows = [list(map(markdown_text, row)) for row in (table.header, ["---"] * len(table.header), *table.rows)]
    return f"### {markdown_text(table.title)}\n\n" + "".join(f"| {' | '.join(row)} |\n" for row in rows)


def as_latex(table: Table, caption: str) -> str:
    """Format a table as LaTeX that needs the booktabs package."""

    def text(value: str) -> str:
        return value.translate(str.maketrans(_LATEX))

    header, *rows = (" & ".join(map(text, row)) + r" \\" for row in (table.header, *table.rows))
    tabular = [
        rf"\begin{{tabular}}{{{'l' * len(table.header)}}}",
        r"\toprule",
        header,
        r"\midrule",
        *rows,
        r"\bottomrule",
    ]
    lines = [r"\begin{table*}", rf"\caption{{{text(caption)}}}", *tabular, r"\end{tabular}", r"\end{table*}"]
    return "\n".join(lines) + "\n"


def as_csv(rankings: list[Ranking]) -> str:
    """Format one row for each method in each ranking. Text that a spreadsheet would run gets a leading apostrophe."""
    writer = csv.writer(out := io.StringIO(), lineterminator="\n")
    about = "protocol", "given", "kind", "ranked_by", "rank", "method", "interval_low", "interval_high"
    writer.writerow([*about, *METRICS, "frames_per_s", "hardware", "note"])
    for r in rankings:
        for e in r.entries:
            row = [r.protocol, r.given, r.kind, r.ranked_by, e.rank, e.method, *(e.interval or (None, None))]
            row += [*(e.scores[name] for name in METRICS), e.frames_per_s, e.hardware, e.note]
            writer.writerow(f"'{v}" if isinstance(v, str) and re.match(r"\s*[-=+@]", v) else v for v in row)
    return out.getvalue()
