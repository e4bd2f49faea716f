"""Whatever stops a build, its rerun ends as an undisturbed one, keeps finished work and leaves no process behind."""

import http.server
import os
import resource
import shutil
import signal
import subprocess
import sys
import threading

import numpy as np
import pytest
from helpers import (
    build_here,
    command,
    contents,
    dynacam,
    eventually,
    finished,
    free_port,
    given_keypoints,
    session_of,
    started,
)

from dynacam.pipeline import checkpoint
from dynacam.pipeline.cores import available_cores
from dynacam.pipeline.dataset.folder import DatasetFolder
from dynacam.pipeline.dataset.video_files import VideoFiles, remove_video
from dynacam.pipeline.labelling.cache import StageCache
from dynacam.pipeline.labelling.models import Models
from dynacam.pipeline.labelling.shot import perceive
from dynacam.pipeline.perception import pose, watcher
from dynacam.pipeline.stage import StageRunner
from dynacam.pipeline.video.decode import Video
from dynacam.pipeline.video.footage import Footage, ShotFootage

KILLS = int(os.environ.get("DYNACAM_KILLS", 2))
STEPS = ("hashes", "survey", "detect", "track", "observe", "timings")


def two_workers(undisturbed, out, **options):
    return started(*undisturbed[0], "--out", out, "--workers", 2, **options)


def as_installed(*arguments):
    run = dynacam(*arguments)
    assert run.returncode == 0, run.stderr
    return run.stderr


def check_recovery(build, undisturbed, out, rerun=command):
    """The rerun is in this process by default, where the models are loaded already."""
    arguments, expected = undisturbed
    eventually(lambda: not session_of(build), seconds=10)
    done = finished(out)
    assert "Traceback" not in rerun(*arguments, "--out", out)
    assert contents(out) == contents(expected) and done.items() <= finished(out).items()
    assert not list(out.rglob(".partial-*")) and not (out / "set-aside").exists()


@pytest.mark.parametrize("number", range(KILLS))
def test_a_build_that_is_killed_at_any_moment(undisturbed, tmp_path, number):
    build = two_workers(undisturbed, tmp_path)
    # Moments are counted in the build's own steps, since its speed varies: each leaves a file in the cache.
    steps = [path for path in undisturbed[1].glob(".cache/*/*") if path.parent.name in STEPS]
    moment = int(0.9 * len(steps) * (number + np.random.default_rng(number).random()) / KILLS)
    eventually(lambda: sum(path.parent.name in STEPS for path in tmp_path.glob(".cache/*/[!.]*")) >= max(moment, 1))
    # By turns, the command alone, and all of its processes at once.
    (os.killpg if number % 2 else os.kill)(build.pid, signal.SIGKILL)
    assert build.wait() == -signal.SIGKILL and contents(tmp_path) != contents(undisturbed[1])
    check_recovery(build, undisturbed, tmp_path, as_installed if number % 2 else command)


def test_a_killed_worker_a_second_build_and_ctrl_c(undisturbed, tmp_path):
    # Under a shell's `&`, the command would inherit that Ctrl-C is ignored.
    build = two_workers(undisturbed, tmp_path, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
    eventually(lambda: list(tmp_path.glob(".cache/survey/[!.]*")))
    second = dynacam(*undisturbed[0], "--out", tmp_path)
    assert second.returncode == 2 and "another build is using" in second.stderr
    next(process for process in session_of(build) if "spawn_main" in " ".join(process.cmdline())).kill()
    eventually(lambda: list(tmp_path.glob("clips/*/labels.npz")))
    os.killpg(build.pid, signal.SIGINT)
    said = build.communicate(timeout=30)[1]
    assert build.returncode == 130 and "Traceback" not in said and "interrupted; finished work is kept" in said
    check_recovery(build, undisturbed, tmp_path)


def test_a_full_disk_ends_the_build_with_one_message(undisturbed, tmp_path):
    out = shutil.copytree(undisturbed[1], tmp_path / "out")
    shutil.rmtree(out / "clips")
    build = two_workers(undisturbed, out, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (20_000,) * 2))
    said = build.communicate(timeout=120)[1]
    assert build.returncode == 1 and said.startswith("dynacam: no space is left") and said.count("\n") == 1, said
    check_recovery(build, undisturbed, out)


def test_a_long_source_goes_on_where_it_stopped(street, portable, tmp_path, monkeypatch):
    shot, calls = ShotFootage.of_clip(Footage(Video(street[0]), "hash"), street[1].size, np.arange(10) / 15), []
    for module, name in ((watcher.TileWatcher, "_detect"), (pose, "look")):
        real = getattr(module, name)
        monkeypatch.setattr(module, name, lambda *a, real=real: calls.append(1) or real(*a))
    monkeypatch.setattr(checkpoint, "EVERY_S", 0)
    monkeypatch.setattr(checkpoint, "_MAX_SHARE", np.inf)

    models, threads = Models(*portable, {}), available_cores()
    whole, needed = perceive(shot, models, StageRunner(threads)), len(calls)
    for stop in ("detect", "observe"):

        def progress(stage, done, total, stop=stop):
            if (stage, done) == (stop, 6):
                raise KeyboardInterrupt

        with pytest.raises(KeyboardInterrupt):
            perceive(shot, models, StageCache(tmp_path, threads, progress))
    for _ in ("resumed", "from the cache"):
        np.testing.assert_equal(vars(perceive(shot, models, StageCache(tmp_path, threads))), vars(whole))
    assert len(whole) >= 20 and len(calls) == 2 * needed


def test_files_that_a_build_did_not_make_are_never_lost(street, tmp_path, monkeypatch):
    given_keypoints(street[1], tmp_path / "points.json")
    out, sources = tmp_path / "out", [{"path": street[0], "keypoints": tmp_path / "points.json", "size": [64, 36]}]
    build_here(out, sources=sources, clips=2)
    (out / "clips/street-c002").mkdir()
    mine = {"street-c000/labels.npz": "edited", "street-c001/video.mp4": "replaced", "street-c002/video.mp4": "new"}
    for name, text in mine.items():
        (out / "clips" / name).write_text(text)

    # A build that dies has made files which no record names.
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(VideoFiles, "commit", lambda *arguments: 1 / 0)
        build_here(out, sources=sources, clips=4)
    build_here(out, sources=sources, clips=1)
    assert [path.name for path in (out / "clips").iterdir()] == ["street-c000"]
    (out / "clips/street-c000/video.mp4").write_text("pruned")
    remove_video(DatasetFolder(out), "street")
    shutil.rmtree(out / ".cache")
    assert {path.read_text() for path in out.glob("set-aside/**/*.*")} == {*mine.values(), "pruned"}


def _python(code, **env):
    return subprocess.run([sys.executable, "-c", code], env=os.environ | env, capture_output=True, text=True)


def test_a_cut_download_is_never_taken_for_the_file(tmp_path):
    weights, state = np.random.default_rng(0).bytes(300_000), {"cut": True}

    class Hub(http.server.BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.send_response(403 if "refused" in self.path else 200)
            for name, value in {"Content-Length": len(weights), "ETag": '"abc"', "X-Repo-Commit": "a" * 40}.items():
                self.send_header(name, str(value))
            self.end_headers()

        def do_GET(self):
            if state["cut"] is None:
                return self.send_error(400)
            self.do_HEAD()
            self.wfile.write(weights[:1000] if state["cut"] else weights)
            state["cut"] = None if state["cut"] else False

        def log_message(self, *arguments):
            pass

    def fetched(repo):
        code = f"from dynacam.pipeline.models.downloads import from_hub; print(from_hub('a/{repo}', 'w.bin'))"
        url = f"http://127.0.0.1:{hub.server_port}"
        return _python(code, HF_ENDPOINT=url, HF_HUB_CACHE=str(tmp_path / "hub"), DYNACAM_CACHE=str(tmp_path))

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Hub) as hub:
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        assert "InputError: a/model could not be downloaded" in fetched("model").stderr
        state["cut"] = False
        path = fetched("model").stdout.strip()
        assert (tmp_path / path).read_bytes() == weights and "HubRefusal" in fetched("refused").stderr
        hub.shutdown()
    # With the hub gone, what it gave and what it refused both stand.
    assert fetched("model").stdout.strip() == path and "HubRefusal" in fetched("refused").stderr


def test_with_its_models_cached_a_build_needs_no_network(undisturbed, tmp_path):
    nowhere = f"http://127.0.0.1:{free_port()}"
    video = undisturbed[0][1] / "part 0.mp4"
    env = os.environ | dict.fromkeys(("HF_ENDPOINT", "PIP_INDEX_URL", "http_proxy", "https_proxy"), nowhere)
    build = started("build", video, *undisturbed[0][2:], "--out", tmp_path, env=env | {"no_proxy": "", "NO_PROXY": ""})
    assert build.communicate()[1] == "[1/1] part 0\n" and build.returncode == 0
    name = "sources/part 0/labels.npz"
    assert contents(tmp_path)[name] == contents(undisturbed[1])[name]
