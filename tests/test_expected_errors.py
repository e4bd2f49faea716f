"""What the labels say of themselves: expected errors, estimated joints and contacts."""

import numpy as np
import pytest
from helpers import fit, observe, scene_truth

from dynacam.benchmark.label_error import Comparison
from dynacam.benchmark.real_truth import lens_of
from dynacam.pipeline.body.model import affine
from dynacam.pipeline.cameras.shot_cameras import fixed_cameras
from dynacam.pipeline.geometry import rotations
from dynacam.pipeline.motion.sequence import contacts
from dynacam.pipeline.settings.fields import Hints
from dynacam.pipeline.skeleton import ANKLES, FEET, KNEES, LEGS, PELVIS, SMPL_JOINTS


def labelled(body, truth, change=lambda seen: seen, hints=None, noise_px=1.0):
    seen, survey, shot = observe(truth, noise_px)
    hints = lens_of(truth) if hints is None else hints
    return fit(change(seen), fixed_cameras(survey, shot, hints), hints, body)


def without(points, track=None):
    """Hides some keypoints. If they are the legs', the box ends at the hips, as behind a counter."""

    def change(seen):
        rows = (seen.track == track) | (track is None)
        seen.keypoints[np.ix_(rows, points)] = np.nan
        if points == LEGS:
            seen.box_xyxy[rows, 3] = seen.keypoints[rows, PELVIS, 1]
        return seen

    return change


def unestimated(labels):
    return {
        name.rpartition("_")[2]
        for name, ever in zip(SMPL_JOINTS, labels.joint_estimated.any(0), strict=True)
        if not ever
    }


@pytest.fixture(scope="module")
def solo():
    return scene_truth("solo")


def test_the_stated_errors_grow_with_the_true_ones(body, solo):
    stated, true = [], []
    for noise_px in (1, 6, 14):
        comparison = Comparison(solo, labels := labelled(body, solo, noise_px=noise_px))
        errors = comparison.errors(comparison.with_body).means()
        stated.append([np.nanmean(labels.pose_error_m), np.nanmean(labels.position_error_m)])
        true.append([errors["pa_mpjpe_m"], errors["path_m"]])
    assert (np.diff(stated, axis=0) > 0).all()
    assert (
        np.array(true) < np.array(stated) * [labels.meta["error_bound_90"][key] for key in ("pose", "position")]
    ).all()


def test_the_mask_names_the_joints_that_no_keypoint_shows(body, solo):
    assert unestimated(labelled(body, solo)) == {"wrist", "hand", "foot"}
    assert unestimated(labelled(body, solo, without(FEET))) == {"wrist", "hand", "foot", "ankle"}
    assert unestimated(labelled(body, solo, without(LEGS))) == {"wrist", "hand", "foot", "ankle", "knee", "hip"}


def test_contacts_are_where_the_true_soles_stand_still(body, solo):
    true = contacts(solo.keypoints_world, solo.time_s)
    assert 0.3 < true.mean() < 0.8
    assert ((labelled(body, solo).contact > 0.5) == true).mean() > 0.85


@pytest.mark.parametrize("seed", range(3))
def test_someone_whose_feet_are_hidden_keeps_the_mean_stature_and_moves_no_ground(body, seed):
    truth = scene_truth("street", 2, seed=seed, frames=45)
    hidden = labelled(body, truth, without(LEGS, track=0))
    alone = labelled(body, truth.rows(truth.person_id != 0))
    rows = hidden.rows(Comparison(truth, hidden).partners(truth.person_id == 0).person_id[0] == hidden.person_id)
    assert affine(rows.betas[0]) @ body.stature_basis == pytest.approx(1.70, abs=0.005)
    assert hidden.meta["ground"]["height_m"] == pytest.approx(alone.meta["ground"]["height_m"], rel=0.05)


def test_a_depth_that_neither_ground_nor_lens_gives_is_not_accepted(body, solo):
    no_feet = without(ANKLES + FEET)
    unknown, known = labelled(body, solo, no_feet, Hints()), labelled(body, solo, no_feet)
    assert set(unknown.rejection) == {"unknown_depth"} and unknown.meta["ground"]["height_m"] is None
    assert (unknown.position_error_m > 3 * known.position_error_m).all() and known.accepted.mean() > 0.9


def test_someone_who_stands_straight_facing_the_camera_stays_straight(body):
    truth = scene_truth("upright", frames=45)
    truth = truth.rows(truth.person_id == 0)

    def knee_bend_deg(labels):
        hip, knee, ankle = (labels.keypoints_world[:, points] for points in ([9, 12], KNEES, ANKLES))
        return np.degrees(np.arccos(np.vecdot(rotations.unit(knee - hip), rotations.unit(ankle - knee)))).mean()

    assert knee_bend_deg(truth) < 8
    assert knee_bend_deg(labelled(body, truth)) < 15
