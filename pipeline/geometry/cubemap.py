"""Project directions into a picture that holds a cube's six faces."""

from dataclasses import dataclass

import numpy as np

from dynacam.pipeline.geometry.cameras import Size

# Each face's right, down and forward. The upper face's lower edge meets the front, as does the lower face's upper.
_X, _Y, _Z = np.eye(3, dtype=np.float32)
_AXES = {
    "r": (-_Z, _Y, _X),
    "l": (_Z, _Y, -_X),
    "d": (_X, -_Z, _Y),
    "u": (_X, _Z, -_Y),
    "f": (_X, _Y, _Z),
    "b": (-_X, _Y, -_Z),
}
ARRANGEMENTS = {
    "3x2": "r0 l0 u2 / d2 f0 b0",
    "3x2-ffmpeg": "r0 l0 u0 / d0 f0 b0",
    "equi-angular": "l0 f0 r0 / d3 b1 u3",
    "strip": "r0 l0 u0 d0 f0 b0",
    "strip-around": "f0 r0 b0 l0 u0 d0",
    "cross": ".. u0 .. .. / l0 f0 r0 b0 / .. d0 .. ..",
}
"""The known arrangements of faces. "3x2" is the Spherical Video V2 standard's, and "equi-angular" is YouTube's.

A slash separates rows. Each cell gives a face (right, left, up, down, front or back) and its number of quarter turns;
".." is an empty cell.
"""
_EQUI_ANGULAR_MARGIN_PX = 2


@dataclass(frozen=True)
class Cubemap:
    """A cubemap picture in one of the ARRANGEMENTS, with `padding_px` around each face."""

    arrangement: str
    size: Size
    padding_px: int = 0

    @property
    def _cells(self) -> list[list[str]]:
        return [row.split() for row in ARRANGEMENTS[self.arrangement].split("/")]

    @property
    def face_px(self) -> float:
        return max(self.size[0] / len(self._cells[0]), self.size[1] / len(self._cells))

    def project(self, rays: np.ndarray) -> np.ndarray:
        """Project rays (..., 3) to pixels (..., 2), clipped so that sampling never reaches a neighbouring face."""
        cells, angular = self._cells, self.arrangement == "equi-angular"
        margin = np.array([_EQUI_ANGULAR_MARGIN_PX * angular, 0])
        cell_px = (self.size - 2 * margin) / [len(cells[0]), len(cells)]
        half_px = cell_px / 2 - self.padding_px - margin[::-1]
        pixels, reach = np.zeros((*rays.shape[:-1], 2), np.float32), np.abs(rays).max(-1)
        for row, names in enumerate(cells):
            for column, name in enumerate(names):
                if name == "..":
                    continue
                face, turns = name[0], name[1]
                right, down, forward = _AXES[face]
                for _ in range(int(turns)):
                    right, down = -down, right
                own = rays @ forward >= reach
                xy = rays[own] @ np.array([right, down]).T / reach[own][:, None]
                if angular:
                    xy = np.arctan(xy) * (4 / np.pi)
                xy = np.clip(xy * half_px, 0.5 - cell_px / 2, cell_px / 2 - 0.5)
                pixels[own] = xy + margin + cell_px * [column + 0.5, row + 0.5] - 0.5
        return pixels
