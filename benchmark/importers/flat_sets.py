"""Read PoseTrack and PennAction, which have only 2D keypoints."""

from functools import partial
from pathlib import Path

import numpy as np

from dynacam.benchmark.importers import convert
from dynacam.benchmark.importers.convert import Options, Sequence, Sequences
from dynacam.pipeline.footage_files import frame_files
from dynacam.pipeline.foreign.fields import Fields
from dynacam.pipeline.geometry import boxes

_PARTS = "shoulder", "elbow", "wrist", "hip", "knee", "ankle"
_POSETRACK = ("nose", "", "", "", "", *(f"{side}_{part}" for part in _PARTS for side in ("left", "right")))
# The set calls the first of each pair left, meaning the picture's left for someone who faces the camera.
_PENN = ("", *(f"{side}_{part}" for part in _PARTS for side in ("right", "left")))


def _posetrack(file: Path) -> Sequence:
    data = Fields.of(file)
    images = sorted(data["images"], key=lambda image: image["file_name"].text())
    if not images:
        raise data["images"].problem("is empty")
    place = {int(image["id"].whole()): k for k, image in enumerate(images)}
    labelled = np.array([bool(image["is_labeled"].array()) if "is_labeled" in image else True for image in images])
    rows: list[tuple[int, int, np.ndarray, np.ndarray]] = []
    for entry in data["annotations"]:
        if (frame := place.get(int(entry["image_id"].whole()))) is None:
            raise entry["image_id"].problem("names no image")
        points = entry["keypoints"].array(17, 3)
        points = np.where(points[:, 2:] > 0, np.minimum(points, [np.inf, np.inf, 1]), np.nan)
        box = boxes.person_box(points[None, :, :2])[0]
        if "bbox" in entry and (given := entry["bbox"].array(4))[2:].all():
            box = np.r_[given[:2], given[:2] + given[2:]]
        rows.append((frame, int(entry["track_id"].whole()), box, points))
    for frame, image in enumerate(images):
        for k in image["ignore_regions_x"].names() if "ignore_regions_x" in image else ():
            region = image.with_own_sizes()
            corners = np.column_stack([region[f"ignore_regions_{axis}"][k].array("corners") for axis in "xy"])
            if len(corners):
                rows.append((frame, -1 - k, boxes.tight_box(corners[None])[0], np.full((17, 3), np.nan)))

    rows = [row for row in rows if np.isfinite(row[2]).all()]
    person, first = np.array([row[1] for row in rows], int), images[0]
    labels = convert.new_labels(
        len(images),
        np.array([row[0] for row in rows], int),
        person,
        image_size=np.array([first["width"].whole(), first["height"].whole()]) if "width" in first else None,
        labelled=labelled,
        box_xyxy=np.array([row[2] for row in rows]).reshape(-1, 4),
        keypoints_observed=convert.observed(np.array([row[3] for row in rows]).reshape(-1, 17, 3), _POSETRACK),
        accepted=person >= 0,
        rejection=np.where(person < 0, "ignore_region", ""),
    )
    names = [image["file_name"].text() for image in images]
    root = next((folder for folder in file.absolute().parents[:4] if (folder / names[0]).exists()), None)
    split = next((part for part in Path(names[0]).parts if part in ("train", "val", "test")), "train")
    return Sequence(labels, split, None if root is None else [root / name for name in names])


def posetrack(path: Path, options: Options) -> Sequences:
    """Yield a sequence for each PoseTrack JSON file. Each ignore polygon becomes a rejected row with its box."""
    for file in convert.files_like(path, "*.json"):
        yield file.stem, partial(_posetrack, file)


def _penn(file: Path) -> Sequence:
    data, folder = Fields.of(file), file.absolute().parent.parent / "frames" / file.stem
    points = np.stack([data[key].array("T", 13) for key in ("x", "y", "visibility")], -1)
    count, box = len(points), data["bbox"].array("boxes", 4)
    # A few of its files lack the last frame's box.
    box = np.concatenate([box[:count], boxes.person_box(points[len(box) :, :, :2])])
    labels = convert.new_labels(
        count,
        np.arange(count),
        np.zeros(count, int),
        image_size=data["dimensions"].whole(3)[[1, 0]] if "dimensions" in data else None,
        box_xyxy=box,
        keypoints_observed=convert.observed(points, _PENN, points[..., 2] > 0),
        meta={"partly_labelled": True},
    )
    split = "train" if data["train"].array() > 0 else "test"
    return Sequence(labels, split, frame_files(folder)[:count] if folder.is_dir() else None)


def pennaction(path: Path, options: Options) -> Sequences:
    """Yield a sequence for each PennAction label file."""
    for file in convert.files_like(path, "*.mat"):
        yield file.stem, partial(_penn, file)
