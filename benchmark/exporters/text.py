"""Write MOTChallenge and TUM text files."""

from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from dynacam.benchmark.exporters.item import Item, Options, write_frames
from dynacam.benchmark.points import boxes_of
from dynacam.pipeline.files import atomic
from dynacam.pipeline.geometry import boxes
from dynacam.pipeline.labels import Labels, groups
from dynacam.pipeline.mot import CORNER_SHIFT_PX

_PEDESTRIAN, _DISTRACTOR = 1, 8


def _save(path: Path, table: np.ndarray, pattern: str) -> None:
    with atomic(path) as scratch:
        np.savetxt(scratch, table, pattern)


def _mot(path: Path, labels: Labels, box: np.ndarray, is_truth: bool) -> None:
    """Write one MOT file. Identities count from 1, and a rejected true row is a distractor, which evaluators ignore."""
    identity = labels.person_id + 1
    identity = np.where(identity > 0, identity, identity.max(initial=0) + 1 - identity)
    table = np.column_stack([labels.frame + 1, identity, box[:, :2] + CORNER_SHIFT_PX, boxes.extent(box)])
    rest = [labels.usable, np.where(labels.usable, _PEDESTRIAN, _DISTRACTOR)] if is_truth else [np.ones(len(labels))]
    table = np.column_stack([table, *rest])[np.lexsort((identity, labels.frame))]
    ending = "%d,%d,1" if is_truth else "%d,-1,-1,-1"
    _save(path, table[np.isfinite(table).all(1)], "%d,%d,%.3f,%.3f,%.3f,%.3f," + ending)


def _frame_file(folder: Path, frame: int) -> Path:
    return folder / "img1" / f"{frame + 1:06d}.jpg"


def write_mot(items: Iterable[Item], out: Path, options: Options) -> Iterator[str]:
    """Write the truth as MOTChallenge sequences with their frames, or predictions as one file for each clip."""
    for item in items:
        labels, folder = item.labels, out / item.id
        if (box := boxes_of(labels)) is None:
            yield f"{item.id} has no boxes, and is left out"
            continue
        _mot(folder / "gt" / "gt.txt" if item.is_truth else out / f"{item.id}.txt", labels, box, item.is_truth)
        if not item.is_truth:
            continue
        write_frames(item.video, partial(_frame_file, folder))
        about = {
            "name": item.id,
            "imDir": "img1",
            "frameRate": round(1 / labels.step_s),
            "seqLength": len(labels.time_s),
        }
        if labels.image_size is not None:
            about |= {"imWidth": labels.size[0], "imHeight": labels.size[1]}
        lines = ["[Sequence]", *(f"{key}={value}" for key, value in about.items()), "imExt=.jpg\n"]
        (folder / "seqinfo.ini").write_text("\n".join(lines), encoding="utf-8")


def _tum(path: Path, time_s: np.ndarray, position: np.ndarray, turn: Rotation) -> None:
    _save(path, np.column_stack([time_s, position, turn.as_quat()]), "%.9f")


def write_tum(items: Iterable[Item], out: Path, options: Options) -> Iterator[str]:
    """Write the camera's and each person's trajectory.

    Times count from the clip's start. People have only their accepted rows.
    """
    for item in items:
        labels, time_s = item.labels, item.labels.time_s - item.labels.time_s[:1]
        if labels.T_camera_world is not None:
            known = np.isfinite(labels.T_camera_world).all((1, 2))
            T = np.linalg.inv(labels.T_camera_world[known])
            _tum(out / item.id / "camera.txt", time_s[known], T[:, :3, 3], Rotation.from_matrix(T[:, :3, :3]))
        if labels.meta.get("kind") == "translating":
            yield "a sliding window's camera stands still: its motion is in the intrinsics, which TUM does not hold"
        if labels.root_world is None:
            yield f"{item.id} has no paths of people"
            continue
        labels = labels.rows(labels.usable & np.isfinite(labels.root_world).all(1))
        for person, rows in groups(labels.person_id).items():
            own = labels.rows(rows[np.argsort(labels.frame[rows])])
            turn = Rotation.from_rotvec(np.zeros((len(own), 3)) if own.pose is None else np.nan_to_num(own.pose[:, 0]))
            _tum(out / item.id / f"person_{person}.txt", time_s[own.frame], own["root_world"], turn)
