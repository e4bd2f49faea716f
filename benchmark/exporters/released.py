"""Write the layout of the released DynaCam dataset.

Its world is each clip's first camera, and `world_trans` is the midpoint of the hips.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from dynacam.benchmark.exporters.item import Item, Options, write_frames
from dynacam.benchmark.exporters.smpl_fields import ZERO_SHAPE, smpl_betas
from dynacam.benchmark.importers.convert import in_first_camera
from dynacam.benchmark.importers.released import ABSENT, KINDS
from dynacam.benchmark.points import cameras_of, in_camera, released_points
from dynacam.benchmark.protocols.release import people_in_order
from dynacam.pipeline.certainty import certainty_arrays
from dynacam.pipeline.files import atomic
from dynacam.pipeline.geometry import rotations
from dynacam.pipeline.geometry.alignment import similarity
from dynacam.pipeline.labels import Labels
from dynacam.pipeline.skeleton import BODY25, TRACE44

_NEEDED = "K", "T_camera_world", "root_world", "pose", "image_size"
_LEAST_SPREAD_M2 = 1e-10
"""Below this a path is a point or a line, which the released evaluator cannot align."""


def _dense(labels: Labels, rotating: bool) -> np.ndarray | None:
    """Choose the rows (P, T) to export, or return None if no one's path can be evaluated.

    The format has no mask for rows, so it gets the first usable person's frames, and the people who are in all of them.
    """
    people = people_in_order(labels)

    def can_lead(rows: np.ndarray) -> bool:
        path = labels["root_world"][rows]
        return len(rows) > 2 and (not rotating or similarity(path, path).singular_values[1] > _LEAST_SPREAD_M2)

    if (first := next(filter(can_lead, people), None)) is None:
        return None
    others = (rows[np.isin(labels.frame[rows], labels.frame[first])] for rows in people if rows is not first)
    return np.array([first, *(rows for rows in others if len(rows) == len(first))][: len(first)])


def _with_confidence(pixels: np.ndarray, labels: Labels, names: tuple[str, ...] = BODY25) -> np.ndarray:
    """Add a confidence to each row's named points. It is 0 for an unknown one, and for one that a default places."""
    known = np.isfinite(pixels).all(-1, keepdims=True)
    confidence = known & ~labels.placed_by_default(names)[..., None]
    return np.concatenate([np.where(known, pixels, ABSENT), confidence], -1).astype(np.float32)


def _entry(labels: Labels, rows: np.ndarray, betas: np.ndarray, rotating: bool) -> dict[str, Any]:
    """Build one sequence's annotations from the chosen rows (P, T)."""
    frames, pose = labels.frame[rows[0]], labels["pose"][rows].astype(float)
    T, root, orientation = labels["T_camera_world"][frames], labels["root_world"][rows], pose[:, :, 0].copy()
    pose[:, :, 0] = rotations.log(T[:, :3, :3] @ rotations.exp(orientation))
    flat = labels["keypoints_observed"][..., :2] if labels.keypoints_2d is None else labels.keypoints_2d
    points = np.full((len(labels), 25, 3), np.nan) if labels.keypoints_world is None else labels.keypoints_world
    points = np.where(labels.placed_by_default()[..., None], np.nan, points)
    body25 = _with_confidence(flat, labels)
    entry = {
        "frame_ids": frames,
        "person_id": labels.person_id[rows[:, 0]],
        "poses": pose.astype(np.float32),
        "betas": betas[rows].astype(np.float32),
        "world_grots": orientation,
        "world_trans": root,
        "kp2ds": (body25 if rotating else _with_confidence(released_points(labels), labels, TRACE44))[rows],
        "kp3ds": np.nan_to_num(in_camera(labels, points)[rows], nan=ABSENT).astype(np.float32),
        "camera_intrinsics": labels["K"][frames],
        "camera_extrinsics": T[:, :3],
        **{key: values[rows] for key, values in certainty_arrays(labels).items()},
    }
    if rotating:
        return entry | {"camera_extrinsics_aligned": T, "world_grots_aligned": orientation, "world_trans_aligned": root}
    # The pictures are the windows, and the intrinsics are theirs, so cropping again changes nothing.
    whole = np.tile([[0, 0], labels.size], (len(frames), 1, 1))
    return entry | {"seq_bboxes": whole, "kp2ds_crop": body25[rows]}


def _save(path: Path, **entries: Any) -> None:
    with atomic(path) as scratch:
        np.savez(scratch, **entries)


def _as_trace(predicted: Labels, leader: int) -> dict[str, np.ndarray]:
    """Arrange a prediction in TRACE's output layout.

    The evaluator takes the first row in each frame of a rotating clip, so the row of the person `leader` goes first.
    """
    predicted = predicted.rows(np.isfinite(predicted["root_world"]).all(1))
    predicted = in_first_camera(predicted.with_arrays(T_camera_world=cameras_of(predicted)))
    predicted = predicted.rows(np.argsort(predicted.person_id != leader, kind="stable"))
    return {
        "reorganize_idx": predicted.frame,
        "track_ids": predicted.person_id,
        "pj2d_org": np.nan_to_num(released_points(predicted), nan=ABSENT),
        "world_trans": predicted["root_world"],
        "world_global_rots": predicted["pose"][:, 0].astype(float),
    }


def write(items: Iterable[Item], out: Path, options: Options) -> Iterator[str]:
    """Write frames, the annotation files of all six splits, and any predictions."""
    splits: dict[str, dict[str, Any]] = defaultdict(dict)
    for item in items:
        if lacking := [key for key in _NEEDED if getattr(item.labels, key) is None]:
            yield f"{item.id} has no {lacking[0]}, and is left out"
            continue
        labels, rotating = in_first_camera(item.labels), item.labels.meta.get("kind") == "rotating"
        if (rows := _dense(labels, rotating)) is None:
            yield f"{item.id} has no path that the released evaluator can align, and is left out"
            continue
        if rows.size < labels.usable.sum():
            yield "the format has no mask, so it holds only people who are accepted in all of their subject's frames"
        if (betas := smpl_betas(labels, options.smpl)) is None:
            betas = np.zeros((len(labels), 10))
            yield ZERO_SHAPE
        prefix = "panorama" if rotating else "translation"
        split = f"{prefix}_{options.into_split or item.split}"
        splits[split][item.id] = _entry(labels, rows, betas, rotating)
        write_frames(item.video, partial(_frame_file, out / "video_frames" / split / item.id, rotating))
        if item.predicted is not None:
            file = out / "predictions" / "TRACE" / f"TRACE_{KINDS[prefix]}" / f"{item.id}.npz"
            _save(file, outputs=_as_trace(item.predicted, labels.person_id[rows[0, 0]]))
    for split in (f"{prefix}_{part}" for prefix in KINDS for part in ("train", "val", "test")):
        entries = splits[split]
        extras = {
            "sequence_dict": {name: entry["frame_ids"].tolist() for name, entry in entries.items()},
            "ID_num": sum(len(entry["person_id"]) for entry in entries.values()),
        }
        _save(out / "annotations" / f"{split}.npz", annots=entries | extras)


def _frame_file(folder: Path, rotating: bool, frame: int) -> Path:
    return folder / f"{frame:06d}.{'jpg' if rotating else 'png'}"
