"""The installed command, run as users run it."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import urllib.request
from importlib.metadata import version
from pathlib import Path

import cv2
import numpy as np
import pytest
from helpers import BIN, build_here, command, contents, dynacam, eventually, free_port, shifted, stages_run, texture

from dynacam.benchmark.label_error import Comparison
from dynacam.cli.main import main
from dynacam.pipeline import Labels, open_dataset
from dynacam.pipeline.geometry.cameras import fov_from_focal
from dynacam.pipeline.models.downloads import cache_dir
from dynacam.pipeline.settings.manifest import read_manifest
from dynacam.pipeline.skeleton import COCO17
from dynacam.pipeline.synth.awkward import write_video
from dynacam.pipeline.video.decode import Video, decode

OPTIONS = ["--models", "portable", "--clips", "2", "--frames", "20"]
CONTRACT = {
    "time_s": (20,), "source_frame": (20,), "K": (20, 3, 3), "image_size": (2,), "T_camera_world": (20, 4, 4),
    "frame": (), "person_id": (), "box_xyxy": (4,), "root_world": (3,), "joints_world": (24, 3),
    "keypoints_world": (25, 3), "keypoints_2d": (25, 2), "keypoints_observed": (25, 3), "pose": (24, 3),
    "betas": (10,), "in_view": (), "seen": (), "accepted": (),
}  # fmt: skip


def stamps(out):
    return {p: p.stat().st_mtime_ns for p in out.rglob("*") if p.is_file() and ".cache" not in p.parts}


@pytest.fixture(scope="module")
def built(street, tmp_path_factory):
    footage, out = tmp_path_factory.mktemp("in"), tmp_path_factory.mktemp("out")
    shutil.copy(street[0], footage)
    (footage / "broken.mp4").write_bytes(street[0].read_bytes()[:5000])
    write_video(footage / "[empty].mp4", [texture(1)] * 8)
    write_video(footage / "panning.mp4", [shifted(texture(3, (800, 600)), 3 * k) for k in range(12)])
    return footage, out, dynacam("build", footage, "--out", out, *OPTIONS)


@pytest.fixture
def copy(built, tmp_path):
    return Path(shutil.copytree(built[1], tmp_path / "copy"))


def test_bad_sources_fail_alone_and_quietly(built):
    _, out, run = built
    assert run.returncode == 1 and "Traceback" not in run.stderr and len(run.stderr.splitlines()) == 7
    assert run.stdout.startswith("Models: detector detr-resnet-50, pose blazepose-full")
    index = open_dataset(out).index.set_index("source")
    assert index.loc["street", "status"].tolist() == ["ok", "ok"] and index.loc["street", "split"].nunique() == 1
    assert index.loc["broken", "status"] == "failed" and "cannot be decoded" in index.loc["broken", "reason"]
    assert index.loc["[empty]", "reason"].startswith("no people were found")
    assert index.loc["panning", "reason"].startswith("no people were found")
    assert sorted(p.name for p in (out / "sources").iterdir()) == ["street"]


def test_the_files_follow_the_contract(built):
    footage, out, _ = built
    description = json.loads((out / "dataset.json").read_text())
    assert description["format_version"] == 1 and description["settings"]["frames"] == 20
    assert len(description["models"]["detector"]["sha256"]) == 64 and str(footage) not in json.dumps(description)
    with np.load(out / "clips" / "street-c000" / "labels.npz", allow_pickle=False) as file:
        rows = len(file["frame"])
        for key, shape in CONTRACT.items():
            assert file[key].shape == (shape if key in list(CONTRACT)[:5] else (rows, *shape)), key
        meta = json.loads(str(file["meta"]))
    assert {"format_version", "source_id", "body_model", "ground", "focal_from", "scale_from"} <= set(meta)


def test_the_labels_are_near_the_truth_and_sit_on_the_clips_pixels(built, street):
    dataset = open_dataset(built[1])
    source, originals = dataset.source("street"), [frame.rgb for frame in decode(Video(street[0]))]
    comparison = Comparison(street[1], source)
    errors = comparison.errors(comparison.accepted).means()
    assert comparison.accepted.mean() > 0.6 and errors["path_m"] < 0.15 and errors["pa_mpjpe_m"] < 0.07
    for clip in dataset.clips():
        assert len(clip) == len(list(clip)) == 20
        for image, labels in clip:
            to_clip = labels.K[0] @ labels.T_camera_world[0, :3, :3] @ np.linalg.inv(source.K[0])
            expected = cv2.warpPerspective(originals[labels.source_frame[0]], to_clip, image.shape[1::-1])
            assert np.abs(image.astype(int) - expected).mean() < 4


def test_a_rerun_touches_nothing_and_imports_nothing_heavy(built, copy):
    before = stamps(copy)
    arguments = ["build", str(built[0] / "street.mp4"), "--out", str(copy), *OPTIONS[2:]]
    assert main([*arguments]) == 0
    assert {p for p, t in stamps(copy).items() if before[p] != t} <= set(copy.glob("*.*"))
    before = stamps(copy)
    heavy = "{'prefect', 'torch', 'numpy'} & set(sys.modules)"
    script = f"import sys; from dynacam.cli.main import main; main({arguments}); print({heavy})"
    output = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert "nothing to do" in output and output.endswith("set()\n")
    assert stamps(copy) == before


def test_only_what_changed_is_redone(built, copy):
    video, clips = built[0] / "street.mp4", copy / "clips"
    before, first = stamps(copy), (clips / "street-c000" / "video.mp4").read_bytes()
    build_here(copy, sources=[video], clips=3)
    assert stages_run(copy, "street") == {"paths", "render", "clip labels"}
    assert {p.parent.name for p, t in stamps(copy).items() if before.get(p) != t} == {"street-c002", "records", "copy"}

    (clips / "street-c000" / "video.mp4").write_bytes(b"damaged")
    (clips / "street-c002" / "notes.txt").write_text("mine")
    build_here(copy, sources=[video], clips=1)
    assert (clips / "street-c000" / "video.mp4").read_bytes() == first
    assert sorted(p.name for p in clips.rglob("*.*")) == ["labels.npz", "notes.txt", "video.mp4"]

    labelling = {"survey", "detect", "track", "observe", "fit"}
    build_here(copy, sources=[video], seed=5)
    assert not labelling & stages_run(copy, "street") and (clips / "street-c000" / "video.mp4").read_bytes() != first
    build_here(copy, sources=[{"path": video, "fov_deg": 50}])
    assert labelling & stages_run(copy, "street") == {"fit"}
    assert fov_from_focal(Labels.load(copy / "sources/street/labels.npz").K[0, 0, 0], 1280) == pytest.approx(50)


def test_the_papers_recipe_labels_the_same_clips_anew(built, copy):
    build_here(copy, sources=[built[0] / "street.mp4"], clips=1, recipe="paper", fitter="prohmr")
    ours, theirs = (Labels.load(root / "clips/street-c000/labels.npz") for root in (built[1], copy))
    assert theirs.meta["labels_from"] == "paper (prohmr)" and set(theirs.person_id) & set(ours.person_id)
    np.testing.assert_array_equal(theirs.K, ours.K)
    comparison = Comparison(ours, theirs)
    assert comparison.accepted.sum() > 15 and 0 < comparison.errors(comparison.accepted).means()["path_m"] < 0.5


def test_keypoints_from_elsewhere_and_designed_paths(street, tmp_path):
    video, truth = street
    people = [
        {"image_id": int(k), "keypoints": np.column_stack([points[COCO17], np.full(17, 2)]).ravel().tolist()}
        for k, points in zip(truth.frame, truth.keypoints_2d, strict=True)
    ]
    (tmp_path / "pose.json").write_text(json.dumps(people))
    keys = [{"time_s": t, "yaw_deg": 8 * t, "fov_deg": 25} for t in (0, 1)]
    source = {"path": video, "keypoints": tmp_path / "pose.json", "paths": [{"keyframes": keys}], "size": [320, 180]}
    (row,) = build_here(tmp_path / "out", sources=[source])["street"].rows
    assert (row.clip, row.kind, row.move, row.frames) == ("street-d000", "rotating", "designed", 16)
    comparison = Comparison(truth, Labels.load(tmp_path / "out/sources/street/labels.npz"))
    assert comparison.accepted.mean() > 0.7 and comparison.errors(comparison.accepted).means()["pa_mpjpe_m"] < 0.04


def test_synthetic_shots_are_a_dataset_and_can_be_built_as_footage(tmp_path):
    run = dynacam(
        "synth",
        "--out",
        tmp_path / "truth",
        "--scenes",
        1,
        "--travelling",
        1,
        "--cuts",
        1,
        "--frames",
        10,
        "--fps",
        10,
        "--clips",
        1,
    )
    assert run.returncode == 0, run.stderr
    truth = open_dataset(tmp_path / "truth")
    assert truth.index["clip"].tolist() == ["panorama-000-s0-c000", "panorama-000-s1-c000", "travelling-000-c000"]
    assert truth.index["kind"].tolist() == ["rotating", "rotating", "travelling"]
    assert all(len(list(clip.frames())) == 10 and clip.labels.meta["labels_from"] == "exact" for clip in truth.clips())

    before = contents(truth.root)
    refused = command("build", truth.root / "videos/manifest.yaml", "--out", truth.root, status=2)
    assert "choose another --out" in refused and contents(truth.root) == before

    sources = read_manifest(tmp_path / "truth/videos/manifest.yaml").sources
    rows = build_here(tmp_path / "built", sources=sources, clips=1)["panorama-000"].rows
    assert [row.source for row in rows] == ["panorama-000-s0", "panorama-000-s1"] and rows[0].split == rows[1].split
    for row in rows:
        exact, found = truth.source(row.source), Labels.load(tmp_path / "built/sources" / row.source / "labels.npz")
        np.testing.assert_array_equal(found.source_frame, exact.source_frame)
        assert found.K is None
        crosser = exact.rows(exact.person_id == 0)
        assert np.ptp(crosser.keypoints_2d[:, 8, 0]) > 2500
        if row is rows[1]:
            assert not crosser.seen.all(), "the second shot's crossing is behind a pillar"
            continue
        nearest = np.linalg.norm(crosser.root_world[:, None] - found.root_world, axis=-1) + 99 * (
            crosser.frame[:, None] != found.frame
        )
        assert np.nanmin(nearest, 1).max() < 0.8 and len(set(found.person_id[np.nanargmin(nearest, 1)])) == 1


@pytest.mark.skipif(not Path("/proc").exists(), reason="finds the worker through /proc")
def test_a_dead_worker_is_retried_and_the_flow_shows_on_the_users_server(built, copy, tmp_path):
    port = free_port()
    api = f"http://127.0.0.1:{port}/api"
    env = os.environ | {
        "PREFECT_HOME": str(tmp_path / "prefect"),
        "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
        "DO_NOT_TRACK": "1",
        "PREFECT_API_BLOCKS_REGISTER_ON_START": "false",
    }
    # The first build has made an empty database, which saves this server its migrations.
    (tmp_path / "prefect").mkdir()
    shutil.copy(cache_dir() / "prefect" / f"empty-{version('prefect')}.db", tmp_path / "prefect" / "prefect.db")
    serve = [BIN / "prefect", "server", "start", "--host", "127.0.0.1", "--port", str(port), "--no-ui"]
    server = subprocess.Popen(
        serve, env=env, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, start_new_session=True
    )

    def runs(kind):
        request = urllib.request.Request(f"{api}/{kind}/filter", b"{}", {"Content-Type": "application/json"})
        return [
            (run["name"], run["run_count"])
            for run in json.load(urllib.request.urlopen(request))
            if run["state_type"] == "COMPLETED"
        ]

    try:
        eventually(lambda: urllib.request.urlopen(f"{api}/health"))
        arguments = ["build", built[0] / "street.mp4", "--out", copy, *OPTIONS, "--seed", "1"]
        build = subprocess.Popen(
            [BIN / "dynacam", *arguments], env=env | {"PREFECT_API_URL": api}, stderr=subprocess.PIPE, text=True
        )

        def worker():
            children = Path(f"/proc/{build.pid}/task/{build.pid}/children").read_text().split()
            return [pid for pid in children if b"spawn_main" in Path(f"/proc/{pid}/cmdline").read_bytes()]

        os.kill(int(eventually(worker)[0]), signal.SIGKILL)
        assert build.communicate(timeout=200)[1] == "[1/1] street\n" and build.returncode == 0
        assert eventually(lambda: runs("task_runs")) == [("street", 2)] and len(runs("flow_runs")) == 1
    finally:
        os.killpg(server.pid, signal.SIGKILL)
        server.wait()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("build gone.mp4 --out out", "gone.mp4 does not exist"),
        ("build a.mp4 --out out --fov 400", "--fov: .*170"),
        ("build a.mp4 --out out --clips -1", "--clips: "),
        ("build a.mp4 m.yaml --out out", "one manifest"),
        ("build m.yaml --out out", "m.yaml, line 1: sauces: .*did you mean sources"),
        ("build a.mp4 --out mine", "did not make"),
        ("build a.mp4 --out a.mp4", "is a file"),
        (
            "build a.mp4 --out out --smpl m.yaml",
            "m.yaml cannot be read: it is not a whole NumPy, PyTorch or pickle file",
        ),
        ("build mine --out out", "holds no videos"),
        ("synth --out out --motions mine", "holds no BVH"),
        ("demo --out mine", "already holds something else"),
    ],
)
def test_bad_usage_gets_one_line_and_status_2(tmp_path, monkeypatch, capsys, arguments, message):
    monkeypatch.chdir(tmp_path)
    Path("a.mp4").touch()
    Path("m.yaml").write_text("sauces: [a.mp4]\n")
    Path("mine/clips").mkdir(parents=True)
    assert main(arguments.split()) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert re.search(message, line)
    assert [p.name for p in Path("mine").rglob("*")] == ["clips"]
