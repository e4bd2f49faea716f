"""Write a method's own output files as a folder of predictions."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from dynacam.benchmark.importers import camera_methods, convert, tum, world_methods
from dynacam.benchmark.importers.convert import Options
from dynacam.benchmark.inputs import label_files, mot_labels
from dynacam.benchmark.prediction_folder import PredictionFolder
from dynacam.pipeline.errors import InputError
from dynacam.pipeline.labels import Labels

MAX_REPROJECTION_ERROR = 0.5
"""This is in person sizes. Only wrong axes or units give an error this large."""
Finder = Callable[[Path], dict[str, Path]]


@dataclass(frozen=True)
class Reader:
    """A reader finds and reads one method's output files."""

    find: Finder
    """This returns each clip's file or folder, by the clip's name."""
    read: Callable[[Path, Options, Labels | None], Labels]


def _named(pattern: str, ending: str = "", unless: str = "(?!)") -> Finder:
    """Make a finder that names clips after their files. Of several files for one clip, the last in order counts."""
    return lambda path: {
        re.sub(f"{ending}$", "", file.stem): file
        for file in convert.files_like(path, pattern)
        if not re.search(unless, file.stem)
    }


def _in_folders(pattern: str) -> Finder:
    """Make a finder that names clips after their files' folders."""
    return lambda path: {file.absolute().parent.name: file for file in convert.files_like(path, pattern)}


def _bev_folders(path: Path) -> dict[str, Path]:
    return {name: file if file == path else file.parent for name, file in _in_folders("*.npz")(path).items()}


def _tum_files(path: Path) -> dict[str, Path]:
    found: dict[str, Path] = {}
    for file in (p for p in convert.files_like(path, "*") if p == path or p.suffix.lower() in (".txt", ".tum")):
        in_folder = file != path and (file.stem.lower() == "camera" or tum.PERSON.fullmatch(file.stem))
        found |= {file.absolute().parent.name: file.parent} if in_folder else {file.stem: file}
    return found


def _slahmr_files(path: Path) -> dict[str, Path]:
    """Find SLAHMR's final results. Its earlier stages write files of the same name, so `motion_chunks` wins."""
    every = _named("*_world_results.npz", r"_\d+_world_results")
    return every(path) | {name: file for folder in path.rglob("motion_chunks") for name, file in every(folder).items()}


READERS = {
    "trace": Reader(_named("*.npz", unless="_tracking$"), camera_methods.trace),
    "glamr": Reader(_named("*_seed1.pkl", r"_seed\d+"), camera_methods.glamr),
    "bev": Reader(_bev_folders, camera_methods.bev),
    "bev-dpvo": Reader(_named("*.npz"), camera_methods.bev_dpvo),
    "dpvo": Reader(_tum_files, tum.dpvo),
    "tum": Reader(_tum_files, tum.tum),
    "wham": Reader(_in_folders("wham_output.pkl"), world_methods.wham),
    "gvhmr": Reader(_in_folders("hmr4d_results.pt"), world_methods.gvhmr),
    "tram": Reader(_in_folders("camera.npy"), world_methods.tram),
    "slahmr": Reader(_slahmr_files, world_methods.slahmr),
    "mot": Reader(lambda path: label_files(path, as_truth=False), lambda path, *_: mot_labels(path, as_truth=False)),
}


def read_prediction(source_format: str, path: Path, options: Options, truth: Labels | None = None) -> Labels:
    """Read one clip, and check that its 3D joints project onto its own 2D points.

    `truth` gives only the picture's size and the frames' times.
    """
    labels = READERS[source_format].read(path, options, truth)
    if (error := convert.reprojection_error(labels, labels.keypoints_2d)) > MAX_REPROJECTION_ERROR:
        raise InputError(f"{path.name}: its 3D joints project {error:.1f} person sizes from its own 2D points")
    labels = convert.with_joint_mask(convert.with_image_points(labels))
    return labels.with_arrays(meta=labels.meta | {"imported_from": source_format})


def import_predictions(
    source_format: str, path: Path, out: Path, options: Options, dataset: Path | None = None, name: str | None = None
) -> dict[str, str]:
    """Import every clip under `path`. Other clips that were imported into `out` before stay.

    Returns the reason why each clip failed, or "" if it did not. A clip that fails loses its earlier import, which
    would otherwise be scored in its place. If all fail, the first reason is raised and nothing is changed.
    """
    found, truths = READERS[source_format].find(path), label_files(dataset, True, None, True) if dataset else {}
    if not found:
        raise InputError(f"{path} holds no {source_format} output")
    if len(found) == len(truths) == 1:
        found = dict(zip(truths, found.values(), strict=True))
    folder, outcome = PredictionFolder(out, {"method": name or source_format, "imported_from": source_format}), {}
    for clip, file in found.items():
        try:
            if truths and clip not in truths:
                raise InputError(f"{dataset} has no clip of this name")
            labels = read_prediction(source_format, file, options, Labels.load(truths[clip]) if truths else None)
        except InputError as error:
            outcome[clip] = str(error)
        else:
            folder.save(clip, labels)
            outcome[clip] = ""
    if all(outcome.values()):
        raise InputError(": ".join(next(iter(outcome.items()))))
    for clip in (clip for clip, reason in outcome.items() if reason):
        with suppress(InputError):
            folder.file(clip).unlink(missing_ok=True)
    return outcome
