"""Plot people's paths as seen from above."""

import numpy as np
from matplotlib.axes import Axes

from dynacam.pipeline.geometry import rotations
from dynacam.pipeline.labels import Labels, groups
from dynacam.pipeline.viz.palette import colour_of


def plot_paths(axes: Axes, labels: Labels, up: np.ndarray, name: str, dashed: bool = False) -> None:
    """Plot the accepted rows in the plane normal to `up`, with the first camera at the origin looking up the page."""
    right = rotations.unit(np.cross([0.0, 0, 1], up))
    plan = labels["root_world"] @ np.stack([right, np.cross(up, right)], -1)
    style = {"linestyle": "--", "linewidth": 1.1} if dashed else {"linewidth": 3, "alpha": 0.8}
    for person, rows in groups(labels.person_id).items():
        path = np.where(labels["accepted"][rows, None], plan[rows], np.nan)
        axes.plot(*path.T, color="black" if dashed else np.divide(colour_of(person), 255), **style)
    axes.plot([], [], color="black" if dashed else "grey", label=name, **style)
    axes.plot(0, 0, "k^")
    axes.set(xlabel="metres to the right of the camera", ylabel="metres ahead")
    axes.set_aspect("equal", adjustable="datalim")
    axes.legend(loc="best", fontsize="small")
