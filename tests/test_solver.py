import json
import subprocess
import sys
from dataclasses import fields, replace

import numpy as np
import pytest
from helpers import observe, scene_truth
from scipy.linalg import block_diag

from dynacam.pipeline.cameras.shot_cameras import fixed_cameras
from dynacam.pipeline.fitting.jacobian import CODE, FRAME_UNKNOWNS, ROOT, TURN
from dynacam.pipeline.fitting.lift_people import lift_people
from dynacam.pipeline.fitting.settings import FitSettings
from dynacam.pipeline.fitting.solver import bodies, damping, feet, priors, smoothness
from dynacam.pipeline.fitting.solver.banded import NormalEquations
from dynacam.pipeline.fitting.solver.state import FLOOR, SHAPE, SHARED_UNKNOWNS, TILT, TRAVEL, initial_state
from dynacam.pipeline.fitting.solver.step import TERMS
from dynacam.pipeline.fitting.solver.term import DiagonalResiduals, Linearisation, SharedResiduals
from dynacam.pipeline.geometry import rotations
from dynacam.pipeline.settings.fields import Hints
from dynacam.pipeline.skeleton import LIMBS, among_points

SETTINGS, FRAMES = FitSettings(), 8
LIMB_POINTS, TURNED = among_points(LIMBS), rotations.exp(np.array([0.3, -1.0, 2.0]))
OF_FRAME = {"root": ROOT, "turn": TURN, "code": CODE}
SHARED = {"shape": SHAPE, "floor": FLOOR, "tilt": TILT, "travel": slice(TRAVEL, None)}

# The approximations that the terms' docstrings admit. Every other Jacobian must be exact at any state.
IGNORE_THE_TILT = {bodies.predicted_bones, priors.orientation_prior, priors.velocity_prior, smoothness.root_smoothness}
EXACT_AT = {
    bodies.given_limbs: lambda state: with_limbs(state, 2 * state.points[:, LIMB_POINTS] @ TURNED + 5),
    priors.orientation_prior: lambda state: replace(state, R_root=state.R_world_levelled @ state.lifted.R_view_root),
    smoothness.orientation_smoothness: lambda state: replace(state, R_root=state.R_root[[0] * FRAMES]),
}
DAMPING = {damping.frame_damping, damping.shared_damping}


def name(term):
    return term.__name__


def with_limbs(state, limbs):
    return replace(state, lifted=replace(state.lifted, given_limbs=limbs))


@pytest.fixture(scope="module")
def state(body):
    """A few unevenly timed frames of a walker, away from the optimum, with every term turned on."""
    seen, survey, shot = observe(scene_truth("solo", frames=30))
    people = lift_people(seen, fixed_cameras(survey, shot, Hints(fov_deg=60)), body, "vitpose", SETTINGS)
    track, rows = people.tracks[0], np.array([3, 4, 6, 7, 10, 11, 12, 15])
    evidence = replace(track.evidence.rows(rows), origin_m=np.outer(rows, [0.01, 0.002, 0.02]))
    start = initial_state(evidence, track.lifted.rows(rows), people.rig, people.calibration.up, SETTINGS)
    start = replace(with_limbs(start, start.points[:, LIMB_POINTS]), floor_m=-(start.points @ start.up).min())
    rng = np.random.default_rng(0)
    return start.moved(rng.normal(0, 0.02, (FRAMES, FRAME_UNKNOWNS)), rng.normal(0, 0.02, SHARED_UNKNOWNS))


def evaluated(term, state):
    return term(Linearisation.of(state, robust_scale=1.0), SETTINGS)


def linear_change(residuals, frame_step, shared_step):
    """The change of the error that the Jacobians predict."""
    count = len(residuals.error)
    if isinstance(residuals, SharedResiduals):
        return residuals.by_shared @ shared_step
    if isinstance(residuals, DiagonalResiduals):
        return sum(slope * frame_step[k : k + count, residuals.unknowns] for k, slope in enumerate(residuals.slopes))
    change = sum(np.matvec(J, frame_step[k : k + count, : J.shape[-1]]) for k, J in enumerate(residuals.by_frames))
    return change if residuals.by_shared is None else change + residuals.by_shared @ shared_step


def random_step(unknowns):
    rng, frame_step, shared_step = (
        np.random.default_rng(1),
        np.zeros((FRAMES, FRAME_UNKNOWNS)),
        np.zeros(SHARED_UNKNOWNS),
    )
    if unknowns in OF_FRAME:
        frame_step[:, OF_FRAME[unknowns]] = rng.normal(size=frame_step.shape)[:, OF_FRAME[unknowns]]
    else:
        shared_step[SHARED[unknowns]] = rng.normal(size=SHARED_UNKNOWNS)[SHARED[unknowns]]
    return frame_step, shared_step


@pytest.mark.parametrize("unknowns", [*OF_FRAME, *SHARED])
@pytest.mark.parametrize("term", [term for term in TERMS if term not in DAMPING], ids=name)
def test_each_jacobian_agrees_with_finite_differences(state, term, unknowns):
    state = EXACT_AT[term](state) if term in EXACT_AT else state
    frame_step, shared_step = random_step(unknowns)
    predicted = linear_change(evaluated(term, state), frame_step, shared_step)
    if unknowns == "tilt" and term in IGNORE_THE_TILT:
        assert not predicted.any()
        return
    h = 1e-5
    ahead, behind = (evaluated(term, state.moved(size * frame_step, size * shared_step)).error for size in (h, -h))
    measured = (ahead - behind) / (2 * h)
    # The keypoints' derivative by the code guards against a zero angle, which costs it a few digits.
    tolerance = 1e-4 if unknowns == "code" else 1e-6
    np.testing.assert_allclose(predicted, measured, rtol=0, atol=tolerance * np.abs(measured).max() + 1e-9)


@pytest.mark.parametrize("unknowns", [*OF_FRAME, *SHARED])
def test_the_damping_error_is_the_step_itself(state, unknowns):
    steps = random_step(unknowns)
    for term, step in zip((damping.frame_damping, damping.shared_damping), steps, strict=True):
        residuals = evaluated(term, state)
        np.testing.assert_array_equal(residuals.error + linear_change(residuals, *steps), step)


@pytest.mark.parametrize("term", TERMS, ids=name)
def test_each_term_enters_the_equations_with_its_weight(state, term):
    """The banded step must be that of a dense least-squares solver on the same weighted residuals."""
    parts = [evaluated(one, state) for one in (term, damping.frame_damping, damping.shared_damping)]
    system = NormalEquations(FRAMES, FRAME_UNKNOWNS, SHARED_UNKNOWNS)
    for residuals in parts:
        residuals.add_to(system)
    reduced = system.reduce()
    shared_step = np.linalg.solve(reduced.equations[:, :-1], reduced.equations[:, -1])

    def column(step):
        steps = step[:-SHARED_UNKNOWNS].reshape(FRAMES, -1), step[-SHARED_UNKNOWNS:]
        return np.concatenate([(r.weight * linear_change(r, *steps)).ravel() for r in parts])

    jacobian = np.column_stack([column(step) for step in np.eye(FRAMES * FRAME_UNKNOWNS + SHARED_UNKNOWNS)])
    expected = np.linalg.lstsq(jacobian, -np.concatenate([(r.weight * r.error).ravel() for r in parts]))[0]
    np.testing.assert_allclose(np.append(reduced.frame_steps(shared_step), shared_step), expected, atol=1e-6)


def test_the_drawn_errors_have_the_inverse_of_the_equations_as_their_covariance():
    rng, system = np.random.default_rng(0), NormalEquations(frames=4, size=3, shared=1)
    own, before, after = rng.normal(size=(4, 5, 3)), rng.normal(size=(3, 2, 3)), rng.normal(size=(3, 2, 3))
    system.add(np.zeros((4, 5)), None, own)
    system.add(np.zeros((3, 2)), None, before, after)
    steps = np.pad(block_diag(*before), ((0, 0), (0, 3))) + np.pad(block_diag(*after), ((0, 0), (3, 0)))
    dense = np.vstack([block_diag(*own), steps])
    expected = np.linalg.inv(dense.T @ dense)
    np.testing.assert_allclose(np.cov(system.draws(100_000, rng).reshape(12, -1)), expected, atol=0.02 * expected.max())


def test_the_ground_term_waits_for_a_floor(state):
    assert evaluated(feet.ground, replace(state, floor_m=None)) is None


def test_steady_motion_has_no_acceleration_at_uneven_frame_times(state):
    time_s = state.evidence.time_s
    steady = replace(
        state,
        root=np.outer(time_s, [1.0, 0.2, -0.5]),
        R_root=rotations.exp(np.outer(time_s, [0.3, 1.0, 0.1])),
        code=np.outer(time_s, state.code[0]),
    )
    for term in (smoothness.root_smoothness, smoothness.orientation_smoothness, smoothness.pose_smoothness):
        np.testing.assert_allclose(evaluated(term, steady).error, 0, atol=1e-9)


def test_the_settings_record_is_plain_json_with_every_field():
    record = FitSettings.for_moving_camera().record()
    assert json.loads(json.dumps(record)) == record != SETTINGS.record()
    assert list(record) == [field.name for field in fields(FitSettings)]


def test_the_settings_import_nothing_heavy():
    code = "import sys, dynacam.pipeline.fitting.settings; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
