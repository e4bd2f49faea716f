from dataclasses import replace

import numpy as np
import pytest
from helpers import scene_truth

from dynacam.pipeline.errors import InputError
from dynacam.pipeline.geometry import rotations
from dynacam.pipeline.motion import procedural
from dynacam.pipeline.motion.bvh import parse_bvh, read_bvh
from dynacam.pipeline.motion.library import motion_files, read_motion
from dynacam.pipeline.motion.sequence import contacts, sole_clearance_m
from dynacam.pipeline.skeleton import SOLES
from dynacam.pipeline.synth.raycast import Renderer
from dynacam.pipeline.synth.staging import Material, compose

BVH = """HIERARCHY
ROOT Hips { OFFSET 0 0 0 CHANNELS 6 Xposition Yposition Zposition Zrotation Yrotation Xrotation
  JOINT rig:Arm { OFFSET 1 0 0 CHANNELS 3 Zrotation Yrotation Xrotation End Site { OFFSET 2 0 0 } } }
MOTION
Frames: 2
Frame Time: 0.5
0 0 0 0 0 0 0 0 0
0 5 0 90 0 0 0 90 0
"""


@pytest.mark.parametrize("layout", ["solo", "travelling", "panorama"])
def test_a_rendered_person_fills_their_labelled_box(body, layout):
    scene = compose(layout, 0, np.arange(60) / 30, Material(), body, np.random.default_rng(2))
    # A sun on the horizon casts its shadow out of the way.
    scene = replace(scene, actors=scene.actors[:1], props=[], shutter_s=0, sun=np.array([0, 1e-6, 1]))
    box = scene.truth(body, np.ones((60, 1))).box_xyxy[0]
    (image, visible), (empty, _) = (next(Renderer(s, body).frames()) for s in (scene, replace(scene, actors=[])))
    y, x = np.nonzero((image != empty).any(-1))
    assert visible.tolist() == [1]
    assert np.abs([x.min(), y.min(), x.max(), y.max()] - box).max() < 0.02 * (box[3] - box[1]) + 1


def test_scenes_hold_the_hard_cases():
    assert {scene_truth("street", variant).meta["acts"][1] for variant in range(5)} == {
        "glide",
        "platform",
        "jump",
        "sit",
        "lie",
    }
    panorama = scene_truth("panorama")
    x = panorama.keypoints_2d[panorama.person_id == 0, 8, 0]
    assert np.abs(np.diff(x)).max() > 3000
    for variant in range(3):
        T = scene_truth("travelling", variant).T_camera_world
        np.testing.assert_allclose(T[0], np.eye(4), atol=1e-9)
        assert np.linalg.norm(T[-1, :3, 3]) > 1.5


def test_a_procedural_walk_plants_its_feet_and_a_glide_does_not(body):
    time_s = np.arange(120) / 30
    walk, glide = (
        act(body, time_s, np.random.default_rng(0)).keypoints(body) for act in (procedural.walk, procedural.glide)
    )
    assert contacts(walk, time_s).any(1).mean() > 0.85 and not contacts(glide, time_s).any()
    assert np.linalg.norm(walk[-1, 8] - walk[0, 8]) > 2.5
    np.testing.assert_allclose((walk[:, SOLES, 1] - sole_clearance_m(body)).min(1), 0, atol=1e-6)


def test_bvh_channels_apply_in_their_written_order():
    capture = parse_bvh(BVH.replace("\n", "\r\n"))
    assert (capture.names[:2], capture.frame_time_s) == (["hips", "arm"], 0.5)
    np.testing.assert_allclose(capture.positions[1], [[0, 5, 0], [0, 6, 0], [0, 6, -2]], atol=1e-12)


def test_a_damaged_bvh_gets_a_message_wherever_it_ends(body, tmp_path):
    for length in range(0, len(BVH) + 1, 7):
        (tmp_path / "a.bvh").write_text(BVH[:length])
        with pytest.raises(InputError, match="cannot be read as a BVH capture"):
            read_bvh(tmp_path / "a.bvh", body)


def test_a_capture_keeps_its_path_and_footholds(data, body):
    files = motion_files(data / "cmu", "test")
    assert not {f.name[:3] for f in files} & {f.name[:3] for f in motion_files(data / "cmu", "train")}
    motion = read_motion(data / "cmu" / "12_01.bvh.gz", body)
    assert np.linalg.norm(np.diff(motion.root_m, axis=0), axis=1).sum() == pytest.approx(3.86, rel=0.1)
    assert contacts(motion.keypoints(body), motion.time_s).any(1).mean() > 0.9


def test_amass_is_turned_from_z_up(body, tmp_path):
    motion = procedural.stand(body, np.arange(20) / 60, np.random.default_rng(0))
    z_up = motion.turned(rotations.exp(np.array([np.pi / 2, 0, 0])))
    poses = np.pad(z_up.pose[:, :22].reshape(20, 66), ((0, 0), (0, 90)))
    np.savez(
        tmp_path / "a.npz", poses=poses, trans=z_up.root_m + np.outer(motion.time_s, [0, -1, 0]), mocap_framerate=60
    )
    found = read_motion(tmp_path / "a.npz", body)
    np.testing.assert_allclose(found.pose[:, :22], motion.pose[:, :22], atol=1e-9)
    np.testing.assert_allclose(
        found.root_m[-1] - found.root_m[0], motion.root_m[-1] - motion.root_m[0] + [0, 0, 19 / 60], atol=1e-9
    )


def test_a_motion_index_is_read_as_spreadsheets_save_it_or_names_the_odd_value(tmp_path):
    for name in "abc":
        (tmp_path / f"{name}.bvh").touch()
    (tmp_path / "index.csv").write_text("Clip;Split;Glitch\r\na;Train;0.0\r\n;;\r\nb;train;1.0\r\nc;test;\r\n")
    assert [path.stem for path in motion_files(tmp_path, "train")] == ["a"]
    for text, cause in (("clip,split\na,train.\nb,train\n", "'train.' is none of"), ("", "needs a header")):
        (tmp_path / "index.csv").write_text(text)
        with pytest.raises(InputError, match=cause):
            motion_files(tmp_path, "train")
