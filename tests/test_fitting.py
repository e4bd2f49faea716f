from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch
from helpers import fit, observe, scene_truth

from dynacam.benchmark.label_error import Comparison
from dynacam.benchmark.real_truth import lens_of
from dynacam.benchmark.tracking import tracking_scores
from dynacam.pipeline.body.model import affine
from dynacam.pipeline.cameras.shot_cameras import fixed_cameras
from dynacam.pipeline.fitting.evidence import gather
from dynacam.pipeline.fitting.facing import mend_facing
from dynacam.pipeline.fitting.ground import SoleHeights, shared_ground
from dynacam.pipeline.fitting.paper import label_clip
from dynacam.pipeline.fitting.pnp import ransac_translation
from dynacam.pipeline.fitting.regressors.frame_network import FLOW_SIZE, load_frame_regressor
from dynacam.pipeline.fitting.settings import FitSettings
from dynacam.pipeline.fitting.solver.banded import NormalEquations, solve_together
from dynacam.pipeline.geometry import rotations
from dynacam.pipeline.labels import Labels
from dynacam.pipeline.settings.fields import Hints
from dynacam.pipeline.skeleton import FEET, LEGS, POINTS, SOLES, swapped

GLIDE, PLATFORM, JUMP = 0, 1, 2


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def labelled(seen, survey, shot, hints, body, pose_family, settings=None):
    return fit(seen, fixed_cameras(survey, shot, hints), hints, body, pose_family, settings)


def fitted(body, truth, change=lambda seen: seen, hints=None):
    seen, survey, shot = observe(truth)
    return labelled(change(seen), survey, shot, lens_of(truth) if hints is None else hints, body, "vitpose")


def errors(truth, labels, person=None):
    comparison = Comparison(truth, labels)
    return comparison.errors(comparison.accepted & (person is None or truth.person_id == person)).means()


def test_the_banded_solver_agrees_with_a_dense_one(rng):
    frames, size, shared = 7, 5, 3
    systems, rows, residuals = [NormalEquations(frames, size, shared) for _ in range(2)], [], []
    width = 2 * (frames * size + shared - 1) + 1
    for which, system in enumerate(systems):
        offset = which * (frames * size + shared - 1)
        for span, columns in ((1, size), (2, size), (3, 3)):
            count = frames - span + 1
            residual, on_shared = rng.normal(size=(count, 6)), rng.normal(size=(count, 6, shared))
            jacobians = rng.normal(size=(span, count, 6, columns))
            system.add(residual, on_shared, *jacobians)
            dense = np.zeros((count, 6, width))
            dense[..., offset + frames * size :][..., : shared - 1], dense[..., -1] = (
                on_shared[..., :-1],
                on_shared[..., -1],
            )
            for t in range(count):
                for k in range(span):
                    dense[t, :, offset + (t + k) * size :][:, :columns] = jacobians[k, t]
            rows.append(dense.reshape(-1, width))
            residuals.append(residual.ravel())
    expected = np.linalg.lstsq(np.vstack(rows), -np.concatenate(residuals))[0]
    reduced = [system.reduce() for system in systems]
    steps = solve_together(reduced, np.zeros((1, 2)), 0)
    found = [np.append(r.frame_steps(step), step[:-1]) for r, step in zip(reduced, steps, strict=True)]
    np.testing.assert_allclose(np.append(found, steps[0][-1]), expected, atol=1e-9)


def test_ransac_pnp_ignores_outliers_as_opencvs_does(rng):
    points, shift = rng.normal(0, 0.4, (4, 19, 3)), np.array([[0.1, 0, 3], [0, 0.2, 6], [-0.2, 0, 12], [0, 0, 30]])
    moved = points + shift[:, None]
    xy = moved[..., :2] / moved[..., 2:]
    xy[:, :5] += rng.choice([-0.5, 0.5], (4, 5, 2)) / shift[:, None, 2:]
    found, inliers = ransac_translation(points, xy, np.ones((4, 19)))
    np.testing.assert_allclose(found, shift, atol=1e-6)
    assert not inliers[:, :5].any()
    theirs = cv2.solvePnPRansac(points[1], xy[1], np.eye(3), None, reprojectionError=0.005)[2]
    np.testing.assert_allclose(found[1], theirs.ravel(), atol=1e-3)


def test_the_flow_is_invertible_and_starts_at_the_guess():
    network, latent = load_frame_regressor(), torch.randn(5, FLOW_SIZE, generator=torch.Generator().manual_seed(0))
    guess = network(torch.zeros(5, network.entry.in_features))
    torch.testing.assert_close(network.to_latent(network.from_latent(latent, guess), guess), latent, atol=1e-3, rtol=0)
    assert not network.from_latent(0 * latent, guess).any()


@pytest.mark.parametrize("fps", [7, 30, 60])
@pytest.mark.parametrize("layout", ["panorama", "street", "plaza"])
def test_clean_keypoints_give_the_true_paths_at_any_frame_rate(body, layout, fps):
    truth = scene_truth(layout, JUMP, frames=3 * fps, fps=fps)
    labels = fitted(body, truth)
    assert labels.accepted.sum() > 0.95 * truth.in_view.sum()
    found = errors(truth, labels)
    assert found["path_m"] < 0.1 and found["pa_mpjpe_m"] < 0.04
    assert np.dot(labels.meta["ground"]["up"], truth.meta["ground"]["up"]) > np.cos(np.radians(4))


def test_the_ground_is_evidence_not_a_rule(body):
    def sole_height(labels, person):
        ground = labels.meta["ground"]
        return (labels.keypoints_world[labels.person_id == person][:, SOLES] @ ground["up"]).min(1) + ground["height_m"]

    for act in (PLATFORM, JUMP):
        truth = scene_truth("street", act)
        labels = fitted(body, truth)
        assert sole_height(labels, 1).max() == pytest.approx(sole_height(truth, 1).max(), abs=0.12)
        assert sole_height(truth, 1).max() > 0.2 > np.abs(sole_height(labels, 0)).max()

    truth = scene_truth("street", GLIDE)
    glided = [np.linalg.norm(np.ptp(x.root_world[x.person_id == 1], axis=0)) for x in (fitted(body, truth), truth)]
    assert glided[0] == pytest.approx(glided[1], rel=0.15)


def test_swapped_legs_and_missing_feet_are_survived(body, rng):
    def spoiled(seen):
        keypoints, wrong = seen.keypoints.copy(), rng.random(len(seen)) < 0.15
        keypoints[wrong] = keypoints[wrong][:, swapped(LEGS)]
        keypoints[:, FEET] = np.nan
        return replace(seen, keypoints=keypoints)

    truth = scene_truth("solo")
    found = errors(truth, fitted(body, truth, spoiled))
    assert found["pa_mpjpe_m"] < 0.035 and found["sliding_m_per_frame"] < 0.005


@pytest.mark.parametrize("flipped", [range(20, 45), range(0, 15), [30, 31, 33, *range(36, 50)]])
def test_a_front_that_is_taken_for_a_back_is_no_turn(body, flipped):
    def spoiled(seen):
        seen.keypoints[list(flipped)] = seen.keypoints[list(flipped)][:, swapped(POINTS)]
        return seen

    truth = scene_truth("upright", frames=75)
    truth = truth.rows(truth.person_id == 0)
    labels = fitted(body, truth, spoiled)
    assert labels.accepted.all() and np.abs(labels.joints_world - fitted(body, truth).joints_world).max() < 0.01


@pytest.mark.parametrize(("fps", "turns_per_s"), [(10, 0.5), (30, 1), (60, 2)])
def test_a_real_spin_is_left_alone(fps, turns_per_s):
    truth = scene_truth("upright", frames=2 * fps, fps=fps)
    truth = truth.rows(truth.person_id == 0)
    R = rotations.exp(np.outer(2 * np.pi * turns_per_s * truth.time_s, truth.meta["ground"]["up"]))
    spinning = (truth.keypoints_world - truth.root_world[:, None]) @ R.mT + truth.root_world[:, None]
    seen = observe(truth.with_arrays(keypoints_2d=truth.camera.at(0).project(spinning)))[0]
    evidence = gather(seen, truth.time_s, truth.camera, truth.T_camera_world[:, :3, :3])
    np.testing.assert_array_equal(mend_facing(evidence).order, evidence.order)


def test_someone_on_a_roof_does_not_tilt_the_ground(body):
    truth = scene_truth("street", PLATFORM, frames=45)
    walker, ground = truth.person_id == 0, truth.meta["ground"]
    raised = truth.rows(truth.person_id == 1)
    pixels = truth.camera.at(0).project(raised.keypoints_world + 1.5 * np.array(ground["up"]))

    def on_a_roof(seen):
        seen.keypoints[seen.track == 1, :, :2] = pixels
        seen.box_xyxy[seen.track == 1] += np.tile((pixels - raised.keypoints_2d).mean(1), 2)
        return seen

    alone, both = fitted(body, truth.rows(walker)), fitted(body, truth.rows(truth.person_id < 2), on_a_roof)
    assert np.dot(both.meta["ground"]["up"], alone.meta["ground"]["up"]) > np.cos(np.radians(2))
    assert both.meta["ground"]["height_m"] == pytest.approx(ground["height_m"], rel=0.15)


def test_a_walking_adult_sets_the_ground_for_two_children():
    def walking(stature_m):
        path_m = np.linspace([0, 0, 6], [3, 0, 6], 60)
        return SoleHeights(np.full(60, 1.6 * 1.7 / stature_m), np.full(60, 0.05), path_m, 6.0, feet_seen=True)

    assert shared_ground([walking(1.7), walking(1.15), walking(1.2)]) == pytest.approx(1.6)


def test_a_broken_track_is_rejoined_and_its_gap_bridged_and_marked(body):
    def broken(seen):
        seen.track[seen.frame >= 50] = 7
        return seen.rows((seen.frame < 25) | (seen.frame >= 50))

    truth = scene_truth("solo")
    labels = fitted(body, truth, broken)
    assert set(labels.person_id) == {0} and labels.frame.tolist() == truth.frame.tolist()
    gap = (labels.frame >= 25) & (labels.frame < 50)
    np.testing.assert_array_equal(labels.seen, ~gap)
    assert set(labels.rejection[gap]) == {"occluded"} and np.isnan(labels.keypoints_observed[gap]).all()
    assert np.ptp(labels.root_world - truth.root_world, axis=0).max() < 0.4


def test_tracks_that_traded_people_are_split(body):
    def traded(seen):
        late = (seen.frame >= 45) & np.isin(seen.track, [0, 2])
        seen.track[late] = 2 - seen.track[late]
        return seen.rows(np.lexsort((seen.frame, seen.track)))

    truth = scene_truth("plaza")
    scores = tracking_scores(truth, fitted(body, truth, traded))
    assert scores["id_switches"] == 0 and scores["idf1"] > 0.97


def test_nonsense_keypoints_are_rejected_with_a_reason(body, rng):
    def scrambled(seen):
        rows = np.flatnonzero((seen.frame > 30) & (seen.frame < 60))
        seen.keypoints[rows] = seen.keypoints[
            rows[:, None], rng.permuted(np.tile(np.arange(25), (len(rows), 1)), axis=1)
        ]
        return seen

    labels = fitted(body, scene_truth("solo"), scrambled)
    assert (
        not labels.accepted[(labels.frame > 33) & (labels.frame < 57)].any()
        and labels.accepted[labels.frame < 15].all()
    )
    assert ((labels.rejection == "") == labels.accepted).all()


def test_the_focal_length_comes_from_people_only_where_they_show_it(body):
    truth = scene_truth("plaza", frames=150)
    labels = fitted(body, truth, hints=Hints())
    assert labels.meta["focal_from"] == "people"
    assert labels.K[0, 0, 0] == pytest.approx(truth.K[0, 0, 0], rel=0.15)
    standing = scene_truth("street", PLATFORM)
    assert fitted(body, standing.rows(standing.person_id == 1), hints=Hints()).meta["focal_from"] == "prior"


def test_a_given_stature_or_camera_height_sets_the_scale(body):
    truth = scene_truth("solo")
    plain, tall, high = (
        fitted(body, truth, hints=lens_of(truth).model_copy(update=u))
        for u in ({}, {"stature_m": 1.87}, {"camera_height_m": 2.0})
    )
    assert [x.meta["scale_from"] for x in (plain, tall, high)] == ["prior", "stature", "camera_height"]
    np.testing.assert_allclose(tall.root_world, plain.root_world * 1.1, rtol=1e-6)
    assert affine(tall.betas) @ body.stature_basis == pytest.approx(1.87, abs=0.01)
    assert high.meta["ground"]["height_m"] == pytest.approx(2.0)
    assert np.abs(tall.keypoints_2d - plain.keypoints_2d).mean() < 2


def test_the_labels_record_their_settings(body, tmp_path):
    seen, survey, shot = observe(scene_truth("solo", frames=20))
    settings = FitSettings.for_moving_camera()
    labelled(seen, survey, shot, Hints(), body, "vitpose", settings).save(tmp_path / "labels.npz")
    assert Labels.load(tmp_path / "labels.npz").meta["fit_settings"] == settings.record()


def test_a_tripods_wobble_does_not_move_the_people(body):
    truth = scene_truth("solo")
    seen, survey, shot = observe(truth)
    camera, k = truth.camera.at(0), np.arange(90)
    R = rotations.from_angles(0.015 * np.sin(k / 2), 0.01 * np.sin(k / 3))
    seen.keypoints[..., :2] = camera.project(camera.rays(seen.keypoints[..., :2]) @ R[seen.frame].mT)
    K = camera.resized(survey.thumbnail_size).K
    labels = labelled(seen, replace(survey, drift=K @ R @ np.linalg.inv(K)), shot, lens_of(truth), body, "vitpose")
    np.testing.assert_allclose(labels.T_camera_world[:, :3, :3], R, atol=1e-6)
    assert np.abs(labels.root_world - fitted(body, truth).root_world).max() < 0.02


@pytest.mark.parametrize("fitter", ["eft", "prohmr"])
def test_the_papers_fitters_fit_each_frame(body, fitter):
    truth = scene_truth("street", frames=60).frames(20, 26)
    seen = observe(truth)[0]
    labels = label_clip(replace(seen, track=3 - seen.track), truth, fitter, None, body, "vitpose")
    np.testing.assert_array_equal(labels.person_id, truth.person_id)
    assert errors(truth, labels)["pa_mpjpe_m"] < 0.06
    assert np.median(np.linalg.norm(labels.keypoints_2d - truth.keypoints_2d, axis=-1)) < 3
    assert np.linalg.norm(labels.root_world, axis=1) == pytest.approx(np.linalg.norm(truth.root_world, axis=1), rel=0.2)


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("seed", range(20))
def test_any_observations_give_consistent_labels(body, seed):
    rng = np.random.default_rng(seed)
    layout, fps = rng.choice(["panorama", "street", "solo"]), rng.choice([2, 7, 30, 120])
    truth = scene_truth(layout, seed, frames=rng.choice([5, 12, 40]), fps=fps, seed=seed)
    seen, survey, shot = observe(truth, noise_px=rng.choice([0, 3, 30]))
    seen.keypoints[rng.random((len(seen), 25)) < rng.choice([0, 0.5, 0.8]), 2] = 0
    seen.keypoints[rng.random(len(seen)) < rng.choice([0, 0.6, 1])] = np.nan
    collapsed = rng.random(len(seen)) < rng.choice([0, 0.3])
    seen.keypoints[collapsed] = seen.keypoints[collapsed, :1]
    seen.score[rng.random(len(seen)) < rng.choice([0, 0.4])] = 0
    seen = seen.rows(seen.frame <= rng.integers(1, 60, 5)[seen.track])
    labels = labelled(seen, survey, shot, Hints(), body, "blazepose")
    assert len(set(zip(labels.frame, labels.person_id, strict=True))) == len(labels)
    assert np.isfinite(labels.box_xyxy).all() and np.isfinite(labels.joints_world[labels.accepted]).all()
    assert ((labels.rejection == "") == labels.accepted).all() and (labels.quality[labels.accepted] >= 0.5).all()
    assert ((labels.quality >= 0) & (labels.quality <= 1)).all()


def test_a_track_that_is_fitted_in_windows_is_as_one_fitted_whole(body):
    seen, survey, shot = observe(scene_truth("solo", frames=240, fps=15))
    whole = labelled(seen, survey, shot, Hints(fov_deg=60), body, "vitpose")
    windowed = labelled(seen, survey, shot, Hints(fov_deg=60), body, "vitpose", FitSettings(window_frames=80))
    apart_m = np.linalg.norm(windowed.joints_world - whole.joints_world, axis=-1)
    steps_m = np.linalg.norm(np.diff(windowed.root_world - whole.root_world, axis=0), axis=-1)
    assert len(whole) > 160 and np.nanmean(apart_m) < 0.01 and np.nanmax(steps_m) < 0.003
