"""Methods' files, written from one exact clip by each format's description, must import as that clip."""

import joblib
import numpy as np
import pytest
import torch
from helpers import dump
from scipy.spatial.transform import Rotation
from scoring import scored, write_model

from dynacam.benchmark.bodies import Bodies
from dynacam.benchmark.importers import predictions
from dynacam.benchmark.importers.convert import Options, in_first_camera
from dynacam.pipeline.errors import InputError
from dynacam.pipeline.geometry import rotations
from dynacam.pipeline.reprojection import moved


def predicted(name, path, scene, smpl=None):
    (file,) = predictions.READERS[name].find(path).values()
    return predictions.read_prediction(name, file, Options(Bodies(smpl)), scene.labels)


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


def test_glamr_is_turned_by_its_cameras_and_rooted_by_smpl(scene, smpl_folder, tmp_path):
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
    scene.check(predicted("glamr", tmp_path, scene, smpl_folder), mpjpe_mm=0.01)
    scene.check(predicted("glamr", tmp_path, scene), traj_m=0.03)


def test_wham_tram_gvhmr_and_slahmr(scene, smpl_folder, tmp_path):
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
    found = predicted("wham", tmp_path, scene, smpl_folder)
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
    scene.check(predicted("tram", tmp_path, scene, smpl_folder), mpjpe_mm=0.01, people_distance_m=1e-4)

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
        predicted("gvhmr", tmp_path, scene, smpl_folder)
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
