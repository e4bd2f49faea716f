"""How far the solver's own equations leave a solved track free to move."""

from dataclasses import dataclass

import numpy as np

from dynacam.pipeline.fitting.jacobian import ROOT
from dynacam.pipeline.fitting.settings import FitSettings
from dynacam.pipeline.fitting.solver.state import TrackState
from dynacam.pipeline.fitting.solver.step import normal_equations, windows
from dynacam.pipeline.fitting.solver.term import Linearisation
from dynacam.pipeline.skeleton import LIMBS, among_points
from dynacam.pipeline.table import Table

_DRAWS = 48
"""The covariance is read from this many random draws, which gives a standard deviation to within a tenth."""
_LIMBS = among_points(LIMBS)


@dataclass(frozen=True)
class Spreads(Table):
    """Root-mean-square errors in each frame, if every term's weight were right and their errors independent."""

    limbs_m: np.ndarray
    """Of the limb joints about their centre."""
    path_m: np.ndarray
    """Of the hips, about the mean error of the window that the frame is solved in."""


def spreads(state: TrackState, settings: FitSettings) -> Spreads:
    """Read each frame's spreads from the inverse of the normal equations."""
    parts = []
    for window, own in windows(state, settings):
        at = Linearisation.of(window, robust_scale=1.0)
        errors = normal_equations(at, settings).draws(_DRAWS, np.random.default_rng(0))
        limbs, path = at.points_by_frame[:, _LIMBS] @ errors[:, None], errors[:, ROOT] - errors[:, ROOT].mean(0)
        limbs_m = np.sqrt(limbs.var(1).sum(1).mean(1))
        parts.append(Spreads(limbs_m, np.sqrt(np.square(path).sum(1).mean(1))).rows(own))
    return Spreads.joined(parts)
