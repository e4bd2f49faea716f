"""Write one file for each clip and person, with what the trainers of WHAM and GVHMR read."""

import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from dynacam.benchmark.exporters.item import Item, Options
from dynacam.benchmark.exporters.smpl_fields import ROUGH_TRANSL, ZERO_SHAPE, smpl_betas, smpl_transl
from dynacam.pipeline.certainty import certainty_arrays
from dynacam.pipeline.files import atomic
from dynacam.pipeline.geometry import rotations
from dynacam.pipeline.labels import Labels, groups
from dynacam.pipeline.reprojection import moved, moved_rows
from dynacam.pipeline.viz.upright import tracks_of

VIDEO = "video.mp4"
_NEEDED = "K", "T_camera_world", "pose", "betas", "root_world"
_AS_LABELLED = "box_xyxy", "keypoints_2d", "keypoints_observed"


def _angular_velocity_rad_s(labels: Labels) -> np.ndarray:
    """Give the camera's turn (T, 3) to the next frame, about its own axes. The last frame repeats the one before."""
    R = labels["T_camera_world"][:, :3, :3]
    turn = rotations.log(R[:-1] @ R[1:].mT) / np.diff(labels.time_s)[:, None]
    return np.vstack([turn, turn[-1:] if len(turn) else np.zeros(3)])


def _camera_arrays(labels: Labels) -> dict[str, np.ndarray]:
    """Give what there is of each frame."""
    known = {key: labels[key] for key in ("K", "T_camera_world", "source_frame") if getattr(labels, key) is not None}
    return known | {
        "frame": np.arange(len(labels.time_s)),
        "time_s": labels.time_s - labels.time_s[0],
        "angular_velocity_rad_s": _angular_velocity_rad_s(labels),
    }


def _body_arrays(person: Labels, betas: np.ndarray, smpl: Path | None) -> dict[str, np.ndarray]:
    """Give what there is of each row."""
    arrays = {key: person[key] for key in _AS_LABELLED if getattr(person, key) is not None}
    arrays |= certainty_arrays(person) | {"body_pose": person["pose"][:, 1:].reshape(len(person), -1)}
    arrays["valid"] = person.usable & np.isfinite(person["root_world"][:, 0])
    for frame, own in (("world", person), ("camera", moved_rows(person, person["T_camera_world"][person.frame]))):
        arrays[f"global_orient_{frame}"] = own["pose"][:, 0]
        arrays[f"transl_{frame}"] = smpl_transl(own, betas, smpl)
        arrays |= {} if own.joints_world is None else {f"joints_{frame}": own.joints_world}
    return arrays


def _on_frames(values: np.ndarray, index: np.ndarray) -> np.ndarray:
    """Spread rows over every frame up to the last of `index`. A frame without a row is NaN, or false."""
    is_flag = values.dtype == bool
    spread = np.full(
        (index.max() + 1, *values.shape[1:]), False if is_flag else np.nan, bool if is_flag else np.float32
    )
    spread[index] = values
    return spread


def write_tracks(items: Iterable[Item], out: Path, options: Options) -> Iterator[str]:
    """Write everyone who has an accepted body, from their first row to their last, beside the clip's video."""
    for item in items:
        if any(getattr(item.labels, key) is None for key in _NEEDED) or not tracks_of(item.labels):
            yield f"{item.id} is left out: it has no accepted bodies, or no pinhole cameras"
            continue
        labels = moved(item.labels, item.T_upright_world)
        camera, rows = _camera_arrays(labels), groups(labels.person_id)
        facts: dict[str, Any] = {
            "image_size": np.array(labels.size),
            "fps": 1 / labels.step_s,
            "gravity": np.array([0.0, -1, 0]),
            "T_upright_labels": item.T_upright_world,
            "video": VIDEO if item.video else "",
            "split": item.split,
            "cameras": labels.cameras_from,
        }
        if options.smpl is None:
            yield ROUGH_TRANSL
        for number, accepted in tracks_of(labels).items():
            if (shapes := smpl_betas(accepted, options.smpl)) is None:
                yield ZERO_SHAPE
            person, betas = labels.rows(rows[number]), np.zeros(10) if shapes is None else np.median(shapes, 0)
            first, last, body = person.frame.min(), person.frame.max(), _body_arrays(person, betas, options.smpl)
            arrays = {key: _on_frames(values, person.frame - first) for key, values in body.items()}
            arrays |= {key: values[first : last + 1] for key, values in camera.items()}
            gender = labels.meta.get("genders", {}).get(str(number), "neutral")
            with atomic(out / item.id / f"person_{number}.npz") as scratch:
                np.savez(scratch, allow_pickle=False, betas=betas, gender=gender, **facts | arrays)
        if item.video:
            with atomic(out / item.id / VIDEO) as scratch:
                shutil.copyfile(item.video, scratch)
