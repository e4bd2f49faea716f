"""Plot people's paths as seen from above."""

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from dynacam.pipeline.files import atomic
from dynacam.pipeline.geometry import rotations
from dynacam.pipeline.labels import Labels, groups
from dynacam.pipeline.viz.palette import colour_of


def plot_paths(axes: Axes, labels: Labels, up: np.ndarray, name: str, dashed: bool = False) -> None:
    """Plot the accepted rows in the plane normal to `up`, with the first camera at the origin looking up the page."""
    right = rotations.unit(np.cross([0.0, 0, 1], up))
    axes_of_plan = np.stack([right, np.cross(up, right)], -1)
    plan = labels["root_world"] @ axes_of_plan
    style = {"linestyle": "--", "linewidth": 1.1} if dashed else {"linewidth": 3, "alpha": 0.8}
    for person, rows in groups(labels.person_id).items():
        path = np.where(labels.usable[rows, None], plan[rows], np.nan)
        axes.plot(*path.T, color="black" if dashed else np.divide(colour_of(person), 255), **style)
    axes.plot([], [], color="black" if dashed else "grey", label=name, **style)
    if labels.T_camera_world is not None:
        axes.plot(*(labels.centre_m @ axes_of_plan).T, color="grey", linestyle=style.get("linestyle"))
    axes.plot(0, 0, "k^")
    axes.set(xlabel="metres to the right of the camera", ylabel="metres ahead")
    axes.set_aspect("equal", adjustable="datalim")
    axes.legend(loc="best", fontsize="small")


def write_top_view(labels: Labels, name: str, path: Path) -> None:
    """Draw the paths of the people and of the camera. Without a ground, the first camera is taken to be level."""
    figure = Figure(figsize=(6.4, 6.4), layout="constrained")
    plot_paths(figure.subplots(), labels, np.array((labels.meta.get("ground") or {}).get("up", [0, -1.0, 0])), name)
    with atomic(path) as scratch:
        figure.savefig(scratch, dpi=100)
