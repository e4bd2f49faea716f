"""One exact clip on a stand-in for SMPL, from which the importers' tests write other projects' files."""

import numpy as np
from scipy.spatial.transform import Rotation
from scoring import clip, scored, steady, write_model

from dynacam.benchmark.bodies import Bodies
from dynacam.benchmark.importers import truth
from dynacam.benchmark.importers.convert import Options
from dynacam.benchmark.points import in_camera, released_points
from dynacam.pipeline import load_body, open_dataset
from dynacam.pipeline.geometry import rotations
from dynacam.pipeline.reprojection import moved, projected, with_skeletons

Z_UP = rotations.rigid(Rotation.from_euler("xz", [-90, 40], degrees=True).as_matrix(), [1, 2, 1.5])


def write_models(folder):
    for name, grow in (("SMPL_NEUTRAL", 1), ("basicmodel_m_lbs", 1), ("SMPL_FEMALE", 0.9)):
        write_model(folder / f"{name}.npz", grow=grow)
    regressor = np.zeros((17, 6890))
    regressor[:, : load_body().joint_regressor.shape[1]] = load_body().joint_regressor[
        [0, 2, 5, 8, 1, 4, 7, 6, 12, 15, 15, 16, 18, 20, 17, 19, 21]
    ]
    np.save(folder / "J_regressor_h36m.npy", regressor)
    return folder


def scene_on(models):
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
