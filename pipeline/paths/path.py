"""A virtual camera's path over a source."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from dynacam.pipeline.geometry import boxes, rotations
from dynacam.pipeline.geometry.cameras import Camera, Pinhole, Size, intrinsics

Kind = Literal["rotating", "translating", "travelling"]
"""The TRACE paper's two kinds of clip, and one with true parallax. The paper calls a sliding window translating."""


@dataclass(frozen=True)
class CameraPath:
    """A virtual camera's intrinsics and rotation in each frame of a clip. It shares the source camera's centre."""

    start: int
    """The first frame, counted within the source's shot."""
    camera: Pinhole
    """The view's camera, with one K per frame."""
    R_view_source: np.ndarray
    kind: Kind
    move: str
    subjects: tuple[int, ...] = ()
    """The `person_id` of each person that it follows."""
    shutter_deg: float = 0.0
    """The share of each frame's time in which the shutter is open, out of 360."""

    @property
    def stop(self) -> int:
        return self.start + len(self.R_view_source)

    def at_frames(self, frames: np.ndarray) -> CameraPath:
        """Select some of the views, for a source that has only those frames."""
        return replace(self, start=0, camera=self.camera.at(frames), R_view_source=self.R_view_source[frames])

    def over(self, motion: str) -> CameraPath:
        """Give the path the kind that it has over a source whose camera moves in this way."""
        kinds: dict[str, Kind] = {"fixed": self.kind, "turning": "rotating", "travelling": "travelling"}
        return replace(self, kind=kinds[motion])

    def zoomed(self, factor: np.ndarray) -> CameraPath:
        """Zoom in on the middle of each frame's view by a factor (T,)."""
        middle, K = (np.array(self.camera.size) - 1) / 2, self.camera.K.copy()
        K[:, :2, 2] -= middle
        K[:, :2] *= factor[:, None, None]
        K[:, :2, 2] += middle
        return replace(self, camera=Pinhole(K, self.camera.size))

    def stays_inside(self, source: Camera) -> np.ndarray:
        """Test, for each frame, whether the whole view lies inside the source image."""
        if source.period_px is not None:
            return np.ones(len(self.R_view_source), bool)
        edge = boxes.outline(np.array([0, 0, *self.camera.size]) - 0.5, 2 if source.distortion is None else 16)
        pixels = source.project(self.camera.rays(edge[None]) @ self.R_view_source)
        return np.asarray(((pixels >= -0.5 - 1e-6) & (pixels <= np.array(source.size) - 0.5 + 1e-6)).all((1, 2)))


def window_path(
    source: Pinhole, centre_px: np.ndarray, height_px: np.ndarray, size: Size
) -> tuple[Pinhole, np.ndarray]:
    """Return the cameras and R_view_source of a window with centres (T, 2) and heights (T,) in source pixels.

    A window that slides and scales is the source's own camera with another principal point and focal length, so the
    rotations are identities.
    """
    scale = size[1] / height_px
    K = np.broadcast_to(source.K, (len(scale), 3, 3)).copy()
    K[:, :2, 2] -= centre_px
    K[:, :2] *= scale[:, None, None]
    K[:, :2, 2] += (np.array(size) - 1) / 2
    return Pinhole(K, size), np.tile(np.eye(3), (len(scale), 1, 1))


def turning_path(
    yaw: np.ndarray, pitch: np.ndarray, roll: np.ndarray | float, focal_px: np.ndarray, size: Size
) -> tuple[Pinhole, np.ndarray]:
    """Return the cameras and R_view_source of a view that turns and zooms. Angles are (T,), in radians."""
    return Pinhole(intrinsics(focal_px, size), size), rotations.from_angles(yaw, pitch, roll)
