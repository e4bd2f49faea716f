"""Truth with 3D joints, written from one exact clip by each format's description, must import as that clip."""

import json

import h5py
import numpy as np
import scipy.io
from exact_scene import Z_UP, imported

from dynacam.benchmark.points import in_camera
from dynacam.pipeline import open_dataset
from dynacam.pipeline.skeleton import LIMBS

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
