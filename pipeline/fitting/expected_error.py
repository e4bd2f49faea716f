"""Say in metres how wrong each solved row is expected to be, and score it by that.

An expected error is the usual one times the exponential of some signs' penalties. `tools/fit_errors.py` fits their
weights to the true errors on the tuning footage.
"""

from typing import NamedTuple

import numpy as np

from dynacam.pipeline.fitting.bones import LIMB_BONES
from dynacam.pipeline.fitting.ground import STATURE_SPREAD
from dynacam.pipeline.fitting.settings import FitSettings
from dynacam.pipeline.fitting.signs import Measures, Sign, measure_signs, smoothed, summed_penalty, worst_sign
from dynacam.pipeline.fitting.solve import SolvedTrack
from dynacam.pipeline.fitting.solver.covariance import spreads


class ErrorModel(NamedTuple):
    usual_m: float
    """The mean error of a row without penalties."""
    signs: tuple[Sign, ...]
    bound: float
    """Nine in ten true errors are less than this multiple of the expected one."""
    limit_m: float
    """A row with a greater expected error is rejected."""

    def expected_m(self, measures: Measures) -> np.ndarray:
        return np.asarray(self.usual_m * np.exp(summed_penalty(self.signs, measures)))


POSE = ErrorModel(
    usual_m=0.0432,
    signs=(
        Sign("ambiguous_pose", offset=0.01, usual=0.043, weight=0.59),
        Sign("cues_disagree", offset=0.01, usual=0.027, weight=0.44),
        Sign("rare_pose", offset=0.2, usual=0.363, weight=0.32),
        Sign("loose_pose", offset=0.01, usual=0.035, weight=0.28),
        Sign("unusual_pose", offset=0.01, usual=0.037, weight=0.15),
        Sign("crowded", offset=0.1, usual=0.0, weight=0.09),
    ),
    bound=1.49,
    limit_m=0.08,
)
PATH = ErrorModel(
    usual_m=0.0747,
    signs=(
        Sign("loose_path", offset=0.01, usual=0.028, weight=0.06),
        Sign("loose_pose", offset=0.01, usual=0.035, weight=0.62),
        Sign("unsure_gait", offset=0.07, usual=0.199, weight=0.54),
        Sign("poor_fit", offset=0.01, usual=0.025, weight=0.43),
        Sign("reach", offset=0.7, usual=0.83, weight=0.54),
        Sign("distance", offset=10.0, usual=17.467, weight=0.21),
    ),
    bound=1.97,
    limit_m=0.5,
)
PLACEMENT_LIMIT = 0.1
"""A person is rejected if their distance is expected to be wrong by a greater share of itself."""
UNCERTAIN_PATH, UNKNOWN_DEPTH = "uncertain_path", "unknown_depth"
_QUALITY_EXPONENT = 4
_MEAN_PER_SIGMA = np.sqrt(2 / np.pi)
"""The mean absolute value of a standard normal variable."""


class Expectation(NamedTuple):
    pose_error_m: np.ndarray
    position_error_m: np.ndarray
    quality: np.ndarray
    doubt: np.ndarray
    """The name under which each row would be rejected."""


def measure_solved(track: SolvedTrack, crowding: np.ndarray, shot_s: float, settings: FitSettings) -> Measures:
    """Measure the signs that any fit shows, and these. Lengths are in metres.

    ambiguous_pose  the error that the regressor expects of its limb bones
    cues_disagree   how far its readings with and without the pose model's depths differ
    rare_pose       the mean square of the pose code, which is 1 on average over the captures
    unsure_gait     the error that the regressor expects of its speed along the line of sight, per second
    loose_pose      the limb joints' spread under the solver's covariance
    loose_path      the hips' spread under that covariance
    reach           the distance from the centre of the track's path, over which an error of scale or tilt acts
    distance        the distance from the camera
    """
    state, evidence, lifted = track.state, track.state.evidence, track.state.lifted
    loose = spreads(state, settings)
    return measure_signs(evidence, evidence.in_view(state.points), lifted.points, crowding, shot_s) | {
        "ambiguous_pose": np.linalg.norm(lifted.bone_spread_m[:, LIMB_BONES], axis=-1).mean(1),
        "cues_disagree": smoothed(lifted.disagreement_m, evidence),
        "rare_pose": smoothed(np.square(state.code).mean(1), evidence),
        "unsure_gait": smoothed(lifted.velocity_spread_m_s[:, 2], evidence),
        "loose_pose": loose.limbs_m,
        "loose_path": loose.path_m,
        "reach": np.linalg.norm(state.root - state.root.mean(0), axis=1),
        "distance": np.linalg.norm(state.root_from_camera, axis=1),
    }


def expectation(track: SolvedTrack, measures: Measures, log_focal_spread: float, travel_spread: float) -> Expectation:
    """Give one track's expected errors, and the quality that follows from them.

        path error² = its regression² + (focal spread · depth from the path's centre)²
                      + (travel spread · the camera's distance from its own path's centre)²
        position error² = path error² + (placement error · distance)²
        quality = 1 / (1 + Σ (error / its limit)⁴), over pose, position and placement

    The placement error is zero for someone on the ground. Anyone else is as far away as their unknown stature makes
    them, and if their feet are unseen, the uncertain lens too.
    """
    state = track.state
    pose_m = track.scale * POSE.expected_m(measures)
    along_sight_m = ((state.root - state.root.mean(0)) * state.evidence.R_view_world[:, 2]).sum(1)
    travel_m = np.linalg.norm(state.evidence.origin_m - state.evidence.origin_m.mean(0), axis=1)
    of_camera_m = _MEAN_PER_SIGMA * np.hypot(log_focal_spread * along_sight_m, travel_spread * travel_m)
    path_m = track.scale * np.hypot(PATH.expected_m(measures), of_camera_m)
    depth_spread = np.hypot(STATURE_SPREAD, log_focal_spread * (not track.feet_seen)) * (not track.placed)
    placement = np.full(len(state), _MEAN_PER_SIGMA * depth_spread)
    placement_m = placement * track.scale * measures["distance"]
    position_m = np.hypot(path_m, placement_m)

    excess = np.array([pose_m / POSE.limit_m, position_m / PATH.limit_m, placement / PLACEMENT_LIMIT])
    quality = 1 / (1 + (excess**_QUALITY_EXPONENT).sum(0))
    # A bad pose is named first, so that a row that is rejected for its position has a usable pose.
    pose_is_cause = (excess[0] > 1) | (excess.argmax(0) == 0)
    position_doubt = np.where(placement_m > path_m, UNKNOWN_DEPTH, UNCERTAIN_PATH)
    doubt = np.where(pose_is_cause, worst_sign(POSE.signs, measures), position_doubt)
    return Expectation(pose_m, position_m, quality, doubt)
