import json
import subprocess
import sys

import numpy as np
import pytest
from evo.core import metrics as evo_metrics
from evo.core.trajectory import PosePath3D
from helpers import dynacam
from scipy.spatial.transform import Rotation
from scoring import clip, joined, scored, steady, walkers

from dynacam.benchmark import metrics, tracking
from dynacam.benchmark.evaluate import evaluate
from dynacam.benchmark.methods.still import standing_still
from dynacam.benchmark.protocols.ours import CAP_M
from dynacam.pipeline import Labels
from dynacam.pipeline.geometry import rotations
from dynacam.pipeline.geometry.alignment import procrustes_error
from dynacam.pipeline.reprojection import moved, with_skeletons

CONTRACT = (
    "traj_m",
    "velocity_m_per_frame",
    "mpjpe_mm",
    "pa_mpjpe_mm",
    "mota",
    "idf1",
    "hota",
    "coverage",
    "id_switches",
)
RANK = "capped_traj_m"


@pytest.mark.parametrize("people", [1, 2, 3])
def test_procrustes_does_not_mistake_people_for_coordinates(people):
    rng = np.random.default_rng(people)
    truth, points = rng.normal(size=(2, people, 14, 3))
    expected = []
    for a, b in zip(points, truth, strict=True):
        a, b = a - a.mean(0), b - b.mean(0)
        turned = Rotation.align_vectors(b, a)[0].apply(a)
        expected.append(np.linalg.norm(turned * (turned * b).sum() / np.square(a).sum() - b, axis=1).mean())
    assert procrustes_error(points, truth) == pytest.approx(expected)
    copy = 2.5 * truth @ Rotation.random(people, rng).as_matrix() + 7
    assert procrustes_error(copy, truth).max() < 1e-9
    assert procrustes_error(copy * [-1, 1, 1], truth).min() > 0.3


def test_traj_and_velocity_fit_nothing():
    truth = walkers(speeds=(0.04,))
    scores = scored(truth, truth.with_arrays(root_world=truth.root_world * 1.5 + [9, 9, 9]))
    assert scores["traj_m"] == pytest.approx(0.02 * 49 / 2)
    assert (scores["velocity_m_per_frame"], scores["velocity_m_per_s"]) == pytest.approx((0.02, 0.5))
    assert scores["ate_m"] == pytest.approx(0, abs=1e-9)
    # The best anchor is the middle of a steady drift.
    assert scores[RANK] == pytest.approx(0.02 * 12.5, rel=0.01)


def test_each_file_is_scored_in_its_own_first_camera():
    truth = clip()
    elsewhere = moved(truth, rotations.rigid(rotations.exp(np.array([0.4, 2.0, -1.0])), [3, 4, 5]))
    scores = scored(truth, elsewhere)
    for name in ("traj_m", "ape", "mpjpe_mm", "pve_mm", "w_mpjpe_mm", "people_distance_m", "camera_rotation_deg"):
        assert scores[name] == pytest.approx(0, abs=2e-3), name
    assert scored(truth, elsewhere.with_arrays(T_camera_world=None))["traj_m"] > 0.2


def test_a_gap_holds_and_a_missed_person_stands_still():
    truth = walkers(frames=10, speeds=(0.1, 0.2))
    scores = scored(truth, truth.rows((truth.person_id == 0) & (truth.frame != 4) & (truth.frame != 5)))
    assert scores["traj_m"] == pytest.approx((0.1 + 0.2 + 0.2 * 45) / 20)
    assert (scores["coverage"], scores[RANK]) == pytest.approx((0.4, 0.6 * CAP_M))
    assert scored(truth, standing_still(truth))["traj_m"] == pytest.approx(0.3 * 45 / 20)


def test_still_and_straight_paths_are_well_defined():
    truth = walkers(speeds=(0.04, 0.0))
    truth = truth.with_arrays(pose=np.full((len(truth), 24, 3), 0.3))
    turned = moved(truth, rotations.rigid(rotations.exp(np.array([1.0, 0.5, 0.2]))))
    assert scored(truth, turned)["ape"] == pytest.approx(0, abs=1e-6)
    still = scored(truth, standing_still(truth))
    assert still["ate_m"] == pytest.approx(0.04 * np.arange(50).std() / 2)
    assert np.isfinite([still["ape"], still["rte_percent"]]).all()


@pytest.mark.parametrize("seed", range(20))
def test_withholding_cannot_lift_the_rank(seed):
    rng, truth = np.random.default_rng(seed), walkers(frames=60, speeds=(0.04, 0.02, 0))
    error = rng.normal(0, 0.1, truth.root_world.shape).cumsum(0) + rng.normal(0, 3, (len(truth), 1)) * (
        rng.random((len(truth), 1)) < 0.1
    )
    error[truth.frame == 0] += 5 * (seed % 2)
    predicted = truth.with_arrays(root_world=truth.root_world + error)
    whole, off = (
        scored(truth, predicted)[RANK],
        np.linalg.norm(error - error[truth.frame == 30][truth.person_id], axis=1),
    )
    for withheld in (
        off > np.median(off),
        truth.frame == 0,
        truth.frame < 20,
        truth.person_id == seed % 3,
        rng.random(len(truth)) < 0.2,
    ):
        assert scored(truth, predicted.rows(~withheld))[RANK] >= whole - 1e-12
        blanked = np.where(withheld[:, None], np.nan, predicted.root_world)
        assert scored(truth, predicted.with_arrays(root_world=blanked))[RANK] >= whole - 1e-12


def test_dropping_the_track_after_a_switch_gains_nothing():
    truth = walkers()
    switched = truth.with_arrays(person_id=np.where(truth.frame > 30, truth.person_id + 7, truth.person_id))
    assert scored(truth, switched)[RANK] == pytest.approx(scored(truth, truth.rows(truth.frame <= 30))[RANK])


@pytest.mark.parametrize("seed", range(10))
def test_guesses_cannot_lift_the_rank(seed):
    rng, truth = np.random.default_rng(seed), walkers()
    honest = truth.with_arrays(root_world=truth.root_world * rng.uniform(1.5, 4), box_xyxy=truth.box_xyxy + 2)
    # Further tracks on the same people, one of them with the very answer and better boxes.
    twins = [truth.with_arrays(person_id=truth.person_id + 10 * k, root_world=truth.root_world * k) for k in (1, 2)]
    assert scored(truth, joined(honest, *twins[: 1 + seed % 2]))[RANK] > scored(truth, honest)[RANK]
    # A carpet of boxes, in the hope of covering someone who was missed.
    half = honest.rows(honest.person_id == 0)
    carpet = [
        half.with_arrays(person_id=half.person_id + k, box_xyxy=half.box_xyxy + [x, 0, x, 0])
        for k, x in enumerate(range(100, 400, 25), 5)
    ]
    assert scored(truth, joined(half, *carpet))[RANK] > scored(truth, half)[RANK]


def test_matching_never_looks_at_3d():
    truth = walkers()
    exchanged = truth.with_arrays(root_world=np.roll(truth.root_world, 50, 0), person_id=5 - truth.person_id)
    scores = scored(truth, exchanged)
    assert (scores["traj_m"], scores["idf1"]) == pytest.approx((0.02 * 49 / 2, 1))


def test_an_unmatched_track_is_false_unless_it_lies_in_an_ignore_region():
    everyone = walkers()
    alone, rejected = everyone.rows(everyone.person_id == 0), everyone.with_arrays(accepted=everyone.person_id == 0)
    assert [scored(alone, everyone)[k] for k in ("false_tracks", "mota", RANK)] == [1, 0, CAP_M]
    assert [scored(rejected, everyone)[k] for k in ("false_tracks", "mota", RANK)] == [0, 1, 0]
    partly = alone.with_arrays(meta={"partly_labelled": True})
    assert [scored(partly, everyone)[k] for k in ("false_tracks", "mota", RANK)] == [0, 1, 0]


def test_distance_between_people_shows_separate_worlds():
    truth = walkers(speeds=(0.02, 0.02))
    scores = scored(truth, truth.with_arrays(root_world=truth.root_world * [1, 1, 0]))
    assert (scores["traj_m"], scores["people_distance_m"]) == pytest.approx((0, 3))


def test_ate_and_ape_equal_evo():
    rng, truth = np.random.default_rng(0), steady(clip())
    truth = truth.rows(truth.person_id == truth.person_id[0])
    predicted = truth.with_arrays(root_world=rng.normal(1.3 * truth.root_world, 0.05), pose=rng.normal(truth.pose, 0.1))
    reference, estimate = (
        PosePath3D(poses_se3=list(rotations.rigid(rotations.exp(p.pose[:, 0]), p.root_world)))
        for p in (truth, predicted)
    )
    estimate.align(reference, correct_scale=True)
    for name, relation in (("ate_m", "translation_part"), ("ape", "full_transformation")):
        oracle = evo_metrics.APE(evo_metrics.PoseRelation[relation])
        oracle.process_data((reference, estimate))
        assert scored(truth, predicted)[name] == pytest.approx(
            oracle.get_statistic(evo_metrics.StatisticsType.rmse), abs=1e-7
        )


def test_world_metrics_on_analytic_motions():
    rng, time = np.random.default_rng(0), np.arange(150)[:, None, None]
    truth = rng.normal(size=(24, 3)) + time * np.array([0.01, 0, 0])
    # Similar to the truth, but for a jump in the second chunk, which its first two frames do not show.
    first, whole = metrics.world_joint_errors(2 * (truth + (time >= 125) * [0, 0.1, 0]), truth)
    assert first == pytest.approx(0.1 * (time.ravel() >= 125), abs=1e-9)
    assert whole[:100].max() < 1e-9 < 0.04 < whole[100:].mean() < 0.051
    assert metrics.jitter(truth + (time / 30) ** 3 * [0, 5, 0], 30) == pytest.approx(3, rel=1e-6)
    assert metrics.root_translation_error(2 * truth[:, 0], truth[:, 0]).mean() == pytest.approx(0.375 / 1.49)


def test_pve_equals_the_distance_of_whole_meshes(body):
    rng, truth = np.random.default_rng(1), steady(clip())
    predicted = with_skeletons(truth.with_arrays(pose=rng.normal(truth.pose, 0.2), betas=rng.normal(truth.betas)), body)
    a, b = (body.vertices(p.pose, p.betas, 0 * p.root_world)[:, np.unique(body.faces)] for p in (truth, predicted))
    assert scored(truth, predicted)["pve_mm"] == pytest.approx(1000 * np.linalg.norm(a - b, axis=-1).mean(), rel=1e-5)


def test_other_bodies_are_scored_on_their_limbs(tmp_path):
    truth = clip()
    truth.save(tmp_path / "a.npz")
    truth.with_arrays(meta={"body_model": "smpl"}, joints_world=truth.joints_world + 1).save(tmp_path / "b.npz")
    result = evaluate(tmp_path / "a.npz", tmp_path / "b.npz")
    assert (result.stamps["joints"], result.scores["pve_mm"], result.scores["mpjpe_mm"]) == ("12 limb joints", None, 0)


def test_what_the_input_cannot_give_is_null():
    truth = walkers()
    flat = truth.with_arrays(root_world=None)
    assert scored(flat, truth)["traj_m"] is scored(truth, flat)["traj_m"] is None
    assert scored(truth, flat)["hota"] == 1
    roots = scored(truth, truth.with_arrays(box_xyxy=None))
    assert (roots["traj_m"], roots["mota"], roots["mpjpe_mm"]) == (0, None, None)


def test_motchallenge_equals_trackeval(data):
    for name, expected in json.loads((data / "tracking" / "expected.json").read_text()).items():
        scores = evaluate(data / "tracking" / name / "gt.txt", data / "tracking" / name / "tracker.txt").scores
        found = [scores[key] for key in ("mota", "idf1", "hota", "id_switches")]
        assert found == pytest.approx([expected[key] for key in ("MOTA", "IDF1", "HOTA", "IDSW")], abs=1e-9)


def test_lenient_rules_accept_any_overlap_and_skip_unlabelled_frames():
    predicted = walkers()
    truth = predicted.rows(predicted.frame < 25).with_arrays(box_xyxy=predicted.box_xyxy[predicted.frame < 25] + 30)
    assert scored(truth, predicted, "trace-mupots")["mota"] == 1
    assert scored(truth, predicted, "motchallenge")["mota"] == -2
    points = np.repeat(predicted.box_xyxy.reshape(-1, 2, 2), 22, 1)
    # Enlarged by 1.1 and 1.18, a box overlaps itself by 0.77: 15 of HOTA's 19 thresholds.
    assert scored(predicted, predicted.with_arrays(released_2d=points), "trace-mupots")["hota"] == pytest.approx(
        15 / 19
    )


def test_shot_cuts_count_only_people_on_both_sides():
    everyone = walkers(speeds=(0.02, 0.02, 0.02))
    truth = everyone.rows(np.isin(everyone.frame, [5, 15, 40]) & ((everyone.person_id < 2) | (everyone.frame < 25)))
    renamed = everyone.with_arrays(
        person_id=everyone.person_id
        + 9 * (everyone.frame >= 10 + 15 * (everyone.person_id == 0)) * (everyone.person_id != 1)
    )
    scores = scored(truth.with_arrays(meta={"cuts": [25]}), renamed, "shot-cuts")
    assert [scores[key] for key in ("id_switches", "idf1", "mota")] == [1, pytest.approx(5 / 6), None]


def test_workers_give_the_same_result(tmp_path):
    for k in range(16):
        walkers(10 + k).save(tmp_path / "truth" / f"{k}.npz")
        walkers(10 + k, (0.01 * k, 0.03)).save(tmp_path / "found" / f"{k}.npz")
    printed = json.loads(dynacam("eval", tmp_path / "truth", tmp_path / "found", "--json").stdout)
    assert printed == evaluate(tmp_path / "truth", tmp_path / "found").as_json()


def test_the_command_prints_one_object_and_loads_nothing_heavy(tmp_path):
    for folder, names in (("truth", "ab"), ("found", "a")):
        for name in names:
            clip().save(tmp_path / folder / name / "labels.npz")
    script = "import sys; from dynacam.cli.main import main; main(sys.argv[1:])\n"
    script += "assert not {'torch', 'prefect'} & set(sys.modules)"
    arguments = ["eval", tmp_path / "truth", tmp_path / "found", "--json"]
    whole = json.loads(
        subprocess.run([sys.executable, "-c", script, *arguments], capture_output=True, check=True).stdout
    )
    assert set(CONTRACT) <= set(whole)
    assert (whole["protocol"], whole["coverage"], whole[RANK]) == ("dynacam/1", 0.5, CAP_M / 2)
    assert whole["traj_m"] == pytest.approx(scored(clip(), standing_still(clip()))["traj_m"] / 2)

    (tmp_path / "twice.txt").write_text("1,1,5,5,9,9\n1,1,7,7,9,9\n")
    done = dynacam("eval", tmp_path / "twice.txt", tmp_path / "twice.txt", "--json")
    assert (done.returncode, done.stdout) == (2, "")
    assert "person 1 appears twice in frame 1" in done.stderr


@pytest.mark.parametrize("seed", range(10))
def test_clips_that_are_counted_together_count_as_they_do_alone(seed):
    rng = np.random.default_rng(seed)

    def side(frames):
        frame, person = np.nonzero(rng.random((frames, 3)) < 0.55)
        corner = rng.uniform(-6, 6, (len(frame), 2))
        return Labels(np.arange(frames), frame, person * 7, box_xyxy=np.hstack([corner, corner + 30]))

    clips = [(side(frames), side(frames)) for frames in rng.integers(1, 30, 6)]
    alone = tracking.pooled([tracking.TrackingCounts.of(*clip) for clip in clips])
    assert tracking.pooled(tracking.counted_together(clips)) == pytest.approx(alone) and alone["id_switches"] > 5
