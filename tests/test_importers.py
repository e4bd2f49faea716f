"""Files are built from one exact clip by each format's description; importing must give that clip back."""

import json

import cv2
import h5py
import joblib
import numpy as np
import pytest
import scipy.io
import torch
from helpers import dump, texture
from scipy.spatial.transform import Rotation
from scoring import clip, scored, steady, write_model

from dynacam.benchmark.bodies import Bodies
from dynacam.benchmark.evaluate import evaluate
from dynacam.benchmark.importers import predictions, truth
from dynacam.benchmark.importers.convert import Options, in_first_camera
from dynacam.benchmark.points import in_camera, released_points
from dynacam.pipeline import load_body, open_dataset
from dynacam.pipeline.errors import InputError
from dynacam.pipeline.geometry import rotations
from dynacam.pipeline.reprojection import moved, projected, with_skeletons
from dynacam.pipeline.skeleton import LIMBS

Z_UP = rotations.rigid(Rotation.from_euler("xz", [-90, 40], degrees=True).as_matrix(), [1, 2, 1.5])


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("smpl")
    for name, grow in (("SMPL_NEUTRAL", 1), ("basicmodel_m_lbs", 1), ("SMPL_FEMALE", 0.9)):
        write_model(folder / f"{name}.npz", grow=grow)
    regressor = np.zeros((17, 6890))
    regressor[:, : load_body().joint_regressor.shape[1]] = load_body().joint_regressor[
        [0, 2, 5, 8, 1, 4, 7, 6, 12, 15, 15, 16, 18, 20, 17, 19, 21]
    ]
    np.save(folder / "J_regressor_h36m.npy", regressor)
    return folder


@pytest.fixture(scope="module")
def scene(models):
    """People in every frame, on the stand-in for SMPL, as (P, T, ...) in a z-up world."""
    smpl = load_body(models / "SMPL_NEUTRAL.npz")
    labels = steady(clip())
    labels = projected(with_skeletons(labels.with_arrays(pose=labels.pose * (np.arange(24) < 22)[:, None]), smpl), smpl)
    return Scene(labels.with_arrays(meta={"body_model": "smpl"}, accepted=None, in_view=None), smpl)


class Scene:
    def __init__(self, labels, smpl):
        self.labels, self.world, self.T = labels, moved(labels, Z_UP), len(labels.time_s)
        self.P, self.K, self.cameras = len(labels) // self.T, labels.K[0], self.world.T_camera_world
        assert self.P > 1
        self.pose, self.root, self.betas = map(self.dense, (self.world.pose, self.world.root_world, labels.betas))
        self.joints = self.dense(self.world.joints_world)
        self.seen_joints = self.dense(in_camera(labels, labels.joints_world))
        self.seen_root = self.seen_joints[:, :, 1:3].mean(2)
        self.seen_pose = self.pose.copy()
        self.seen_pose[:, :, 0] = rotations.log(self.cameras[:, :3, :3] @ rotations.exp(self.pose[:, :, 0]))
        rest = np.einsum("jk,ptk->ptj", smpl.joint_basis[0, :, 1:], self.betas) + smpl.joint_basis[0, :, 0]
        # SMPL turns about its joint 0, and then adds transl.
        self.transl, self.seen_transl = self.joints[:, :, 0] - rest, self.seen_joints[:, :, 0] - rest
        self.pixels = self.dense(labels.camera.at(labels.frame).project(in_camera(labels, labels.joints_world)))
        self.pixels44 = np.nan_to_num(self.dense(released_points(labels)), nan=100)

    def dense(self, rows):
        return np.array(rows, float).reshape(self.P, self.T, *rows.shape[1:])

    def check(self, found, people=None, **bounds):
        own = self.labels.rows(np.arange((people or self.P) * self.T))
        scores = scored(own, found)
        assert scores["coverage"] == 1
        for name, bound in ({"traj_m": 1e-4} | bounds).items():
            assert scores[name] < bound, name


def imported(name, path, tmp_path, smpl=None):
    records = truth.import_truth(name, path, tmp_path / "out", Options(Bodies(smpl)))
    assert [record.rows[0].reason for record in records] == [""] * len(records)
    return next(open_dataset(tmp_path / "out").clips())


def predicted(name, path, scene, smpl=None):
    (file,) = predictions.READERS[name].find(path).values()
    return predictions.read_prediction(name, file, Options(Bodies(smpl)), scene.labels)


def pictures(folder, names, size=(64, 48)):
    folder.mkdir(parents=True, exist_ok=True)
    for name in names:
        cv2.imwrite(str(folder / name), texture(0)[: size[1], : size[0]])


def three_dpw(scene, genders="mm"):
    seen = np.concatenate([scene.dense(scene.labels.keypoints_2d), np.ones((scene.P, scene.T, 25, 1))], -1)
    return {
        "poses": list(scene.pose.reshape(scene.P, -1, 72)),
        "jointPositions": list(scene.joints.reshape(scene.P, -1, 72)),
        "betas": list(np.pad(scene.betas[:, 0], ((0, 0), (0, 290)))),
        "genders": [genders[k % 2] for k in range(scene.P)],
        "poses2d": list(np.delete(seen, 8, 2)[:, :, :18].swapaxes(2, 3)),
        "campose_valid": list(np.tile(np.arange(scene.T) != 3, (scene.P, 1))),
        "cam_poses": scene.cameras,
        "cam_intrinsics": scene.K,
    }


def test_3dpw_and_its_protocol(scene, models, tmp_path):
    dump(tmp_path / "sequenceFiles" / "validation" / "downtown_bus_00.pkl", three_dpw(scene))
    labels = imported("dyna3dpw", tmp_path, tmp_path).labels
    assert open_dataset(tmp_path / "out").index["split"].tolist() == ["val"]
    assert np.allclose(labels.T_camera_world[0], np.eye(4))
    assert np.array_equal(labels.accepted, labels.frame != 3)
    scene.check(labels, mpjpe_mm=0.01)

    found = scene.labels.rows(scene.labels.frame < 10)
    scores = scored(labels, found, "3dpw", models)
    assert scores["coverage"] == pytest.approx(9 / 29)
    assert max(scores["mpjpe_mm"], scores["pve_mm"]) < 0.01
    # Its true meshes are gendered, and this stand-in's female is smaller but nearly similar.
    women = scored(
        labels.with_arrays(meta=labels.meta | {"genders": dict.fromkeys("0123", "female")}), found, "3dpw", models
    )
    assert women["pa_mpjpe_mm"] < 3 < 30 < women["mpjpe_mm"]
    with pytest.raises(InputError, match="needs your own neutral SMPL"):
        scored(labels, found, "3dpw")


def test_wrong_axes_and_malformed_fields_are_named(scene, tmp_path):
    good = three_dpw(scene)
    dump(tmp_path / "in" / "flipped.pkl", good | {"cam_poses": np.linalg.inv(scene.cameras)})
    dump(tmp_path / "in" / "short.pkl", good | {"poses": [pose[:, :69] for pose in good["poses"]]})
    dump(tmp_path / "in" / "lacking.pkl", {key: value for key, value in good.items() if key != "genders"})
    rows = {r.id: r.rows[0] for r in truth.import_truth("3dpw", tmp_path / "in", tmp_path / "out", Options())}
    assert (rows["flipped"].status, rows["short"].status) == ("rejected", "failed")
    assert rows["short"].reason == "short.pkl: poses[0] has shape (30, 69), not (30, 24, 3)"
    assert rows["lacking"].reason == "lacking.pkl: genders is missing"


def test_emdb_and_its_protocol(scene, models, tmp_path):
    smpl = {"poses_root": scene.pose[0, :, 0], "poses_body": scene.pose[0, :, 1:].reshape(-1, 69)}
    width, height = scene.labels.size
    data = {
        "gender": "male",
        "emdb1": False,
        "emdb2": True,
        "good_frames_mask": np.ones(scene.T, bool),
        "kp2d": scene.pixels[0],
        "camera": {"intrinsics": scene.K, "extrinsics": scene.cameras, "width": width, "height": height},
        "smpl": smpl | {"trans": scene.transl[0], "betas": scene.betas[0, 0]},
    }
    dump(tmp_path / "P0" / "09_walk" / "P0_09_walk_data.pkl", data)
    with pytest.raises(InputError, match="P0_09_walk: EMDB's importer needs your own male SMPL"):
        imported("emdb2", tmp_path / "P0", tmp_path)
    labels = imported("emdb2", tmp_path / "P0", tmp_path, models).labels
    assert np.abs(labels.root_world - in_first_camera(scene.labels).root_world[: scene.T]).max() < 1e-4
    found = scene.world.with_arrays(joints_world=1.2 * scene.world.joints_world)
    scores = scored(labels, found, "emdb")
    assert scores["w_mpjpe_mm"] < 0.05 and scores["wa_mpjpe_mm"] < 0.05
    assert scores["rte_percent"] == pytest.approx(5, abs=1)


# Slots of SMPL's joints in each set's own order; 0 where BODY-25 has no use for one.
MUPOTS = [0, 0, 17, 19, 21, 16, 18, 20, 2, 5, 8, 1, 4, 7, 0, 0, 0]
DHP = [0] * 8 + [0, 16, 18, 20, 0, 0, 17, 19, 21, 0, 1, 4, 7, 0, 0, 2, 5, 8, 0, 0]
H36M = [0, 2, 5, 8, 1, 4, 7, 0, 0, 15, 0, 16, 18, 20, 17, 19, 21]
LSP = [8, 5, 2, 1, 4, 7, 21, 19, 17, 16, 18, 20] + [0] * 12


def fixed_view(scene, order):
    points = scene.seen_joints[:, :, order]
    return 1000 * points, (points / points[..., 2:] @ scene.K.T)[..., :2]


def check_limbs(labels, scene, people=1, about_hips=False):
    rows = np.lexsort((labels.frame, labels.person_id))
    expected = in_camera(scene.labels, scene.labels.keypoints_world)[: people * scene.T]
    assert np.abs(labels.keypoints_world[rows] - expected + about_hips * expected[:, 8:9])[:, LIMBS].max() < 1e-4
    assert about_hips or np.allclose(labels.K, scene.K, atol=0.01)


def test_mupots(scene, tmp_path):
    points, pixels = fixed_view(scene, MUPOTS)
    cells, flags = np.empty((2, scene.T, scene.P), object)
    for t, p in np.ndindex(cells.shape):
        cells[t, p] = {"annot2": pixels[p, t].T, "annot3": points[p, t].T, "isValidFrame": 1}
        flags[t, p] = np.full((1, 17), t == 2)
    (tmp_path / "TS1").mkdir()
    scipy.io.savemat(tmp_path / "TS1" / "annot.mat", {"annotations": cells})
    scipy.io.savemat(tmp_path / "TS1" / "occlusion.mat", {"occlusion_labels": flags})
    labels = imported("mupots", tmp_path / "TS1", tmp_path).labels
    check_limbs(labels, scene, scene.P)
    assert np.array_equal(labels.seen, labels.frame != 2)


def test_3dhp(scene, tmp_path):
    cells = {}
    for key, values in zip(("annot3", "annot2"), fixed_view(scene, DHP), strict=True):
        cells[key] = np.empty((1, 1), object)
        cells[key][0, 0] = values[0].reshape(scene.T, -1)
    for folder in ("S1/Seq1", "TS1"):
        (tmp_path / "in" / folder).mkdir(parents=True)
    scipy.io.savemat(tmp_path / "in/S1/Seq1/annot.mat", cells)
    with h5py.File(tmp_path / "in/TS1/annot_data.mat", "w", userblock_size=512) as file:
        file["annot3"], file["annot2"] = (values[0][:, None] for values in fixed_view(scene, MUPOTS))
        file["valid_frame"] = np.ones((scene.T, 1))
    imported("3dhp", tmp_path / "in", tmp_path)
    for name in ("S1-Seq1-0", "TS1"):
        check_limbs(open_dataset(tmp_path / "out").clip(name).labels, scene)


def test_human36m_in_both_layouts(scene, tmp_path):
    R, t = Z_UP[:3, :3], np.array([100, 200, 3000])
    world = (fixed_view(scene, H36M)[0][0] - t) @ R
    take = {"action_idx": 2, "subaction_idx": 1, "cam_idx": 4}
    parts = {
        "data": {"images": [take | {"frame_idx": k, "file_name": f"s/{k}.jpg"} for k in range(scene.T)]},
        "camera": {
            "4": {"R": R.tolist(), "t": t.tolist(), "f": scene.K.diagonal()[:2].tolist(), "c": scene.K[:2, 2].tolist()}
        },
        "joint_3d": {"2": {"1": dict(enumerate(world.tolist()))}},
    }
    (folder := tmp_path / "in").mkdir()
    for name, value in parts.items():
        (folder / f"Human36M_subject9_{name}.json").write_text(json.dumps(value))
    points, pixels = (np.concatenate([values[0], np.ones((scene.T, 24, 1))], -1) for values in fixed_view(scene, LSP))
    points[..., :3] = points[..., :3] / 1000 - scene.seen_root[0, :, None]
    names = [f"images/S1_Walk.54138969_{5 * k + 1:06d}.jpg" for k in range(scene.T)]
    np.savez(folder / "h36m_train.npz", imgname=names, S=points, part=pixels)
    imported("h36m", folder, tmp_path)
    dataset = open_dataset(tmp_path / "out")
    assert dataset.index["split"].tolist() == ["train", "test"]
    check_limbs(dataset.clip("S9-2-1-4").labels, scene)
    check_limbs(dataset.clip("S1_Walk.54138969").labels, scene, about_hips=True)


def test_real_posetrack_and_pennaction_files(data, tmp_path):
    truth.import_truth("posetrack", data / "formats", tmp_path, Options())
    truth.import_truth("pennaction", data / "formats", tmp_path, Options())
    pair = open_dataset(tmp_path).clip("posetrack18_009473").labels
    assert pair.person_id[pair.accepted].tolist() == [0, 1] and (~pair.accepted).sum() == 2
    assert pair.keypoints_observed[0, 5].tolist() == [697, 352.5, 1]
    assert np.isnan(pair.keypoints_observed[0, 6]).all()
    # This person faces the camera, so their right shoulder is on the picture's left.
    skipping = open_dataset(tmp_path).clip("pennaction_1000").labels
    assert (skipping.keypoints_observed[:, 2, 0] < skipping.keypoints_observed[:, 5, 0]).all()
    assert evaluate(tmp_path, tmp_path).scores["hota"] == 1


def test_an_imported_set_with_frames_can_be_trained_on(tmp_path):
    from dynacam.trace_model.data.dataset import ClipDataset

    (tmp_path / "labels").mkdir()
    x, y = np.tile(np.linspace(20, 40, 13), (12, 1)), np.tile(np.linspace(8, 40, 13), (12, 1))
    labels = {"x": x, "y": y, "visibility": np.ones((12, 13)), "bbox": np.tile([18, 5, 42, 43], (11, 1)), "train": 1}
    scipy.io.savemat(tmp_path / "labels" / "0007.mat", labels)
    pictures(tmp_path / "frames" / "0007", [f"{k + 1:06d}.jpg" for k in range(12)], (63, 47))
    assert next(imported("pennaction", tmp_path / "labels", tmp_path).frames()).shape == (48, 64, 3)
    sample = ClipDataset([tmp_path / "out"], size=(64, 48), augment=False)[0]
    assert sample["has_keypoints_2d"][0].sum() == 10 * 14 and sample["ignore"].all()
    assert not any(sample[mask].any() for mask in ("has_root", "has_world", "has_pose", "has_betas"))
    assert sample["keypoints_2d"][0, 0, 2].tolist() == pytest.approx([x[0, 1], y[0, 1]])


def test_trace_and_bev(scene, tmp_path):
    first, order = in_first_camera(scene.labels), np.random.default_rng(0).permutation(len(scene.labels))
    joints = np.pad(scene.seen_joints - scene.seen_root[:, :, None], ((0, 0), (0, 0), (0, 47), (0, 0)))
    rows = {
        "reorganize_idx": first.frame,
        "track_ids": first.person_id,
        "pj2d_org": scene.pixels44.reshape(-1, 44, 2),
        "world_trans": first.root_world,
        "world_global_rots": first.pose[:, 0],
        "smpl_thetas": scene.seen_pose.reshape(-1, 72),
        "smpl_betas": first.betas,
        "j3d": joints[:, :, :44].reshape(-1, 44, 3),
    }
    (tmp_path / "trace").mkdir()
    np.savez(tmp_path / "trace" / "a.npz", outputs={key: torch.tensor(value[order]) for key, value in rows.items()})
    np.savez(tmp_path / "trace" / "a_tracking.npz", tracking={})
    scene.check(predicted("trace", tmp_path / "trace", scene), mpjpe_mm=0.01, camera_rotation_deg=1e-3)

    keys = {
        "cam_trans": scene.seen_root,
        "smpl_thetas": scene.seen_pose,
        "smpl_betas": np.pad(scene.betas, ((0, 0), (0, 0), (0, 1))),
    }
    keys |= {"joints": joints, "pj2d_org": np.pad(scene.pixels44, ((0, 0), (0, 0), (0, 27), (0, 0)))}
    (tmp_path / "bev").mkdir()
    frames = {f"{t:08d}__2_0.1.png": {key: value[:, t] for key, value in keys.items()} for t in range(scene.T)}
    np.savez(tmp_path / "bev" / "video_results.npz", results=frames)
    found = predictions.read_prediction("bev", tmp_path / "bev", Options())
    scene.check(found, traj_m=np.inf, mpjpe_mm=0.01, id_switches=1)
    assert np.allclose(found.root_world, scene.seen_root.swapaxes(0, 1).reshape(-1, 3))
    with pytest.raises(InputError, match="project"):
        np.savez(
            tmp_path / "bev" / "video_results.npz",
            results={k: v | {"cam_trans": -v["cam_trans"]} for k, v in frames.items()},
        )
        predicted("bev", tmp_path / "bev", scene)


def test_glamr_is_turned_by_its_cameras_and_rooted_by_smpl(scene, models, tmp_path):
    people = {}
    for p in range(scene.P):
        pixels = np.zeros((scene.T, 26, 2))
        pixels[:, [1, 2, 4, 5, 7, 8, 20, 21, 22, 23]] = scene.pixels[p][:, [1, 2, 4, 5, 7, 8, 16, 17, 18, 19]]
        people[p] = {
            "frame2ind": {np.int64(t): t for t in range(scene.T)},
            "kp_2d_pred": pixels,
            "root_trans_world": scene.joints[p, :, 0],
            "smpl_orient_world": scene.pose[p, :, 0],
            "smpl_pose": scene.pose[p, :, 1:].reshape(-1, 69),
            "smpl_beta": scene.betas[p],
        }
    dump(tmp_path / "a_seed1.pkl", {"person_data": people, "cam_pose": scene.cameras})
    scene.check(predicted("glamr", tmp_path, scene, models), mpjpe_mm=0.01)
    scene.check(predicted("glamr", tmp_path, scene), traj_m=0.03)


def test_wham_tram_gvhmr_and_slahmr(scene, models, tmp_path):
    tracks = {}
    for p in range(scene.P):
        # Each of WHAM's tracks has a heading and an origin of its own.
        own = moved(
            scene.world.rows(np.arange(scene.T) + p * scene.T), rotations.rigid(rotations.exp(np.array([0, p, 0.0])), p)
        )
        tracks[p] = {"pose": scene.seen_pose[p].reshape(-1, 72), "trans": scene.seen_transl[p], "betas": scene.betas[p]}
        tracks[p] |= {"pose_world": own.pose.reshape(-1, 72), "frame_ids": np.arange(scene.T)}
        tracks[p]["trans_world"] = own.joints_world[:, 0] - scene.joints[p, :, 0] + scene.transl[p]
    joblib.dump(tracks, tmp_path / "wham_output.pkl")
    with pytest.raises(InputError, match="needs your own neutral SMPL model"):
        predicted("wham", tmp_path, scene)
    # Its camera is a guess from the picture's size, so only identities can match it to this lens.
    found = predicted("wham", tmp_path, scene, models)
    scene.check(found.with_arrays(box_xyxy=scene.labels.box_xyxy), mpjpe_mm=0.01, camera_rotation_deg=1e-3)

    poses = np.linalg.inv(scene.cameras)
    camera = {
        "pred_cam_R": poses[:, :3, :3],
        "pred_cam_T": poses[:, :3, 3],
        "img_focal": scene.K[0, 0],
        "img_center": scene.K[:2, 2],
    }
    np.save(tmp_path / "camera.npy", camera)
    (tmp_path / "hps").mkdir()
    for p in range(scene.P):
        track = {
            "pred_rotmat": rotations.exp(scene.seen_pose[p]),
            "pred_shape": scene.betas[p],
            "frame": np.arange(scene.T),
        }
        track["pred_trans"] = scene.seen_transl[p, :, None]
        np.save(tmp_path / "hps" / f"hps_track_{p}.npy", {key: torch.tensor(value) for key, value in track.items()})
    scene.check(predicted("tram", tmp_path, scene, models), mpjpe_mm=0.01, people_distance_m=1e-4)

    def parameters(pose, transl):
        values = {
            "body_pose": pose[0, :, 1:22].reshape(-1, 63),
            "betas": scene.betas[0],
            "global_orient": pose[0, :, 0],
            "transl": transl[0],
        }
        return {key: torch.tensor(value) for key, value in values.items()}

    both = {
        "smpl_params_global": parameters(scene.pose, scene.transl),
        "smpl_params_incam": parameters(scene.seen_pose, scene.seen_transl),
    }
    torch.save(both | {"K_fullimg": torch.tensor(scene.labels.K)}, tmp_path / "hmr4d_results.pt")
    with pytest.raises(InputError, match="needs SMPL-X, with 55"):
        predicted("gvhmr", tmp_path, scene, models)
    scene.check(predicted("gvhmr", tmp_path, scene, write_model(tmp_path / "x.npz", 55)), 1, mpjpe_mm=0.01)

    (tmp_path / "motion_chunks").mkdir()
    np.savez(
        tmp_path / "motion_chunks" / "a_000100_world_results.npz",
        trans=scene.transl,
        root_orient=scene.pose[:, :, 0],
        pose_body=scene.pose[:, :, 1:22].reshape(scene.P, -1, 63),
        betas=np.pad(scene.betas[:, 0], ((0, 0), (0, 6))),
        cam_R=np.tile(scene.cameras[:, :3, :3], (scene.P, 1, 1, 1)),
        cam_t=np.tile(scene.cameras[:, :3, 3], (scene.P, 1, 1)),
        intrins=scene.K[(0, 1, 0, 1), (0, 1, 2, 2)],
    )
    scene.check(predicted("slahmr", tmp_path, scene, write_model(tmp_path / "h.npz", 52)), mpjpe_mm=0.01)


@pytest.mark.parametrize(
    ("first_line", "message"),
    [("# t x y z qw qx qy qz", "in the order"), ("nan 0 0 0 0 0 0 1", "line 1"), ("#N/A 0 0 0 0 0 0 1", "line 1")],
)
def test_a_tum_file_is_not_misread_in_silence(tmp_path, first_line, message):
    (tmp_path / "a.txt").write_text(f"{first_line}\n1 0 0 0 0 0 0 1\n")
    with pytest.raises(InputError, match=message):
        predictions.read_prediction("tum", tmp_path / "a.txt", Options())


def test_dpvo_counts_every_second_frame(scene, tmp_path):
    poses = np.linalg.inv(scene.cameras)[::2]
    table = np.column_stack([np.arange(len(poses)), poses[:, :3, 3], Rotation.from_matrix(poses[:, :3, :3]).as_quat()])
    np.savetxt(tmp_path / "a.txt", table)
    found = predicted("dpvo", tmp_path, scene)
    assert np.allclose(found.T_camera_world[::2], scene.cameras[::2])
    assert scored(scene.labels, found)["camera_rotation_deg"] < 0.05
    with pytest.raises(InputError, match="--stride"):
        predicted("tum", tmp_path, scene)
