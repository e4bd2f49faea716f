"""What a term of the solver takes and gives, and the robust losses that terms use.

A term gives an error e, its Jacobians and a weight w, and the solver minimises the sum of (w · e)². The Jacobians
are those of e alone: w includes the robust weight, and is held fixed during a step (iteratively reweighted least
squares). In the terms' docstrings, f is the state's `frame_weight` and k is the schedule's `robust_scale`.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from dynacam.pipeline.fitting.jacobian import linearise
from dynacam.pipeline.fitting.pose_space import SHAPE_VALUES
from dynacam.pipeline.fitting.settings import FitSettings
from dynacam.pipeline.fitting.solver.banded import NormalEquations
from dynacam.pipeline.fitting.solver.state import SHARED_UNKNOWNS, TrackState


@dataclass(frozen=True)
class Linearisation:
    """A state with its keypoints and their derivatives, which are computed once for all terms."""

    state: TrackState
    robust_scale: float
    """Widens the robust losses on rays, contacts and the ground while the state is still poor."""
    points: np.ndarray
    """(T, P, 3): the keypoints in the world."""
    points_by_frame: np.ndarray
    """(T, P, 3, 38): their derivatives by their own frame's unknowns."""
    points_by_shared: np.ndarray
    """(T, P, 3, 14): their derivatives by the shared unknowns."""

    @classmethod
    def of(cls, state: TrackState, robust_scale: float) -> Self:
        points, by_frame, by_shape = linearise(state.rig, state.R_root, state.code, state.betas)
        by_shared = np.pad(by_shape, ((0, 0), (0, 0), (0, 0), (0, SHARED_UNKNOWNS - SHAPE_VALUES)))
        return cls(state, robust_scale, points + state.root[:, None], by_frame, by_shared)


@dataclass(frozen=True)
class FrameResiduals:
    """R residuals for each run of n consecutive frames, where n is 1, 2 or 3."""

    error: np.ndarray
    """(T − n + 1, R)"""
    weight: np.ndarray
    """Broadcasts against `error`."""
    by_frames: Sequence[np.ndarray]
    """The Jacobians (T − n + 1, R, U) by the first U unknowns of each of the n frames. If n is 3, U is at most 3."""
    by_shared: np.ndarray | None = None
    """(T − n + 1, R, 14), or None if the error does not depend on the shared unknowns."""

    def add_to(self, system: NormalEquations) -> None:
        weight = self.weight[..., None]
        by_shared = None if self.by_shared is None else self.by_shared * weight
        system.add(self.error * self.weight, by_shared, *(jacobian * weight for jacobian in self.by_frames))


@dataclass(frozen=True)
class DiagonalResiduals:
    """One residual for each of some unknowns, which depends on only that unknown in n consecutive frames."""

    error: np.ndarray
    """(T − n + 1, R)"""
    weight: np.ndarray
    """Broadcasts against `error`."""
    unknowns: slice
    """The R unknowns among a frame's."""
    slopes: Sequence[np.ndarray | float] = (1.0,)
    """The derivative by the unknown in each of the n frames. Each broadcasts against `error`."""

    def add_to(self, system: NormalEquations) -> None:
        slopes = (slope * self.weight for slope in self.slopes)
        system.add_diagonal(self.unknowns.start, self.error * self.weight, *slopes)


@dataclass(frozen=True)
class SharedResiduals:
    """R residuals that depend only on the shared unknowns."""

    error: np.ndarray
    """(R,)"""
    weight: float
    by_shared: np.ndarray
    """(R, 14)"""

    def add_to(self, system: NormalEquations) -> None:
        system.add_shared(self.error * self.weight, self.by_shared * self.weight)


type Residuals = FrameResiduals | DiagonalResiduals | SharedResiduals
type Term = Callable[[Linearisation, FitSettings], Residuals | None]
"""A term gives None while it does not apply."""


def cauchy(squared: np.ndarray, scale: float) -> np.ndarray:
    """Give the weight (1 + r² / scale²)^(−1/2), with which least squares minimises Cauchy's loss."""
    return 1 / np.sqrt(1 + squared / scale**2)


def pseudo_huber(squared: np.ndarray, scale: float) -> np.ndarray:
    """Give the weight (1 + r² / scale²)^(−1/4) of the pseudo-Huber loss, under which outliers keep a steady pull."""
    return np.sqrt(cauchy(squared, scale))


def geman_mcclure(squared: np.ndarray, scale: float) -> np.ndarray:
    """Give the weight (1 + r² / scale²)^(−1) of Geman and McClure's loss, under which outliers soon have no pull."""
    return cauchy(squared, scale) ** 2
