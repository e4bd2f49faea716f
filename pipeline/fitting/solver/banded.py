"""Normal equations of a sequence, in which a frame is tied to two neighbours on either side and to shared unknowns."""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import as_strided
from scipy.linalg import cho_solve_banded, cholesky_banded
from scipy.linalg.lapack import dtbtrs


@dataclass(frozen=True)
class Reduced:
    """The equations that are left once the frames' unknowns are eliminated by Schur's complement."""

    equations: np.ndarray
    """(S, S + 1): the shared unknowns' matrix, then their right-hand side."""
    _frames: np.ndarray
    """(T, U, S + 1): how the frames' steps fall with the shared step, then their steps if that is zero."""

    @classmethod
    def joined(cls, parts: list[tuple[Reduced, np.ndarray]]) -> Reduced:
        """Join overlapping windows of one sequence. Each comes with the frames whose steps are taken from it."""
        frames = np.concatenate([part._frames[own] for part, own in parts])
        return cls(np.sum([part.equations for part, _ in parts], 0), frames)

    def frame_steps(self, shared_step: np.ndarray) -> np.ndarray:
        """Give the frames' steps (T, U) that go with a step of the shared unknowns."""
        return np.asarray(self._frames[..., -1] - self._frames[..., :-1] @ shared_step)


def solve_together(
    systems: list[Reduced], common_prior: np.ndarray, common_bias: np.ndarray | float
) -> list[np.ndarray]:
    """Give each sequence's shared step, where the last C shared unknowns are common to all sequences.

    `common_prior` (C, C + 1) holds the normal equations of a prior on those. However long the sequences are, they
    fix the common unknowns no better than `common_bias`: their information H becomes (I + H common_bias²)⁻¹ H.
    """
    own = len(systems[0].equations) - len(common_prior)
    solved = [np.linalg.solve(s.equations[:own, :own], s.equations[:own, own:]) for s in systems]
    parts = [s.equations[own:, own:] - s.equations[own:, :own] @ x for s, x in zip(systems, solved, strict=True)]
    information = np.sum(parts, 0)
    total = common_prior + np.linalg.solve(
        np.eye(len(information)) + information[:, :-1] * np.square(common_bias), information
    )
    common = np.linalg.solve(total[:, :-1], total[:, -1])
    return [np.append(x[:, -1] - x[:, :-1] @ common, common) for x in solved]


class NormalEquations:
    """Sums JᵀJ and −Jᵀr over weighted residuals r, in time and memory that are linear in the number of frames."""

    def __init__(self, frames: int, size: int, shared: int) -> None:
        self._frames, self._size = frames, size
        # Row c of a frame's panel is the matrix's column for its unknown c, from the frame's own first row down.
        self._panels = np.zeros((frames, size, 3 * size + 3))
        self._border = np.zeros((frames, size, shared + 1))
        """The frames' rows of the matrix in the shared unknowns' columns, then their right-hand side."""
        self._corner = np.zeros((shared, shared + 1))

    def add(self, residual: np.ndarray, shared: np.ndarray | None, *jacobians: np.ndarray) -> None:
        """Add residuals (T − k, R) with their Jacobians by the shared unknowns, if any, and by frames t to t + k.

        A Jacobian may cover only a frame's first unknowns; over three frames, only the first three.
        """
        count, width = len(residual), jacobians[0].shape[-1]
        right = -residual[..., None]
        if shared is not None:
            right = np.concatenate([shared, right], -1)
            self.add_shared(residual.ravel(), shared.reshape(-1, shared.shape[-1]))
        for a, first in enumerate(jacobians):
            self._border[a : a + count, :width, -right.shape[-1] :] += first.mT @ right
            for b, second in enumerate(jacobians[a:]):
                self._panels[a : a + count, :width, b * self._size : b * self._size + width] += first.mT @ second

    def add_diagonal(self, first: int, residual: np.ndarray, *slopes: np.ndarray) -> None:
        """Add residuals (T − k, R) of which each depends only on unknown `first` + r, in frames t to t + k."""
        count, own = len(residual), first + np.arange(residual.shape[1])
        for a, slope in enumerate(slopes):
            self._border[a : a + count, first : own[-1] + 1, -1] -= slope * residual
            for b, other in enumerate(slopes[a:]):
                self._panels[a : a + count, own, b * self._size + own] += slope * other

    def add_shared(self, residual: np.ndarray, jacobian: np.ndarray) -> None:
        """Add residuals (R,) that depend only on the shared unknowns."""
        self._corner += jacobian.T @ np.column_stack([jacobian, -residual])

    def _factor(self) -> np.ndarray:
        """Give the frames' Cholesky factor L, in LAPACK's banded form. Nothing may be added afterwards."""
        frame, row, column = self._panels.strides
        bands = as_strided(self._panels, (self._frames, self._size, 2 * self._size + 3), (frame, row + column, column))
        lower = bands.reshape(self._frames * self._size, -1).T
        return np.asarray(cholesky_banded(lower, lower=True, overwrite_ab=True, check_finite=False))

    def reduce(self) -> Reduced:
        """Eliminate the frames' unknowns."""
        border = self._border.reshape(self._frames * self._size, -1)
        solved = cho_solve_banded((self._factor(), True), border, check_finite=False)
        return Reduced(self._corner - border[:, :-1].T @ solved, solved.reshape(self._border.shape))

    def draws(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Draw errors (T, U, count) of the frames' unknowns, with the shared ones held.

        They are L⁻ᵀ z for standard normal z, so their covariance is the inverse of the matrix.
        """
        white = rng.standard_normal((self._frames * self._size, count))
        return np.asarray(
            dtbtrs(self._factor(), white, uplo="L", trans="T")[0].reshape(self._frames, self._size, count)
        )
