"""Turn the keyframes that a user writes in the manifest into a camera path."""

import numpy as np
from scipy.interpolate import PchipInterpolator

from dynacam.pipeline.errors import InputError
from dynacam.pipeline.geometry.cameras import Camera, Pinhole, Size, focal_from_fov
from dynacam.pipeline.paths.path import CameraPath, turning_path, window_path
from dynacam.pipeline.settings.fields import DesignedPath

_CLOCK_SLACK_S = 1e-4


def frames_of(design: DesignedPath, time_s: np.ndarray) -> np.ndarray:
    """Return the indices of the frames from the first keyframe to the last."""
    first, last = design.keyframes[0].time_s, design.keyframes[-1].time_s
    return np.flatnonzero((time_s >= first - _CLOCK_SLACK_S) & (time_s <= last + _CLOCK_SLACK_S))


def designed_path(design: DesignedPath, source: Camera, time_s: np.ndarray, size: Size) -> CameraPath:
    """Interpolate a path through the keyframes, with no overshoot and no jump in speed.

    `size` is the clip's. A path that leaves the source image raises an InputError.
    """
    frames, keys = frames_of(design, time_s), design.keyframes
    source = source.at(frames)

    def curve(name: str) -> np.ndarray:
        return np.asarray(
            PchipInterpolator([key.time_s for key in keys], [getattr(key, name) for key in keys])(time_s[frames])
        )

    if keys[0].fov_deg is not None:
        yaw, pitch, roll = (np.radians(curve(f"{name}_deg")) for name in ("yaw", "pitch", "roll"))
        view = turning_path(yaw, pitch, roll, focal_from_fov(curve("fov_deg"), size[0]), size)
        path = CameraPath(int(frames[0]), *view, "rotating", "designed")
    elif isinstance(source, Pinhole):
        centre = np.stack([curve("x_px"), curve("y_px")], -1)
        view = window_path(source, centre, curve("width_px") * size[1] / size[0], size)
        path = CameraPath(int(frames[0]), *view, "translating", "designed")
    else:
        raise InputError("a panorama's keyframes take yaw_deg, pitch_deg, roll_deg and fov_deg, not a window")
    outside = frames[~path.stays_inside(source)]
    if len(outside):
        raise InputError(f"the designed path leaves the source image at {time_s[outside[0]]:.2f} s; narrow or move it")
    return path
