"""Cameras that another program found for a video."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.interpolate import make_interp_spline
from scipy.spatial.transform import Rotation, Slerp

from dynacam.pipeline.errors import Rejected
from dynacam.pipeline.geometry import rotations
from dynacam.pipeline.geometry.cameras import Pinhole

MAX_GAP_S = 0.5
"""A frame without a pose is interpolated if no longer a time than this lacks one."""


def interpolated(T_world_camera: np.ndarray, known_s: np.ndarray, time_s: np.ndarray) -> np.ndarray:
    """Interpolate poses (N, 4, 4) at other times, and hold them beyond the first and the last."""
    if len(known_s) == 1:
        return np.repeat(T_world_camera, len(time_s), 0)
    at = np.clip(time_s, known_s[0], known_s[-1])
    R = Slerp(known_s, Rotation.from_matrix(T_world_camera[:, :3, :3]))(at).as_matrix()
    return rotations.rigid(R, make_interp_spline(known_s, T_world_camera[:, :3, 3], k=1)(at))


@dataclass(frozen=True)
class GivenCameras:
    """Poses at rising times on the video's own clock, in any world."""

    time_s: np.ndarray
    T_world_camera: np.ndarray
    lens: Pinhole | None
    """The intrinsics, if the file has any."""
    may_be_metric: bool
    """Whether the format can be in metres. That is believed only if the people's size agrees."""

    def at(self, time_s: np.ndarray) -> Self:
        """Give a pose for each frame of a shot, in the world of its first camera. Raises Rejected at a long gap."""
        bounds_s = np.r_[time_s[0], self.time_s[(self.time_s > time_s[0]) & (self.time_s < time_s[-1])], time_s[-1]]
        if len(gaps := np.flatnonzero(np.diff(bounds_s) > max(MAX_GAP_S, 1.5 * np.diff(time_s).max()))):
            raise Rejected(
                f"the cameras file has no pose from {bounds_s[gaps[0]]:.2f} to {bounds_s[gaps[0] + 1]:.2f} s"
            )
        T = interpolated(self.T_world_camera, self.time_s, time_s)
        return replace(self, time_s=time_s, T_world_camera=np.linalg.inv(T[0]) @ T)
