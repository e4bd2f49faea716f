"""Import the trajectories of a camera and of people from TUM text."""

import re
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from dynacam.benchmark.importers import convert
from dynacam.benchmark.importers.convert import Options
from dynacam.pipeline.cameras.given import interpolated
from dynacam.pipeline.errors import InputError
from dynacam.pipeline.labels import Labels
from dynacam.pipeline.mot import MAX_FRAMES
from dynacam.pipeline.tum import poses_of, read_tum

PERSON = re.compile(r"person[-_]?(\d+)", re.IGNORECASE)


def tum(path: Path, options: Options, truth: Labels | None) -> Labels:
    """Read one clip from a file or a folder. `person_<id>` in a file's name makes it a person; any other is the camera.

    Times are seconds from the clip's start, or steps of `stride` frames. Without truth, each distinct time is a frame.
    """
    files = (
        [path] if path.is_file() else [p for p in convert.files_like(path, "*") if p.suffix.lower() in (".txt", ".tum")]
    )
    tables = {int(m[1]) if (m := PERSON.search(file.stem)) else None: read_tum(file) for file in files}
    if len(tables) < len(files):
        raise InputError(f"{path} holds two files for one camera or person")
    stamps = np.unique(np.concatenate([table[:, 0] for table in tables.values()]))
    time_s = clock = stamps - stamps[0] if truth is None else truth.time_s - truth.time_s[0]
    if options.stride is not None:
        if stamps[-1] * options.stride >= MAX_FRAMES:
            raise InputError(f"{path}: its first column does not count steps; import it as tum, without --stride")
        time_s = np.arange(int(stamps[-1] * options.stride) + 1) / 30 if truth is None else time_s
        clock = np.arange(len(time_s)) / options.stride
    elif truth is None or stamps[0] > clock[-1]:
        clock = clock + stamps[0]
    slack = np.diff(clock).max(initial=0) * (options.stride or 1) + 1e-6
    if stamps[-1] > clock[-1] + slack:
        raise InputError(f"{path} runs on past the clip's end; if its first column counts steps, give --stride")

    cameras, parts = None, []
    if (poses := tables.pop(None, None)) is not None:
        cameras = np.linalg.inv(interpolated(poses_of(poses), poses[:, 0], clock))
    for name, table in tables.items():
        frame, rows = np.unique(np.searchsorted((clock[1:] + clock[:-1]) / 2, table[:, 0]), return_index=True)
        parts.append((frame, np.full(len(rows), name), table[rows]))
    if not parts:
        return Labels(time_s, np.zeros(0, int), np.zeros(0, int), T_camera_world=cameras)
    frame, person, table = map(np.concatenate, zip(*parts, strict=True))
    pose = convert.full_pose(Rotation.from_quat(table[:, 4:]).as_rotvec(), None)
    return Labels(time_s, frame, person, T_camera_world=cameras, root_world=table[:, 1:4], pose=pose)


def dpvo(path: Path, options: Options, truth: Labels | None) -> Labels:
    """Read DPVO's camera trajectory, which by default has a row for every second frame."""
    return tum(path, Options(stride=options.stride or 2), truth)
