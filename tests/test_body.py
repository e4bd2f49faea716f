import pickle
import sys
import types

import numpy as np
import pytest
import scipy.sparse
import torch
from helpers import fit, observe, scene_truth
from smplx.lbs import lbs

from dynacam.benchmark.label_error import Comparison
from dynacam.benchmark.real_truth import lens_of
from dynacam.pipeline import load_body
from dynacam.pipeline.body.model import affine
from dynacam.pipeline.body.smpl_file import SURFACE_KEYPOINTS
from dynacam.pipeline.cameras.shot_cameras import fixed_cameras
from dynacam.pipeline.errors import InputError
from dynacam.pipeline.fitting.bias import rig_for
from dynacam.pipeline.fitting.jacobian import linearise
from dynacam.pipeline.geometry import rotations
from dynacam.pipeline.skeleton import BODY25, HIPS, PELVIS, POINTS, SMPL_MIRROR, SMPL_PARENTS, among_points

RNG = np.random.default_rng(0)
POSE, BETAS, ROOT = RNG.normal(0, 0.4, (3, 24, 3)), RNG.normal(size=(3, 10)), RNG.normal(size=(3, 3))


@pytest.fixture(scope="module")
def smpl_arrays(body):
    """A model in SMPL's file layout, made from the open body, since SMPL itself may not be passed on."""
    copies = np.arange(6890) % len(body.template)
    return {
        "v_template": body.template[copies],
        "shapedirs": np.pad(body.shape_directions[copies], ((0, 0), (0, 0), (0, 5))),
        "posedirs": RNG.normal(0, 0.002, (6890, 3, 207)),
        "J_regressor": np.pad(body.joint_regressor, ((0, 0), (0, 6890 - len(body.template)))),
        "weights": body.skin_weights[copies],
        "f": body.faces.astype(np.uint32),
    }


def smplx_answer(template, shapes, poses, regressor, weights):
    arguments = [BETAS, POSE.reshape(3, -1), template, shapes, poses.reshape(-1, 207).T, regressor]
    vertices, joints = lbs(
        *(torch.tensor(a).float() for a in arguments), torch.tensor(SMPL_PARENTS), torch.tensor(weights).float()
    )
    shift = ROOT[:, None] - joints[:, 1:3].mean(1, keepdim=True).numpy()
    return vertices.numpy() + shift, joints.numpy() + shift


def test_the_open_body_skins_as_smplx_does(body):
    none = np.zeros((len(body.template), 3, 207))
    vertices, joints = smplx_answer(body.template, body.shape_directions, none, body.joint_regressor, body.skin_weights)
    np.testing.assert_allclose(body.vertices(POSE, BETAS, ROOT), vertices, atol=1e-5)
    np.testing.assert_allclose(body.joints(POSE, BETAS, ROOT), joints, atol=1e-5)
    keypoints = body.keypoints(POSE, BETAS, ROOT)
    np.testing.assert_allclose([keypoints[:, PELVIS], keypoints[:, HIPS].mean(1)], [ROOT, ROOT], atol=1e-6)


def test_the_open_body_rests_in_smpls_t_pose(body):
    joints = body.joint_basis[..., 0]
    np.testing.assert_allclose(joints[SMPL_MIRROR] * [-1, 1, 1], joints, atol=1e-3)
    assert joints[20, 0] > 0.6 and abs(joints[20, 1] - joints[16, 1]) < 0.01
    assert joints[15, 1] > 0.5 and joints[10, 2] > joints[7, 2] + 0.1
    assert 1.6 < np.ptp(body.template[:, 1]) < 1.75


@pytest.mark.parametrize("factor", [0.9, 1.1])
def test_a_shape_can_be_scaled(body, factor):
    scaled = np.tile(body.scaled(BETAS[0] / 2, factor), (3, 1))
    assert body.stature_basis @ affine(scaled[0]) == pytest.approx(
        factor * body.stature_basis @ affine(BETAS[0] / 2), abs=1e-3
    )
    miss = body.joints(POSE, scaled, 0 * ROOT) - factor * body.joints(POSE, np.tile(BETAS[0] / 2, (3, 1)), 0 * ROOT)
    assert np.linalg.norm(miss, axis=-1).mean() < 0.008


@pytest.mark.parametrize("kind", ["npz", "pkl", "chumpy"])
def test_a_users_smpl_file_skins_as_smplx_does(smpl_arrays, tmp_path, monkeypatch, kind):
    path = tmp_path / ("smpl.npz" if kind == "npz" else "smpl.pkl")
    stored = {**smpl_arrays, "J_regressor": scipy.sparse.csc_matrix(smpl_arrays["J_regressor"])}
    with monkeypatch.context() as patch:
        if kind == "chumpy":
            module = types.ModuleType("chumpy")
            module.Ch = type("Ch", (), {"__module__": "chumpy"})
            patch.setitem(sys.modules, "chumpy", module)
            stored["shapedirs"] = module.Ch()
            stored["shapedirs"].__dict__.update(x=smpl_arrays["shapedirs"], _dirty_vars=set())
        if kind == "npz":
            np.savez(path, **smpl_arrays)
        else:
            path.write_bytes(pickle.dumps(stored, protocol=2 if kind == "chumpy" else 5))
    smpl, a = load_body(path), smpl_arrays
    vertices, joints = smplx_answer(
        a["v_template"], a["shapedirs"][..., :10], a["posedirs"], a["J_regressor"], a["weights"]
    )
    np.testing.assert_allclose(smpl.vertices(POSE, BETAS, ROOT)[:, :6890], vertices, atol=1e-5)
    keypoints = smpl.keypoints(POSE, BETAS, ROOT)
    np.testing.assert_allclose(keypoints[:, [0, 19]], vertices[:, [332, 3216]], atol=1e-5)
    np.testing.assert_allclose(keypoints[:, [4, 13]], joints[:, [21, 4]], atol=1e-5)
    assert smpl.name.startswith("smpl-")


def test_a_users_smpl_is_fitted_like_the_open_body(smpl_arrays, body, tmp_path):
    arrays = {key: value.copy() for key, value in smpl_arrays.items()}
    for name, vertex in SURFACE_KEYPOINTS.items():
        for key in ("v_template", "shapedirs", "weights"):
            arrays[key][vertex] = arrays[key][body.keypoint_regressor[BODY25.index(name)].argmax()]
    np.savez(tmp_path / "smpl.npz", **arrays)
    smpl, truth = load_body(tmp_path / "smpl.npz"), scene_truth("solo", frames=40)
    seen, survey, shot = observe(truth)
    labels = fit(seen, fixed_cameras(survey, shot, lens_of(truth)), lens_of(truth), smpl)
    assert labels.meta["body_model"] == smpl.name and labels.accepted.all()
    comparison = Comparison(truth, labels)
    assert comparison.errors(comparison.accepted).means()["pa_mpjpe_m"] < 0.035


def test_smpls_hip_keypoints_are_cocos_and_stay_on_the_pelvis(smpl_arrays, tmp_path):
    """The joints and the answer were measured on SMPL meshes, with the two regressors that GVHMR publishes."""
    arrays = smpl_arrays | {"v_template": smpl_arrays["v_template"].copy()}
    joints = [[0, 0.094, 0.008], [0.067, 0, 0], [-0.067, 0, 0], [0.1, -0.367, 0]]
    arrays["v_template"][arrays["J_regressor"][[0, 1, 2, 4]].argmax(1)] = joints
    np.savez(tmp_path / "smpl.npz", **arrays)
    smpl, pose = load_body(tmp_path / "smpl.npz"), POSE * (np.arange(24) > 0)[:, None]
    miss_m = smpl.keypoints(pose, 0 * BETAS, 0 * ROOT)[:, HIPS] - [[-0.098, 0.013, 0.005], [0.096, 0.020, -0.002]]
    assert np.linalg.norm(miss_m, axis=-1).max() < 0.006
    np.testing.assert_allclose(smpl.joints(pose, 0 * BETAS, 0 * ROOT)[0, :3], joints[:3], atol=1e-6)
    rig, code = rig_for(smpl, "vitpose"), RNG.normal(size=(3, 32))
    pose = np.concatenate([POSE[:, :1], rig.space.decode(code)], 1)
    hips = rig.pose(rotations.exp(POSE[:, 0]), code, BETAS).points[:, among_points(HIPS)]
    np.testing.assert_allclose(hips, smpl.keypoints(pose, BETAS, 0 * ROOT)[:, HIPS], atol=1e-6)


def test_a_pickle_cannot_run_code(tmp_path):
    class Trap:
        def __reduce__(self):
            return open, (str(tmp_path / "sprung"), "w")

    (tmp_path / "smpl.pkl").write_bytes(pickle.dumps({"v_template": Trap()}))
    with pytest.raises(InputError, match="only arrays are allowed"):
        load_body(tmp_path / "smpl.pkl")
    assert not (tmp_path / "sprung").exists()


def test_another_model_family_is_named(smpl_arrays, tmp_path):
    np.savez(tmp_path / "smplx.npz", **{**smpl_arrays, "v_template": np.zeros((10475, 3))})
    with pytest.raises(InputError, match="not SMPL-H or SMPL-X"):
        load_body(tmp_path / "smplx.npz")


def test_the_rig_is_the_body_and_its_derivatives_are_exact(body):
    rig, R, code, betas = rig_for(body, "vitpose"), rotations.exp(POSE[:, 0]), RNG.normal(size=(3, 32)), BETAS[0]
    points, by_frame, by_shape = linearise(rig, R, code, betas)
    pose = np.concatenate([POSE[:, :1], rig.space.decode(code)], 1)
    np.testing.assert_allclose(points, body.keypoints(pose, np.tile(betas, (3, 1)), 0 * ROOT)[:, POINTS], atol=1e-6)
    step = RNG.normal(size=48) * 1e-6
    moved = rig.pose(rotations.exp(step[3:6]) @ R, code + step[6:38], betas + step[38:])[2] + step[:3]
    np.testing.assert_allclose(moved - points, by_frame @ step[:38] + by_shape @ step[38:], atol=1e-9)
