"""Small videos and scenes with known answers."""

import io
import json
import os
import pickle
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from copy import deepcopy
from functools import cache, lru_cache
from pathlib import Path
from unittest import mock

import cv2
import numpy as np
import psutil
import pytest

from dynacam.cli.main import main
from dynacam.flows import update
from dynacam.pipeline import load_body
from dynacam.pipeline.building.job import WorkerContext, run_job
from dynacam.pipeline.cores import available_cores
from dynacam.pipeline.dataset.cache import Journal, read_timings
from dynacam.pipeline.dataset.folder import DatasetFolder
from dynacam.pipeline.dataset.index import write_index
from dynacam.pipeline.dataset.records import Record, Row, read_records, write_record
from dynacam.pipeline.files import sha256_of
from dynacam.pipeline.fitting.judge import judge
from dynacam.pipeline.fitting.lift_people import lift_people
from dynacam.pipeline.fitting.settings import FitSettings
from dynacam.pipeline.fitting.solve import solve
from dynacam.pipeline.geometry import rotations
from dynacam.pipeline.odometry.points import Sightings
from dynacam.pipeline.perception.appearance import PARTS
from dynacam.pipeline.perception.observations import Observations
from dynacam.pipeline.settings.fields import Manifest
from dynacam.pipeline.skeleton import COCO17
from dynacam.pipeline.synth.staging import Material, compose
from dynacam.pipeline.synth.textures import noise
from dynacam.pipeline.video.survey import Shot, Survey

BIN = Path(sys.executable).parent


def dynacam(*args, **env):
    return subprocess.run([BIN / "dynacam", *map(str, args)], env=os.environ | env, capture_output=True, text=True)


def texture(seed, size=(320, 240)):
    return _texture(seed, size).copy()


@lru_cache(maxsize=8)
def _texture(seed, size):
    rng = np.random.default_rng(seed)
    image = (
        np.stack([noise(max(size), rng, coarsest=3) for _ in range(3)], -1) * 30 + noise(max(size), rng)[..., None] * 30
    )
    return np.clip(image + 128, 0, 255).astype(np.uint8)[: size[1], : size[0]]


@contextmanager
def jobs_in_this_process():
    """Everything of a build but its workers and Prefect, which take seconds to start."""

    def run(jobs, *arguments, **options):
        for job in jobs:
            run_job(job, WorkerContext(available_cores()))

    with mock.patch("dynacam.flows.jobs.run_jobs", run):
        yield


def build_here(out, **manifest):
    """Gives each video's record."""
    with jobs_in_this_process():
        update.build(
            Manifest(**{"models": "portable", "clips": 2, "frames": 20} | manifest), out, say=lambda text: None
        )
    return {record.id: record for record in read_records(DatasetFolder(out))}


def command(*args, status=0):
    """Runs a command in this process, and gives all that it printed."""
    with jobs_in_this_process(), redirect_stdout(said := io.StringIO()), redirect_stderr(said):
        found = main(list(map(str, args)))
    assert found == status, said.getvalue()
    return said.getvalue()


def stages_run(out, video):
    return set(read_timings(DatasetFolder(out), video))


def add_clip(folder, clip, source, kind, move=None):
    """Enters a clip whose files a test has written itself."""
    write_record(folder, Record(source, "synthetic", [Row(source, source, "test", "ok", "", clip, kind, move)]))
    write_index(folder, {})


def shifted(image, dx, dy=0.0, zoom=1.0, size=(320, 240)):
    matrix = np.array([[zoom, 0, dx], [0, zoom, dy]]) + np.outer(
        np.array(size) / 2 - zoom * np.array(image.shape[1::-1]) / 2, [0, 0, 1]
    )
    return cv2.warpAffine(image, matrix, size, flags=cv2.INTER_CUBIC)


def scene_truth(layout, variant=0, frames=90, fps=30, seed=0):
    """Exact labels of a procedural scene, without rendering it."""
    return deepcopy(_scene_truth(layout, variant, frames, fps, seed))


@cache
def _scene_truth(layout, variant, frames, fps, seed):
    scene = compose(layout, variant, np.arange(frames) / fps, Material(), load_body(), np.random.default_rng(seed))
    return scene.truth(load_body(), np.ones((frames, len(scene.actors))))


def sightings(points, T_camera_world, camera):
    """Noisy, and with a tenth of the points adrift, as on people. One that comes back into view is a new point."""
    rng = np.random.default_rng(0)
    pixels = camera.project(rotations.transform(T_camera_world, points))
    pixels[:, ::10] += np.arange(len(pixels))[:, None, None] * [1.5, 0.3]
    inside = ((pixels > 0) & (pixels < camera.size)).all(-1)
    frame, point = np.nonzero(inside)
    visit = (np.diff(inside.astype(int), axis=0, prepend=0) > 0).cumsum(0)[inside]
    return Sightings(frame, point + len(points) * visit, rng.normal(pixels[inside], 0.2))


def observe(truth, noise_px=1.0, seed=0):
    """What a good pose model and tracker would report of these labels, with the shot that they belong to."""
    rng = np.random.default_rng(seed)
    truth = truth.rows(np.lexsort((truth.frame, truth.person_id)))
    pixels = truth.keypoints_2d + rng.normal(0, noise_px, truth.keypoints_2d.shape)
    colours = rng.uniform(60, 200, (truth.person_id.max() + 1, PARTS, 3))
    seen = Observations(
        frame=truth.frame,
        track=truth.person_id.copy(),
        box_xyxy=truth.box_xyxy.astype(float),
        score=np.ones(len(truth)),
        keypoints=np.concatenate([pixels, np.full((len(truth), 25, 1), 0.95)], -1),
        cue_m=np.full((len(truth), 25, 3), np.nan),
        appearance=colours[truth.person_id] + rng.normal(0, 2, (len(truth), PARTS, 3)),
    )
    frames = len(truth.time_s)
    shot = Shot(0, frames, None)
    return (
        seen,
        Survey(truth.camera.size, truth.K is None, "given", truth.time_s, np.tile(np.eye(3), (frames, 1, 1)), [shot]),
        shot,
    )


def fit(seen, cameras, hints, body, family="vitpose", settings=None, given=None):
    settings = settings or FitSettings()
    people = lift_people(seen, cameras, body, family, settings, given)
    return judge(people, solve(people, hints, body, settings), body, settings)


def given_keypoints(truth, path):
    """These people as COCO results, so that a build needs no model."""
    rows = []
    for frame, points, box in zip(truth.frame.tolist(), truth.keypoints_2d, truth.box_xyxy.tolist(), strict=True):
        keypoints = [value for x, y in points[COCO17].tolist() for value in (x, y, 0.9)]
        rows.append(
            {
                "image_id": frame,
                "keypoints": keypoints,
                "bbox": [*box[:2], box[2] - box[0], box[3] - box[1]],
                "score": 1.0,
            }
        )
    path.write_text(json.dumps(rows))


def eventually(find, seconds=180):
    for _ in range(20 * seconds):
        with suppress(OSError):
            if found := find():
                return found
        time.sleep(0.05)
    pytest.fail("timed out")


def dump(path, value):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(pickle.dumps(value, 2))
    return path


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def started(*args, **options):
    """The command, in a session of its own, by which everything that it starts can be found."""
    command = [BIN / "dynacam", *map(str, args)]
    pipes = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen(command, start_new_session=True, **pipes, **options)


def session_of(leader):
    found = []
    for process in psutil.process_iter():
        with suppress(OSError, psutil.Error):
            if os.getsid(process.pid) == leader.pid and process.status() != psutil.STATUS_ZOMBIE:
                found.append(process)
    return found


def contents(root):
    """A dataset's files with their hashes, but for the report, which holds times, and the paths to its footage."""
    files = (p for p in root.rglob("*") if p.is_file() and ".cache" not in p.parts)
    return {str(p.relative_to(root)): sha256_of(p) for p in files if p.name not in ("report.html", "footage.json")}


def finished(root):
    """When each result that the build has vouched for was written."""
    folder = DatasetFolder(root)
    notes = [record.outputs for record in read_records(folder)]
    notes += [Journal(folder, path.parent.name).read() for path in root.glob("sources/*/labels.npz")]
    files = [root / name for outputs in notes for name, output in outputs.items() if output.sha256]
    files += [path for path in root.glob(".cache/*/[!.]*.npz") if path.parent.name != "checkpoints"]
    return {path: path.stat().st_mtime_ns for path in files if path.exists()}
