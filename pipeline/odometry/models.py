"""Explain the background by the simplest camera of each kind: one whose centre stays put, and one that travels."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial

import numpy as np
from scipy.optimize import minimize_scalar

from dynacam.pipeline.cameras.lens import PRIOR_LOG_FOCAL_SIGMA, zoomed
from dynacam.pipeline.geometry.cameras import Camera, Pinhole
from dynacam.pipeline.odometry.adjustment import Adjusted, adjusted, under_focal
from dynacam.pipeline.odometry.bundle import Bundle
from dynacam.pipeline.odometry.estimate import CameraEstimate
from dynacam.pipeline.odometry.fixed_centre import turning_views, zooming_views
from dynacam.pipeline.odometry.focal import STEP, likeliest_focal
from dynacam.pipeline.odometry.points import Sightings
from dynacam.pipeline.odometry.views import SLIDING, TURNING

_FOCAL_TOLERANCE = 0.004
_LONG_S = 6.0
"""A longer shot is solved afresh for each focal length, since an adjustment could not bend its path far enough."""
EXPLAINED_COST = 0.6
"""At this cost, points are missed by about their noise, and no richer camera is tried."""
_GAIN, _SLIGHT_GAIN = 0.6, 0.85
"""A richer camera is taken only if it brings the points' squared error below the first share. A known lens may zoom
for the second. An assumed one may not, since the people could then no longer give it."""


def is_better(rich: CameraEstimate, simple: CameraEstimate, gain: float = _GAIN) -> bool:
    return simple.cost > EXPLAINED_COST and rich.agreement.squared_error < gain * simple.agreement.squared_error


def with_lens(fit: Callable[[Camera], CameraEstimate], lens: Camera, find_focal: bool) -> CameraEstimate:
    """Fit under a lens. With `find_focal`, its focal length is only assumed, and the likeliest one is sought."""
    if not find_focal:
        return fit(lens)
    under = cache(lambda log_factor: fit(zoomed(lens, np.exp(log_factor))))
    focal = likeliest_focal(lambda steps: under(steps * STEP).agreement.squared_error)
    best = focal.log_factor
    if focal.from_motion:
        bounds = best - STEP / 2, best + STEP / 2
        best = minimize_scalar(lambda x: under(x).cost, bounds=bounds, options={"xatol": _FOCAL_TOLERANCE}).x
    return replace(under(best), log_focal_spread=focal.spread)


def about_one_centre(points: Sightings, lens: Camera, frames: int, find_focal: bool) -> CameraEstimate:
    """Fit a camera that turns, or else one that zooms too, or a window that slides. `lens` is the first frame's."""
    best = with_lens(partial(turning_views, points, frames=frames), lens, find_focal)
    if isinstance(lens, Pinhole) and best.cost > EXPLAINED_COST:
        sliding = zooming_views(points, lens, frames, SLIDING)
        richer = [
            replace(sliding, log_focal_spread=PRIOR_LOG_FOCAL_SIGMA * find_focal),
            with_lens(partial(zooming_views, points, frames=frames, free=TURNING), lens, find_focal),
        ]
        gain = _GAIN if find_focal else _SLIGHT_GAIN
        best = min((each for each in richer if is_better(each, best, gain)), key=lambda each: each.cost, default=best)
    return best


def travelling(
    points: Sightings, assumed: Camera, time_s: np.ndarray, find_focal: bool, over_ground: bool = True
) -> CameraEstimate:
    """Fit a camera that travels, with one lens. `over_ground` chooses the start, as in `Bundle`."""

    def afresh(lens: Camera) -> Adjusted:
        return adjusted(Bundle(points, lens, time_s, over_ground).travel(), find_focal=False)

    first = afresh(assumed)
    if not find_focal:
        return first.bundle.estimate()
    duration_s = float(np.ptp(time_s))

    def under(log_factor: float, near: Bundle) -> Adjusted:
        lens = zoomed(assumed, np.exp(log_factor))
        if duration_s > _LONG_S:
            return afresh(lens)
        return under_focal(near, lens.px_per_rad / near.camera.px_per_rad)

    @cache
    def at_steps(steps: int) -> Adjusted:
        return under(steps * STEP, at_steps(steps - int(np.sign(steps))).bundle) if steps else first

    focal = likeliest_focal(lambda steps: at_steps(steps).squared_error, duration_s)
    best = under(focal.log_factor, at_steps(round(focal.log_factor / STEP)).bundle)
    if focal.from_motion:
        best = min(best, adjusted(best.bundle, find_focal=True), key=lambda each: each.squared_error)
    return replace(best.bundle.estimate(), log_focal_spread=focal.spread)


def under_poses(points: Sightings, lens: Camera, time_s: np.ndarray, T_world_camera: np.ndarray) -> CameraEstimate:
    """Place the background's points under given poses, and see how well those explain them."""
    bundle = Bundle(points, lens, time_s)
    bundle.R, bundle.centre = T_world_camera[bundle.keys, :3, :3].mT, T_world_camera[bundle.keys, :3, 3]
    bundle.triangulate()
    return bundle.estimate(T_world_camera)
