"""A camera for each frame of a shot, and the simplest way to get one: the camera stands still."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from dynacam.pipeline.cameras.lens import given_camera
from dynacam.pipeline.geometry.cameras import Camera, Pinhole
from dynacam.pipeline.settings.fields import Hints
from dynacam.pipeline.video.steadiness import camera_rotations
from dynacam.pipeline.video.survey import Shot, Survey

type Motion = Literal["fixed", "turning", "travelling"]


@dataclass(frozen=True)
class ShotCameras:
    """A shot's cameras, as far as they are known before people are fitted."""

    camera: Camera
    time_s: np.ndarray
    rotations_under: Callable[[Camera], np.ndarray]
    """Gives R_camera_world (T, 3, 3) for a lens. The same shift of the picture is another turn under another lens."""
    centre_m: np.ndarray
    """(T, 3): the camera's centre in the world. The fit may still scale it."""
    focal_from: str
    """Where the focal length comes from: panorama, given, motion, people or prior."""
    motion: Motion = "fixed"
    poses_from: Literal["estimated", "given"] = "estimated"
    log_focal_spread: float = 0.0
    """The uncertainty that a moving camera's estimate leaves in the focal length."""
    travel_spread: float = 0.0
    """The relative uncertainty of the scale of `centre_m`, against people of the mean stature."""
    metric: bool = False
    """Whether `centre_m` is known to be in metres, and so sets the people's stature."""

    @property
    def lens_is_free(self) -> bool:
        """Whether the people may still give the focal length. A zoom or a path was solved under the present one."""
        zooms = isinstance(self.camera, Pinhole) and self.camera.K.ndim > 2
        return self.focal_from == "prior" and self.motion != "travelling" and self.poses_from != "given" and not zooms

    @cached_property
    def R_camera_world(self) -> np.ndarray:
        return self.rotations_under(self.camera)


def fixed_cameras(survey: Survey, shot: Shot, hints: Hints) -> ShotCameras:
    """Give the cameras of a shot that stands still, apart from the small drift that the survey measured."""
    camera, focal_from = given_camera(survey.size, survey.panoramic, hints)
    frames = slice(shot.start, shot.stop)

    def rotations_under(lens: Camera) -> np.ndarray:
        return camera_rotations(survey.drift[frames], lens, survey.thumbnail_size)

    return ShotCameras(
        camera, survey.time_s[frames], rotations_under, np.zeros((shot.stop - shot.start, 3)), focal_from
    )
