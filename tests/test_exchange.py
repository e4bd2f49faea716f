"""Exports, the released format and its evaluator's protocol, and the leaderboard."""

import contextlib
import csv
import io
import json
import pickle

import cv2
import numpy as np
import pytest
import trackeval
from evo.core import metrics as evo_metrics
from evo.core.trajectory import PosePath3D
from evo.tools import file_interface
from helpers import add_clip, dynacam, texture
from scoring import clip, scored, walkers, write_model

from dynacam.benchmark.evaluate import evaluate
from dynacam.benchmark.exporters.export import export
from dynacam.benchmark.exporters.smpl_fields import smpl_betas
from dynacam.benchmark.importers.convert import Options
from dynacam.benchmark.importers.predictions import import_predictions
from dynacam.benchmark.importers.truth import import_truth
from dynacam.benchmark.leaderboard.gather import leaderboard
from dynacam.pipeline import load_body, open_dataset
from dynacam.pipeline.body.model import affine
from dynacam.pipeline.dataset.folder import DatasetFolder
from dynacam.pipeline.errors import InputError
from dynacam.pipeline.geometry import rotations


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    folder = DatasetFolder(tmp_path_factory.mktemp("dataset"))
    for seed, move in enumerate(["pan", "follow", "roll", "zoom"]):
        labels, name = clip(move, seed=seed), f"clip{seed}"
        labels.save(folder.clip_labels(name))
        add_clip(folder, name, name, labels.meta["kind"], move)
    return folder.root


def drifting(dataset, folder, speed):
    for own in open_dataset(dataset).clips():
        labels = own.labels
        moved = labels.with_arrays(
            root_world=labels.root_world + np.outer(labels.frame, [speed, 0, 0]), box_xyxy=labels.box_xyxy + 6
        )
        moved.save(folder / own.id / "labels.npz")
    return folder


def test_the_released_layout_comes_back_whole(dataset, tmp_path):
    assert any(
        "shapes are zero" in note for note in export(dataset, "dynacam", tmp_path / "x", predictions=dataset).notes
    )
    annots = np.load(tmp_path / "x/annotations/translation_test.npz", allow_pickle=True)["annots"][()]
    assert set(annots) == {"clip1", "clip3", "sequence_dict", "ID_num"}
    entry = annots["clip1"]
    hips = np.einsum("tij,ptj->pti", entry["camera_intrinsics"], entry["world_trans"])
    assert np.abs(hips[..., :2] / hips[..., 2:] - entry["kp2ds"][:, :, 1:3, :2].mean(2)).max() < 1

    assert all(record.succeeded for record in import_truth("dynacam", tmp_path / "x", tmp_path / "back", Options()))
    scores = evaluate(tmp_path / "back", dataset).scores
    assert (scores["traj_m"], scores["coverage"]) == pytest.approx((0, 1), abs=1e-6)
    import_predictions("trace", tmp_path / "x/predictions", tmp_path / "self", Options())
    scores = evaluate(tmp_path / "back", tmp_path / "self", "dynacam-release").scores
    assert (scores["ate_m"], scores["ape"]) == pytest.approx((0, 0), abs=1e-6)


def test_shapes_are_refitted_to_the_users_smpl(tmp_path, body):
    smpl = write_model(tmp_path / "smpl.npz", grow=0.97)
    stature = affine(smpl_betas(clip(), smpl)) @ load_body(smpl).stature_basis
    assert stature == pytest.approx(affine(clip().betas) @ body.stature_basis, abs=0.005)


def oracle(path, turns, true_path, true_turns, align=True):
    reference, estimate = (
        PosePath3D(poses_se3=list(rotations.rigid(R, p))) for p, R in ((true_path, true_turns), (path, turns))
    )
    if align:
        estimate.align(reference, correct_scale=True)
    found = []
    for relation in ("translation_part", "full_transformation"):
        error = evo_metrics.APE(evo_metrics.PoseRelation[relation])
        error.process_data((reference, estimate))
        found.append(error.get_statistic(evo_metrics.StatisticsType.rmse))
    return found


@pytest.mark.parametrize("prefix", ["panorama", "translation"])
def test_the_release_protocol_with_its_quirks(tmp_path, prefix):
    """Eight pictures of two sizes, six of them labelled, two people, and a method that skips a frame."""
    rng, ids, rotating = np.random.default_rng(0), np.arange(12, 18), prefix == "panorama"
    (folder := tmp_path / "video_frames" / f"{prefix}_test" / "a,b").mkdir(parents=True)
    for k in range(10, 18):
        cv2.imwrite(str(folder / f"{k:06d}.png"), texture(k, (40 + k % 2 * 6, 32)))
    root, turn = rng.normal(size=(2, 2, 6, 3))
    pixels = np.concatenate(
        [rng.uniform(1, 9, (2, 6, 44, 2)) + np.array([0, 20])[:, None, None, None], np.ones((2, 6, 44, 1))], -1
    )
    E = rotations.rigid(rotations.exp(rng.normal(size=(6, 3))), 1.0)
    entry = {
        "frame_ids": ids,
        "person_id": [4, 2],
        "poses": np.zeros((2, 6, 24, 3)),
        "betas": np.zeros((2, 6, 10)),
        "kp2ds": pixels,
    }
    entry |= {
        "world_grots": turn,
        "world_trans": root,
        "camera_intrinsics": np.tile(np.eye(3), (6, 1, 1)),
        "camera_extrinsics": E[:, :3],
    }
    (tmp_path / "annotations").mkdir()
    np.savez(
        tmp_path / "annotations" / f"{prefix}_test.npz",
        annots={"a,b": entry, "gone": entry, "sequence_dict": {}, "ID_num": 2},
    )
    import_truth("dynacam", tmp_path, tmp_path / "truth", Options())
    assert open_dataset(tmp_path / "truth").clip("a,b").labels.size == (46, 32)

    given, held = [0, 1, 3, 4, 5], [0, 1, 1, 3, 4, 5]
    found, found_turn = rng.normal(size=(2, 2, 6, 3))
    found[1] = 0.5  # It cannot be aligned.
    people = {
        p: {
            "frame2ind": {t + 2: t for t in given},
            "kp_2d_pred": pixels[p, :, :26, :2],
            "root_trans_world": found[p],
            "smpl_orient_world": found_turn[p],
        }
        for p in (1, 0)
    }
    (tmp_path / "glamr").mkdir()
    (tmp_path / "glamr" / "a,b_seed1.pkl").write_bytes(pickle.dumps({"person_data": people}))
    import_predictions("glamr", tmp_path / "glamr", tmp_path / "found", Options())
    R, R_found = rotations.exp(turn), rotations.exp(found_turn[:, held])
    expected = [[2, 4], oracle(found[0, held], R_found[0], root[0], R[0])]
    expected += [] if rotating else [oracle(found[1, held], R_found[1], root[1], R[1], align=False)]
    scores = evaluate(tmp_path / "truth", tmp_path / "found", "dynacam-release").scores
    assert [scores["ate_m"], scores["ape"]] == pytest.approx(np.mean(expected, 0), abs=1e-6)


def test_trackeval_reads_the_mot_export_and_agrees(dataset, tmp_path):
    found = drifting(dataset, tmp_path / "found", 0)
    export(dataset, "mot", tmp_path / "gt")
    export(found, "mot", tmp_path / "trackers" / "one")
    folders = {
        "GT_FOLDER": str(tmp_path / "gt"),
        "TRACKERS_FOLDER": str(tmp_path / "trackers"),
        "TRACKER_SUB_FOLDER": "",
    }
    with contextlib.redirect_stdout(io.StringIO()):
        reader = trackeval.datasets.MotChallenge2DBox(folders | {"SKIP_SPLIT_FOL": True, "SEQ_INFO": {"clip1": None}})
        given = reader.get_preprocessed_seq_data(reader.get_raw_seq_data("one", "clip1"), "pedestrian")
        expected = trackeval.metrics.HOTA().eval_sequence(given)["HOTA"].mean()
    ours = evaluate(dataset / "clips/clip1/labels.npz", found / "clip1/labels.npz", "motchallenge").scores["hota"]
    assert 0.5 < ours == pytest.approx(expected, abs=1e-9)
    assert evaluate(dataset, tmp_path / "trackers" / "one").scores["hota"] == pytest.approx(
        evaluate(dataset, found).scores["hota"]
    )


def test_evo_reads_the_tum_export_and_it_imports_again(dataset, tmp_path):
    export(dataset, "tum", tmp_path / "tum")
    camera = file_interface.read_tum_trajectory_file(tmp_path / "tum/clip0/camera.txt")
    assert np.allclose(np.linalg.inv(camera.poses_se3), clip().T_camera_world, atol=1e-7)
    import_predictions("tum", tmp_path / "tum", tmp_path / "back", Options(), dataset)
    scores = evaluate(dataset, tmp_path / "back").scores
    assert (scores["traj_m"], scores["coverage"]) == pytest.approx((0, 1), abs=1e-6)


def test_an_export_leaves_a_foreign_folder_alone(dataset, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    done = dynacam("export", dataset, "--format", "tum", "--out", tmp_path)
    assert (done.returncode, [path.name for path in tmp_path.iterdir()]) == (2, ["notes.txt"])


def test_the_leaderboard(dataset, tmp_path):
    name = "=1+1 <script>|_&"
    good, poor = drifting(dataset, tmp_path / "good", 0.002), drifting(dataset, tmp_path / "poor", 0.02)
    (tmp_path / "other.json").write_text(json.dumps(evaluate(dataset, poor, "motchallenge").as_json()))
    found = leaderboard(dataset, tmp_path / "board", [(None, poor), (name, good), (None, tmp_path / "other.json")])
    assert [(r.protocol, r.kind) for r in found] == [
        (p, k) for p in ("dynacam/1", "motchallenge/1") for k in ("rotating", "translating")
    ]
    ranking = found[0]
    assert {e.method: e.rank for e in ranking.entries} == {name: 1, "poor": 2, "still": None}
    assert all(e.interval[0] <= e.scores["capped_traj_m"] <= e.interval[1] for e in ranking.entries)
    assert next(c for c in ranking.comparisons if (c.better, c.worse) == (name, "poor")).interval[0] > 0
    assert {"pan", "roll", "5 to 12 m"} <= set(ranking.entries[0].breakdown)

    page = (tmp_path / "board/index.html").read_text()
    assert "<script" not in page and "http:" not in page and "https:" not in page
    assert page.count("data:image/png") == 2 and "quoted" in page and "Labels are exact" in page
    assert f"'{name}" in [row["method"] for row in csv.DictReader((tmp_path / "board/leaderboard.csv").open())]
    assert r"=1+1 $<$script$>$$|$\_\&" in (tmp_path / "board/leaderboard.tex").read_text()
    assert r"\<script\>\|\_\&" in (tmp_path / "board/leaderboard.md").read_text()


def test_results_on_other_truth_are_not_ranked_together(dataset, tmp_path):
    walkers().save(tmp_path / "a.npz")
    assert scored(walkers(), walkers())["traj_m"] == 0
    (tmp_path / "a.json").write_text(json.dumps(evaluate(tmp_path / "a.npz", tmp_path / "a.npz").as_json()))
    with pytest.raises(InputError, match="different truth"):
        leaderboard(dataset, tmp_path / "board", [(None, tmp_path / "a.json")])
