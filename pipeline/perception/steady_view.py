"""Look at a fixed camera's picture with its slight drift taken out."""

from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from dynacam.pipeline.geometry.cameras import Equirect, nearest_turn
from dynacam.pipeline.video.steadiness import mapped
from dynacam.pipeline.video.survey import Survey

_CORNER = np.array([[0.0, 0.0], [1.0, 0.0], [0.0, 1.0]])
_NO_DRIFT = np.eye(3)


class Grid(NamedTuple):
    """A rectangle of square cells in the steady picture."""

    cell_px: float
    first: np.ndarray
    """(2,): the column and row of its first cell, counted in cells from the picture's corner."""
    size: np.ndarray
    """(2,): its width and height, in cells."""

    @classmethod
    def over(cls, box_xyxy: np.ndarray, cell_px: float, margin_cells: int) -> Grid:
        first, last = np.floor(box_xyxy.reshape(2, 2) / cell_px).astype(int)
        return cls(cell_px, first - margin_cells, last - first + 1 + 2 * margin_cells)

    def shared_with(self, other: Grid) -> list[tuple[slice, ...]] | None:
        """Give the rows and columns that two grids share, as each one counts them, if there are any."""
        low, high = np.maximum(self.first, other.first), np.minimum(self.first + self.size, other.first + other.size)
        if self.cell_px != other.cell_px or (high <= low).any():
            return None
        corners = [(*(low - grid.first), *(high - grid.first)) for grid in (self, other)]
        return [np.s_[top:bottom, left:right] for left, top, right, bottom in corners]

    def cells(self, pixels: np.ndarray) -> np.ndarray:
        """Convert steady pixels (..., 2) to places in the rectangle."""
        return (pixels + 0.5) / self.cell_px - 0.5 - self.first


@dataclass(frozen=True)
class SteadyView:
    """One frame, seen in steady pixels: those at which its background lay in the shot's first frame."""

    survey: Survey
    drift: np.ndarray
    """3×3, as in `Survey.drift`."""
    rgb: np.ndarray

    @property
    def period_px(self) -> float | None:
        return self.survey.size[0] if self.survey.panoramic else None

    def steady(self, pixels: np.ndarray) -> np.ndarray:
        """Convert the frame's pixels (P, 2) to steady ones."""
        return self._moved(pixels, np.linalg.inv(self.drift))

    def steady_boxes(self, box_xyxy: np.ndarray) -> np.ndarray:
        return self.steady(box_xyxy.reshape(-1, 2)).reshape(box_xyxy.shape)

    def picture(self, grid: Grid) -> np.ndarray:
        """Give a grid's RGB cells. A large cell is the mean of four samples, so the cost is the same at any size."""
        samples = 2 if grid.cell_px > 1 else 1
        step_px, middle = grid.cell_px / samples, grid.size * samples / 2
        here, right, below = self._moved(
            grid.first * grid.cell_px + (middle + 0.5 + _CORNER) * step_px - 0.5, self.drift
        )
        axes = np.column_stack([right - here, below - here])
        fine = cv2.warpAffine(
            self.rgb,
            np.column_stack([axes, here - axes @ middle]),
            (grid.size * samples).tolist(),
            flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
            borderMode=cv2.BORDER_WRAP if self.survey.panoramic else cv2.BORDER_REPLICATE,
        )
        return cv2.resize(fine, grid.size.tolist(), interpolation=cv2.INTER_AREA)

    def _moved(self, pixels: np.ndarray, drift: np.ndarray) -> np.ndarray:
        if (drift == _NO_DRIFT).all():
            return pixels
        if self.survey.panoramic:
            sphere = Equirect(self.survey.size)
            moved = sphere.project(sphere.rays(pixels) @ drift.T)
            return np.column_stack([nearest_turn(moved[:, 0], pixels[:, 0], sphere.period_px), moved[:, 1]])
        scale = np.divide(self.survey.size, self.survey.thumbnail_size)
        return np.asarray(mapped(drift, pixels / scale) * scale)
