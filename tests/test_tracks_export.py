"""The export for trainers, read as WHAM's and GVHMR's loaders would, and the world that a source's clips share."""

import json
from itertools import islice

import numpy as np
import pytest
import torch
from helpers import scene_truth
from scipy.spatial.transform import Rotation
from scoring import write_model
from smplx.lbs import lbs

from dynacam.benchmark.exporters.export import export
from dynacam.benchmark.exporters.item import Options
from dynacam.pipeline import open_dataset
from dynacam.pipeline.clips.labels import clip_labels
from dynacam.pipeline.dataset.folder import DatasetFolder
from dynacam.pipeline.dataset.index import write_index
from dynacam.pipeline.dataset.records import Record, Row, write_record
from dynacam.pipeline.geometry import rotations
from dynacam.pipeline.paths.planner import plan_paths
from dynacam.pipeline.skeleton import SMPL_PARENTS


def posed(track, model, frame):
    pose = np.hstack([track[f"global_orient_{frame}"], track["body_pose"]])
    given = [np.tile(track["betas"], (len(pose), 1)), pose, model["v_template"], model["shapedirs"]]
    given += [np.zeros((207, 6890 * 3)), model["J_regressor"]]
    weights = torch.tensor(model["weights"]).float()
    joints = lbs(*(torch.tensor(a).float() for a in given), torch.tensor(SMPL_PARENTS), weights)[1]
    return joints.numpy() + track[f"transl_{frame}"][:, None]


def pixels(K, points):
    projected = points @ K.mT
    return projected[..., :2] / projected[..., 2:]


@pytest.mark.parametrize("layout", ["street", "travelling_panorama"])
def test_smplx_poses_a_track_onto_the_labels_pixels(body, tmp_path, layout):
    source, smpl = scene_truth(layout, frames=20), write_model(tmp_path / "smpl.npz")
    clip = clip_labels(source, next(islice(plan_paths(source, 20, [0], moves=["whip"]), 1)), body)
    clip.with_arrays(meta=clip.meta | {"body_model": "smpl"}).save(tmp_path / "a.npz")
    export(tmp_path / "a.npz", "tracks", tmp_path / "out", Options(smpl))
    (person,) = clip.meta["subjects"]
    track, own = np.load(tmp_path / "out" / "a" / f"person_{person}.npz"), clip.rows(clip.person_id == person)
    np.testing.assert_array_equal(track["frame"], own.frame)

    expected = pixels(own.K[own.frame], rotations.transform(own.T_camera_world[own.frame], own.joints_world))
    in_camera, in_world = (posed(track, np.load(smpl), frame) for frame in ("camera", "world"))
    for points in (in_camera, rotations.transform(track["T_camera_world"], in_world), track["joints_camera"]):
        assert np.abs(pixels(track["K"], points) - expected).max() < 1
    assert np.median(in_world[:, 15, 1]) > 1 and abs(np.median(in_world[..., 1].min(1))) < 0.1
    assert np.ptp(track["K"], axis=0).max() == 0

    # WHAM's loader takes R[t] R[t + 1]ᵀ as the camera's turn.
    R = track["T_camera_world"][:, :3, :3]
    turns = Rotation.from_rotvec(track["angular_velocity_rad_s"][:-1] / track["fps"]).as_matrix()
    np.testing.assert_allclose(turns, R[:-1] @ R[1:].mT, atol=1e-6)


def test_a_gap_in_a_track_is_kept_and_marked(body, tmp_path):
    source = scene_truth("solo", frames=10)
    source = source.rows(source.frame != 4)
    source.with_arrays(accepted=source.frame != 7).save(tmp_path / "a.npz")
    export(tmp_path / "a.npz", "tracks", tmp_path / "out")
    track = np.load(tmp_path / "out" / "a" / "person_0.npz")
    assert np.flatnonzero(~track["valid"]).tolist() == [4, 7]
    assert np.flatnonzero(np.isnan(track["transl_world"][:, 0])).tolist() == [4]


@pytest.mark.parametrize("kind", ["tracks", "amass", "bvh", "gltf"])
def test_all_clips_of_a_source_share_one_recorded_world(body, tmp_path, kind):
    source, folder = scene_truth("panorama", frames=20), DatasetFolder(tmp_path / "data")
    source.save(folder.source_labels("s"))
    for k, path in enumerate(islice(plan_paths(source, 10, [0]), 2)):
        clip_labels(source, path, body).save(folder.clip_labels(f"s-c{k}"))
    write_record(folder, Record("s", "synthetic", [Row("s", "s", "test", "ok", "", f"s-c{k}") for k in range(2)]))
    write_index(folder, {})
    export(folder.root, kind, tmp_path := tmp_path / "out")
    dataset, worlds = open_dataset(folder.root), []
    for clip in dataset.clips():
        if kind == "gltf":
            data = (tmp_path / f"{clip.id}.glb").read_bytes()
            record = json.loads(data[20 : 20 + int.from_bytes(data[12:16], "little")])["extras"]
        elif kind == "bvh":
            record = json.loads(next((tmp_path / clip.id).glob("*.json")).read_text())
        else:
            record = np.load(file := next((tmp_path / clip.id).glob("*.npz")))
            own = clip.labels.rows((clip.labels.person_id == int(file.stem.split("_")[1])) & clip.labels.accepted)
            found = record["joints"] if kind == "amass" else record["joints_world"][record["valid"]]
            expected = rotations.transform(record["T_upright_labels"], own.joints_world)
            assert np.abs(found[0] - expected).max((1, 2)).min() < 1e-4
        worlds.append(record["T_upright_labels"])
    np.testing.assert_array_equal(*worlds)
