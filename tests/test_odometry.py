"""Cameras from tracked points, against the cameras that the points were made with."""

import numpy as np
import pytest
from helpers import fit, observe, scene_truth, shifted, sightings, texture
from scoring import scored

from dynacam.benchmark import metrics
from dynacam.benchmark.methods.still import standing_still
from dynacam.pipeline import open_dataset
from dynacam.pipeline.cameras.lens import zoomed
from dynacam.pipeline.cameras.shot_cameras import ShotCameras
from dynacam.pipeline.geometry import rotations
from dynacam.pipeline.geometry.alignment import similarity
from dynacam.pipeline.geometry.cameras import Equirect, Pinhole, intrinsics
from dynacam.pipeline.odometry import models
from dynacam.pipeline.odometry.bundle import odometry
from dynacam.pipeline.odometry.points import follow_points
from dynacam.pipeline.odometry.scale import scale_by_feet, scale_by_least_motion
from dynacam.pipeline.reprojection import moved_rows
from dynacam.pipeline.settings.fields import Hints
from dynacam.pipeline.synth.awkward import write_video
from dynacam.pipeline.video.decode import Video, decode

CAMERA, TIME_S = Pinhole(intrinsics(500.0, (640, 360)), (640, 360)), np.arange(60) / 30
SKY = rotations.unit(np.random.default_rng(1).normal(size=(3000, 3))) * 10


def about_one_centre(seen, camera=CAMERA, frames=60, find_focal=False):
    return models.about_one_centre(seen, camera, frames, find_focal)


def test_odometry_follows_a_camera_right_round():
    R = rotations.from_angles(np.linspace(0, 2 * np.pi, 60), 0.2 * np.sin(TIME_S * 3), 0.1 * TIME_S)
    seen = sightings(SKY, rotations.rigid(R), CAMERA)
    for found in (odometry(seen, CAMERA, TIME_S), about_one_centre(seen)):
        assert metrics.angle_deg(found.R_camera_world, R).max() < 1


@pytest.mark.parametrize("factor", [0.6, 1.1, 2.2])
def test_a_pan_gives_the_focal_length(factor):
    true, R = zoomed(CAMERA, factor), rotations.from_angles(0.25 * TIME_S / factor, 0.05 * np.sin(3 * TIME_S))
    points = np.random.default_rng(0).uniform([-1, -0.4, 1], [1.5, 0.4, 1], (1000, 3)) * [1 / factor, 1 / factor, 1]
    found = about_one_centre(sightings(points, rotations.rigid(R), true), find_focal=True)
    assert pytest.approx(true.K, rel=0.02) == found.camera.K and found.log_focal_spread < 0.1
    assert metrics.angle_deg(found.R_camera_world, R).mean() < 0.2


@pytest.mark.parametrize("factor", [0.7, 1.5, 2.2])
def test_a_zoom_during_a_pan_is_found_under_an_unknown_lens(factor):
    K = intrinsics(500 * factor * np.interp(TIME_S, [0.5, 0.8], [1, 0.8]), CAMERA.size)
    R = rotations.from_angles(0.6 * TIME_S / factor, 0.05 * np.sin(3 * TIME_S))
    found = about_one_centre(sightings(SKY, rotations.rigid(R), Pinhole(K, CAMERA.size)), find_focal=True)
    np.testing.assert_allclose(found.camera.K[:, 0, 0], K[:, 0, 0], rtol=0.03)


def test_a_camera_that_hardly_turns_does_not_claim_to_know_its_lens():
    R = rotations.from_angles(0.002 * np.sin(5 * TIME_S), 0 * TIME_S)
    assert about_one_centre(sightings(SKY, rotations.rigid(R), CAMERA), find_focal=True).log_focal_spread > 0.25


def test_a_sliding_zooming_window_is_told_from_a_turn():
    K = intrinsics(500 * np.exp(0.2 * TIME_S), CAMERA.size)
    K[:, 0, 2] -= 150 * TIME_S
    points = np.random.default_rng(1).uniform([-8, -4, 10], [14, 4, 10], (500, 3))
    found = about_one_centre(sightings(points, np.tile(np.eye(4), (60, 1, 1)), Pinhole(K, CAMERA.size)))
    assert np.abs(found.camera.K - K).max() < 2 and np.allclose(found.R_camera_world, np.eye(3))


@pytest.mark.parametrize("camera", [CAMERA, Equirect((1536, 768))], ids=["flat", "panorama"])
@pytest.mark.parametrize("direction", [[1, 0, 0], [0, 0, 1], [-0.5, 0, -1]], ids=["sideways", "forward", "back"])
def test_a_travelling_cameras_path_is_found(camera, direction):
    centre, R = np.outer(TIME_S, direction), rotations.from_angles(0.1 * TIME_S, 0.02 * np.sin(9 * TIME_S))
    points = np.random.default_rng(2).uniform([-12, -3, 3], [12, 1.5, 20], (500, 3))
    seen = sightings(points, rotations.rigid(R, -rotations.rotate(R, centre)), camera)
    found = models.travelling(seen, camera, TIME_S, find_focal=False)
    assert np.abs(similarity(found.centre, centre).scale * found.centre - centre).max() < 0.04
    assert metrics.angle_deg(found.R_camera_world, R).max() < 0.2


def test_a_walk_right_round_a_room_gives_the_lens():
    time_s, true = np.arange(120) / 10, zoomed(CAMERA, 0.7)
    angle = np.linspace(0, 1.5 * np.pi, len(time_s))
    R, centre = rotations.from_angles(angle, 0 * angle - 0.2), 2 * np.c_[1 - np.cos(angle), 0 * angle, np.sin(angle)]
    points = np.random.default_rng(3).uniform([-7, -2, -9], [11, 1.5, 9], (1200, 3))
    points = points[np.linalg.norm(points[:, ::2] - [2, 0], axis=1) > 4]
    seen = sightings(points, rotations.rigid(R, -rotations.rotate(R, centre)), true)
    found = models.travelling(seen, CAMERA, time_s, find_focal=True)
    assert found.camera.px_per_rad == pytest.approx(true.px_per_rad, rel=0.03)
    assert np.abs(similarity(found.centre, centre)(found.centre) - centre).max() < 0.1


def test_travel_is_found_and_scaled_by_the_people(body):
    truth = scene_truth("travelling", 1, frames=60)
    camera, T, ground = truth.camera.at(0), truth.T_camera_world, truth.meta["ground"]
    points = np.random.default_rng(2).uniform([-12, -3, 2], [12, 0, 20], (1500, 3))
    points[300:] -= np.outer(points[300:] @ ground["up"] + ground["height_m"], ground["up"])
    seen = sightings(points, T, camera)
    found, people, centre = odometry(seen, camera, truth.time_s), moved_rows(truth, T[truth.frame]), truth.centre_m
    assert found.cost < 0.5 * about_one_centre(seen, camera).cost
    assert np.abs(scale_by_feet(found.depths, people) * found.centre - centre).max() < 0.05 * np.abs(centre).max()

    halved, standing = T * [1, 1, 1, 0.5], moved_rows(still := standing_still(truth), T[still.frame])
    halved[:, 3, 3] = 1
    assert scale_by_least_motion(halved, standing) == pytest.approx(2)

    # World refinement under that camera.
    view = ShotCameras(camera, truth.time_s, lambda _: T[:, :3, :3], centre, "given", "travelling")
    refined = fit(observe(truth)[0], view, Hints(), body)
    assert scored(truth, refined)["traj_m"] < 0.15


def test_points_in_a_real_picture_give_the_camera(synthetic):
    clip = next(open_dataset(synthetic).clips())
    boxes = {frame: clip.labels.box_xyxy[clip.labels.frame == frame] for frame in range(len(clip))}
    seen = follow_points(decode(Video(clip.video)), camera := clip.labels.camera.at(0), boxes.get)
    assert np.abs(about_one_centre(seen, camera, len(clip)).camera.K - clip.labels.K).max() < 3


def test_a_caption_is_no_background(tmp_path):
    images = [shifted(texture(1, (640, 480)), 3 * k) for k in range(15)]
    for image in images:
        image[:60, :120] = texture(2)[:60, :120]
    camera = Pinhole(intrinsics(300.0, (320, 240)), (320, 240))
    seen = follow_points(decode(Video(write_video(tmp_path / "a.mp4", images))), camera)
    lasting = seen.rows(np.bincount(seen.point)[seen.point] > 2)
    assert len(lasting) > 500 and not (lasting.pixel < [105, 45]).all(1).any()
