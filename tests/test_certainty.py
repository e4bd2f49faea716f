"""The mask of estimated joints, the expected errors and the contacts follow their rows wherever those go."""

import json
import struct

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import add_clip, scene_truth, texture
from scoring import clip, steady

from dynacam.benchmark.exporters.export import export
from dynacam.benchmark.importers.convert import Options, full_pose, new_labels, with_joint_mask
from dynacam.benchmark.importers.truth import import_truth
from dynacam.pipeline import Labels, open_dataset
from dynacam.pipeline.clips.labels import clip_labels
from dynacam.pipeline.dataset.folder import DatasetFolder
from dynacam.pipeline.dataset.records import read_records
from dynacam.pipeline.decisions.apply import described, review
from dynacam.pipeline.decisions.decision import Decision
from dynacam.pipeline.labelling.steadying import steadied
from dynacam.pipeline.motion import procedural
from dynacam.pipeline.motion.sequence import planted
from dynacam.pipeline.paths.planner import plan_paths
from dynacam.pipeline.report.summary import summarise
from dynacam.pipeline.reprojection import with_skeletons
from dynacam.pipeline.skeleton import BODY25, SMPL_JOINTS, SOLES
from dynacam.pipeline.validation.labels import check_labels
from dynacam.trace_model import weights
from dynacam.trace_model.canvas import Canvas
from dynacam.trace_model.data.sample import as_sample, mirrored
from dynacam.trace_model.losses.objective import Objective
from dynacam.trace_model.settings import PRESETS

NEVER = {f"{side}_{part}" for side in ("left", "right") for part in ("foot", "wrist", "hand")}
UNSEEN = [SMPL_JOINTS.index("left_elbow"), SMPL_JOINTS.index("right_ankle")]
BEYOND_UNSEEN = {"left_wrist", "right_big_toe", "right_small_toe", "right_heel"}


def named(mask, names=SMPL_JOINTS):
    return {name for name, flag in zip(names, mask, strict=True) if flag}


def marked(labels):
    """Gives each row values that name its frame, and leaves a forearm and a foot unestimated in odd frames."""
    frame = labels.source_frame[labels.frame]
    mask = np.tile([name not in NEVER for name in SMPL_JOINTS], (len(labels), 1))
    mask[:, UNSEEN] = frame[:, None] % 2 == 0
    contact = np.outer(frame, [1, 2, 3, 4]) / 200
    return labels.with_arrays(
        joint_estimated=mask, pose_error_m=frame / 1000, position_error_m=frame / 100, contact=contact
    )


def assert_marked(labels):
    expected = marked(labels)
    for key in ("joint_estimated", "pose_error_m", "position_error_m", "contact"):
        np.testing.assert_allclose(labels[key], expected[key], atol=1e-6, err_msg=key)


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    folder, labels = DatasetFolder(tmp_path_factory.mktemp("marked")), marked(steady(clip("follow")))
    labels.save(folder.clip_labels("a"))
    add_clip(folder, "a", "a", labels.meta["kind"], "follow")
    return folder.root, labels


def test_a_released_file_has_no_estimate_of_its_wrists_hands_and_toes(data):
    labels = Labels.load(data / "released/0.2.0/data/sources/balance/labels.npz")
    assert labels.joint_estimated is None and labels.contact is None
    bodied = np.isfinite(labels.root_world[:, 0])
    assert named(~labels.estimated_joints[bodied].all(0)) == named(~labels.estimated_joints.any(0)) == NEVER
    assert not labels.estimated_joints[~bodied].any() and not labels.placed_by_default().any()


def test_without_a_mask_only_a_models_zeros_are_defaults():
    labels = clip().with_arrays(joint_estimated=None)
    assert labels.estimated_joints.all()
    for meta in ({"labels_from": "paper (eft)"}, {}):
        assert named(~labels.with_arrays(meta=meta).estimated_joints.any(0)) >= NEVER


def test_an_import_masks_what_its_format_lacks():
    rows, turns = (2, np.arange(2), np.zeros(2, int)), np.ones((2, 21, 3))
    whole = with_joint_mask(new_labels(*rows, pose=full_pose(np.zeros((2, 3)), turns)))
    assert named(~whole.joint_estimated[0]) == {"left_hand", "right_hand"}
    root_only = with_joint_mask(new_labels(*rows, pose=full_pose(np.zeros((2, 3)), None)))
    assert named(root_only.joint_estimated[0]) == {"pelvis"} and not root_only.placed_by_default().any()


def test_exact_truth_has_no_error_and_masks_the_joints_at_rest():
    truth = scene_truth("street", 2, frames=30)
    assert not truth.pose_error_m.any() and not truth.position_error_m.any() and not truth.placed_by_default().any()
    assert named(~truth.joint_estimated.any(0)) >= NEVER
    assert np.abs(truth.pose[~truth.joint_estimated]).max() < 1e-9
    assert 0.3 < truth.contact.mean() < 1


def test_a_jumpers_feet_are_planted_only_on_the_floor(body):
    time_s = np.arange(120) / 30
    motion = procedural.jump(body, time_s, np.random.default_rng(0))
    keypoints = motion.keypoints(body)
    keypoints[..., 2] -= keypoints[:, SOLES, 2].mean(1, keepdims=True)
    found, height_m = planted(keypoints, time_s), keypoints[:, SOLES, 1]
    assert not found[height_m > 0.1].any() and found[height_m < 0.04].mean() > 0.8


def test_clips_and_reviews_keep_each_rows_values(body):
    source = marked(scene_truth("street", 2, frames=30))
    source = source.with_arrays(rejection=np.full(len(source), ""))
    assert_marked(clip_labels(source, next(plan_paths(source, 10, [0], moves=["pan"])), body))
    assert_marked(source.at_frames(np.array([9, 7, 7, 2])))

    person = int(np.bincount(source.person_id, source.accepted).argmax())
    about = {"source": "s", "footage": "abcdef123456", "frames": (15, 29)}
    cut = review(source, [Decision(do="split", people=[described(source, person)], **about)], "abcdef123456")
    halves = [described(cut.labels, half) for half in (person, cut.labels.person_id.max())]
    joined = review(cut.labels, [Decision(do="merge", people=halves, **about)], "abcdef123456")
    assert not cut.unapplied + joined.unapplied
    assert_marked(cut.labels)
    assert_marked(joined.labels)


def test_a_bridged_row_claims_nothing(body):
    labels = marked(steady(clip()))
    gap = labels.frame == 12
    found = steadied(labels.with_arrays(accepted=~gap), body)
    assert_marked(found.rows(~gap))
    assert not found.joint_estimated[gap].any()
    assert np.isnan([found.pose_error_m[gap], found.position_error_m[gap], found.contact[gap, 0]]).all()


def test_validation_finds_impossible_values():
    def errors(**arrays):
        return [text for level, text in check_labels(labels.with_arrays(**arrays)) if level == "error"]

    labels = marked(steady(clip()))
    assert errors() == []
    assert errors(contact=labels.contact + 1) == ["contact has values outside 0 to 1"]
    assert errors(pose_error_m=-labels.pose_error_m) == ["pose_error_m has values below 0"]
    first = np.where(labels.frame == 0, np.nan, 1)
    bodiless = {"pose": labels.pose * first[:, None, None], "root_world": labels.root_world * first[:, None]}
    assert len(errors(accepted=labels.frame > 0, **bodiless)) == 4


def test_the_report_counts_errors_and_missing_joints(dataset):
    (root, labels), folder = dataset, DatasetFolder(dataset[0])
    tables, odd = summarise(folder, read_records(folder)).tables, (labels.frame % 2).sum()
    counts = dict.fromkeys(("foot", "wrist", "hand"), len(labels)) | {"ankle": odd, "elbow": odd}
    assert tables["Joints not estimated, by accepted row"] == counts
    assert tables["Expected position error (cm), by accepted row"]["0 to 2"] == (labels.frame < 2).sum()
    assert_marked(open_dataset(root).clip("a").labels)


def test_trace_learns_nothing_from_a_default(body):
    def losses(labels):
        sample = as_sample([texture(0, (320, 180))] * 2, labels, Canvas((320, 192)), body.name)
        torch.manual_seed(0)
        with torch.no_grad():
            terms = objective(torch.utils.data.default_collate([sample]))[1]
        return {name: term.item() for name, term in terms.items()}, sample

    objective = Objective(weights.load_network().eval(), PRESETS["small"], body)
    labels = marked(steady(clip())).at_frames(np.array([1, 3]))
    pose = np.where(labels.joint_estimated[..., None], labels.pose, 0.7)
    other = with_skeletons(labels.with_arrays(pose=pose), body)
    points = other.keypoints_world @ other.T_camera_world[other.frame, :3, :3].mT
    other = other.with_arrays(keypoints_2d=other.camera.at(other.frame).project(points))
    (before, sample), (after, _) = losses(labels), losses(other)
    assert after == pytest.approx(before, abs=1e-5)
    unmasked = losses(other.with_arrays(joint_estimated=np.ones((len(other), 24), bool)))[0]
    assert all(unmasked[term] != after[term] for term in ("pose", "mpjpe", "projection"))

    objective(torch.utils.data.default_collate([sample]))[0].backward()
    moved = objective.network.mesh.pose[-1].weight.grad.reshape(21, -1).any(1)
    assert named(~moved, SMPL_JOINTS[1:22]) == {*NEVER, "left_elbow", "right_ankle"} - {"left_hand", "right_hand"}

    flipped = mirrored(sample)
    assert named(~sample["has_keypoints_3d"][0, 0], BODY25) == BEYOND_UNSEEN
    assert named(~flipped["has_rotation"][0, 0]) == NEVER | {"right_elbow", "left_ankle"}


def test_tables_and_coco_carry_the_mask(dataset, tmp_path):
    root, labels = dataset
    export(root, "csv", tmp_path / "csv")
    table = pd.read_csv(tmp_path / "csv/a/people.csv")
    assert (table["left_elbow_estimated"] == 1 - table["frame"] % 2).all() and not table["left_hand_estimated"].any()
    assert np.allclose(table[["pose_error_m", "right_heel_contact"]], np.outer(table["frame"], [0.001, 0.02]))

    export(root, "coco", tmp_path / "coco")
    people = json.loads((tmp_path / "coco/annotations/person_keypoints_test.json").read_text())["annotations"]
    left_wrist = np.array([person["keypoints"][3 * 9 + 2] for person in people])
    assert not left_wrist[labels.frame % 2 == 1].any() and left_wrist[labels.frame % 2 == 0].any()


@pytest.mark.parametrize("kind", ["amass", "bvh", "gltf"])
def test_animations_carry_the_mask(dataset, tmp_path, kind):
    root, labels = dataset
    own = labels.rows(labels.person_id == (person := labels.person_id[0]))
    export(root, kind, tmp_path)
    stem = tmp_path / "a" / f"person_{person}_from_000000"
    if kind == "gltf":
        glb = (tmp_path / "a.glb").read_bytes()
        nodes = json.loads(glb[20 : 20 + struct.unpack("<I", glb[12:16])[0]])["nodes"]
        found = next(node["extras"] for node in nodes if node["name"] == f"person_{person}")
    else:
        found = json.loads(stem.with_suffix(".json").read_text()) if kind == "bvh" else np.load(f"{stem}.npz")
    keys = "joint_estimated", "pose_error_m", "position_error_m", "contact"
    assert_marked(own.with_arrays(**{key: np.array(found[key]) for key in keys}))


def test_the_released_layout_carries_the_mask_there_and_back(dataset, tmp_path):
    export(dataset[0], "dynacam", tmp_path / "out")
    entry = np.load(tmp_path / "out/annotations/translation_test.npz", allow_pickle=True)["annots"][()]["a"]
    assert named(entry["kp2ds_crop"][0, 1, :, 2] == 0, BODY25) == BEYOND_UNSEEN
    assert named(entry["kp2ds"][0, 0, :24, 2] == 0) == {"left_hand", "right_hand"}
    import_truth("dynacam", tmp_path / "out", tmp_path / "back", Options())
    assert_marked(open_dataset(tmp_path / "back").clip("a").labels)
