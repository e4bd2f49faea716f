"""The Motion type, and measurements of how a motion meets the floor."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.ndimage import binary_opening

from dynacam.pipeline.body.model import Body, shaped
from dynacam.pipeline.geometry import rotations
from dynacam.pipeline.labels import joints_with_values
from dynacam.pipeline.skeleton import BODY25, SMPL_MIRROR, SOLES, placing_joint

CONTACT_SPEED_M_S = 0.3
"""A sole point slower than this is in contact: 1 cm per frame at 30 fps."""
UP = np.array([0.0, 1.0, 0.0])
_FOOTHOLD_BAND_M = 0.03
"""A frame is on the floor if its lowest sole is less than this above the tenth percentile of all frames."""
_SHORTEST_STANCE_S, _HIGHEST_FOOTHOLD_M = 0.1, 0.25
"""A sole point is not planted if it is still for less time than this, or further than this above the lowest one."""


@dataclass(frozen=True)
class Motion:
    """A sequence of poses for a body of the mean shape, in a y-up world whose floor is y = 0."""

    name: str
    time_s: np.ndarray
    pose: np.ndarray
    """(T, 24, 3), as axis-angles."""
    root_m: np.ndarray
    """(T, 3), the midpoint of the hips."""

    @property
    def duration_s(self) -> float:
        return float(self.time_s[-1])

    @property
    def animated(self) -> np.ndarray:
        """A mask (24,) of the joints that the motion poses. Every motion poses head and limbs, even straight ones."""
        posed = joints_with_values(self.pose).any(0)
        posed[[placing_joint(point) for point in BODY25]] = True
        return np.asarray(posed)

    def at(self, time_s: np.ndarray) -> Motion:
        """Resample the motion at other times, and restart its clock at 0. It holds still beyond its ends."""
        position = np.interp(time_s, self.time_s, np.arange(len(self.time_s)))
        before = np.minimum(position.astype(int), len(self.time_s) - 2)
        share = (position - before)[:, None]
        R = rotations.exp(self.pose[before])
        step = rotations.log(R.mT @ rotations.exp(self.pose[before + 1]))
        pose = rotations.log(R @ rotations.exp(step * share[..., None]))
        root = self.root_m[before] * (1 - share) + self.root_m[before + 1] * share
        return Motion(self.name, time_s - time_s[0], pose, root)

    def mirrored(self) -> Motion:
        """Swap left and right, by reflecting in the plane x = 0."""
        return replace(self, pose=self.pose[:, SMPL_MIRROR] * [1, -1, -1], root_m=self.root_m * [-1, 1, 1])

    def turned(self, R_new_old: np.ndarray) -> Motion:
        """Rotate the whole motion about the world's origin."""
        pose = self.pose.copy()
        pose[:, 0] = rotations.log(R_new_old @ rotations.exp(pose[:, 0]))
        return replace(self, pose=pose, root_m=self.root_m @ R_new_old.T)

    def keypoints(self, body: Body) -> np.ndarray:
        return body.keypoints(self.pose, np.zeros((len(self.pose), 10)), self.root_m)


def leg_length_m(body: Body, betas: np.ndarray | None = None) -> float:
    """Return the length of thigh plus shin, for this shape or else the mean one."""
    hip, knee, ankle = shaped(body.joint_basis, np.zeros(10) if betas is None else betas)[[1, 4, 7]]
    return float(np.linalg.norm(hip - knee) + np.linalg.norm(knee - ankle))


def sole_clearance_m(body: Body) -> np.ndarray:
    """Return how high each sole point lies above the floor when the body stands flat."""
    return body.keypoint_basis[SOLES, 1, 0] - body.template[:, 1].min()


def contacts(keypoints: np.ndarray, time_s: np.ndarray) -> np.ndarray:
    """Mark which sole points stand still in each frame, as (T, 4)."""
    return np.linalg.norm(np.gradient(keypoints[:, SOLES], time_s, axis=0), axis=-1) < CONTACT_SPEED_M_S


def planted(keypoints: np.ndarray, time_s: np.ndarray) -> np.ndarray:
    """Mark which sole points bear on something, as (T, 4). A raised foot does not, nor one at the top of a jump."""
    height = keypoints[:, SOLES] @ UP
    low = height < height.min(1, keepdims=True) + _HIGHEST_FOOTHOLD_M
    if len(time_s) < 2:
        return np.asarray(low)
    frames = min(max(round(_SHORTEST_STANCE_S / np.median(np.diff(time_s))), 1), len(time_s))
    return np.asarray(low & binary_opening(contacts(keypoints, time_s), np.ones((frames, 1), bool)))


def on_floor(motion: Motion, body: Body) -> Motion:
    """Move the motion up or down so that its lowest footholds lie on y = 0."""
    lowest = (motion.keypoints(body)[:, SOLES, 1] - sole_clearance_m(body)).min(1)
    near_floor = lowest[lowest < np.percentile(lowest, 10) + _FOOTHOLD_BAND_M]
    return replace(motion, root_m=motion.root_m - UP * np.median(near_floor))
