import cv2
import numpy as np
import py360convert
import pytest
from helpers import texture

from dynacam.pipeline.clips import render
from dynacam.pipeline.clips.blur import blurred, streaks_px
from dynacam.pipeline.geometry import rotations
from dynacam.pipeline.geometry.cameras import Equirect, Pinhole, focal_from_fov, fov_from_focal, intrinsics
from dynacam.pipeline.geometry.warp import Warp
from dynacam.pipeline.paths.path import CameraPath, window_path
from dynacam.pipeline.synth.awkward import write_video
from dynacam.pipeline.video.decode import Video, decode
from dynacam.pipeline.video.frames import Planes

SPHERE, SIZE = Equirect((2048, 1024)), (640, 360)


def view_of(fov_deg):
    return Pinhole(intrinsics(focal_from_fov(fov_deg, SIZE[0]), SIZE), SIZE)


def markers(source, view, R):
    """Spots that are round in the view, painted into the source from each of its pixels' own rays."""
    rays = source.rays(np.stack(np.meshgrid(*map(np.arange, source.size)), -1).astype(float))
    pixels = np.nan_to_num(view.project(rays @ R.T), nan=-99)
    return sum(np.exp(-np.square(pixels - spot).sum(-1) / 2 / 3.5**2) for spot in SPOTS).astype(np.float32)


def centroid(image, near, reach=24):
    x, y = np.round(near).astype(int)
    moments = cv2.moments(np.ascontiguousarray(image[y - reach : y + reach + 1, x - reach : x + reach + 1], np.float32))
    return np.array([moments["m10"], moments["m01"]]) / moments["m00"] + [x - reach, y - reach]


SPOTS = np.array([[319.5, 179.5], [60.3, 50.7], [580.2, 300.4], [321.7, 40.2], [200.1, 250.6], [400.0, 175.0]])


@pytest.mark.parametrize(
    "angles_deg", [(0, 0, 0), (180, 0, 0), (171, -25, 20), (40, 90, 0), (-150, -90, 35), (175, 74, -50)]
)
@pytest.mark.parametrize("fov_deg", [60, 100])
def test_markers_land_within_a_tenth_of_a_pixel(angles_deg, fov_deg):
    view, R = view_of(fov_deg), rotations.from_angles(*np.radians(angles_deg))
    image = Warp(SPHERE, view, R)(markers(SPHERE, view, R))
    assert max(np.linalg.norm(centroid(image, spot) - spot) for spot in SPOTS) < 0.1


def test_a_pan_over_a_distorted_source_is_exact():
    source = Pinhole(intrinsics(1000.0, (1600, 900)), (1600, 900), np.array([-0.15, 0.03, 0.001, 0, 0]))
    view, R = view_of(45), rotations.from_angles(0.15, -0.05, 0.1)
    image = Warp(source, view, R)(markers(source, view, R))
    assert max(np.linalg.norm(centroid(image, spot) - spot) for spot in SPOTS) < 0.1


@pytest.mark.parametrize("angles_deg", [(0, 0), (180, 10), (-70, -55), (120, 65)])
def test_a_view_agrees_with_py360convert(angles_deg):
    panorama, view = cv2.GaussianBlur(texture(1, SPHERE.size), (0, 0), 2), view_of(50)
    ours = Warp(SPHERE, view, rotations.from_angles(*np.radians(angles_deg)))(panorama)
    # py360convert measures a field of view between the centres of the outermost pixels.
    fov = [fov_from_focal(view.K[0, 0], n - 1) for n in SIZE]
    theirs = py360convert.e2p(panorama, fov, *angles_deg, SIZE[::-1])
    assert np.abs(ours.astype(int) - theirs).mean() < 0.4


def test_the_seam_is_like_any_other_column():
    panorama, view = texture(2, SPHERE.size), view_of(110)
    at_seam = Warp(SPHERE, view, rotations.from_angles(np.pi, 0.2))(panorama)
    in_middle = Warp(SPHERE, view, rotations.from_angles(0, 0.2))(np.roll(panorama, 1024, 1))
    assert np.abs(at_seam.astype(int) - in_middle).max() <= 1


@pytest.mark.parametrize(
    ("source", "pitch"),
    [
        (Equirect((4096, 2048)), 0),
        (Equirect((4096, 2048)), 1.1),
        (Pinhole(intrinsics(700.0, (2400, 1400)), (2400, 1400)), 0),
    ],
)
def test_detail_too_fine_for_the_view_turns_grey(source, pitch):
    x, y = np.meshgrid(*map(np.arange, source.size))
    stripes = (127.5 + 63 * np.cos(x * np.pi * 0.75) + 63 * np.cos(y * np.pi * 0.7)).astype(np.uint8)
    assert Warp(source, view_of(110), rotations.from_angles(0, pitch))(stripes)[100:260, 240:400].std() < 2


@pytest.mark.parametrize("most_open", [32, 1])
def test_clips_are_cut_from_the_right_frames_in_the_right_colours(tmp_path, monkeypatch, most_open):
    monkeypatch.setattr(render, "MAX_OPEN_CLIPS", most_open)
    images = [cv2.GaussianBlur(texture(k), (0, 0), 3) for k in range(10)]
    time_s = np.cumsum([0, 0.04, 0.04, 0.1, 0.04, 0.02, 0.04, 0.04, 0.08, 0.04])
    video, source = (
        Video(write_video(tmp_path / "in.mp4", images, time_s)),
        Pinhole(intrinsics(300.0, (320, 240)), (320, 240)),
    )
    corners = np.array([[10 + 6 * k, 40 - 2 * k] for k in range(6)])
    window = window_path(source, corners + [79.5, 59.5], np.full(6, 120.0), (160, 120))
    clips = {tmp_path / f"{start}.mp4": CameraPath(start, *window, "translating", "drift") for start in (0, 4)}
    passes = []

    def frames(start, stop):
        passes.append(start)
        return list(decode(video))[start:stop]

    render.render(frames, source, time_s, clips)
    assert len(passes) == (1 if most_open > 1 else 2)
    for file, path in clips.items():
        found = list(decode(Video(file)))
        np.testing.assert_allclose(
            [f.time_s for f in found], time_s[path.start : path.stop] - time_s[path.start], atol=1e-4
        )
        for frame, image, (x, y) in zip(found, images[path.start : path.stop], corners, strict=True):
            assert np.abs(frame.rgb.astype(int) - image[y : y + 120, x : x + 160]).mean() < 4


@pytest.mark.parametrize("step_rad", [(0.02, 0), (0.03, -0.02), (0.1, 0.01)])
def test_the_shutters_blur_is_the_mean_of_the_views_during_the_exposure(step_rad):
    panorama, view = cv2.GaussianBlur(texture(1, SPHERE.size)[..., 0], (0, 0), 0.8), view_of(30)

    def turned(frames):
        return rotations.from_angles(*np.outer(step_rad, frames))

    lenses = Pinhole(np.tile(view.K, (3, 1, 1)), view.size)
    streak = streaks_px(CameraPath(0, lenses, turned([-1, 0, 1]), "rotating", "pan", shutter_deg=180))[1]
    exact = np.mean([Warp(SPHERE, view, R)(panorama) for R in turned(np.linspace(-0.25, 0.25, 41))], 0)
    sharp = Warp(SPHERE, view, np.eye(3))(panorama)
    found = blurred(Planes(sharp, sharp, sharp, None), streak).y
    inner = np.s_[60:-60, 80:-80]
    assert np.abs(found - exact)[inner].mean() < 0.2 * np.abs(sharp - exact)[inner].mean() + 0.3
