"""Labels under a moving camera: its kind, its scale, the cameras that a user gives, and the clips."""

import signal
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from helpers import build_here, command, fit, given_keypoints, observe, scene_truth, shifted, sightings, texture
from scipy.spatial.transform import Rotation
from scoring import scored

from dynacam.benchmark.label_error import Comparison
from dynacam.benchmark.metrics import angle_deg
from dynacam.benchmark.real_truth import lens_of
from dynacam.pipeline import open_dataset
from dynacam.pipeline.body.model import affine
from dynacam.pipeline.cameras.given import GivenCameras
from dynacam.pipeline.cameras.shot_cameras import ShotCameras
from dynacam.pipeline.clips.labels import clip_labels
from dynacam.pipeline.clips.render import render
from dynacam.pipeline.colmap import pycolmap
from dynacam.pipeline.errors import InputError, Rejected
from dynacam.pipeline.fitting.bias import rig_for
from dynacam.pipeline.fitting.lift_people import lift_tracks
from dynacam.pipeline.fitting.settings import FitSettings
from dynacam.pipeline.foreign.read_cameras import read_cameras
from dynacam.pipeline.geometry import rotations
from dynacam.pipeline.labelling.lost_frames import cut_where_lost
from dynacam.pipeline.labelling.moving_camera import moving_cameras
from dynacam.pipeline.labelling.travel_scale import at_one_scale
from dynacam.pipeline.odometry import models
from dynacam.pipeline.paths.path import CameraPath, turning_path
from dynacam.pipeline.paths.planner import plan_paths
from dynacam.pipeline.reprojection import moved
from dynacam.pipeline.settings.fields import Hints
from dynacam.pipeline.skeleton import LEGS
from dynacam.pipeline.stage import StageContext
from dynacam.pipeline.synth.awkward import write_video
from dynacam.pipeline.synth.footage import Take, film
from dynacam.pipeline.video.decode import Reader, Video
from dynacam.pipeline.video.footage import Footage, ShotFootage

ORBIT, FORWARD = 1, 3
FRAMES, FPS = 45, 15


def travelling(variant=FORWARD, layout="travelling"):
    return scene_truth(layout, variant, FRAMES, FPS)


def scenery(truth):
    """Points on the ground, and some above it."""
    ground, points = truth.meta["ground"], np.random.default_rng(2).uniform([-10, -3, -4], [10, 0, 16], (1100, 3))
    points[150:] -= np.outer(points[150:] @ ground["up"] + ground["height_m"], ground["up"])
    return points


def far_wall(distance_m):
    return np.random.default_rng(2).uniform([-0.8, -0.4, 1], [0.8, 0, 1], (300, 3)) * distance_m


def cameras_of(body, truth, points, poses=None, change=lambda seen: seen):
    seen, survey, shot = observe(truth)
    footage, hints = ShotFootage(Footage(Video(Path()), ""), shot, survey), lens_of(truth)
    tracked = sightings(points, truth.T_camera_world, truth.camera) if isinstance(points, np.ndarray) else points
    return moving_cameras(footage, tracked, change(seen), rig_for(body, "vitpose"), hints, poses)


def labels_under(body, truth, cameras):
    return fit(observe(truth)[0], cameras, Hints(), body, "vitpose", FitSettings.for_moving_camera())


def travelled_m(centre_m):
    return np.linalg.norm(centre_m[-1])


def through(truth, zoom, yaw_rad):
    """A fixed scene's labels as a camera that turns and zooms has them."""
    view = turning_path(yaw_rad, 0 * yaw_rad, 0 * yaw_rad, truth.camera.px_per_rad * zoom, truth.size)
    return CameraPath(0, *view, "rotating", "pan")


@pytest.mark.parametrize(
    ("layout", "variant"), [("travelling", ORBIT), ("travelling", FORWARD), ("travelling_panorama", FORWARD)]
)
def test_people_and_a_travelling_camera_share_one_world(body, layout, variant):
    truth = travelling(variant, layout)
    labels = labels_under(body, truth, cameras_of(body, truth, scenery(truth)))
    assert (labels.camera_motion, labels.cameras_from) == ("travelling", "estimated")
    assert travelled_m(labels.centre_m) == pytest.approx(travelled_m(truth.centre_m), rel=0.1)
    comparison = Comparison(truth, labels)
    errors = comparison.errors(comparison.accepted).means()
    assert comparison.accepted.sum() > 0.8 * truth.in_view.sum()
    assert errors["path_m"] < 0.1 and errors["sliding_m_per_frame"] < 0.005


def test_before_a_distant_wall_feet_tell_going_forward_from_zooming(body):
    walking = travelling()
    cameras = cameras_of(body, walking, far_wall(25))
    assert cameras.motion == "travelling"
    found_m = travelled_m(labels_under(body, walking, cameras).centre_m)
    assert found_m == pytest.approx(travelled_m(walking.centre_m), rel=0.2)

    fixed = scene_truth("street", 2, FRAMES, FPS)
    zooming = clip_labels(fixed, through(fixed, np.linspace(1, 1.2, FRAMES), np.zeros(FRAMES)), body)
    cameras = cameras_of(body, zooming, far_wall(25))
    assert cameras.motion == "turning" and pytest.approx(zooming.K, rel=0.005) == cameras.camera.K


@pytest.mark.parametrize("seed", range(3))
def test_the_drift_of_tracked_points_in_a_pan_is_no_travel(body, seed):
    fixed = scene_truth("street", 2, FRAMES, FPS)
    panning = clip_labels(fixed, through(fixed, np.ones(FRAMES), np.linspace(0, 0.1, FRAMES)), body)
    tracked = sightings(scenery(fixed), panning.T_camera_world, panning.camera)
    drift_px = np.random.default_rng(seed).normal(0, 0.04, (tracked.point.max() + 1, 1)) * [1, 0]
    drifted = replace(tracked, pixel=tracked.pixel + drift_px[tracked.point] * tracked.frame[:, None])
    assert cameras_of(body, panning, drifted).motion == "turning"


@pytest.mark.parametrize("wrong", [0.8, 1.25])
def test_the_fit_corrects_the_scale_of_a_cameras_path(body, wrong):
    truth = travelling(ORBIT)
    truth = truth.rows(truth.person_id == 2)
    # One camera cannot see size, so the path is found for someone of 1.70 m.
    true_m = travelled_m(truth.centre_m) * 1.7 / (affine(truth.betas[0]) @ body.stature_basis)
    R, lens = truth.T_camera_world[:, :3, :3], truth.camera.at(0)
    cameras = ShotCameras(lens, truth.time_s, lambda _: R, wrong * truth.centre_m, "given", "travelling")
    loose, sure = (labels_under(body, truth, replace(cameras, travel_spread=spread)) for spread in (0.3, 0.0))
    assert travelled_m(loose.centre_m) == pytest.approx(true_m, rel=0.1)
    assert travelled_m(sure.centre_m) == pytest.approx(wrong * travelled_m(truth.centre_m), rel=0.03)


def test_a_camera_that_cannot_be_recovered_is_rejected_with_the_reason(body):
    truth = travelling()
    tracked = sightings(scenery(truth), truth.T_camera_world, truth.camera)
    broken = replace(tracked, point=tracked.point + (tracked.frame >= 30) * (tracked.point.max() + 1))
    with pytest.raises(Rejected, match=r"lost at 2\.00 s"):
        cameras_of(body, truth, broken)

    def without_legs(seen):
        seen.keypoints[:, LEGS] = np.nan
        return seen

    with pytest.raises(Rejected, match="how far"):
        cameras_of(body, truth, tracked, change=without_legs)


def test_given_cameras_keep_their_metres_or_get_them_from_the_people(body):
    truth = travelling(ORBIT)
    elsewhere = rotations.rigid(rotations.exp(np.array([1.0, 2, 3])), [4, 5, 6]) @ np.linalg.inv(truth.T_camera_world)
    poses = GivenCameras(truth.time_s, elsewhere, None, may_be_metric=True)
    labels = labels_under(body, truth, cameras_of(body, truth, scenery(truth), poses))
    assert (labels.cameras_from, labels.meta["scale_from"]) == ("given", "cameras")
    np.testing.assert_allclose(labels.T_camera_world, truth.T_camera_world, atol=1e-6)

    elsewhere[:, :3, 3] *= 7
    cameras = cameras_of(body, truth, scenery(truth), poses)
    assert not cameras.metric and travelled_m(cameras.centre_m) == pytest.approx(travelled_m(truth.centre_m), rel=0.1)
    with pytest.raises(Rejected, match="does not fit the picture"):
        cameras_of(body, truth, scenery(truth), replace(poses, T_world_camera=truth.T_camera_world))
    with pytest.raises(Rejected, match=r"no pose from 1\.27 to 2\.93 s"):
        cameras_of(body, truth, scenery(truth), replace(poses, time_s=truth.time_s[:20], T_world_camera=elsewhere[:20]))


def test_a_long_path_keeps_one_scale_and_loses_its_jumps(body):
    truth = scene_truth("travelling", ORBIT, 12 * 10, 10)
    seen, points = observe(truth)[0], sightings(scenery(truth), truth.T_camera_world, truth.camera)
    true = models.under_poses(points, truth.camera.at(0), truth.time_s, np.linalg.inv(truth.T_camera_world))
    growth = np.geomspace(0.7, 1.4, len(truth.time_s))
    steps = np.diff(true.centre, axis=0, prepend=true.centre[:1]) * growth[:, None]
    steps[60] += [0.5, 0, 0]
    depths = replace(true.depths, inverse_distance=true.depths.inverse_distance / growth[true.depths.frame])
    drifted = replace(true, centre=steps.cumsum(0), depths=depths)
    at_rest = ShotCameras(true.camera, truth.time_s, lambda _: true.R_camera_world, 0 * true.centre, "given", "turning")
    tracks = lift_tracks(seen, at_rest, rig_for(body, "vitpose"))

    mended = at_one_scale(tracks, seen.frame, drifted, truth.time_s, 1.0)
    found_m, true_m = (np.linalg.norm(np.diff(each.centre, axis=0), axis=1) for each in (mended, true))
    assert (found_m / true_m).max() < 1.25 * (found_m / true_m).min()


def test_a_shot_is_cut_around_the_frames_in_which_its_picture_is_lost(tmp_path):
    images = [shifted(texture(1, (800, 600)), 3 * k) for k in range(48)]
    images[20] = images[42] = np.full_like(images[0], 128)
    video = write_video(tmp_path / "a.mp4", images, fps=10)
    shot = ShotFootage.of_clip(Footage(Video(video), ""), (320, 240), np.arange(len(images)) / 10)
    found = cut_where_lost(shot.footage, replace(shot.survey, backgrounds=np.zeros((1, 4, 4))), StageContext())
    pieces = [(piece.start, piece.stop, piece.rejection is None) for piece in found.shots]
    assert pieces == [(0, 20, True), (20, 21, False), (21, 42, True), (42, 48, False)]
    assert len(found.backgrounds) == 4 and all(piece.camera_moves for piece in found.shots)


def test_pycolmap_leaves_a_process_to_end_quietly():
    script = "import os, signal, dynacam.pipeline.colmap; os.kill(os.getpid(), signal.SIGTERM)"
    ended = subprocess.run([sys.executable, "-c", script], capture_output=True, check=False)
    assert (ended.returncode, ended.stderr) == (-signal.SIGTERM, b"")


def write_tum(path, stamps, truth):
    turn = Rotation.from_matrix(truth.T_camera_world[:, :3, :3].mT)
    np.savetxt(path, np.column_stack([stamps, truth.centre_m, turn.as_quat()]), fmt="%.9f")
    return path


@pytest.mark.parametrize(
    "stamps", [np.arange(FRAMES) / FPS + start for start in (0, 1.3e9)] + [np.arange(FRAMES) + k for k in (0, 1)]
)
def test_a_tum_file_counts_seconds_or_frames(tmp_path, stamps):
    truth = travelling(ORBIT)
    poses = read_cameras(write_tum(tmp_path / "a.txt", stamps, truth), truth.size, truth.time_s).at(truth.time_s)
    np.testing.assert_allclose(np.linalg.inv(poses.T_world_camera), truth.T_camera_world, atol=1e-5)
    with pytest.raises(InputError, match="past the video's end"):
        read_cameras(tmp_path / "a.txt", truth.size, truth.time_s[:20])


@pytest.mark.parametrize("binary", [False, True])
def test_a_colmap_model_is_read_as_its_format_says(tmp_path, binary):
    """The text follows COLMAP's documentation: world to camera, w first, and pixel centres on halves."""
    truth, model = travelling(ORBIT), tmp_path / "sparse" / "0"
    model.mkdir(parents=True)
    (model / "cameras.txt").write_text("1 SIMPLE_RADIAL 480 270 400 240 135 0.1\n")
    (model / "points3D.txt").write_text("")
    lines = [
        f"{k + 7} {' '.join(map(str, [*Rotation.from_matrix(T[:3, :3]).as_quat(scalar_first=True), *T[:3, 3]]))} 1 "
        f"take2/frame_{k + 1:04d}.jpg\n\n"
        for k, T in list(enumerate(truth.T_camera_world))[::-2]
    ]
    (model / "images.txt").write_text("".join(lines))
    if binary:
        pycolmap.Reconstruction(model).write_binary(tmp_path)
    poses = read_cameras(tmp_path, truth.size, truth.time_s)
    np.testing.assert_allclose(poses.time_s, truth.time_s[::2])
    np.testing.assert_allclose(np.linalg.inv(poses.T_world_camera), truth.T_camera_world[::2], atol=1e-9)
    np.testing.assert_allclose(poses.lens.K, [[800, 0, 479.5], [0, 800, 269.5], [0, 0, 1]])
    assert poses.lens.distortion.tolist() == [0.1, 0, 0, 0, 0]
    with pytest.raises(InputError, match="480×270 pictures"):
        read_cameras(tmp_path, (540, 960), truth.time_s)


def test_views_of_a_travelling_panorama_travel_and_do_not_turn_with_it(body):
    truth = travelling(layout="travelling_panorama")
    spin = rotations.rigid(rotations.from_angles(0.8 * truth.time_s, 0.2 * np.sin(4 * truth.time_s)))
    shaken = truth.with_arrays(T_camera_world=spin @ truth.T_camera_world)
    clip = clip_labels(shaken, path := next(plan_paths(shaken, FRAMES, [0], moves=["follow"])), body)
    assert path.kind == "travelling" and clip.in_view[clip.person_id == path.subjects[0]].all()
    np.testing.assert_allclose(clip.centre_m, truth.centre_m, atol=1e-9)
    assert np.abs(clip.T_camera_world[:, 0, :3] @ truth.meta["ground"]["up"]).max() < 0.08


def test_a_build_takes_moving_footage_with_no_option(body, street, tmp_path):
    walk, pan, (video, fixed) = tmp_path / "walk.mp4", tmp_path / "pan.mp4", street
    (walked,) = film(Take("travelling", FORWARD, seed=1, frames=20, fps=10), walk)
    path = through(fixed, np.linspace(1.5, 1.8, len(fixed.time_s)), np.linspace(-0.12, 0.12, len(fixed.time_s)))
    render(Reader(Video(video)).frames, fixed.camera, fixed.time_s, {pan: path})
    panned = clip_labels(fixed, path, body)
    panned = moved(panned, panned.T_camera_world[0])
    for truth, file in ((walked, walk), (panned, pan)):
        given_keypoints(truth, file.with_suffix(".json"))
    sources = [{"path": file, "keypoints": file.with_suffix(".json")} for file in (walk, pan)]
    build_here(out := tmp_path / "out", sources=sources)

    dataset = open_dataset(out)
    assert dataset.index[["clip", "kind", "cameras", "status"]].to_numpy().tolist() == [
        ["pan-c000", "rotating", "estimated", "ok"],
        ["pan-c001", "rotating", "estimated", "ok"],
        ["walk-c000", "travelling", "estimated", "ok"],
    ]
    turned = dataset.source("pan")
    assert pytest.approx(panned.K, rel=0.03) == turned.K
    assert angle_deg(turned.T_camera_world[:, :3, :3], panned.T_camera_world[:, :3, :3]).mean() < 0.3
    assert scored(walked, dataset.clip("walk-c000").labels)["traj_m"] < 0.2
    assert "error" not in command("validate", out).replace("0 errors", "")

    # A clip of the zooming source shows what the same view of the fixed scene does.
    clip = dataset.clip("pan-c000")
    first = int(clip.labels.source_frame[0])
    R = clip.labels.T_camera_world[:, :3, :3] @ path.R_view_source[0]
    direct = CameraPath(first, clip.labels.camera, R, "rotating", "pan")
    render(Reader(Video(video)).frames, fixed.camera, fixed.time_s, {tmp_path / "direct.mp4": direct})
    for image, frame in zip(clip.frames(), Reader(Video(tmp_path / "direct.mp4")).frames(0, len(clip)), strict=True):
        assert np.median(np.abs(image.astype(int) - frame.rgb)) <= 3

    sources[0]["cameras"] = write_tum(tmp_path / "walk.txt", walked.time_s, walked)
    build_here(out, sources=sources)
    np.testing.assert_allclose(open_dataset(out).source("walk").centre_m, walked.centre_m, atol=1e-6)
    command("predict", out, "--method", "still", "--out", tmp_path / "still")
    scores = command("eval", out, tmp_path / "still").lower()
    assert "given travelling" in scores and "estimated rotating" in scores
