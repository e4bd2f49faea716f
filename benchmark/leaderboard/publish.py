"""Write the leaderboard as one self-contained page, and also as Markdown, CSV, JSON and LaTeX."""

import base64
import io
import json
from dataclasses import asdict
from pathlib import Path

import numpy as np
from jinja2 import Environment, FileSystemLoader
from matplotlib.figure import Figure

from dynacam.benchmark.evaluate import PLOTTED_CLIPS
from dynacam.benchmark.leaderboard import tables
from dynacam.benchmark.leaderboard.standings import Ranking, rankings
from dynacam.benchmark.results import Result, mean_of
from dynacam.pipeline.files import markdown_text, write_text
from dynacam.pipeline.viz.palette import colour_of

MARKER = "leaderboard.json"
QUOTED = "Published scores: quoted from their papers, on other data and protocols, and not measured here"


def _plot(result: Result) -> str | None:
    """Plot the method's worst clips from above, and return the PNG in base64."""
    clips = [clip for clip in result.clips if "paths" in clip and "traj_m" in clip["sums"]]
    if not clips or result.method.get("role") == "control":
        return None
    figure = Figure((3 * PLOTTED_CLIPS, 3), layout="constrained")
    for k, clip in enumerate(sorted(clips, key=lambda clip: -(mean_of([clip["sums"]], result.ranked_by) or 0))):
        axes = figure.add_subplot(1, PLOTTED_CLIPS, k + 1, xlabel="right (m)", ylabel="ahead (m)")
        axes.set_title(
            f"{clip['id'][:30]}: Traj {mean_of([clip['sums']], 'traj_m'):.2f} m", fontsize=9, parse_math=False
        )
        for person, (true, found) in enumerate(np.array(pair) for pair in clip["paths"]):
            colour = np.divide(colour_of(person), 255)
            axes.plot(*true.T, color=colour, linewidth=4, alpha=0.45, marker="o", markevery=[0])
            axes.plot(*found.T, color=0.7 * colour, linewidth=1.2, marker="x", markevery=[-1])
        axes.set_aspect("equal", adjustable="datalim")
    figure.savefig(picture := io.BytesIO(), format="png", dpi=80, metadata={"Software": None})
    return base64.b64encode(picture.getvalue()).decode()


def publish(results: list[Result], out: Path, title: str, about_labels: list[str]) -> list[Ranking]:
    """Rank the results, and write them into `out` in every format, with the quoted scores set apart."""
    found, quoted = rankings(results), tables.published()
    sections = [(tables.heading(ranking), tables.tables_of(ranking)) for ranking in found] + [(QUOTED, quoted)]
    plots = [(result.method["method"], plot) for result in results if (plot := _plot(result))]
    page = Environment(loader=FileSystemLoader(tables.ASSETS), autoescape=True).get_template("leaderboard.html")
    markdown = [f"# {markdown_text(title)}\n", *(f"{markdown_text(line)}\n" for line in about_labels)]
    for heading, own in sections:
        markdown += [f"## {markdown_text(heading)}\n", *map(tables.as_markdown, own)]
    latex = [tables.as_latex(own[0], heading) for heading, own in sections[:-1]]
    whole = {
        "title": title,
        "labels": about_labels,
        "rankings": list(map(asdict, found)),
        "quoted": list(map(asdict, quoted)),
    }
    texts = {
        MARKER: json.dumps(whole, indent=2) + "\n",
        "index.html": page.render(title=title, about=about_labels, sections=sections, plots=plots),
        "leaderboard.md": "\n".join(markdown),
        "leaderboard.csv": tables.as_csv(found),
        "leaderboard.tex": "\n".join(
            [*latex, *(tables.as_latex(table, f"{QUOTED}. {table.title}") for table in quoted)]
        ),
    }
    for name, text in texts.items():
        write_text(out / name, text)
    return found
