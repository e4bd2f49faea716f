import json
import shutil
import sys
import time
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from helpers import command, contents, dynacam, eventually
from scipy.spatial.transform import Rotation
from scoring import scored, steady

from dynacam.benchmark.methods import catalog, glamr, running, t3dp, t3dp_network
from dynacam.benchmark.methods.glamr_networks import local_joints
from dynacam.benchmark.methods.interface import Method, Task
from dynacam.benchmark.methods.outside import Declaration
from dynacam.benchmark.methods.predict import predict_dataset, predict_video
from dynacam.benchmark.methods.settings import Settings
from dynacam.pipeline import Labels, open_dataset
from dynacam.pipeline.dataset.folder import DatasetFolder
from dynacam.pipeline.dataset.index import write_index
from dynacam.pipeline.dataset.records import Record, Row, write_record
from dynacam.pipeline.errors import InputError
from dynacam.pipeline.geometry import rotations
from dynacam.pipeline.labelling.steadying import resampled
from dynacam.pipeline.motion import procedural
from dynacam.pipeline.reprojection import with_skeletons
from dynacam.pipeline.settings.manifest import read_yaml
from dynacam.pipeline.video.decode import Video, decode


def followed(act, body):
    """Someone who goes sideways past a camera that keeps pace, and what that camera sees of them."""
    motion = act(body, np.arange(90) / 30, np.random.default_rng(3)).turned(np.diag([-1.0, -1, 1]))
    motion = motion.turned(rotations.exp(np.array([0, np.pi / 2, 0])))
    frame, seen_at = np.arange(90), np.array([0, 0.5, 5.0])
    truth = Labels(
        motion.time_s, frame, 0 * frame, root_world=motion.root_m, pose=motion.pose, betas=np.zeros((90, 10))
    )
    seen = truth.with_arrays(root_world=seen_at + motion.root_m * [0, 1, 0] - motion.root_m[0] * [0, 1, 0])
    seen = seen.with_arrays(T_camera_world=np.tile(np.eye(4), (90, 1, 1)), quality=np.ones(90))
    return truth, with_skeletons(seen, body)


def test_glamr_recovers_a_walker_and_leaves_a_glider_standing(body):
    shares = []
    for act in (procedural.walk, procedural.glide):
        truth, seen = followed(act, body)
        shares.append(scored(truth, glamr.reconstruct(seen))["traj_m"] / scored(truth, seen)["traj_m"])
    assert shares[0] < 0.4 and shares[1] > 0.8


def test_glamrs_infiller_beats_a_straight_line(body):
    time, off = np.arange(50), np.zeros(2)
    seen = (time < 15) | (time > 30)
    for seed in range(8):
        pose = procedural.walk(body, time / 15, np.random.default_rng(seed)).pose[:, 1:]
        straight = resampled(pose[seen], time[seen], time)
        filled = glamr.infilled(straight, seen)
        assert np.array_equal(filled[seen], straight[seen])
        off += [np.abs(local_joints(guess) - local_joints(pose)).mean() for guess in (filled, straight)]
    assert off[0] < 0.9 * off[1]


@pytest.mark.parametrize("online", [False, True])
def test_t3dp_knows_people_again_after_a_cut(street, online):
    video, truth = street
    images, order = [frame.rgb for frame in decode(Video(video))], np.r_[28:36, 0:8]
    people = steady(truth).at_frames(order).with_arrays(time_s=np.arange(16) / 15)
    cues = t3dp_network.Cues.joined(
        [t3dp_network.cues_of(images[k], people.frames(t, t + 1)) for t, k in enumerate(order)]
    )
    embedding = t3dp.embed(cues, online)
    assert scored(people, people.with_arrays(person_id=t3dp.associate(embedding, people)))["id_switches"] == 0
    early = cues.rows(people.frame < 5)
    assert np.allclose(t3dp.embed(early, online), embedding[people.frame < 5], atol=1e-5) == online


def test_a_shared_stage_runs_once_and_is_charged_to_all():
    calls = []

    def inner(task):
        calls.append(task.loaded(lambda: time.sleep(0.01)))

    def outer(task):
        task.shared(inner)

    task = Task(Path(), None)
    first, second = (task.timed(lambda task: task.shared(outer))[1] for _ in range(2))
    assert len(calls) == 1 and len(first) == len(second) == 3
    assert (first[inner], first[outer]) == (second[inner], second[outer])


def spy(task):
    meta = {"K": None if task.K_first is None else task.K_first.tolist(), "truth": task.truth is not None}
    return Labels(task.time_s, np.zeros(0, int), np.zeros(0, int), meta=meta)


SPY = Method("spy", spy)


def no_one(task):
    return Labels(np.arange(36) / 15, np.zeros(0, int), np.zeros(0, int))


def test_a_package_adds_a_method_which_gets_only_what_is_allowed(synthetic, tmp_path, monkeypatch):
    (info := tmp_path / "spy-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: spy\nVersion: 1\n")
    (info / "entry_points.txt").write_text(f"[dynacam.methods]\nspy = {__name__}:SPY\n")
    monkeypatch.syspath_prepend(tmp_path)
    assert catalog.default_names()[-1] == "spy"
    clip = next(open_dataset(synthetic).clips())
    for intrinsics_given, expected in ((True, clip.labels.K[0].tolist()), (False, None)):
        predict_dataset(synthetic, "spy", out := tmp_path / str(intrinsics_given), Settings(intrinsics_given))
        meta = Labels.load(out / "clips" / clip.id / "labels.npz").meta
        assert (meta["K"], meta["truth"]) == (expected, False)
    assert json.loads((out / "predictions.json").read_text())["given"] == "the video alone"


def declared(folder, name, script, *words, **more):
    program = {"commands": [[sys.executable, "-c", script, *words]], "importer": "mot", **more}
    (folder / f"{name}.yaml").write_text(json.dumps({"name": name, "run": program}))
    return folder / f"{name}.yaml"


def test_a_time_out_ends_the_programs_children_and_keeps_its_log(synthetic, tmp_path):
    script = "import subprocess, time; print(subprocess.Popen(['sleep', '60']).pid, flush=True); time.sleep(60)"
    manifest = declared(tmp_path, "slow", script, time_limit_s=1.5)
    (reason,) = predict_dataset(synthetic, str(manifest), tmp_path / "out", Settings()).values()
    assert "ran past its time limit" in reason
    child = Path("/proc", (tmp_path / "out/logs/street-c000.log").read_text().split()[0], "stat")
    # A killed process ends only once it has a core.
    eventually(lambda: not child.exists() or child.read_text().split()[2] == "Z", seconds=5)


def test_bodies_and_odometry_from_two_programs_are_composed(synthetic, tmp_path):
    """Someone stands still while the camera turns and travels; the odometry's unit is a third of a metre."""
    time = np.arange(36)
    R, centre = rotations.from_angles(0.01 * time, 0), np.outer(time, [0.03, 0, 0])
    seen = np.column_stack([time, rotations.rotate(R, [0.5, 0, 5] - centre), np.tile([0, 0, 0, 1], (36, 1))])
    np.savetxt(tmp_path / "person_0.txt", seen)
    np.savetxt(tmp_path / "odometry.txt", np.column_stack([time, 3 * centre, Rotation.from_matrix(R.mT).as_quat()]))

    def copying(name):
        return {"commands": [["cp", str(tmp_path / name), "{out}"]], "importer": "dpvo", "stride": 1}

    (tmp_path / "m.yaml").write_text(
        json.dumps({"name": "m", "run": copying("person_0.txt"), "camera": copying("odometry.txt")})
    )
    assert predict_dataset(synthetic, str(tmp_path / "m.yaml"), tmp_path / "out", Settings()) == {"street-c000": ""}
    assert np.allclose(Labels.load(tmp_path / "out/clips/street-c000/labels.npz").root_world, [0.5, 0, 5])


@pytest.fixture
def two_splits(synthetic, tmp_path):
    """The synthetic dataset, with a copy of its test clip as the val clip `other`."""
    folder = DatasetFolder(shutil.copytree(synthetic, tmp_path / "data"))
    shutil.copytree(folder.root / "clips/street-c000", folder.root / "clips/other")
    write_record(folder, Record("other", "synthetic", [Row("other", "other", "val", "ok", "", "other", "rotating")]))
    write_index(folder, {})
    return folder.root


def files_in(folder):
    return {path.relative_to(folder).as_posix() for path in folder.glob("*/**/*.*")}


@pytest.mark.parametrize("start", ["predict --method camera-frame", "leaderboard --methods camera-frame"])
def test_a_run_leaves_no_result_of_another_split_and_keeps_the_users_files(two_splits, tmp_path, start, monkeypatch):
    monkeypatch.setattr(running, "method_named", lambda name: Method(name, no_one))
    name, *method = start.split()
    command(name, two_splits, "--out", tmp_path / "out", "--split", "val", *method)
    (out,) = (file.parent for file in tmp_path.rglob("predictions.json"))
    shutil.copytree(out / "clips/other", out / "clips/mine")
    for file in ("clips/other/overlay.mp4", "clips/other/notes.txt"):
        (out / file).touch()
    command(name, two_splits, "--out", tmp_path / "out", "--split", "test", *method)
    assert files_in(out) == {"clips/street-c000/labels.npz", "clips/mine/labels.npz", "clips/other/notes.txt"}

    shutil.copy(two_splits / "clips/other/labels.npz", out / "clips/other")
    before = contents(out)
    refused = command(name, two_splits, "--out", tmp_path / "out", "--split", "val", *method, status=2)
    assert "is not a result of camera-frame" in refused and contents(out) == before


def test_a_stopped_run_leaves_no_outdated_result_or_log(two_splits, tmp_path, monkeypatch):
    def predict(run, version, split=None):
        monkeypatch.setattr(running, "method_named", lambda name: Method(name, run, version=lambda settings: version))
        return predict_dataset(two_splits, "m", tmp_path / "out", Settings(), split)

    predict(no_one, 1)
    with pytest.raises(KeyboardInterrupt):
        predict(mock.Mock(side_effect=KeyboardInterrupt), 2)
    assert not files_in(tmp_path / "out")
    assert "ZeroDivisionError" in predict(lambda task: 1 / 0, 2, "val")["other"]
    predict(no_one, 2, "test")
    assert files_in(tmp_path / "out") == {"clips/street-c000/labels.npz"}


def test_videos_add_up_in_a_folder_but_versions_do_not_mix(two_splits, tmp_path, monkeypatch):
    def predict(clip, version):
        monkeypatch.setattr(running, "method_named", lambda name: Method(name, no_one, version=lambda _: version))
        predict_video(two_splits / "clips" / clip / "video.mp4", "m", tmp_path / "out", Settings(), overlay=False)
        return set(json.loads((tmp_path / "out/predictions.json").read_text())["seconds"])

    assert predict("other", 1) == predict("other", 2) == {"other"}
    assert predict("street-c000", 2) == {"other", "street-c000"}
    with pytest.raises(InputError, match="another version"):
        predict("other", 3)


def test_the_shipped_manifests_are_valid(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    for folder in ("DPVO", "GLAMR", "WHAM", "GVHMR", "tram"):
        (tmp_path / folder).mkdir()
    files = sorted((Path(__file__).parents[1] / "manifests" / "methods").glob("*.yaml"))
    assert [read_yaml(file, Declaration).name for file in files] == [f"{file.stem}-official" for file in files]
    assert len(files) == 8


def test_one_command_runs_and_ranks_every_method_and_resumes(synthetic, tmp_path):
    dataset = shutil.copytree(synthetic, tmp_path / "data")
    boxes = (
        "import sys, os; assert os.listdir(sys.argv[2]) == []; open(sys.argv[2] + '/a.txt', 'w').write('1,1,5,5,9,9')"
    )
    outsiders = (
        declared(tmp_path, "boxer", boxes, "{video}", "{out}"),
        declared(tmp_path, "broken", "raise SystemExit('no luck')"),
    )
    arguments = (
        "leaderboard",
        dataset,
        "--out",
        tmp_path / "board",
        "--models",
        "portable",
        "--methods",
        *catalog.default_names(),
        *outsiders,
    )
    done = dynacam(*arguments)
    assert done.returncode == 1 and done.stderr.count("failed on") == 1, done.stderr
    assert "no luck" in (tmp_path / "board/predictions/broken/logs/street-c000.log").read_text()

    (ranking,) = json.loads((tmp_path / "board/leaderboard.json").read_text())["rankings"]
    entries = {entry["method"]: entry for entry in ranking["entries"]}
    traj = {name: entry["scores"]["traj_m"] for name, entry in entries.items()}
    assert traj["dynacam"] == min(filter(None, traj.values())) < 0.3 * traj["still"]
    assert max(traj["bev-vo"], traj["glamr-reimpl"], traj["trace"], traj["true-camera"]) < 0.7 * traj["still"]
    assert traj["broken"] == pytest.approx(traj["still"]) and entries["broken"]["scores"]["capped_traj_m"] == 2
    assert all(entries[name]["scores"]["idf1"] > 0.7 for name in ("bytetrack", "t3dp-reimpl", "bev-bytetrack"))
    assert [entries[name]["rank"] for name in ("true-camera", "camera-frame", "bytetrack")] == [None] * 3
    assert entries["dynacam"]["frames_per_s"] < entries["bytetrack"]["frames_per_s"] and entries["trace"]["hardware"]

    results = {path: path.stat().st_mtime_ns for path in (tmp_path / "board").rglob("labels.npz")}
    assert dynacam(*arguments[:-1]).returncode == 0
    assert results == {path: path.stat().st_mtime_ns for path in results}
