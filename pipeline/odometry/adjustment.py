"""Adjust all of a travelling camera's keyframes and points together, with COLMAP's bundle adjuster."""

from copy import copy
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from dynacam.pipeline.cameras.lens import zoomed
from dynacam.pipeline.colmap import pycolmap
from dynacam.pipeline.geometry import rotations
from dynacam.pipeline.labels import groups
from dynacam.pipeline.odometry.bundle import Bundle
from dynacam.pipeline.odometry.points import noise_px
from dynacam.pipeline.odometry.views import robust_cost

_MIN_SIGHTINGS, _MAX_SIGHTINGS = 3, 12
"""A point takes part if this many keyframes see it. Of more than that many, a random choice is taken, which keeps
the cost linear in the shot's length."""
_FARTHEST = 100
"""A point starts no further away than this multiple of the median distance."""
_OUTLIER_SIGMAS = 2.0
"""The scale of the Cauchy loss."""
_STOP, _STOP_WITH_FOCAL = (25, 1e-4), (120, 1e-6)
"""The solver stops after so many steps, or at so small a gain. The focal length lies in a long, flat valley."""
_MAX_TRUST_RADIUS = 1e6
_LENS = 1
"""COLMAP's number for the one camera. Its images count from 1 too."""


def _lens_of(bundle: Bundle) -> pycolmap.Camera:
    """Give an ideal lens with the camera's resolution. Rays are projected through it, whatever the real lens is."""
    width, height = bundle.camera.size
    if bundle.camera.period_px:
        model, values = "EQUIRECTANGULAR", [float(width), float(height)]
    else:
        model, values = "SIMPLE_PINHOLE", [bundle.camera.px_per_rad, width / 2, height / 2]
    return pycolmap.Camera(camera_id=_LENS, model=model, width=width, height=height, params=values)


def _as_reconstruction(bundle: Bundle) -> pycolmap.Reconstruction:
    scene, lens, seen = pycolmap.Reconstruction(), _lens_of(bundle), bundle.sightings
    scene.add_camera_with_trivial_rig(lens)
    pixels, starts = (
        lens.img_from_cam(bundle.camera.rays(seen.pixel)),
        np.searchsorted(seen.frame, range(len(bundle.R) + 1)),
    )
    for key, (R, centre) in enumerate(zip(bundle.R, bundle.centre, strict=True)):
        image = pycolmap.Image(f"{key}", pixels[starts[key] : starts[key + 1]], _LENS, key + 1)
        scene.add_image_with_trivial_frame(image, pycolmap.Rigid3d(pycolmap.Rotation3d(R), -R @ centre))

    distance = 1 / np.maximum(bundle.inverse_distance, np.median(bundle.inverse_distance) / _FARTHEST + 1e-9)
    places = bundle.centre[bundle.host] + rotations.rotate(bundle.R[bundle.host].mT, bundle.ray) * distance[:, None]
    rng = np.random.default_rng(0)
    for point, rows in groups(seen.point).items():
        if len(rows) >= _MIN_SIGHTINGS and not bundle.stray[point]:
            track, rows = pycolmap.Track(), rng.permutation(rows)[:_MAX_SIGHTINGS]
            for key, row in zip(seen.frame[rows].tolist(), rows.tolist(), strict=True):
                track.add_element(key + 1, row - starts[key])
            scene.add_point3D(places[point], track)
    return scene


class Adjusted(NamedTuple):
    bundle: Bundle
    squared_error: float
    """The square of a typical point's error, in units of its noise. Each point has its best place."""


def adjusted(bundle: Bundle, find_focal: bool) -> Adjusted:
    """Adjust the whole of a bundle. The first keyframe stays where it is."""
    scene = _as_reconstruction(bundle)
    if not scene.num_points3D():
        return Adjusted(bundle, np.inf)
    options, config = pycolmap.BundleAdjustmentOptions(), pycolmap.BundleAdjustmentConfig()
    options.refine_focal_length, options.refine_extra_params, options.print_summary = find_focal, False, False
    options.ceres.loss_function_type = pycolmap.LossFunctionType.CAUCHY
    options.ceres.loss_function_scale = _OUTLIER_SIGMAS * noise_px(bundle.camera)
    solver = options.ceres.solver_options
    solver.max_num_iterations, solver.function_tolerance = _STOP_WITH_FOCAL if find_focal else _STOP
    solver.num_threads = 1
    # Nothing fixes the scale, so an undamped step could shrink the scene to a point.
    solver.max_trust_region_radius = _MAX_TRUST_RADIUS
    for image in scene.images:
        config.add_image(image)
    config.set_constant_rig_from_world_pose(1)
    pycolmap.create_default_bundle_adjuster(options, config, scene).solve()

    result = copy(bundle)
    T = np.array([scene.image(key + 1).cam_from_world().matrix() for key in range(len(bundle.R))])
    result.R, result.centre = T[..., :3], -rotations.rotate(T[..., :3].mT, T[..., 3])
    focal_factor = scene.camera(_LENS).focal_length / bundle.camera.px_per_rad if find_focal else 1.0
    result.use_lens(zoomed(bundle.camera, focal_factor))
    result.triangulate()

    # The adjuster's own loss leaves out the points behind a camera, which these errors count.
    scene.update_point_3d_errors()
    error_px, sightings = np.array([(point.error, point.track.length()) for point in scene.points3D.values()]).T
    return Adjusted(result, float(np.expm1(robust_cost(error_px, sightings, noise_px(bundle.camera)))))


def under_focal(bundle: Bundle, factor: float) -> Adjusted:
    """Adjust a bundle again under a multiple of its focal length, starting from a scene that is as much deeper.

    Each step is changed in its own camera's axes, since a long shot may turn right round.
    """
    other, R = copy(bundle), bundle.R
    turns = rotations.exp(rotations.log(R[1:] @ R[:-1].mT) / [factor, factor, 1])
    steps = rotations.rotate(R[:-1], np.diff(bundle.centre, axis=0)) * [1, 1, factor]
    other.R = np.array([*accumulate(turns, lambda before, turn: turn @ before, initial=R[0])])
    other.centre = np.cumsum(np.vstack([bundle.centre[0], rotations.rotate(other.R[:-1].mT, steps)]), axis=0)
    other.use_lens(zoomed(bundle.camera, factor))
    other.triangulate()
    return adjusted(other, find_focal=False)
