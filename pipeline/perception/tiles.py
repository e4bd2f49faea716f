"""Split a frame into the views that a detector sees: one for flat video, or overlapping tiles for a panorama."""

from dataclasses import dataclass

import numpy as np

from dynacam.pipeline.geometry import boxes, rotations
from dynacam.pipeline.geometry.cameras import Camera, Pinhole, Size, intrinsics

_FLAT_PIXELS = 768 * 576
"""A flat frame is resized to this many pixels."""
_SPHERE_FOCAL_PX = 330.0
"""The focal length of a panorama's tiles at the horizon."""
_EDGE_PX = 3
"""A box this close to a border counts as touching it."""


@dataclass(frozen=True)
class _Ring:
    """A row of equal tiles that goes all the way round a panorama."""

    pitch_deg: float
    own_pitch_deg: tuple[float, float]
    count: int
    size: Size
    resolution: float
    """The tiles' focal length, as a share of _SPHERE_FOCAL_PX."""


# Distant people stand near the horizon, so that ring has the highest resolution.
_RINGS = (
    _Ring(pitch_deg=-8, own_pitch_deg=(-38, 26), count=6, size=(544, 672), resolution=1.0),
    _Ring(pitch_deg=-62, own_pitch_deg=(-90, -38), count=3, size=(384, 320), resolution=0.5),
    _Ring(pitch_deg=55, own_pitch_deg=(26, 90), count=3, size=(416, 320), resolution=0.42),
)


@dataclass(frozen=True)
class Tile:
    """A pinhole view of the source, and the directions for which it reports people.

    Tiles overlap, but each direction is owned by exactly one. A tile owns the pitches in `own_pitch_deg`, within
    `own_half_yaw_deg` of its optical axis.
    """

    view: Pinhole
    R_view_source: np.ndarray
    own_pitch_deg: tuple[float, float] = (-90, 90)
    own_half_yaw_deg: float = 180

    def owns(self, rays: np.ndarray, slack_deg: float) -> np.ndarray:
        """Test whether each ray (..., 3) lies in the tile's own region, widened by `slack_deg`."""
        yaw, pitch = np.degrees(rotations.yaw_pitch(rays))
        aside = (yaw - np.degrees(rotations.yaw_pitch(self.R_view_source[2])[0]) + 180) % 360 - 180
        low, high = self.own_pitch_deg
        return (
            (np.abs(aside) <= self.own_half_yaw_deg + slack_deg)
            & (pitch >= low - slack_deg)
            & (pitch <= high + slack_deg)
        )

    def to_source(self, box_xyxy: np.ndarray, camera: Camera) -> np.ndarray:
        """Convert boxes (N, 4) from the tile's pixels to the source's."""
        outline = boxes.outline(box_xyxy, 2)
        # Corners would inflate a box that the projection bends; the middles of its sides do not.
        return boxes.around(self.view.rays(outline[:, 1::2]) @ self.R_view_source, camera)

    def cuts(self, box_xyxy: np.ndarray) -> np.ndarray:
        """Test which boxes (N, 4) touch the tile's edge, and so may hold only part of a person."""
        return np.asarray(touches(box_xyxy, np.array([0, 0, *self.view.size])).any(1))


def touches(box_xyxy: np.ndarray, frame_xyxy: np.ndarray) -> np.ndarray:
    """Test which sides of each box (N, 4) reach those of a frame around it. The result is (N, 4)."""
    return np.hstack([box_xyxy[:, :2] < frame_xyxy[:2] + _EDGE_PX, box_xyxy[:, 2:] > frame_xyxy[2:] - 1 - _EDGE_PX])


def spare_resolution(camera: Camera) -> float:
    """Return the number of source pixels per pixel of the unzoomed tiles, along one axis."""
    if isinstance(camera, Pinhole):
        return float(np.sqrt(np.prod(camera.size) / _FLAT_PIXELS))
    return camera.px_per_rad / _SPHERE_FOCAL_PX


def _scaled(size: Size, factor: float) -> Size:
    return round(size[0] * factor), round(size[1] * factor)


def tiles_for(camera: Camera, zoom: float = 1.0) -> list[Tile]:
    """Return the tiles that cover this camera's image. `zoom` multiplies their resolution."""
    if isinstance(camera, Pinhole):
        return [Tile(camera.resized(_scaled(camera.size, zoom / spare_resolution(camera))), np.eye(3))]
    return [
        Tile(
            Pinhole(intrinsics(_SPHERE_FOCAL_PX * ring.resolution, ring.size), ring.size).resized(
                _scaled(ring.size, zoom)
            ),
            rotations.from_angles(2 * np.pi * k / ring.count, np.radians(ring.pitch_deg)),
            ring.own_pitch_deg,
            180 / ring.count,
        )
        for ring in _RINGS
        for k in range(ring.count)
    ]
