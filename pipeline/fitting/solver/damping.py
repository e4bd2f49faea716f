"""Levenberg damping, which keeps the equations solvable where no other term constrains an unknown."""

import numpy as np

from dynacam.pipeline.fitting.jacobian import FRAME_UNKNOWNS
from dynacam.pipeline.fitting.settings import FitSettings
from dynacam.pipeline.fitting.solver.state import SHARED_UNKNOWNS
from dynacam.pipeline.fitting.solver.term import DiagonalResiduals, Linearisation, SharedResiduals


def frame_damping(at: Linearisation, settings: FitSettings) -> DiagonalResiduals:
    """Each frame's unknowns stay where they are.

        e = the step itself, which is zero at the present state
        w = damping

    The Jacobian is the identity.
    """
    error = np.zeros((len(at.state), FRAME_UNKNOWNS))
    return DiagonalResiduals(error, np.array(settings.damping), slice(0, FRAME_UNKNOWNS))


def shared_damping(at: Linearisation, settings: FitSettings) -> SharedResiduals:
    """The shared unknowns stay where they are.

        e = the step itself, which is zero at the present state
        w = damping

    The Jacobian is the identity.
    """
    return SharedResiduals(np.zeros(SHARED_UNKNOWNS), settings.damping, np.eye(SHARED_UNKNOWNS))
