from itertools import islice

import numpy as np
import pytest
from helpers import scene_truth
from scipy.spatial import procrustes
from scipy.spatial.transform import Rotation

from dynacam.benchmark import metrics
from dynacam.benchmark.label_error import Comparison
from dynacam.benchmark.real_truth import opencap_truth, pets_truth, pose2sim_truth
from dynacam.benchmark.tracking import match, tracking_scores
from dynacam.pipeline.clips.labels import clip_labels
from dynacam.pipeline.geometry import boxes
from dynacam.pipeline.geometry.alignment import procrustes_error
from dynacam.pipeline.paths.planner import plan_paths
from dynacam.pipeline.skeleton import ANKLES, LIMBS, SHOULDERS

RNG = np.random.default_rng(0)


@pytest.mark.parametrize("people", [1, 2, 3])
def test_procrustes_removes_a_similarity_but_not_a_mirroring(people):
    truth = RNG.normal(size=(people, 12, 3))
    moved = 1.7 * truth @ Rotation.random(people, rng=RNG).as_matrix() + RNG.normal(size=(people, 1, 3))
    np.testing.assert_allclose(procrustes_error(moved, truth), 0, atol=1e-12)
    assert (procrustes_error(truth * [-1, 1, 1], truth) > 0.3).all()
    noisy = moved + RNG.normal(0, 0.1, moved.shape)
    a, b, _ = procrustes(truth[-1], noisy[-1])
    expected = np.linalg.norm(a - b, axis=1).mean() * np.linalg.norm(truth[-1] - truth[-1].mean(0))
    assert procrustes_error(noisy, truth)[-1] == pytest.approx(expected)


def test_path_errors_forgive_an_offset_per_person_and_nothing_else():
    frame, person = np.array([0, 0, 1, 1, 2, 3]), np.array([5, 8, 5, 8, 5, 8])
    truth = np.outer(frame, [1.0, 0, 0])
    np.testing.assert_allclose(metrics.path_error(truth + person[:, None], truth, person), 0, atol=1e-12)
    np.testing.assert_allclose(metrics.path_error(2 * truth, truth, person)[person == 5], [1, 0, 1])
    assert metrics.velocity_error(3 * truth, truth, frame, person).tolist() == [2, 2, 2]
    soles = np.stack([truth, 0 * truth], 1)
    assert metrics.foot_sliding(soles + truth[:, None] / 4, soles, frame, person, 0.01).tolist() == [0.25] * 3


def test_the_truth_scores_perfectly_and_a_trade_of_identities_does_not():
    truth = scene_truth("street")
    comparison = Comparison(truth, truth)
    assert list(comparison.errors(comparison.accepted).means().values())[:3] == pytest.approx([0, 0, 0], abs=1e-9)
    assert tracking_scores(truth, truth) == pytest.approx(
        {"mota": 1, "idf1": 1, "hota": 1, "id_switches": 0, "recall": 1}
    )
    traded = truth.with_arrays(
        person_id=np.where((truth.frame > 40) & (truth.person_id < 2), 1 - truth.person_id, truth.person_id)
    )
    assert tracking_scores(truth, traded)["id_switches"] == 2
    assert (match(truth, truth.rows(truth.frame < 0)) == -1).all()


def test_pets_positions_project_onto_their_own_boxes_in_source_and_clip(data, body):
    truth = pets_truth(data / "pets09")
    assert truth.meta["ground"]["height_m"] == pytest.approx(7.07, abs=0.01)
    for labels in (
        truth,
        *(clip_labels(truth, path, body) for path in islice(plan_paths(truth, 50, [0], moves=["zoom", "pan"]), 2)),
    ):
        feet = labels.root_world - 0.9 * np.array(truth.meta["ground"]["up"])
        pixels = labels.camera.at(labels.frame).project(feet[:, None] @ labels.T_camera_world[labels.frame, :3, :3].mT)[
            :, 0
        ]
        bottom = np.column_stack([boxes.centre(labels.box_xyxy)[:, 0], labels.box_xyxy[:, 3]])
        assert np.median(np.linalg.norm(pixels - bottom, axis=1) / boxes.extent(labels.box_xyxy)[:, 1]) < 0.035


def test_pose2sims_views_show_one_upright_person(data):
    first, third = (pose2sim_truth(data / "pose2sim", view) for view in (1, 3))
    assert procrustes_error(first.keypoints_world[:, LIMBS], third.keypoints_world[:, LIMBS]).max() < 1e-6
    for truth in (first, third):
        assert (truth.keypoints_2d[:, 0, 1] < truth.keypoints_2d[:, ANKLES, 1].max(1)).all()
        assert ((truth.keypoints_2d[:, 8] > 100) & (truth.keypoints_2d[:, 8] < truth.image_size - 100)).all()


def test_opencaps_walker_is_upright_and_in_the_picture(data):
    truth = opencap_truth(data / "opencap" / "walk.mp4")
    assert (len(truth), len(truth.time_s)) == (74, 75)
    pixels = truth.keypoints_2d
    assert (pixels[:, SHOULDERS, 1] < pixels[:, ANKLES, 1]).all()
    assert ((pixels[:, LIMBS] > 0) & (pixels[:, LIMBS] < truth.image_size)).all()
