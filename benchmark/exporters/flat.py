"""Write COCO keypoints and CSV tables."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dynacam.benchmark.exporters.item import Item, Options, write_frames
from dynacam.benchmark.points import boxes_of
from dynacam.pipeline.certainty import certainty_arrays
from dynacam.pipeline.files import atomic, write_text
from dynacam.pipeline.geometry import boxes
from dynacam.pipeline.labels import Labels
from dynacam.pipeline.skeleton import BODY25, BONES, COCO17, SMPL_JOINTS, SOLES

_SHOULDERS_AND_HIPS = [[6, 7], [12, 13], [6, 12], [7, 13]]
_CATEGORY = {
    "id": 1,
    "name": "person",
    "supercategory": "person",
    "keypoints": [BODY25[k] for k in COCO17],
    "skeleton": [[COCO17.index(k) + 1 for k in bone] for bone in BONES if set(bone) <= set(COCO17)]
    + _SHOULDERS_AND_HIPS,
}
_BODY_SHARE_OF_BOX = 0.53
"""COCO's `area` is the mask's. Without a mask, its keypoint evaluator takes this share of the box."""


def _coco_points(labels: Labels) -> np.ndarray:
    """Return COCO keypoints (N, 17, 3).

    The visibility flag is 0 outside the picture, in a rejected row, or where a default rotation places the point. It is
    1 for a hidden person, and otherwise 2.
    """
    pixels = np.full((len(labels), 25, 2), np.nan) if labels.keypoints_observed is None else labels.keypoints_observed
    # COCO's origin is the corner of the first pixel.
    pixels = (pixels if labels.keypoints_2d is None else labels.keypoints_2d)[:, COCO17, :2].astype(float) + 0.5
    shown = ((pixels >= 0) & (pixels <= labels.size)).all(-1) & labels.usable[:, None]
    if labels.keypoints_2d is not None:
        shown &= ~labels.placed_by_default()[:, COCO17]
    flags = shown * (2 if labels.seen is None else 1 + labels.seen[:, None])
    return np.concatenate([np.where(shown[..., None], pixels.round(3), 0), flags[..., None]], -1)


def _image_name(clip: str, frame: int) -> str:
    return f"{clip}/{frame:06d}.jpg"


def write_coco(items: Iterable[Item], out: Path, options: Options) -> Iterator[str]:
    """Write frames, and one annotation file for each split. A rejected row is a crowd, which evaluators ignore."""
    files: dict[str, dict[str, list[Any]]] = defaultdict(
        lambda: {"images": [], "annotations": [], "categories": [_CATEGORY]}
    )
    for item in items:
        labels, box = item.labels, boxes_of(item.labels)
        if box is None or labels.image_size is None:
            yield f"{item.id} has no boxes or no picture size, and is left out"
            continue
        whole, points = files[options.into_split or item.split], _coco_points(labels)
        first, (width, height) = len(whole["images"]) + 1, labels.size
        for frame in range(len(labels.time_s)):
            image = {"id": first + frame, "file_name": _image_name(item.id, frame), "width": width, "height": height}
            whole["images"].append(image | {"vid_id": item.id, "frame_id": frame})
        for row in np.flatnonzero(np.isfinite(box).all(1)):
            whole["annotations"].append(
                {
                    "id": len(whole["annotations"]) + 1,
                    "image_id": first + int(labels.frame[row]),
                    "category_id": 1,
                    "track_id": int(labels.person_id[row]),
                    "bbox": np.r_[box[row, :2] + 0.5, boxes.extent(box[row])].astype(float).round(3).tolist(),
                    "area": round(_BODY_SHARE_OF_BOX * float(boxes.area(box[row])), 1),
                    "iscrowd": int(not labels.usable[row]),
                    "keypoints": [v for x, y, flag in points[row].tolist() for v in (x, y, int(flag))],
                    "num_keypoints": int((points[row, :, 2] > 0).sum()),
                }
            )
        write_frames(item.video, partial(lambda clip, frame: out / "images" / _image_name(clip, frame), item.id))
    for split, whole in files.items():
        write_text(out / "annotations" / f"person_keypoints_{split}.json", json.dumps({"info": {}, **whole}))


def _columns(names: Iterable[str], axes: Iterable[str], values: np.ndarray | None) -> dict[str, np.ndarray]:
    titles = [f"{name}_{axis}" for name in names for axis in axes]
    return {} if values is None else dict(zip(titles, values.reshape(len(values), len(titles)).T, strict=True))


def _certainty_columns(labels: Labels) -> dict[str, np.ndarray]:
    known = certainty_arrays(labels)
    mask, contact = known.pop("joint_estimated", None), known.pop("contact", None)
    columns = known | _columns((BODY25[k] for k in SOLES), ["contact"], contact)
    return columns | _columns(SMPL_JOINTS, ["estimated"], None if mask is None else mask.astype(int))


def _save(path: Path, columns: dict[str, np.ndarray]) -> None:
    with atomic(path) as scratch:
        pd.DataFrame(columns).to_csv(scratch, index=False, float_format="%.6f", lineterminator="\n")


def write_csv(items: Iterable[Item], out: Path, options: Options) -> Iterator[str]:
    """Write each clip's people and camera as tables, in the labels' own world.

    Every cell is a number, or empty where the value is unknown.
    """
    metres = "x_m", "y_m", "z_m"
    for item in items:
        labels, frames = item.labels, np.arange(len(item.labels.time_s))
        people = {"frame": labels.frame, "time_s": labels.time_s[labels.frame], "person_id": labels.person_id}
        people |= {"accepted": labels.usable.astype(int)} | _columns(["box"], ("x1", "y1", "x2", "y2"), labels.box_xyxy)
        people |= _columns(["root"], metres, labels.root_world) | _columns(SMPL_JOINTS, metres, labels.joints_world)
        people |= _columns(BODY25, ("u_px", "v_px"), labels.keypoints_2d) | _certainty_columns(labels)
        _save(out / item.id / "people.csv", people)
        lens = None if labels.K is None else labels.K[:, (0, 1, 0, 1), (0, 1, 2, 2)]
        pose = None if labels.T_camera_world is None else labels.T_camera_world[:, :3]
        cameras = _columns(("fx", "fy", "cx", "cy"), ["px"], lens) | _columns(
            (f"T_camera_world_{k}" for k in range(3)), "0123", pose
        )
        _save(out / item.id / "camera.csv", {"frame": frames, "time_s": labels.time_s} | cameras)
    yield from ()
