"""A source's `bodies` file: each format and layout gives the same people, and a wrong file gets one message."""

import json
import os
from unittest import mock

import joblib
import numpy as np
import projects
import pytest
import torch
from helpers import command, dump, given_keypoints, scene_truth, texture
from scoring import steady, write_model

from dynacam.pipeline import load_body, open_dataset
from dynacam.pipeline.building.staleness import changed_inputs
from dynacam.pipeline.dataset.records import Record
from dynacam.pipeline.errors import InputError, Rejected
from dynacam.pipeline.foreign.read_bodies import read_bodies
from dynacam.pipeline.foreign.smpl_points import posed
from dynacam.pipeline.geometry import boxes, rotations
from dynacam.pipeline.geometry.cameras import intrinsics
from dynacam.pipeline.reprojection import projected
from dynacam.pipeline.skeleton import COCO17, LIMBS
from dynacam.pipeline.synth.awkward import write_video

FRAMES, SIZE = 12, (1280, 720)
H36M = [0, 2, 5, 8, 1, 4, 7, 6, 12, 15, 15, 16, 18, 20, 17, 19, 21]
SMPL_LIMBS = [17, 19, 21, 16, 18, 20, 2, 5, 8, 1, 4, 7]


@pytest.fixture(scope="module")
def walker():
    """One person's exact labels, under the lens that WHAM assumes."""
    truth = scene_truth("street", 2, frames=FRAMES)
    K = np.tile(intrinsics(np.hypot(*SIZE), SIZE), (FRAMES, 1, 1))
    truth = steady(projected(truth.with_arrays(K=K, image_size=np.array(SIZE)), load_body()))
    return truth.rows(np.arange(FRAMES))


def read(path, smpl=None):
    return read_bodies(path, SIZE, FRAMES, smpl)


def saved(folder, joints, **more):
    np.savez(folder / "a.npz", joints=joints, **more)
    return folder / "a.npz"


def about_hips(limbs):
    return limbs - limbs[:, [6, 9]].mean(1, keepdims=True)


@pytest.mark.parametrize("per_m", [1, 100, 1000])
def test_every_layout_and_unit_gives_the_same_limbs(walker, tmp_path, per_m):
    points, joints = walker.keypoints_world, walker.joints_world
    cases = [(points[:, order], points[:, LIMBS]) for order in (slice(None), COCO17, LIMBS)]
    cases += [(joints[:, order], joints[:, SMPL_LIMBS]) for order in (slice(None), slice(22), H36M)]
    for number, (given, expected) in enumerate(cases):
        np.save(path := tmp_path / f"{number}.npy", per_m * given)
        found = read(path)
        np.testing.assert_allclose(found.keypoints_m[:, LIMBS], expected, atol=1e-5)
        assert found.frame.tolist() == list(range(FRAMES)) and np.isnan(found.box_xyxy).all()


def test_rows_may_name_their_frames_and_people_and_have_gaps(walker, tmp_path):
    joints = walker.keypoints_world[:5, LIMBS]
    joints[0], joints[1], joints[2, 3] = np.nan, 0, np.inf
    index = {"frame": [0, 1, 7, 3, 3], "person_id": [4, 4, 4, 9, 4], "box_xyxy": walker.box_xyxy[:5]}
    found = read(saved(tmp_path, joints, **index))
    assert (found.frame.tolist(), found.person.tolist()) == ([3, 7, 3], [4, 4, 9])
    assert np.array_equal(found.box_xyxy, walker.box_xyxy[[4, 2, 3]]) and np.isnan(found.keypoints_m[1, 5]).all()
    assert found.during(5, 9).frame.tolist() == [2]


def test_whams_published_joints_are_read_and_their_mirror_image_is_not(data, tmp_path):
    for file in sorted((data / "opencap").glob("*.npz")):
        joints = np.load(file)["wham"]
        np.save(path := tmp_path / f"{file.stem}.npy", joints)
        found = read_bodies(path, (720, 1280), len(joints))
        assert np.array_equal(found.keypoints_m[:, LIMBS], joints[np.isfinite(joints[:, 0, 0])])
        with pytest.raises(InputError, match="mirrored"):
            read_bodies(saved(tmp_path, joints * [1, 1, -1]), (720, 1280), len(joints))
    with pytest.raises(InputError, match="several arrays of joints"):
        read(file)


@pytest.mark.parametrize(
    ("spoil", "more", "message"),
    [
        (lambda a: a * [-1, 1, 1], {}, "mirrored"),
        (lambda a: a[:, [3, 4, 5, 0, 1, 2, 9, 10, 11, 6, 7, 8]], {}, "mirrored"),
        (lambda a: a[:, [3, 4, 5, 0, 1, 2, 6, 7, 8, 9, 10, 11]], {}, "only the arms or the legs"),
        (lambda a: a[:, [0, 3, 1, 4, 2, 5, 6, 9, 7, 10, 8, 11]], {}, "order of the joints"),
        (lambda a: np.random.default_rng(0).normal(0, 0.2, a.shape), {}, "implausible"),
        (lambda a: a * 10, {}, "units tall"),
        (lambda a: a * [100, 100, 0] + 1, {}, "flat"),
        (lambda a: a * np.nan, {}, "no bodies"),
        (lambda a: a[:0], {}, "no bodies"),
        (lambda a: a[:6], {}, "for 6 frames, but the video has 12"),
        (lambda a: a[:, :11], {}, "11 joints"),
        (lambda a: a[..., :2], {}, "has shape"),
        (lambda a: a, {"layout": "coco17"}, "does not fit coco17"),
        (lambda a: a, {"layout": "mine"}, "should be one of"),
        (lambda a: a, {"frame": np.arange(12) + 9}, "frames 9 to 20"),
        (lambda a: a, {"frame": np.arange(12) // 2}, "twice in frame 0"),
        (lambda a: a, {"person_id": np.arange(12)}, "needs frame"),
        (lambda a: a, {"box_xyxy": np.tile([0.1, 0.1, 0.5, 0.9], (12, 1))}, "pixels of this 1280×720 video"),
    ],
)
def test_a_wrong_file_gets_its_cause(walker, tmp_path, spoil, more, message):
    with pytest.raises(InputError, match=rf"a\.npz.*{message}"):
        read(saved(tmp_path, spoil(walker.keypoints_world[:, LIMBS]), **more))


def test_no_code_is_run_and_an_unknown_file_is_named(tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    joblib.dump({"joints": Trap()}, tmp_path / "a.pkl", compress=3)
    with pytest.raises(InputError, match="only arrays are allowed"):
        read(tmp_path / "a.pkl")
    assert not (tmp_path / "ran").exists()
    with pytest.raises(InputError, match="neither the output of a known method"):
        read(dump(tmp_path / "b.pkl", [1, 2]))
    with pytest.raises(InputError, match="name the file of bodies itself"):
        read(tmp_path)


def write_methods(folder, walker, smpl):
    """Writes the walker as each method would. Gives the paths by the methods' names."""
    pose, betas, frame, K = walker.pose.astype(float), walker.betas, np.arange(FRAMES), walker.K[0]
    transl = walker.joints_world[:, 0] - (smpl.joint_basis[0, :, 0] + betas @ smpl.joint_basis[0, :, 1:].T)
    R, joints = rotations.exp(pose), np.pad(walker.joints_world, ((0, 0), (0, 47), (0, 0)), "edge")
    pixels, flat = walker.camera.at(frame).project(joints), pose.reshape(-1, 72)
    paths = {name: folder / name for name in ("wham", "tram", "bev", "4dhumans", "glamr")}

    joblib.dump({7: {"pose": flat, "trans": transl, "betas": betas, "frame_ids": frame}}, paths["wham"])
    (paths["tram"] / "hps").mkdir(parents=True)
    camera = {"pred_cam_R": R[:, 0], "img_focal": K[0, 0] / 2, "img_center": K[:2, 2] / 2}
    np.save(paths["tram"] / "camera.npy", camera)
    track = {"pred_rotmat": R, "pred_shape": betas, "pred_trans": transl[:, None], "frame": frame}
    np.save(paths["tram"] / "hps" / "hps_track_0.npy", {key: torch.tensor(value) for key, value in track.items()})
    paths["bev"].mkdir()
    for k in frame:
        np.savez(paths["bev"] / f"{k:08d}.npz", results={"joints": joints[[k]], "pj2d_org": pixels[[k]]})
    entries = {}
    for k, box in enumerate(walker.box_xyxy):
        own = {"global_orient": R[k, :1], "body_pose": R[k, 1:], "betas": betas[k]}
        entries[f"img/{k + 1:06d}.jpg"] = {"time": k, "tid": [1, 2], "tracked_time": [0, 3], "smpl": [own] * 2}
        entries[f"img/{k + 1:06d}.jpg"]["bbox"] = [np.r_[box[:2], box[2:] - box[:2]]] * 2
    joblib.dump(entries, paths["4dhumans"], compress=3)
    person = {"smpl_orient_world": pose[:, 0], "smpl_pose": flat[:, 3:], "smpl_beta": betas}
    person |= {"kp_2d_pred": pixels[:, :26], "frame2ind": {k: k for k in range(FRAMES)}}
    dump(paths["glamr"], {"person_data": {0: person}})
    outputs = {"reorganize_idx": frame, "pj2d_org": pixels[:, :44], "smpl_thetas": flat, "smpl_betas": betas}
    np.savez(folder / "trace.npz", outputs=outputs)
    walker.with_arrays(keypoints_world=None).save(folder / "labels.npz")
    return paths | {"trace": folder / "trace.npz", "dynacam": folder / "labels.npz"}


def test_each_methods_file_gives_the_true_limbs_in_the_true_box(walker, tmp_path):
    model = write_model(tmp_path / "smpl.npz")
    for name, path in write_methods(tmp_path, walker, load_body(model)).items():
        found = read(path, model)
        assert found.frame.tolist() == list(range(FRAMES)) and len(set(found.person)) == 1, name
        error_m = about_hips(found.keypoints_m[:, LIMBS]) - about_hips(walker.joints_world[:, SMPL_LIMBS])
        assert np.abs(error_m).max() < 1e-4, name
        assert boxes.iou(found.box_xyxy, walker.box_xyxy).min() > 0.7, name
        without_model = about_hips(read(path).keypoints_m[:, LIMBS]) - about_hips(found.keypoints_m[:, LIMBS])
        assert np.linalg.norm(without_model, axis=-1).mean() < 0.07, name


def test_gvhmr_and_slahmr_need_no_body_model(walker, tmp_path):
    def check(path):
        found = read(path)
        error_m = about_hips(found.keypoints_m[:, LIMBS]) - about_hips(walker.keypoints_world[:, LIMBS])
        assert np.linalg.norm(error_m, axis=-1).mean() < 0.07
        assert boxes.iou(found.box_xyxy, walker.box_xyxy).min() > 0.6

    def transl(family):
        return walker.root_world - posed(walker.pose, None, family, None).joints_m[:, 1:3].mean(1)

    orientation, body = walker.pose[:, 0], walker.pose[:, 1:22].reshape(-1, 63)
    own = {"global_orient": orientation, "body_pose": body, "transl": transl("SMPL-X")}
    own = {key: torch.tensor(value) for key, value in own.items()}
    torch.save({"smpl_params_incam": own, "K_fullimg": torch.tensor(walker.K)}, tmp_path / "hmr4d_results.pt")
    check(tmp_path)
    with pytest.raises(InputError, match="made for a 1279×719 video, but this one is 720×1280"):
        read_bodies(tmp_path, SIZE[::-1], FRAMES)

    world = {"root_orient": orientation, "pose_body": body, "trans": transl("SMPL") - 2}
    world |= {"cam_R": np.tile(np.eye(3), (FRAMES, 1, 1)), "cam_t": np.full((FRAMES, 3), 2)}
    lens = walker.K[0, (0, 1, 0, 1), (0, 1, 2, 2)]
    np.savez(tmp_path / "slahmr.npz", intrins=lens, **{key: value[None] for key, value in world.items()})
    check(tmp_path / "slahmr.npz")


def test_a_build_records_the_bodies_and_notices_when_they_change(walker, tmp_path):
    def dry_run(entry):
        return projects.build(tmp_path, entry, options=["--dry-run"])

    projects.film(tmp_path / "a.mp4", 0)
    entry, limbs = ("a.mp4", {"bodies": "a.npz"}), walker.keypoints_world[:8, LIMBS]
    saved(tmp_path, limbs)
    projects.build(tmp_path, entry)
    dataset = open_dataset(tmp_path / "data")
    (record,) = dataset.records
    assert dataset.source("a").meta["models"]["bodies"]["sha256"] == record.facts["sha256"]["bodies"]
    assert str(tmp_path) not in json.dumps([record.facts, record.inputs, dataset.description])

    (tmp_path / "a.npz").rename(tmp_path / "b.npz")
    assert "0 of 1" in dry_run(("a.mp4", {"bodies": "b.npz"}))
    saved(tmp_path, limbs * [-1, 1, 1])
    assert "a: bodies changed" in dry_run(entry) and "a: bodies changed" in dry_run("a.mp4")
    assert "mirrored" in projects.build(tmp_path, entry, status=1)
    older = Record("a", "footage", [], inputs={"clips": 1})
    assert [changed_inputs(older, {"bodies": sha256}) for sha256 in (None, "01")] == [[], ["bodies"]]

    projects.film(tmp_path / "b.mp4", 1)
    videos = tmp_path / "a.mp4", tmp_path / "b.mp4"
    said = command("build", *videos, "--bodies", tmp_path / "a.npz", "--out", tmp_path / "two", status=2)
    assert "bodies of both a.mp4 and b.mp4" in said


def test_each_shot_gets_its_own_frames_whatever_the_rate(walker, tmp_path):
    write_video(tmp_path / "a.mp4", [texture(k // 12, projects.SIZE) for k in range(24)], fps=10)
    given_keypoints(projects.people(), tmp_path / "a.json")
    limbs = np.tile(walker.keypoints_world[:, LIMBS], (2, 1, 1)) + np.arange(24)[:, None, None]
    options = ["--bodies", saved(tmp_path, limbs), "--fps", "8"]
    with mock.patch("dynacam.pipeline.labelling.shot.label_shot", side_effect=Rejected("enough")) as label_shot:
        projects.build(tmp_path, "a.mp4", options=options, status=1)
    for call, expected in zip(label_shot.call_args_list, (limbs[:12], limbs[12:]), strict=True):
        assert call.args[-2].frame.tolist() == list(range(12))
        assert np.array_equal(call.args[-2].keypoints_m[:, LIMBS], expected)
