"""Normal equations of a sequence: each frame meets its two neighbours on either side, and a few shared unknowns."""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import as_strided
from scipy.linalg import solveh_banded


@dataclass(frozen=True)
class Reduced:
    """What is left once the frames are eliminated, by Schur's complement."""

    equations: np.ndarray
    """(S, S + 1): the shared unknowns' matrix, then their right-hand side."""
    _frames: np.ndarray

    @classmethod
    def joined(cls, parts: list[tuple[Reduced, np.ndarray]]) -> Reduced:
        """From overlapping windows of one sequence, each with the frames that it answers for."""
        frames = np.concatenate([part._frames[own] for part, own in parts])
        return cls(np.sum([part.equations for part, _ in parts], 0), frames)

    def frame_steps(self, shared_step: np.ndarray) -> np.ndarray:
        return np.asarray(self._frames[..., -1] - self._frames[..., :-1] @ shared_step)


def solve_together(systems: list[Reduced], common_prior: np.ndarray, common_bias: float) -> list[np.ndarray]:
    """The shared steps of sequences whose last C unknowns are the same for all. `common_prior` is (C, C + 1).

    However long the sequences, together they know the common unknowns no better than `common_bias`.
    """
    own = len(systems[0].equations) - len(common_prior)
    solved = [np.linalg.solve(s.equations[:own, :own], s.equations[:own, own:]) for s in systems]
    parts = [s.equations[own:, own:] - s.equations[own:, :own] @ x for s, x in zip(systems, solved, strict=True)]
    told = np.sum(parts, 0)
    total = common_prior + np.linalg.solve(np.eye(len(told)) + common_bias**2 * told[:, :-1], told)
    common = np.linalg.solve(total[:, :-1], total[:, -1])
    return [np.append(x[:, -1] - x[:, :-1] @ common, common) for x in solved]


class NormalEquations:
    """Time and memory are linear in the number of frames."""

    def __init__(self, frames: int, size: int, shared: int) -> None:
        self._frames, self._size = frames, size
        # Row c of a frame's panel is the matrix's column for its unknown c, from the frame's own first row down.
        self._panels = np.zeros((frames, size, 3 * size + 3))
        self._border = np.zeros((frames, size, shared + 1))
        """Against the shared unknowns, then the right-hand side."""
        self._corner = np.zeros((shared, shared + 1))

    def add(self, residual: np.ndarray, shared: np.ndarray, *jacobians: np.ndarray) -> None:
        """Whitened residuals (T − k, R) with Jacobians on the shared unknowns and on frames t to t + k.

        A Jacobian may cover only a frame's first unknowns; over three frames, only the first three.
        """
        count, width = len(residual), jacobians[0].shape[-1]
        right = np.concatenate([shared, -residual[..., None]], -1)
        self.add_shared(residual.ravel(), shared.reshape(-1, shared.shape[-1]))
        for a, first in enumerate(jacobians):
            self._border[a : a + count, :width] += first.mT @ right
            for b, second in enumerate(jacobians[a:]):
                self._panels[a : a + count, :width, b * self._size : b * self._size + width] += first.mT @ second

    def add_diagonal(self, first: int, residual: np.ndarray, *slopes: np.ndarray) -> None:
        """Residuals (T − k, R) of which each depends only on unknown `first` + r, in frames t to t + k."""
        count, own = len(residual), first + np.arange(residual.shape[1])
        for a, slope in enumerate(slopes):
            self._border[a : a + count, first : own[-1] + 1, -1] -= slope * residual
            for b, other in enumerate(slopes[a:]):
                self._panels[a : a + count, own, b * self._size + own] += slope * other

    def add_shared(self, residual: np.ndarray, jacobian: np.ndarray) -> None:
        self._corner += jacobian.T @ np.column_stack([jacobian, -residual])

    def reduce(self) -> Reduced:
        frame, row, column = self._panels.strides
        bands = as_strided(self._panels, (self._frames, self._size, 2 * self._size + 3), (frame, row + column, column))
        border = self._border.reshape(self._frames * self._size, -1)
        solved = solveh_banded(
            bands.reshape(len(border), -1).T, border, lower=True, overwrite_ab=True, check_finite=False
        )
        return Reduced(self._corner - border[:, :-1].T @ solved, solved.reshape(self._border.shape))
