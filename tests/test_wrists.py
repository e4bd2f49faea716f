from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from dynacam.pipeline.cameras.shot_cameras import ShotCameras
from dynacam.pipeline.fitting.evidence import gather
from dynacam.pipeline.fitting.wrists import estimate_wrists
from dynacam.pipeline.geometry.cameras import Pinhole, intrinsics
from dynacam.pipeline.perception.crops import Aim, look
from dynacam.pipeline.perception.estimators import Estimate
from dynacam.pipeline.perception.observations import Observations
from dynacam.pipeline.skeleton import ARMS, POINTS, among_points, swapped

CAMERA, FRAMES = Pinhole(intrinsics(1000, (640, 480)), (640, 480)), 30
R_CAMERA_WORLD = Rotation.from_rotvec([0.3, -0.8, 0.2]).as_matrix()
CAMERAS = ShotCameras(
    CAMERA, np.arange(FRAMES) / 30, lambda _: np.tile(R_CAMERA_WORLD, (FRAMES, 1, 1)), np.zeros((FRAMES, 3)), "given"
)
R_CAMERA_FOREARM = Rotation.from_euler("xz", [[0.7, 0.5], [-1.9, -0.3]]).as_matrix()
ALONG = np.array([[1, 0, 0], [-1, 0, 0]])
HAND_CAMERA = Rotation.from_euler("z", [[0.5 + 0.6], [-0.3 - 0.4]]).apply(ALONG)


def arms(confidence):
    """Observe a left and a right arm that lie across the view, with wrists bent by 0.6 and 0.4 radians."""
    elbows = np.array([[0.1, 0, 4], [-0.1, 0, 4]])
    wrists = elbows + 0.26 * np.matvec(R_CAMERA_FOREARM, ALONG)
    keypoints, hands = np.zeros((FRAMES, 25, 3)), np.zeros((FRAMES, 2, 3, 3))
    keypoints[:, [6, 3, 7, 4]] = np.column_stack([CAMERA.project(np.vstack([elbows, wrists])), np.ones(4)])
    hands[..., :2], hands[..., 2] = CAMERA.project(wrists + 0.08 * HAND_CAMERA)[::-1, None], confidence
    frame, unknown = np.arange(FRAMES), np.full((FRAMES, 25, 3), np.nan)
    box_xyxy = np.tile([200.0, 50, 440, 450], (FRAMES, 1))
    return Observations(frame, 0 * frame, box_xyxy, np.ones(FRAMES), keypoints, unknown, unknown, hands)


def wrists_of(seen, order=None):
    evidence = gather(seen, CAMERAS.time_s, CAMERA, CAMERAS.R_camera_world)
    evidence = evidence if order is None else evidence.relabelled(np.tile(order, (FRAMES, 1)))
    return estimate_wrists(np.tile(R_CAMERA_WORLD.T @ R_CAMERA_FOREARM, (FRAMES, 1, 1, 1)), seen, evidence, CAMERAS)


@pytest.mark.parametrize("sides_swapped", [False, True])
def test_the_hands_point_where_they_were_seen(sides_swapped):
    seen, order = arms(0.95), None
    if sides_swapped:
        seen = replace(seen, keypoints=seen.keypoints[:, swapped(ARMS)], hands=seen.hands[:, ::-1])
        order = among_points([swapped(ARMS)[point] for point in POINTS])
    pose, estimated = wrists_of(seen, order)
    assert estimated.all()
    np.testing.assert_allclose(
        np.matvec(R_CAMERA_FOREARM, Rotation.from_rotvec(pose[5]).apply(ALONG)), HAND_CAMERA, atol=0.06
    )


@pytest.mark.parametrize("confidence", [0.7, np.nan])
def test_wrists_stay_straight_without_sure_hands(confidence):
    pose, estimated = wrists_of(arms(confidence))
    assert not estimated.any() and not pose.any()


@pytest.mark.parametrize("knows_sides", [True, False])
def test_each_hand_stays_with_its_wrist_in_the_mirror_average(knows_sides):
    class Dots:
        """Finds a red and a green dot. It calls the red one right, or else the one on the picture's left."""

        crop_size, margin, mirror = (64, 64), 1.0, True

        def __call__(self, crop):
            dots = np.array([[*np.argwhere(crop[..., k] > 99).mean(0)[::-1], 1] for k in (0, 1)])
            dots = dots if knows_sides else dots[dots[:, 0].argsort()]
            keypoints = np.full((25, 3), np.nan)
            keypoints[[4, 7]] = dots
            return Estimate(keypoints, hands=np.repeat(dots[:, None], 3, 1))

    image = np.zeros((480, 640, 3), np.uint8)
    image[150:181, 200:231, 0] = image[300:331, 380:411, 1] = 255
    found = look(image, Aim(np.array([0, 0, 1.0]), 0.2), CAMERA, Dots())
    np.testing.assert_allclose(found.hands[:, 0], [[215, 165, 1], [395, 315, 1]], rtol=0.02)
