"""Another program's bodies as an observer of the fit."""

import numpy as np
import pytest
from helpers import fit, observe, scene_truth
from scipy.spatial.transform import Rotation

from dynacam.benchmark.label_error import Comparison
from dynacam.benchmark.real_truth import lens_of
from dynacam.pipeline.cameras.shot_cameras import fixed_cameras
from dynacam.pipeline.perception.given_bodies import GivenBodies


@pytest.fixture(scope="module")
def truth():
    return scene_truth("street", 2, frames=45)


def in_worlds_of_their_own(truth, boxes):
    """The true bodies, each turned, moved and scaled at random, under other identities."""
    rng = np.random.default_rng(0)
    moved = 1.2 * truth.keypoints_world @ Rotation.random(len(truth), rng=rng).as_matrix() + rng.normal(
        size=(len(truth), 1, 3)
    )
    return GivenBodies(truth.frame, 9 - truth.person_id, moved, truth.box_xyxy * (1 if boxes else np.nan))


def pose_errors_m(body, truth, given):
    seen, survey, shot = observe(truth, noise_px=3)
    labels = fit(seen, fixed_cameras(survey, shot, lens_of(truth)), lens_of(truth), body, given=given)
    comparison = Comparison(truth, labels)
    people = (comparison.with_body & (truth.person_id == person) for person in np.unique(truth.person_id))
    return np.array([comparison.errors(rows).means()["pa_mpjpe_m"] for rows in people])


@pytest.fixture(scope="module")
def unaided_m(body, truth):
    return pose_errors_m(body, truth, None)


@pytest.mark.parametrize("boxes", [True, False])
def test_true_bodies_in_any_world_reach_their_own_people(body, truth, unaided_m, boxes):
    assert (pose_errors_m(body, truth, in_worlds_of_their_own(truth, boxes)) < 0.7 * unaided_m).all()


def test_one_persons_bodies_change_no_one_else(body, truth, unaided_m):
    aided_m = pose_errors_m(body, truth, in_worlds_of_their_own(truth.rows(truth.person_id == 1), boxes=False))
    assert aided_m[1] < 0.7 * unaided_m[1]
    np.testing.assert_allclose(np.delete(aided_m, 1), np.delete(unaided_m, 1), atol=0.001)


def test_nonsense_and_empty_files_do_no_harm(body, truth, unaided_m):
    given = in_worlds_of_their_own(truth, boxes=True)
    given.keypoints_m[:] = np.random.default_rng(1).normal(size=given.keypoints_m.shape)
    for useless in (given, given.rows(np.zeros(0, int))):
        np.testing.assert_array_equal(pose_errors_m(body, truth, useless), unaided_m)
