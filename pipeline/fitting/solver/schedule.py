"""The order of the solver's steps, and the discrete choices that are made between them."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit, logit

from dynacam.pipeline.fitting import ground
from dynacam.pipeline.fitting.settings import FitSettings
from dynacam.pipeline.fitting.sides import mend_sides
from dynacam.pipeline.fitting.solver.state import TrackState
from dynacam.pipeline.skeleton import ANKLES, SOLES, among_points

_SOLES, _ANKLES = among_points(SOLES), among_points(ANKLES)
_MIN_CONTACT_PROBABILITY = 1e-3
"""The regressor's contact probabilities are kept this far from 0 and 1, so that the fit can overrule them."""
_HIDDEN_ANKLES_WEIGHT = 0.05
"""What a frame with any keypoints says about the floor, in addition to the 1 that a clear ankle gives."""
_MAX_BELOW_BOX_M = 0.05
"""An ankle that lies further below the detector's box than this is a guess."""
_MAX_BONE_SPREAD_M = 0.08
"""So is any ankle of a body whose bones the regressor expects to be further off than this."""
_MIN_CLEAR_SHARE = 0.1
"""A person's feet count as seen if more than this share of their frames show an ankle clearly."""


def sole_heights(state: TrackState) -> ground.SoleHeights:
    """Measure how far below the camera the lowest sole is in each frame."""
    evidence = state.evidence
    lowest_m = (state.points[:, _SOLES] @ state.up - state.rig.sole_clearance_m).min(1)
    distance_m = np.linalg.norm(state.root_from_camera, axis=1)
    # A pose model guesses at feet behind a counter, but the detector's box ends at the counter.
    below_box_m = (evidence.xy[:, _ANKLES, 1] - evidence.box_xy[:, 3:]) * distance_m[:, None]
    is_clear = (evidence.confidence[:, _ANKLES] > ground.CLEAR_CONFIDENCE) & ~(below_box_m > _MAX_BELOW_BOX_M)
    is_clear &= np.linalg.norm(state.lifted.bone_spread_m, axis=-1).mean(1, keepdims=True) < _MAX_BONE_SPREAD_M
    visible = is_clear.any(1) + _HIDDEN_ANKLES_WEIGHT * evidence.seen
    return ground.SoleHeights(
        below_camera_m=-lowest_m,
        weight_s=np.gradient(evidence.time_s) * visible * ground.standing_weight(state.contact),
        root_m=state.root,
        distance_m=float(np.median(distance_m)),
        feet_seen=bool(is_clear.any(1)[evidence.seen].mean() > _MIN_CLEAR_SHARE),
    )


def relabel_sides(states: list[TrackState], settings: FitSettings) -> list[TrackState]:
    """Swap left and right keypoints in the frames where that fits the present bodies better."""
    return [
        replace(state, evidence=mend_sides(state.evidence, state.evidence.in_view(state.points))) for state in states
    ]


def find_floors(states: list[TrackState], settings: FitSettings) -> list[TrackState]:
    """Find the ground that most people share, and give each person a floor. This turns the ground term on."""
    soles = [sole_heights(state) for state in states]
    ground_m = ground.shared_ground(soles)
    return [replace(state, floor_m=ground.own_floor(own, ground_m)) for state, own in zip(states, soles, strict=True)]


def refine_contacts(states: list[TrackState], settings: FitSettings) -> list[TrackState]:
    """Combine the regressor's contacts with how still each fitted sole is. This tightens the contact term.

    logit(contact) = logit(predicted contact) + (contact_speed_m_s − speed) / contact_speed_softness_m_s
    """
    refined = []
    for state in states:
        speed_m_s = np.linalg.norm(np.gradient(state.points[:, _SOLES], state.evidence.time_s, axis=0), axis=-1)
        predicted = state.lifted.contact.clip(_MIN_CONTACT_PROBABILITY, 1 - _MIN_CONTACT_PROBABILITY)
        log_odds = logit(predicted) + (settings.contact_speed_m_s - speed_m_s) / settings.contact_speed_softness_m_s
        refined.append(replace(state, contact=expit(log_odds) * state.evidence.seen[:, None], contacts_refined=True))
    return refined


@dataclass(frozen=True)
class Iteration:
    """One Gauss-Newton step, and what is chosen anew after it."""

    robust_scale: float
    """Multiplies the scale of the robust losses on rays, contacts and the ground. A poor state needs a wide one."""
    then: Callable[[list[TrackState], FitSettings], list[TrackState]] | None = None


SCHEDULE = (
    # People are first solved without a ground, which shows where it is.
    Iteration(robust_scale=3.0),
    Iteration(robust_scale=3.0, then=relabel_sides),
    Iteration(robust_scale=1.5),
    Iteration(robust_scale=1.5, then=find_floors),
    # Then they are drawn onto it.
    Iteration(robust_scale=2.0),
    Iteration(robust_scale=2.0, then=relabel_sides),
    Iteration(robust_scale=1.0, then=refine_contacts),
    # Last, their planted feet are held still.
    Iteration(robust_scale=1.0),
    Iteration(robust_scale=1.0, then=refine_contacts),
    Iteration(robust_scale=1.0),
    Iteration(robust_scale=1.0),
)
AT_OWN_STATURE = (Iteration(robust_scale=1.5), Iteration(robust_scale=1.0))
"""The further steps under a travelling camera, once everyone has their stature."""
