"""Footage as people have it gives the clean file's frames, or a message that names the cause."""

import av
import cv2
import numpy as np
import py360convert
import pytest
from helpers import build_here, given_keypoints, texture

from dynacam.pipeline import Labels, open_dataset
from dynacam.pipeline.errors import InputError
from dynacam.pipeline.motion.library import motion_files
from dynacam.pipeline.settings.fields import Source
from dynacam.pipeline.settings.layout import Given, Layout
from dynacam.pipeline.synth import awkward
from dynacam.pipeline.synth.awkward import write_video
from dynacam.pipeline.synth.footage import Take, film
from dynacam.pipeline.synth.staging import Material
from dynacam.pipeline.video.decode import Video, decode
from dynacam.pipeline.video.recognise import recognise
from dynacam.pipeline.video.survey import survey
from dynacam.trace_model.canvas import Canvas
from dynacam.trace_model.data.material import materials_of

FPS = 25


def with_walker(background):
    images = [background.copy() for _ in range(8)]
    for k, image in enumerate(images):
        image[90:150, 40 + 6 * k : 70 + 6 * k] = 210
    return images


def painted_sphere(width=768):
    """Smooth in space, so without seams or pinched poles, by no code of ours."""
    pitch, yaw = np.meshgrid(
        (np.arange(width // 2) + 0.5) * 2 * np.pi / width, (np.arange(width) + 0.5) * 2 * np.pi / width, indexing="ij"
    )
    points = np.stack([np.sin(pitch) * np.sin(yaw), np.cos(pitch), np.sin(pitch) * np.cos(yaw)], -1)
    rng = np.random.default_rng(0)
    waves = np.sin(points @ rng.normal(0, 7, (3, 30)) + rng.uniform(0, 6, 30))
    return np.clip(128 + waves @ rng.normal(0, 9, (30, 3)), 20, 240).astype(np.uint8)


FLAT, SPHERE = with_walker(cv2.GaussianBlur(texture(0), (0, 0), 2)), with_walker(painted_sphere())


def as_read(path, fps=None):
    found = survey(Video(path, fps))
    return found, np.array([frame.rgb for frame in decode(Video(path, fps, found.layout))])


def differs(frames, clean):
    return np.abs(frames.astype(int) - np.array(clean)[:, : frames.shape[1], : frames.shape[2]]).mean((1, 2, 3)).max()


@pytest.mark.parametrize("name", awkward.FLAT)
def test_flat_footage_reads_as_the_clean_file(tmp_path, name):
    path = awkward.FLAT[name](tmp_path, FLAT, FPS)
    found, frames = as_read(path, FPS if path.is_dir() else None)
    assert (found.panoramic, [shot.rejection for shot in found.shots]) == (False, [None])
    assert found.size == ((319, 239) if name == "odd size" else (320, 240))
    steps = np.arange(8) + (name == "variable frame rate") * 0.1 * (np.arange(8) % 3)
    np.testing.assert_allclose(found.time_s, steps / FPS, atol=1e-3)
    grey = [cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)[..., None] for image in FLAT]
    assert differs(frames, grey if name == "grey" else FLAT) < (3.6 if name == "HDR, PQ" else 3.5)


def test_interlacing_leaves_no_combs(tmp_path):
    path = awkward.FLAT["interlaced"](tmp_path, FLAT, FPS)
    with av.open(str(path)) as container:
        stored = [frame.to_ndarray(format="rgb24") for frame in container.decode()]

    def combing(image):
        return np.abs(np.diff(image[100:140, 58:64].astype(int), axis=0)).mean()

    assert combing(stored[3]) > 15 and combing(as_read(path)[1][3]) < 3


def _cube(arrangement):
    return lambda folder, images, fps: write_video(
        folder / "cube.mp4", [py360convert.e2c(image, 192, cube_format=arrangement) for image in images]
    )


def _tagged_cube(folder, images, fps):
    faces = awkward.projected("c3x2", 3, 2, ":fout_pad=16:out_frot=002200")(images)
    return awkward.tag_cubemap(write_video(folder / "cube.mp4", faces), 8)


PANORAMIC = awkward.PANORAMIC | {"cross": _cube("dice"), "around": _cube("horizon"), "tagged, padded": _tagged_cube}


@pytest.mark.parametrize("name", PANORAMIC)
def test_panoramas_read_as_the_clean_file(tmp_path, name):
    found, frames = as_read(PANORAMIC[name](tmp_path, SPHERE, FPS))
    assert (found.panoramic, found.size, [shot.rejection for shot in found.shots]) == (True, (768, 384), [None])
    # FFmpeg's v360 samples the sphere up to half a pixel off; py360convert does not.
    assert differs(frames, SPHERE) < (4.2 if "cubemap" in name or "tagged" in name else 2)


def _real_frames(data):
    for name in ("pets09/vtest.avi", "videos/intel_one_by_one.mp4", *(f"pose2sim/cam0{k}.mp4" for k in range(1, 5))):
        yield name, next(decode(Video(data / name))).rgb


def test_real_flat_pictures_of_any_shape_are_left_alone(data, tmp_path):
    for name, image in _real_frames(data):
        height, width = image.shape[:2]
        crops = [image[top : top + width // 2] for top in np.linspace(0, height - width // 2, 5).astype(int)]
        stretched = [cv2.resize(image, size) for size in ((800, 400), (600, 400), (600, 600), (1200, 300))]
        for k, picture in enumerate([*crops, *stretched]):
            cv2.imwrite(str(tmp_path / "0.bmp"), picture)
            assert recognise(Video(tmp_path), Given())[0] == Layout(), (name, k)


def test_a_plaza_is_not_a_cubemap_just_because_its_ground_matches_itself(data, tmp_path):
    material = Material(motion_files(data / "cmu", "test"), sorted(data.glob("panoramas/*.jpg"))[1::2])
    film(Take("plaza", 3, 2023, frames=2, material=material), tmp_path / "plaza.mp4")
    assert recognise(Video(tmp_path / "plaza.mp4"), Given())[0] == Layout()


def test_real_panoramas_are_recognised_in_every_form(data, tmp_path):
    def layout(picture):
        cv2.imwrite(
            str(tmp_path / "0.bmp"), picture if isinstance(picture, np.ndarray) else picture.to_ndarray(format="rgb24")
        )
        return recognise(Video(tmp_path), Given())[0]

    for path in (data / "panoramas").glob("*.jpg"):
        image = cv2.imread(str(path))
        assert layout(image) == Layout(sphere="equirectangular"), path
        assert layout(awkward.filtered([image], ("v360", "e:e:pitch=25:roll=10"))[0]).sphere == "equirectangular", path
        assert layout(np.vstack([image, np.roll(image, 3, 1)])) == Layout(None, "top", "equirectangular"), path
        assert layout(awkward.projected("c3x2", 3, 2)([image])[0]) == Layout(sphere="3x2-ffmpeg"), path
        assert layout(awkward.projected("eac", 3, 2)([image])[0]) == Layout(sphere="equi-angular"), path
        with pytest.raises(InputError, match="dual fisheye"):
            layout(awkward.projected("dfisheye", 4, 2, ":h_fov=190:v_fov=190")([image])[0])


def test_darkness_and_a_fade_are_not_bars(tmp_path):
    night = FLAT[0].copy()
    night[:60] = 0
    assert survey(Video(write_video(tmp_path / "night.mp4", [night] * 8))).layout == Layout()
    boxed = write_video(tmp_path / "fade.mp4", [np.pad(k // 4 * FLAT[0], ((30, 30), (0, 0), (0, 0))) for k in range(8)])
    assert survey(Video(boxed)).layout == Layout((0, 30, 320, 240))
    assert survey(Video(boxed), Given(bars="keep")).size == (320, 300)


def test_raw_dual_fisheye_is_refused(tmp_path):
    round_picture = texture(1, (240, 240)) * (np.hypot(*np.mgrid[-1:1:240j, -1:1:240j]) < 0.98)[..., None]
    frame = np.pad(np.hstack([round_picture, round_picture[::-1]]), ((0, 30), (0, 0), (0, 0)))
    with pytest.raises(InputError, match=r"raw dual fisheye; stitch it"):
        survey(Video(write_video(tmp_path / "theta.mp4", [frame] * 6)))


@pytest.mark.parametrize("name", ["streamed.mp4", "index-last.mov", "a.mkv", "a.avi"])
@pytest.mark.parametrize("share", [0.3, 0.8])
def test_a_truncated_file_says_so(tmp_path, name, share):
    noise = np.random.default_rng(0).integers(0, 20, (60, 96, 128, 1), np.uint8)
    muxing = {"movflags": "faststart"} if name == "streamed.mp4" else None
    path = write_video(tmp_path / name, FLAT[0][:96, :128] // 2 + noise, muxing=muxing)
    assert len(survey(Video(path)).time_s) == 60
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(InputError, match=r"truncated.* copy"):
        survey(Video(path))


@pytest.mark.parametrize("name", ["a.mkv", "a.mp4"])
def test_sound_that_outlasts_the_picture_is_not_truncation(tmp_path, name):
    with av.open(str(tmp_path / name), "w") as container:
        video, audio = container.add_stream("libx264", FPS, width=320, height=240), container.add_stream("aac", 8000)
        silence = av.AudioFrame.from_ndarray(np.zeros((1, 24000), np.float32), "fltp", "mono")
        silence.sample_rate, silence.pts = 8000, 0
        for frame in [*(av.VideoFrame.from_ndarray(image) for image in FLAT), None]:
            container.mux(video.encode(frame))
        container.mux([*audio.encode(silence), *audio.encode()])
    assert len(survey(Video(tmp_path / name)).time_s) == 8


def test_given_intrinsics_move_with_the_crop_and_given_points_keep_the_bars(tmp_path):
    source = Source(path=tmp_path, intrinsics={"fx": 500, "fy": 500, "cx": 170, "cy": 150})
    moved = source.hints_under(Layout((10, 30, 320, 240))).intrinsics
    assert (moved.cx, moved.cy, source.given.bars) == (160, 120, "auto")
    assert Source(path=tmp_path, keypoints=tmp_path).given.bars == "keep"


def test_a_stereo_source_is_filmed_from_one_eye_wherever_it_is_read(street, tmp_path):
    video, truth = street
    given_keypoints(truth, tmp_path / "points.json")
    images = [frame.rgb for frame in decode(Video(video))]
    stereo = write_video(tmp_path / "stereo.mp4", [np.vstack([image, 255 - image]) for image in images], fps=15)
    shared = {"keypoints": tmp_path / "points.json", "split": "train"}
    build_here(
        tmp_path / "out", sources=[{"path": video, **shared}, {"path": stereo, "stereo": "top-bottom", **shared}]
    )
    clean, found = (Labels.load(tmp_path / "out/sources" / name / "labels.npz") for name in ("street", "stereo"))
    np.testing.assert_allclose(found.root_world, clean.root_world, atol=0.01)
    pictures = [m.footage.read(5) for m in materials_of(open_dataset(tmp_path / "out"), None, True, Canvas((320, 192)))]
    assert np.abs(pictures[0].astype(int) - pictures[1]).mean() < 3
