"""Read detections and keypoints that other tools made: MOT text, and COCO or MMPose JSON."""

import json
import re
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from natsort import natsorted

from dynacam.pipeline.arrays import check_size
from dynacam.pipeline.errors import InputError
from dynacam.pipeline.geometry import boxes
from dynacam.pipeline.geometry.cameras import Size
from dynacam.pipeline.labels import groups
from dynacam.pipeline.mot import read_mot
from dynacam.pipeline.perception.appearance import describe
from dynacam.pipeline.perception.crops import Look
from dynacam.pipeline.perception.detect import Detections
from dynacam.pipeline.skeleton import COCO17, FEET

# BODY-25 indices of a file's leading points, by how many it has: COCO, BODY-25, Halpe and COCO-WholeBody.
_LAYOUTS = {
    17: COCO17,
    25: list(range(25)),
    26: [*COCO17, -1, 1, 8, 19, 22, 20, 23, 21, 24],
    23: COCO17 + FEET,
    133: COCO17 + FEET,
}
_KEYPOINT_BOX_MARGIN = 0.08
"""A box made from keypoints is padded by this share of its longer side."""
_MAX_SHARE_OUTSIDE = 0.2
"""If more boxes than this have their centre outside the image, the file was made for another size of video."""


class _Person(NamedTuple):
    frame: int
    box_xyxy: list[float]
    score: float
    keypoints: np.ndarray | None


@dataclass(frozen=True)
class External:
    """The people in another tool's file, with a row per person per frame. Frames count from 0."""

    frame: np.ndarray
    box_xyxy: np.ndarray
    score: np.ndarray
    keypoints: np.ndarray | None = None
    """(N, 25, 3): x, y and confidence in BODY-25 order; NaN for points that the file lacks."""

    def during(self, start: int, stop: int) -> External:
        """Select a range of frames, and number them from 0 again."""
        kept = (self.frame >= start) & (self.frame < stop)
        keypoints = None if self.keypoints is None else self.keypoints[kept]
        return External(self.frame[kept] - start, self.box_xyxy[kept], self.score[kept], keypoints)

    @cached_property
    def _rows(self) -> dict[int, np.ndarray]:
        return groups(self.frame)

    def detections(self, frames: int) -> tuple[np.ndarray, list[Detections]]:
        """Return the frames that the other tool ran on, which may be every few, and its detections in each."""
        stride = int(np.gcd.reduce(np.diff(list(self._rows)))) if len(self._rows) > 1 else 1
        wanted = np.arange(min(self._rows, default=0) % stride, frames, stride)
        rows = [self._rows.get(k, np.zeros(0, int)) for k in wanted.tolist()]
        return wanted, [
            Detections(k, self.box_xyxy[r], self.score[r]) for k, r in zip(wanted.tolist(), rows, strict=True)
        ]

    def look_up(self, image: np.ndarray, frame: int, box: np.ndarray, score: float) -> Look:
        """Return the file's keypoints for the person in a box. This takes the place of a pose model."""
        assert self.keypoints is not None
        rows, keypoints = self._rows.get(frame), np.full((25, 3), np.nan)
        if rows is not None and score > 0:
            keypoints = self.keypoints[rows[boxes.iou(self.box_xyxy[rows], box, image.shape[1]).argmax()]]
        return Look(keypoints, np.full((25, 3), np.nan), describe(image, keypoints), None)


def _body25(points: np.ndarray) -> np.ndarray:
    """Convert keypoints (P, 3) from any known layout to BODY-25."""
    if len(points) not in _LAYOUTS:
        raise ValueError(f"a person has {len(points)} keypoints; the known layouts have {sorted(_LAYOUTS)}")
    layout, out = _LAYOUTS[len(points)], np.full((26, 3), np.nan)
    out[layout] = points[: len(layout)]
    # COCO's 0 means that there is no such point; its 1 and 2 are flags, not confidences.
    out[:, 2] = np.minimum(out[:, 2], 1)
    return np.where(out[:25, 2:] > 0, out[:25], np.nan)


def _person(frame: int, box: Any, score: Any, points: np.ndarray | None) -> _Person:
    keypoints = None if points is None else _body25(points)
    if box is None:
        if keypoints is None:
            raise ValueError("a person has neither bbox nor keypoints")
        low, high = np.fmin.reduce(keypoints[:, :2]), np.fmax.reduce(keypoints[:, :2])
        margin = _KEYPOINT_BOX_MARGIN * (high - low).max()
        box = [*(low - margin), *(high + margin)]
    return _Person(frame, list(np.ravel(box)[:4].astype(float)), float(score), keypoints)


def _from_mmpose(frames: list[dict[str, Any]], first: int) -> list[_Person]:
    return [
        _person(
            int(frame["frame_id"]) - first,
            p.get("bbox"),
            p.get("bbox_score", 1),
            np.column_stack([p["keypoints"], p["keypoint_scores"]]),
        )
        for frame in frames
        for p in frame["instances"]
    ]


def _from_coco(people: list[dict[str, Any]], images: list[dict[str, Any]] | None, frames: int) -> list[_Person]:
    """Read COCO's people. Frames follow the order of the images' names; without images, `image_id` is the frame."""
    order = {image["id"]: k for k, image in enumerate(natsorted(images or [], lambda image: image["file_name"]))}
    if images and len(images) != frames:
        raise ValueError(f"it lists {len(images)} images, but the video has {frames} frames")
    found = []
    for p in people:
        if p.get("category_id", 1) == 1 and not p.get("iscrowd"):
            frame = order[p["image_id"]] if images else int(re.sub(r"\.\w+$", "", str(p["image_id"])))
            box = None if "bbox" not in p else np.array(p["bbox"], float).reshape(2, 2).cumsum(0)
            points = np.array(p["keypoints"], float).reshape(-1, 3) if "keypoints" in p else None
            found.append(_person(frame, box, min(float(p.get("score", 1)), 1), points))
    return found


def _read_json(path: Path, frames: int) -> External:
    try:
        check_size(path.stat().st_size)
        document = json.loads(path.read_bytes())
        if isinstance(document, dict) and "instance_info" in document:
            # MMPose's demo scripts count frames from 1, and its inferencer from 0.
            people = _from_mmpose(document["instance_info"], first=1)
        elif isinstance(document, dict):
            people = _from_coco(document["annotations"], document.get("images"), frames)
        else:
            people = (
                _from_mmpose(document, first=0)
                if document and "instances" in document[0]
                else _from_coco(document, None, frames)
            )
    except KeyError as error:
        raise InputError(f"{path} is not COCO or MMPose JSON: {error} is missing") from error
    except (OSError, ValueError, TypeError, AttributeError, RecursionError) as error:
        raise InputError(f"{path} cannot be read as COCO or MMPose JSON: {error}") from error
    people = [person for person in people if np.isfinite(person.box_xyxy).all()]
    if not people:
        raise InputError(f"{path} holds no people")
    frame, box, score, points = zip(*people, strict=True)
    keypoints = np.array([np.full((25, 3), np.nan) if p is None else p for p in points])
    return External(
        np.array(frame), np.array(box), np.array(score), keypoints if np.isfinite(keypoints).any() else None
    )


def _read_text(path: Path) -> External:
    table = read_mot(path)
    if table.score.max(initial=0) > 1:
        raise InputError(f"{path} has scores up to {table.score.max():g}; they must lie between 0 and 1")
    return External(table.frame, table.box_xyxy, np.where(table.score == -1, 1, table.score))


@lru_cache(maxsize=1)
def _read(path: Path, changed_ns: int, frames: int) -> External:
    """Read a file. `changed_ns` is only part of the cache's key, so that an edited file is read again."""
    return _read_json(path, frames) if path.suffix.lower() == ".json" else _read_text(path)


def read_external(detections: Path | None, keypoints: Path | None, size: Size, frames: int) -> External | None:
    """Read the user's keypoints or else detections, if given, and check them against the video's size and length."""
    path = keypoints or detections
    if path is None:
        return None
    found = _read(path, path.stat().st_mtime_ns, frames)
    if keypoints and found.keypoints is None:
        raise InputError(f"{path} holds no keypoints; name it as detections instead")
    first, last = found.frame.min(), found.frame.max()
    if first < 0 or last >= frames:
        raise InputError(f"{path} has people in frames {first} to {last}, counted from 0; the video has {frames}")
    middle = boxes.centre(found.box_xyxy)
    if ((middle < 0) | (middle > size)).any(1).mean() > _MAX_SHARE_OUTSIDE or found.box_xyxy.max() <= 2:
        raise InputError(f"{path} is not in the pixels of this {size[0]}×{size[1]} video")
    return found if keypoints else replace(found, keypoints=None)
