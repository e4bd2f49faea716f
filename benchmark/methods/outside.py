"""Run someone else's program as a method, in its own environment, as a manifest declares."""

import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
import uuid
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import IO, Annotated, Self

import numpy as np
from pydantic import Field, field_validator, model_validator

from dynacam.benchmark.bodies import Bodies
from dynacam.benchmark.exporters.item import write_frames
from dynacam.benchmark.importers import convert
from dynacam.benchmark.importers.predictions import READERS, read_prediction
from dynacam.benchmark.inputs import case_of
from dynacam.benchmark.methods.interface import Method, Task
from dynacam.pipeline.errors import InputError
from dynacam.pipeline.files import content_key
from dynacam.pipeline.labels import Labels
from dynacam.pipeline.odometry.scale import scale_by_least_motion, under_cameras
from dynacam.pipeline.settings.fields import ExistingPath, Strict
from dynacam.pipeline.settings.manifest import read_yaml

_PLACEHOLDER = re.compile(r"\{(video|frames|calibration|out|name|subjects)\}")
_MANY_SUBJECTS = 8


class Program(Strict):
    """This says how to run an outside program, and how to import its results."""

    commands: Annotated[list[Annotated[list[str], Field(min_length=1)]], Field(min_length=1)]
    """Each command is a program with its arguments. No shell reads them."""
    importer: str
    results: str = "{out}"
    folder: ExistingPath | None = None
    stride: Annotated[int, Field(ge=1)] | None = None
    time_limit_s: Annotated[float, Field(gt=0)] = 1800.0

    @field_validator("importer")
    @classmethod
    def _known(cls, name: str) -> str:
        if name not in READERS:
            raise ValueError(f"expected one of {', '.join(READERS)}")
        return name


class Declaration(Strict):
    """This is the schema of an outside method's manifest."""

    name: str
    run: Program
    camera: Program | None = None
    """This is odometry at any scale. It carries the bodies that `run` gives in each frame's camera into the world."""

    @model_validator(mode="after")
    def _cameras_only(self) -> Self:
        if self.camera is not None and self.camera.importer not in ("dpvo", "tum"):
            raise ValueError("the camera's importer must be dpvo or tum")
        return self


def _execute(command: list[str], folder: Path, limit_s: float, log: IO[bytes]) -> None:
    """Run one command within a time limit, and end its child processes afterwards."""
    try:
        process = subprocess.Popen(
            command, cwd=folder, stdin=subprocess.DEVNULL, stdout=log, stderr=subprocess.STDOUT, start_new_session=True
        )
    except OSError as error:
        raise InputError(f"{command[0]} cannot be started: {error.strerror}") from error
    # A worker is ended by SIGTERM, which would otherwise skip the clean-up below.
    on_main = threading.current_thread() is threading.main_thread()
    usual = signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number)) if on_main else None
    try:
        if status := process.wait(limit_s):
            raise InputError(f"{command[0]} ended with status {status}")
    except subprocess.TimeoutExpired as error:
        raise InputError(f"{command[0]} ran past its time limit") from error
    finally:
        # Its own children go too.
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
        if on_main:
            signal.signal(signal.SIGTERM, usual)


def _output(program: Program, task: Task) -> Labels:
    """Run a program on one clip, and import its result.

    The program sees a copy of the video under a fresh name, away from its labels and from any cache of its own.
    """
    with tempfile.TemporaryDirectory(prefix="dynacam-") as name:
        scratch, clip = Path(name), f"clip{uuid.uuid4().hex[:12]}"
        subjects = task.settings.subjects or _MANY_SUBJECTS if task.boxes_first is None else len(task.boxes_first)
        paths = {"video": f"{clip}{task.video.suffix}", "frames": clip, "calibration": "calibration.txt", "out": "out"}
        values = {key: str(scratch / path) for key, path in paths.items()} | {"name": clip, "subjects": str(subjects)}
        used = {key for command in program.commands for word in command for key in _PLACEHOLDER.findall(word)}
        if "video" in used:
            shutil.copyfile(task.video, values["video"])
        if "frames" in used:
            task.loaded(partial(write_frames, task.video, lambda k: scratch / clip / f"{k:06d}.jpg"))
        np.savetxt(values["calibration"], task.camera.K[None, (0, 1, 0, 1), (0, 1, 2, 2)], "%.4f")
        (scratch / "out").mkdir()

        filled, folder = partial(_PLACEHOLDER.sub, lambda found: values[found[1]]), program.folder or scratch
        log_file, deadline = task.log or scratch / "log", time.monotonic() + program.time_limit_s
        log_file.parent.mkdir(exist_ok=True)
        with log_file.open("ab") as log:
            for command in program.commands:
                _execute([filled(word) for word in command], folder, deadline - time.monotonic(), log)
        results = folder / filled(program.results)
        found = READERS[program.importer].find(results) if results.exists() else {}
        if len(found) != 1:
            raise InputError(f"it left {len(found)} results for the {program.importer} importer in {program.results}")
        frames = Labels(task.time_s, np.zeros(0, int), np.zeros(0, int), image_size=np.array(task.size))
        options = convert.Options(Bodies(task.settings.smpl), stride=program.stride)
        return case_of(
            program.importer, frames, read_prediction(program.importer, found.popitem()[1], options, frames)
        ).predicted


def _run(declared: Declaration, task: Task) -> Labels:
    people = _output(declared.run, task)
    if declared.camera is None:
        return people
    T = _output(declared.camera, task)["T_camera_world"]
    T = T @ np.linalg.inv(T[0])
    T[:, :3, 3] *= scale_by_least_motion(T, people)
    return under_cameras(people, T)


def method_of(manifest: Path) -> Method:
    """Read a manifest as a method. Any change to its settings makes the method run again."""
    declared = read_yaml(manifest, Declaration)
    key, note = content_key(declared.model_dump(mode="json")), "an outside program, timed with its start-up"
    return Method(declared.name, partial(_run, declared), note, version=lambda settings: key)
