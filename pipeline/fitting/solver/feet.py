"""The terms that keep planted feet still and on the floor."""

import numpy as np

from dynacam.pipeline.fitting.settings import FitSettings
from dynacam.pipeline.fitting.solver.state import FLOOR, TILT, tilt_axes
from dynacam.pipeline.fitting.solver.term import FrameResiduals, Linearisation, cauchy, geman_mcclure
from dynacam.pipeline.skeleton import ANKLES, SOLES, among_points

_SOLES, _ANKLES = among_points(SOLES), among_points(ANKLES)


def contact(at: Linearisation, settings: FitSettings) -> FrameResiduals:
    """A sole point that is planted in two consecutive frames does not move between them.

        e = (sole[t+1] − sole[t]) / dt
        w = f · min(contact[t], contact[t+1])² / σ · cauchy(|e|², k · contact_outlier_m_s)

    σ is `predicted_contact_sigma_m_s` at first, and `refined_contact_sigma_m_s` once the contacts are refined.
    The Jacobian is exact.
    """
    state = at.state
    dt_s, steps = state.dt_s[:, None, None], len(state) - 1
    velocity = np.diff(at.points[:, _SOLES], axis=0) / dt_s
    sigma_m_s = settings.refined_contact_sigma_m_s if state.contacts_refined else settings.predicted_contact_sigma_m_s
    weight = np.minimum(state.contact[1:], state.contact[:-1]) ** 2 * state.frame_weight[1:, None] / sigma_m_s
    weight = weight * cauchy(np.square(velocity).sum(-1), settings.contact_outlier_m_s * at.robust_scale)

    by_frame = at.points_by_frame[:, _SOLES].reshape(len(state), 3 * len(_SOLES), -1)
    by_shared = at.points_by_shared[:, _SOLES].reshape(len(state), 3 * len(_SOLES), -1)
    return FrameResiduals(
        velocity.reshape(steps, -1),
        np.repeat(weight, 3, axis=1),
        by_frames=[by_frame[:-1] / -dt_s, by_frame[1:] / dt_s],
        by_shared=np.diff(by_shared, axis=0) / dt_s,
    )


def ground(at: Linearisation, settings: FitSettings) -> FrameResiduals | None:
    """A sole point near the floor is drawn onto it, while one that is clearly above or below it is left alone.

        e = up · sole + floor_m − the point's height on a standing body
        w = f · hypot(planted / contact_height_sigma_m, is lowest / lowest_sole_height_sigma_m) · geman_mcclure(e², c)
        planted = contact · exp(−((e − the frame's lowest e) / raised_sole_m)²)
        c = k · hypot(ground_outlier_m, ground_outlier_per_camera_height · floor_m)

    Frames that show neither ankle are weighted by `hidden_feet_weight`. The term applies once the person's floor is
    found. The Jacobian is exact.
    """
    state = at.state
    if state.floor_m is None:
        return None
    soles = at.points[:, _SOLES]
    height = soles @ state.up + state.floor_m - state.rig.sole_clearance_m

    above_lowest = height - height.min(1, keepdims=True)
    planted = state.contact * np.exp(-np.square(above_lowest / settings.raised_sole_m))
    is_lowest = above_lowest == 0
    weight = np.hypot(planted / settings.contact_height_sigma_m, is_lowest / settings.lowest_sole_height_sigma_m)
    visible = np.where(state.evidence.confidence[:, _ANKLES].any(1), 1, settings.hidden_feet_weight)
    outlier_m = np.hypot(settings.ground_outlier_m, settings.ground_outlier_per_camera_height * state.floor_m)
    robust = geman_mcclure(np.square(height), outlier_m * at.robust_scale)
    weight = weight * (visible * state.frame_weight)[:, None] * robust

    by_shared = state.up @ at.points_by_shared[:, _SOLES]
    by_shared[..., FLOOR] = 1
    by_shared[..., TILT] = soles @ tilt_axes(state.up).T
    return FrameResiduals(height, weight, [state.up @ at.points_by_frame[:, _SOLES]], by_shared)
