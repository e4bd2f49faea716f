import cv2
import numpy as np
import pytest
from helpers import shifted, texture

from dynacam.pipeline.errors import InputError
from dynacam.pipeline.geometry import rotations
from dynacam.pipeline.geometry.cameras import Equirect, Pinhole, intrinsics
from dynacam.pipeline.geometry.warp import Warp
from dynacam.pipeline.settings.layout import Given
from dynacam.pipeline.synth.awkward import tag_spherical, write_video
from dynacam.pipeline.synth.footage import Take, film
from dynacam.pipeline.synth.textures import skyline
from dynacam.pipeline.video.decode import Reader, Video, decode
from dynacam.pipeline.video.projection import looks_equirectangular
from dynacam.pipeline.video.steadiness import camera_rotations
from dynacam.pipeline.video.survey import survey

IMAGE = cv2.GaussianBlur(texture(0), (0, 0), 2)
SPHERE = cv2.resize(skyline(np.random.default_rng(0)), (512, 256), interpolation=cv2.INTER_AREA)
WIDE = texture(3, (800, 600))


def differs(a, b):
    return np.abs(a.astype(int) - b).mean()


@pytest.mark.parametrize("turns", [1, 2, 3])
def test_rotation_metadata_is_applied(tmp_path, turns):
    video = write_video(tmp_path / "phone.mp4", [np.rot90(IMAGE, -turns)] * 3, rotation=90 * turns)
    assert differs(next(decode(Video(video))).rgb, IMAGE) < 3


def test_timestamps_are_real_and_start_at_zero(tmp_path):
    time_s = np.array([5.0, 5.04, 5.2, 5.21, 5.5])
    video = write_video(tmp_path / "uneven.mkv", [IMAGE] * 5, time_s)
    np.testing.assert_allclose([frame.time_s for frame in decode(Video(video))], time_s - 5, atol=1e-6)
    assert [frame.time_s for frame in decode(Video(video, fps=2))] == [0, 0.5, 1, 1.5, 2]


@pytest.mark.parametrize(
    ("name", "codec", "pix_fmt"), [("a.avi", "mjpeg", "yuvj420p"), ("a.mp4", "libx264", "yuv444p10le")]
)
def test_other_pixel_formats_give_the_same_planes(tmp_path, name, codec, pix_fmt):
    frame = next(decode(Video(write_video(tmp_path / name, [IMAGE] * 2, codec=codec, pix_fmt=pix_fmt))))
    assert differs(frame.planes.y, cv2.cvtColor(IMAGE, cv2.COLOR_RGB2YUV_I420)[:240]) < 1.5


def test_a_folder_of_frames_is_read_in_numeric_order(tmp_path):
    for k in range(12):
        cv2.imwrite(str(tmp_path / f"frame{k}.PNG"), np.full((33, 47, 3), 20 * k, np.uint8))
    reader = Reader(Video(tmp_path))
    assert [frame.rgb[0, 0, 0] for start in (9, 1) for frame in reader.frames(start, start + 3)] == [
        180,
        200,
        220,
        20,
        40,
        60,
    ]
    cv2.imwrite(str(tmp_path / "frame12.png"), IMAGE)
    with pytest.raises(InputError, match=r"frame 12 .* is 320×240"):
        list(decode(Video(tmp_path)))


@pytest.mark.parametrize(("content", "cause"), [(b"", "empty"), (b"not a video" * 99, "Invalid data")])
def test_an_unreadable_file_names_the_cause(tmp_path, content, cause):
    (tmp_path / "bad.mp4").write_bytes(content)
    with pytest.raises(InputError, match=cause):
        survey(Video(tmp_path / "bad.mp4"))


def test_a_panorama_is_told_by_metadata_then_content_unless_overruled(tmp_path):
    sphere, flat = SPHERE, WIDE[:256, :512]

    def told(video, given="auto"):
        found = survey(Video(video), Given(given))
        return found.panoramic, found.projection_from, found.size

    assert told(write_video(tmp_path / "a.mp4", [0 * sphere] + [sphere] * 5)) == (True, "content", (512, 256))
    assert told(write_video(tmp_path / "b.mp4", [flat] * 5)) == (False, "content", (512, 256))
    assert told(tmp_path / "b.mp4", "equirectangular")[:2] == (True, "given")
    assert told(tag_spherical(tmp_path / "b.mp4"))[:2] == (True, "metadata")
    stereo = tag_spherical(write_video(tmp_path / "c.mp4", [np.vstack([sphere, flat])] * 5), top_bottom=True)
    assert told(stereo) == (True, "metadata", (512, 256))
    assert differs(next(decode(Video(stereo))).rgb, sphere) < 6


def test_an_edge_along_the_seam_or_a_black_sphere_is_still_a_panorama():
    edged, placed = SPHERE.copy(), np.zeros_like(SPHERE)
    edged[90:160, :30] = 250
    placed[100:150, :90] = WIDE[:50, :90]
    assert looks_equirectangular((512, 256), edged) and looks_equirectangular((512, 256), np.roll(placed, -45, 1))
    assert not looks_equirectangular((512, 256), np.pad(WIDE[:200, :512], ((28, 28), (0, 0), (0, 0))))


def test_real_panoramas_and_crops_of_them_are_told_apart(data):
    for path in (data / "panoramas").glob("*.jpg"):
        image = cv2.imread(str(path))
        assert looks_equirectangular((1024, 512), image)
        assert not looks_equirectangular((1024, 512), image[130:380, 200:700])
        assert not looks_equirectangular((1024, 512), np.pad(image[130:380, 200:650], ((0, 0), (25, 25), (0, 0))))


def test_cuts_split_shots_but_flashes_and_exposure_do_not(tmp_path):
    a, b = texture(1), texture(2)
    images = [a] * 6 + [np.full_like(a, 255)] + [a] * 5 + [a // 2] * 6 + [b] * 8 + [a] * 7
    shots = survey(Video(write_video(tmp_path / "cuts.mp4", images))).shots
    assert [(shot.start, shot.stop, shot.rejection) for shot in shots] == [
        (0, 18, None),
        (18, 26, None),
        (26, 33, None),
    ]


def test_a_dissolve_parts_two_shots_and_belongs_to_neither(tmp_path):
    shares = np.clip((np.arange(90) - 30) / 20, 0, 1)
    images = [cv2.addWeighted(texture(1), 1 - share, texture(2), share, 0) for share in shares]
    first, between, second = survey(Video(write_video(tmp_path / "a.mp4", images))).shots
    assert (first.rejection, second.rejection) == (None, None) and between.rejection
    assert 20 <= first.stop <= 31 and 50 <= second.start <= 60


@pytest.mark.parametrize(
    "frame_at",
    [
        lambda k: shifted(WIDE, 0.5 * k),
        lambda k: shifted(WIDE, 12 * k - 180),
        lambda k: shifted(WIDE, 0, zoom=1 + 0.002 * k),
        lambda k: shifted(WIDE, 14 * np.sin(k / 3), 9 * np.sin(k / 2)),
    ],
    ids=["slow pan", "fast pan", "zoom", "hand-held"],
)
def test_a_moving_camera_is_found(tmp_path, frame_at):
    (shot,) = survey(Video(write_video(tmp_path / "moving.mp4", map(frame_at, range(30))))).shots
    assert shot.camera_moves and shot.rejection is None


def test_a_turning_panorama_is_found(tmp_path):
    sphere = SPHERE
    video = write_video(tmp_path / "a.mp4", [np.roll(sphere, k, 1) for k in range(12)])
    assert survey(Video(video)).shots[0].camera_moves


def test_a_travelling_camera_is_found(tmp_path):
    film(Take("travelling", 0, seed=0, frames=12, fps=10), tmp_path / "a.mp4")
    assert [shot.camera_moves for shot in survey(Video(tmp_path / "a.mp4")).shots] == [True]


@pytest.mark.parametrize(
    "frame_at", [lambda k: shifted(WIDE, 0.5 * k), lambda k: shifted(WIDE, 0, zoom=1 + 0.001 * k)], ids=["pan", "zoom"]
)
def test_ten_frames_of_a_moving_shot_do_not_pass_as_fixed(tmp_path, frame_at):
    assert survey(Video(write_video(tmp_path / "a.mp4", map(frame_at, range(10))))).shots[0].camera_moves


def test_a_pan_between_two_steady_views_is_one_shot(tmp_path):
    shifts = np.r_[[-60] * 20, np.linspace(-60, 60, 12), [60] * 20]
    (shot,) = survey(Video(write_video(tmp_path / "a.mp4", [shifted(WIDE, dx) for dx in shifts]))).shots
    assert shot.camera_moves


def test_a_large_moving_thing_is_not_a_moving_camera(tmp_path):
    images = [texture(1) for _ in range(30)]
    for k, image in enumerate(images):
        image[20:220, 4 * k : 4 * k + 110] = WIDE[:200, :110]
    found = survey(Video(write_video(tmp_path / "a.mp4", images)))
    assert [shot.rejection for shot in found.shots] == [None]
    np.testing.assert_array_equal(found.drift, np.tile(np.eye(3), (30, 1, 1)))


def test_a_lively_person_before_a_plain_wall_is_not_a_moving_camera(tmp_path):
    images, rng = np.full((12, 240, 320, 3), 220, np.uint8), np.random.default_rng(0)
    for image in images:
        for limb_end in np.array([[95, 30], [225, 30], [115, 215], [205, 215]]) + rng.integers(-15, 15, (4, 2)):
            cv2.line(image, (160, 110), limb_end.tolist(), (30, 30, 30), 12)
    assert [shot.rejection for shot in survey(Video(write_video(tmp_path / "a.mp4", images))).shots] == [None]


def test_a_marching_crowd_is_not_a_moving_camera(tmp_path):
    images = [texture(1) for _ in range(30)]
    for k, image in enumerate(images):
        for row in range(4):
            x = 40 + k * (row + 1) // 6
            image[5 + 60 * row : 55 + 60 * row, x : x + 170] = WIDE[50 * row : 50 * row + 50, :170]
    found = survey(Video(write_video(tmp_path / "a.mp4", images)))
    assert [shot.rejection for shot in found.shots] == [None]
    np.testing.assert_array_equal(found.drift, np.tile(np.eye(3), (30, 1, 1)))


@pytest.mark.parametrize("together", [False, True])
def test_a_crowd_that_hides_the_ground_is_told_from_parallax(tmp_path, together):
    images, rng = [texture(1) for _ in range(20)], np.random.default_rng(0)
    headings = rng.uniform(0, 2 * np.pi, (3, 8)) * (not together)
    for k, image in enumerate(images):
        for (row, column), heading in np.ndenumerate(headings):
            dx, dy = 0.3 * k * (row + 1) * np.array([np.cos(heading), np.sin(heading)])
            cell = np.s_[120 + 40 * row : 160 + 40 * row, 40 * column : 40 * column + 40]
            image[cell] = shifted(WIDE, dx, dy)[cell]
    (shot,) = survey(Video(write_video(tmp_path / "a.mp4", images))).shots
    assert shot.camera_moves == together and shot.rejection is None


def test_a_tripods_wobble_is_measured(tmp_path):
    camera, wide = (
        Pinhole(intrinsics(500.0, (480, 360)), (480, 360)),
        Pinhole(intrinsics(500.0, (800, 600)), (800, 600)),
    )
    k = np.arange(20)
    R = rotations.from_angles(0.008 * np.sin(k / 3), 0.005 * np.sin(k / 2), 0.004 * np.sin(k / 4))
    found = survey(Video(write_video(tmp_path / "a.mp4", [Warp(wide, camera, turn)(WIDE) for turn in R])))
    assert found.shots[0].rejection is None
    measured = camera_rotations(found.drift, camera, found.thumbnail_size)
    assert np.degrees(np.abs(rotations.log(measured @ R.mT))).max() < 0.04
    assert camera_rotations(R, Equirect((8, 4)), (8, 4)) is R


@pytest.mark.parametrize("name", ["pets09/vtest.avi", "videos/intel_one_by_one.mp4", "pose2sim/cam03.mp4"])
def test_real_static_footage_is_one_still_shot(data, name):
    found = survey(Video(data / name))
    assert ([shot.rejection for shot in found.shots], found.panoramic) == ([None], False)
    assert np.abs(found.drift - np.eye(3)).max() < 1
