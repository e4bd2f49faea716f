"""Find truth and predictions on disk, and pair them clip by clip."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from dynacam.pipeline.dataset.folder import DESCRIPTION, INDEX, RESERVED_FOLDERS, RESULT_FOLDERS
from dynacam.pipeline.errors import InputError
from dynacam.pipeline.labels import Labels
from dynacam.pipeline.mot import read_mot

PREDICTIONS = "predictions.json"
"""This file lies beside a method's clips, and holds its name, what it was given, its times and its hardware."""
DISTRACTOR = "distractor"
_DISTRACTOR_CLASSES = [2, 7, 8, 12]
_TEXT = (".txt", ".csv")
_MOT_FPS = 30
_DATASET_PARTS = (DESCRIPTION, INDEX, *RESULT_FOLDERS, *RESERVED_FOLDERS)


@dataclass(frozen=True)
class Case:
    """A case pairs one clip's truth with a prediction."""

    id: str
    truth: Labels
    predicted: Labels
    """The prediction is placed on the truth's frames. It has no rows if the clip was missed."""
    missed: bool = False


def is_text(path: Path) -> bool:
    return path.suffix.lower() != ".npz"


def mot_labels(path: Path, as_truth: bool) -> Labels:
    """Read MOT text as labels.

    In the truth, a row with a zero score or any class but pedestrian is not scored. MOT15's files have no classes.
    """
    table = read_mot(path, may_be_empty=not as_truth)
    time_s = np.arange(table.frame.max(initial=-1) + 1) / _MOT_FPS
    labels = Labels(time_s, table.frame, table.identity, box_xyxy=table.box_xyxy, meta={"open_ended": True})
    if not as_truth:
        return labels
    kind, *rest = table.extra.T if table.extra.size else [np.zeros(1)]
    if not (np.isin(kind, range(1, 14)).all() and all(((c >= -1) & (c <= 1)).all() for c in rest)):
        kind = np.ones(len(labels))
    distracts = np.isin(kind, _DISTRACTOR_CLASSES + [6] * any("MOT20" in part for part in path.parts[-3:]))
    accepted = (kind == 1) & (table.score != 0)
    rejection = np.where(distracts, DISTRACTOR, np.where(accepted, "", "not_a_target"))
    return labels.with_arrays(accepted=accepted, rejection=rejection)


def read_labels(path: Path, as_truth: bool) -> Labels:
    """Read a labels.npz or MOT text, and refuse a file in which a person appears twice in one frame."""
    labels = mot_labels(path, as_truth) if is_text(path) else Labels.load(path)
    order = np.lexsort((labels.person_id, labels.frame))
    if len(twice := order[1:][(np.diff(labels.frame[order]) == 0) & (np.diff(labels.person_id[order]) == 0)]):
        person, frame = labels.person_id[twice[0]], labels.frame[twice[0]] + is_text(path)
        raise InputError(f"{path}: person {person} appears twice in frame {frame}")
    return labels


def _dataset_files(root: Path, split: str | None, rejected_too: bool) -> dict[str, Path]:
    """Return a dataset's label files by clip, or by source if it has no clips."""
    from dynacam.pipeline.dataset.reader import open_dataset

    dataset = open_dataset(root)
    rows = [row for row in dataset.rows() if split in (None, row.split)]
    rows = [row for row in rows if row.status == "ok" or (rejected_too and row.status == "rejected")]
    clips = {row.clip: dataset.folder.clip_labels(row.clip) for row in rows if row.clip}
    sources = {row.source: dataset.folder.source_labels(row.source) for row in rows}
    return clips or {name: path for name, path in sources.items() if path.exists()}


def _name(path: Path) -> str:
    """Name a clip after its file, or after its folder if the file has a generic name."""
    if path.stem.lower() not in ("labels", "gt", "tracker"):
        return path.stem
    folder = path.parent.resolve() if ".." in path.parts else path.absolute().parent
    return (folder.parent if folder.name.lower() == "gt" else folder).name


def label_files(path: Path, as_truth: bool, split: str | None = None, rejected_too: bool = False) -> dict[str, Path]:
    """Find the label files under a path, by clip name.

    A folder is a dataset, or holds `<clip>/labels.npz`, `<clip>.npz`, `<clip>.txt` or MOT's `gt.txt`.
    """
    if not path.exists():
        raise InputError(f"{path} does not exist")
    if (path / DESCRIPTION).exists() and (path / INDEX).exists():
        return _dataset_files(path, split, rejected_too)
    if split is not None:
        raise InputError(f"{path} is not a dataset, so it has no splits")
    if not path.is_dir():
        return {_name(path): path}
    every = [p for p in sorted(path.rglob("*")) if not any(part[0] == "." for part in p.relative_to(path).parts)]
    arrays = [p for p in every if p.name == "labels.npz"] or [p for p in every if p.suffix.lower() == ".npz"]
    texts = [p for p in every if p.suffix.lower() in _TEXT and p.stem.lower() != "det"]
    files = arrays or [p for p in texts if (p.stem.lower() == "gt") == as_truth] or texts
    found: dict[str, Path] = {}
    for file in files:
        if found.setdefault(_name(file), file) != file:
            raise InputError(f"{found[_name(file)]} and {file} are both for the clip {_name(file)}")
    return found


def input_paths(*given: Path | None) -> list[Path]:
    """List the files and folders that a command must not write into when it reads these paths.

    Only a dataset's own parts count, so results may go into another folder beside them. Any other folder counts whole,
    because it is searched at every depth.
    """
    paths = []
    for path in filter(None, given):
        paths += [path / part for part in _DATASET_PARTS] if (path / DESCRIPTION).exists() else [path]
    return paths


def facts_of(predictions: Path) -> dict[str, Any]:
    """Return what predictions.json says about a method, or only a name if there is no such file."""
    facts: Any = {}
    if (file := predictions / PREDICTIONS).is_file():
        try:
            facts = dict(json.loads(file.read_text(encoding="utf-8-sig")))
        except (ValueError, TypeError) as error:
            raise InputError(f"{file} is not a JSON object: {error}") from error
    return {"method": predictions.absolute().name if predictions.is_dir() else _name(predictions), **facts}


def _without_people(like: Labels) -> Labels:
    """Return labels with the same frames and no people."""
    return Labels(like.time_s, np.zeros(0, int), np.zeros(0, int), box_xyxy=np.zeros((0, 4)))


def _on_frames(labels: Labels, time_s: np.ndarray, place: np.ndarray) -> Labels:
    """Move labels onto a clip with these times, so that their frame k becomes frame `place[k]`."""
    cameras = {}
    for name in ("K", "T_camera_world"):
        if (value := getattr(labels, name)) is not None:
            cameras[name] = np.full((len(time_s), *value.shape[1:]), np.nan)
            cameras[name][place] = value
    return labels.with_arrays(time_s=time_s, frame=place[labels.frame], source_frame=None, labelled=None, **cameras)


def case_of(name: str, truth: Labels, predicted: Labels) -> Case:
    """Pair a prediction with its truth, after checking that both describe the same frames and picture size."""
    count, place = len(truth.time_s), np.arange(len(predicted.time_s))
    if len(place) > count and truth.meta.get("open_ended"):
        truth = _on_frames(truth, place / _MOT_FPS, np.arange(count))
    elif len(place) > count:
        raise InputError(f"{name}: the prediction has {len(place)} frames, but the truth has {count}")
    frames, true_frames = predicted.source_frame, truth.source_frame
    if frames is not None and true_frames is not None and not np.array_equal(frames, place):
        if not np.isin(frames, true_frames).all():
            raise InputError(f"{name}: the prediction's source_frame shows that it is of other frames than the truth")
        order = np.argsort(true_frames)
        place = order[np.searchsorted(true_frames, frames, sorter=order)]
    if predicted.image_size is not None and truth.image_size is not None and predicted.size != truth.size:
        raise InputError(f"{name}: the prediction is of a {predicted.size} picture, but the truth of {truth.size}")
    return Case(name, truth, _on_frames(predicted, truth.time_s, place))


def paired_files(truths: dict[str, Path], predictions: Path) -> list[tuple[str, Path, Path | None]]:
    """List each true clip's name and file with its prediction's file, or None if it was missed."""
    found = label_files(predictions, as_truth=False, rejected_too=True)
    if len(truths) == 1 and not predictions.is_dir():
        found = dict(zip(truths, found.values(), strict=True))
    if not found.keys() & truths.keys() and not (predictions / PREDICTIONS).exists():
        held = f"has {next(iter(found))}" if found else "holds no labels.npz or MOT text"
        raise InputError(f"{predictions} {held}, but the truth's clips are named like {next(iter(truths))}")
    return [(name, file, found.get(name)) for name, file in truths.items()]


def read_case(name: str, truth_file: Path, predicted_file: Path | None) -> Case:
    truth = read_labels(truth_file, as_truth=True)
    if predicted_file is None:
        return Case(name, truth, _without_people(truth), missed=True)
    return case_of(name, truth, read_labels(predicted_file, as_truth=False))
