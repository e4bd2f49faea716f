"""Where footage was last seen. A hash names footage; a path is only a hint for finding it."""

import os
from pathlib import Path

from dynacam.pipeline.dataset.cache import hash_of
from dynacam.pipeline.dataset.folder import DatasetFolder
from dynacam.pipeline.files import read_json, relative_hint, write_json


def _absolute_hints_file(folder: DatasetFolder) -> Path:
    """Absolute paths find the footage after the dataset alone has been moved on this machine."""
    return folder.cache / "footage.json"


def remember_footage(folder: DatasetFolder, paths: dict[str, Path]) -> None:
    """Note where the footage with each of these hashes lies now."""
    if paths:
        relative = {sha256: relative_hint(path, folder.root) for sha256, path in paths.items()}
        absolute = {sha256: str(path.resolve()) for sha256, path in paths.items()}
        for file, hints in ((folder.footage_hints, relative), (_absolute_hints_file(folder), absolute)):
            write_json(file, dict(sorted(((read_json(file) or {}) | hints).items())))


def footage_hints(folder: DatasetFolder) -> dict[str, list[Path]]:
    """Give the places where each footage may be, by its hash. The likeliest is first."""
    places: dict[str, list[Path]] = {}
    for file in (folder.footage_hints, _absolute_hints_file(folder)):
        for sha256, hint in (read_json(file) or {}).items():
            places.setdefault(sha256, []).append(Path(os.path.normpath(folder.root.resolve() / hint)))
    return places


def find_by_hash(folder: DatasetFolder, sha256: str, places: list[Path]) -> Path | None:
    """Give the first of these places that holds the footage now."""
    return next(
        (path for path in places if (path.is_file() or path.is_dir()) and hash_of(folder, path) == sha256), None
    )
