"""Truth with SMPL bodies, written from one exact clip by each format's description, must import as that clip."""

import numpy as np
import pytest
from exact_scene import imported
from helpers import dump
from scoring import scored

from dynacam.benchmark.importers import truth
from dynacam.benchmark.importers.convert import Options, in_first_camera
from dynacam.pipeline import open_dataset
from dynacam.pipeline.errors import InputError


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


def test_3dpw_and_its_protocol(scene, smpl_folder, tmp_path):
    dump(tmp_path / "sequenceFiles" / "validation" / "downtown_bus_00.pkl", three_dpw(scene))
    labels = imported("dyna3dpw", tmp_path, tmp_path).labels
    assert open_dataset(tmp_path / "out").index["split"].tolist() == ["val"]
    assert np.allclose(labels.T_camera_world[0], np.eye(4))
    assert np.array_equal(labels.accepted, labels.frame != 3)
    scene.check(labels, mpjpe_mm=0.01)

    found = scene.labels.rows(scene.labels.frame < 10)
    scores = scored(labels, found, "3dpw", smpl_folder)
    assert scores["coverage"] == pytest.approx(9 / 29)
    assert max(scores["mpjpe_mm"], scores["pve_mm"]) < 0.01
    # Its true meshes are gendered, and this stand-in's female is smaller but nearly similar.
    women = scored(
        labels.with_arrays(meta=labels.meta | {"genders": dict.fromkeys("0123", "female")}), found, "3dpw", smpl_folder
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


def test_emdb_and_its_protocol(scene, smpl_folder, tmp_path):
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
    labels = imported("emdb2", tmp_path / "P0", tmp_path, smpl_folder).labels
    assert np.abs(labels.root_world - in_first_camera(scene.labels).root_world[: scene.T]).max() < 1e-4
    found = scene.world.with_arrays(joints_world=1.2 * scene.world.joints_world)
    scores = scored(labels, found, "emdb")
    assert scores["w_mpjpe_mm"] < 0.05 and scores["wa_mpjpe_mm"] < 0.05
    assert scores["rte_percent"] == pytest.approx(5, abs=1)
