"""The settings of the world fit, which the labels record. This module imports nothing heavy."""

import json
from dataclasses import asdict, dataclass
from typing import Any, Self


@dataclass(frozen=True)
class RejoinSettings:
    """How readily a person who reappears is taken to be one who disappeared.

    Costs are log odds that two tracklets show different people.
    """

    max_gaps_s: tuple[float, ...] = (0.3, 1.0, 2.0, 4.0)
    """The longest gap of each round of joining. Short gaps come first, so that no join skips a tracklet."""
    gap_cost_per_s: float = 1.0
    """The cost of each second for which the person is unseen."""
    exit_cost: float = 5.0
    """The cost of leaving at the picture's edge and coming back."""
    vanishing_cost: float = 9.0
    """The cost of vanishing away from the picture's edge, and again that of appearing there."""
    hiding_cost: float = 10.0
    """The cost of waiting out of sight in one place."""
    max_hidden_s: float = 15.0
    """The longest such wait."""


@dataclass(frozen=True)
class FitSettings:
    """The solver's weights, and the rules for rejoining tracks.

    A `sigma` is a residual's standard deviation, so a smaller one makes its term stronger. A `scale` multiplies an
    expected error. An `outlier` is the scale of a robust loss: residuals beyond it lose
    weight. The docstring of each term in `solver/` has the equation.
    """

    correlation_time_s: float = 0.1
    """Errors stay alike for this long, so each term counts once in this time, whatever the frame rate."""
    max_frame_weight: float = 1.5
    """At low frame rates, one frame counts as no more than this many correlation times."""

    ray_scale: float = 1.5
    """Multiplies a keypoint's expected error."""
    ray_outlier_sigmas: float = 2.0
    """A keypoint that is missed by this many standard deviations has half its weight."""

    bone_prior_scale: tuple[float, float, float] = (3.0, 3.0, 1.2)
    """Multiplies the expected error of the regressor's bones across the view, down it and in depth."""
    bone_outlier_sigmas: float = 4.0
    """The scale of the robust loss on each of those bones."""
    given_joint_sigma_m: float = 0.012
    """How far along each axis a limb joint may be from that of another program."""
    given_outlier_sigmas: float = 6.0
    """The scale of the robust loss on a frame of those joints."""

    pose_prior_scale: float = 3.0
    """Multiplies the expected error of the regressor's pose code."""
    orientation_prior_scale: float = 2.0
    """Multiplies the expected error of the regressor's orientation."""
    prior_outlier_sigmas: float = 3.0
    """The scale of the robust loss on the pose and orientation priors."""
    velocity_prior_scale: float = 1.0
    """Multiplies the expected error of the regressor's velocity."""
    velocity_prior_floor_m_s: float = 0.05
    """Is added to the velocity prior's standard deviation, which keeps it above zero."""
    velocity_outlier_sigmas: float = 1.5
    """The scale of the robust loss on the velocity prior."""
    unseen_prior_weight: float = 0.3
    """Multiplies the regressor's priors in frames without keypoints."""

    shape_sigma: float = 0.3
    """The standard deviation of each shape value about zero."""
    stature_sigma_m: float = 1e-4
    """How tightly the body is held at the mean stature while it is solved."""

    horizontal_acceleration_sigma_m_s2: float = 1.5
    """The usual acceleration of the hips along the ground."""
    vertical_acceleration_sigma_m_s2: float = 4.0
    """The usual acceleration of the hips up and down."""
    turn_acceleration_sigma_rad_s2: float = 8.0
    """The usual angular acceleration of the whole body."""
    joint_acceleration_sigma_rad_s2: float = 32.0
    """The usual acceleration of a pose component whose standard deviation is one radian."""
    acceleration_outlier_sigmas: float = 1.5
    """The scale of the robust loss on all accelerations."""

    predicted_contact_sigma_m_s: float = 0.06
    """How fast a planted sole may slide while only the regressor says that it is planted."""
    refined_contact_sigma_m_s: float = 0.02
    """How fast a planted sole may slide once the fit has confirmed the contacts."""
    contact_outlier_m_s: float = 0.2
    """A planted sole that slides this fast has half its weight."""
    contact_speed_m_s: float = 0.45
    """A fitted sole that is slower than this counts in favour of contact."""
    contact_speed_softness_m_s: float = 0.1
    """A change of speed by this much changes the log odds of contact by one."""

    contact_height_sigma_m: float = 0.016
    """How far from the floor a planted sole may be."""
    lowest_sole_height_sigma_m: float = 0.04
    """How far from the floor a frame's lowest sole may be, whether or not it is planted."""
    raised_sole_m: float = 0.04
    """A planted sole that is this far above the lowest one keeps only 1/e of its pull to the floor."""
    hidden_feet_weight: float = 0.3
    """Multiplies the ground term in frames that show neither ankle."""
    ground_outlier_m: float = 0.05
    """The ground lets go of soles that are further from it than about this."""
    ground_outlier_per_camera_height: float = 0.02
    """That distance grows by this share of the camera's height."""
    ground_tilt_floor_rad: float = 0.025
    """No amount of walking shows the ground's tilt better than this."""
    travel_floor: float = 0.08
    """No amount of walking shows the scale of a camera's path to a smaller share than this."""

    damping: float = 0.05
    """The weight that holds every unknown where it is, for those that no other term constrains."""
    max_root_step_per_distance: float = 0.25
    """One step moves the hips by at most this share of their distance from the camera."""
    max_turn_step_rad: float = 0.7
    """One step turns the body by at most this angle."""
    max_code_step: float = 4.0
    """One step changes the pose code by at most this length."""
    window_frames: int = 1200
    """A longer track is solved in overlapping windows, which bounds the memory."""
    window_margin_s: float = 2.5
    """Each window reaches this far into its neighbours."""

    rejoin: RejoinSettings = RejoinSettings()

    @classmethod
    def for_moving_camera(cls) -> Self:
        """Give the settings for a camera that pans or travels.

        People then leave the picture without leaving the scene, so they are rejoined over longer gaps. The velocity
        prior is stronger, because at a track's ends gait says more of depth than size does.
        """
        rejoin = RejoinSettings(max_gaps_s=(0.3, 1.0, 2.0, 4.0, 8.0), gap_cost_per_s=0.3, exit_cost=0.0)
        return cls(velocity_prior_scale=0.6, rejoin=rejoin)

    def record(self) -> dict[str, Any]:
        """Give the settings as a JSON object, which is the same after it is saved and loaded."""
        return dict(json.loads(json.dumps(asdict(self))))
