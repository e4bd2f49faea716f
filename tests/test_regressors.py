"""The keypoint regressors: their training data, their training, and how a track is fed to them."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import observe, scene_truth

from dynacam.pipeline.fitting import prediction
from dynacam.pipeline.fitting.bones import BONES
from dynacam.pipeline.fitting.evidence import gather
from dynacam.pipeline.fitting.pose_space import load_pose_space
from dynacam.pipeline.fitting.regressors.performances import FPS, Captures
from dynacam.pipeline.fitting.regressors.samples import sample
from dynacam.pipeline.fitting.regressors.train import RECIPES, train
from dynacam.pipeline.geometry import rotations
from dynacam.pipeline.motion import procedural
from dynacam.pipeline.motion.bvh import read_bvh
from dynacam.pipeline.motion.library import motion_files
from dynacam.pipeline.skeleton import ANKLES, HIPS, KNEES, NECK, POINTS, among_points


@pytest.fixture(scope="module")
def captures(body):
    time_s, rng = np.arange(4 * FPS) / FPS, np.random.default_rng(0)
    return Captures([act(body, time_s, rng) for act in (procedural.walk, procedural.jump, procedural.stand)], body)


def test_bones_say_all_of_a_pose_but_its_place():
    assert np.linalg.matrix_rank(BONES) == len(POINTS) - 1 and not BONES.sum(1).any()


def test_a_samples_keypoints_are_those_of_its_truth(captures):
    torch.manual_seed(0)
    batch = sample(captures, count=200, frames=12)
    seen = (batch.seen.confidence > 0).all(-1) & batch.seen.exists
    observed, true = (p[seen] - p[seen].mean(1, keepdim=True) for p in (batch.seen.xy, batch.points[..., :2]))
    assert torch.cosine_similarity(observed.flatten(1), true.flatten(1)).median() > 0.99
    assert 0.015 < batch.keypoint_error_m[seen].norm(dim=-1).median() < 0.04
    assert batch.up[..., 1].median() < -0.9
    assert batch.points[..., among_points(HIPS), :].mean(-2).abs().max() < 0.001


@pytest.mark.parametrize("name", RECIPES)
def test_a_few_steps_of_training_halve_the_error_of_the_keypoints(captures, name):
    torch.manual_seed(0)
    recipe = replace(RECIPES[name], sequences=32, frames=min(RECIPES[name].frames, 4))
    network, held_out = recipe.network(), sample(captures, 128, recipe.frames)
    before = recipe.losses(network, held_out, captures.rig)["points"].item()
    train(network, recipe, captures, np.linspace(0.02, 1, 16, endpoint=False))
    assert recipe.losses(network, held_out, captures.rig)["points"].item() < before / 2


@pytest.mark.parametrize("fps", [10, 60])
def test_a_long_track_is_read_in_pieces_as_it_would_be_whole(monkeypatch, fps):
    truth = scene_truth("solo", frames=6 * fps + 1, fps=fps)
    evidence = gather(observe(truth)[0], truth.time_s, truth.camera, truth.T_camera_world[:, :3, :3])
    whole = prediction.predict(evidence, load_pose_space(), lens_known=True)
    monkeypatch.setattr(prediction, "_BATCH_ROWS", fps)
    np.testing.assert_allclose(prediction.predict(evidence, load_pose_space(), True).points, whole.points, atol=1e-4)
    true = truth.keypoints_world[:, POINTS] - truth.root_world[:, None]
    assert np.linalg.norm(whole.points - true @ evidence.R_view_world.mT, axis=-1).mean() < 0.08


def test_cmus_walkers_straighten_their_knees_and_stand_upright(body, data):
    """Gait studies find 0° to 10° of knee bend at heel strike, about 60° in swing, and a trunk within 5° of upright."""
    least, most, lean = [], [], []
    for path in [path for path in motion_files(data / "cmu") if path.name.startswith(("07_", "08_", "35_0"))][:12]:
        motion = read_bvh(path, body)
        points = motion.keypoints(body)
        thigh, shin = points[:, KNEES] - points[:, HIPS], points[:, ANKLES] - points[:, KNEES]
        bend_deg = np.degrees(np.arccos(np.vecdot(rotations.unit(thigh), rotations.unit(shin)).clip(-1, 1)))
        least.append(np.percentile(bend_deg, 10))
        most.append(bend_deg.max())
        ahead = rotations.unit(motion.root_m[-1] - motion.root_m[0])
        lean.append(np.degrees(np.arcsin(rotations.unit(points[:, NECK] - motion.root_m) @ ahead)).mean())
    assert len(least) >= 3 and np.median(least) < 10 and 50 < np.median(most) < 80 and abs(np.median(lean)) < 5
