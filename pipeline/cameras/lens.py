"""A source's camera, from what the user gave."""

import numpy as np

from dynacam.pipeline.geometry.cameras import Camera, Equirect, Pinhole, Size, focal_from_fov, intrinsics
from dynacam.pipeline.settings.fields import Hints

PRIOR_FOV_DEG = 60.0
"""The field of view that is assumed, along the longer side of the picture."""
PRIOR_LOG_FOCAL_SIGMA = 0.35
"""The standard deviation of the focal length's logarithm about that assumption."""


def given_camera(size: Size, panoramic: bool, hints: Hints) -> tuple[Camera, str]:
    """Give a source's camera, and say where its focal length comes from: panorama, given or prior."""
    if panoramic:
        return Equirect(size), "panorama"
    distortion = None if hints.distortion is None else np.array([*hints.distortion, 0.0][:5])
    if (known := hints.intrinsics) is not None:
        return Pinhole(
            np.array([[known.fx, 0, known.cx], [0, known.fy, known.cy], [0, 0, 1]]), size, distortion
        ), "given"
    if hints.fov_deg is not None:
        return Pinhole(intrinsics(focal_from_fov(hints.fov_deg, size[0]), size), size, distortion), "given"
    return Pinhole(intrinsics(focal_from_fov(PRIOR_FOV_DEG, max(size)), size), size), "prior"


def zoomed(camera: Camera, factor: float) -> Camera:
    """Multiply a flat camera's focal length by a factor."""
    return (
        camera if factor == 1 or isinstance(camera, Equirect) else Pinhole(camera.K * [factor, factor, 1], camera.size)
    )
