"""Replace a command's earlier output in a folder that may also hold the user's own files.

The folder's marker file lists every file that the command wrote, with its SHA-256. Only those files are ever replaced
or removed. New output goes into a scratch folder first, and is swapped in when it is complete:

1. The earlier files move to `<scratch>/old`.
2. The new files move in from `<scratch>/new`.
3. The new marker moves in. This one rename commits the swap.

A swap that stops before step 3 is rolled back: at once after an error, and by the next run after a kill.
"""

import json
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from dynacam.pipeline.dataset.lock import LOCK, take_lock
from dynacam.pipeline.errors import InputError
from dynacam.pipeline.files import claim_folder, sha256_of, write_json

SCRATCH = ".dynacam-unfinished"
FILES = "files"
"""The marker's key for the SHA-256 of each file, by its path relative to the folder."""


@contextmanager
def replacing_output(out: Path, marker: str, inputs: Iterable[Path]) -> Iterator[Path]:
    """Yield an empty folder whose files replace the earlier output in `out` if the block finishes.

    The block must write a JSON object named `marker` there, to which the list of files is added. `inputs` are the files
    and folders that the command reads. If an input or a user's file would be touched, this raises InputError and leaves
    `out` as it was.
    """
    inputs = [path.resolve() for path in inputs]
    for path in inputs:
        if out.resolve().is_relative_to(path):
            raise InputError(f"{out} would be written inside the input {path}; choose another --out")
    if not (out / SCRATCH).exists():
        claim_folder(out, marker)
    with _scratch_folder(out, marker) as scratch:
        claim_folder(out, marker)
        earlier = _listed_files(out / marker) if (out / marker).exists() else {}
        _check_outside_inputs(out, earlier, inputs)
        _check_unedited(out, earlier)
        (new := scratch / "new").mkdir()
        yield new

        files = {name: sha256_of(new / name) for name in _files_in(new) if name != marker}
        write_json(new / marker, json.loads((new / marker).read_bytes()) | {FILES: files})
        _check_outside_inputs(out, files, inputs)
        # Writing can take long enough for the user to edit a file meanwhile.
        _check_unedited(out, earlier)
        _check_free(out, files, earlier)

        (old := scratch / "old").mkdir()
        for name in earlier:
            if (out / name).exists():
                _move(name, out, old)
        for name in [*files, marker]:
            _move(name, new, out)


@contextmanager
def _scratch_folder(out: Path, marker: str) -> Iterator[Path]:
    """Lock the scratch folder for one run, and roll back any unfinished swap both before and after it."""
    scratch = out / SCRATCH
    if scratch.is_symlink() or scratch.is_file():
        raise InputError(f"{scratch} is in the way; move it, or choose another --out")
    created = [folder for folder in (out, *out.parents) if not folder.exists()]
    lock = take_lock(out, scratch, "another command")
    try:
        with lock:
            _roll_back(out, marker)
            try:
                yield scratch
            finally:
                _roll_back(out, marker)
    finally:
        with suppress(OSError):
            (scratch / LOCK).unlink(missing_ok=True)
            for folder in (scratch, *created):
                folder.rmdir()


def _roll_back(out: Path, marker: str) -> None:
    """Undo a swap that was not committed, and delete the scratch files. It may itself be killed and run again."""
    new, old = out / SCRATCH / "new", out / SCRATCH / "old"
    if old.exists() and (new / marker).exists():
        for name, digest in _listed_files(new / marker).items():
            if not (new / name).exists() and _is_unedited(out, name, digest):
                _move(name, out, new)
            elif _obstacle(out, name) is None:
                _remove_empty_parents(out, name)
        for name in _files_in(old):
            if _obstacle(out, name) is None:
                _move(name, old, out)
        (new / marker).unlink()
    for folder in (old, new):
        if folder.exists():
            shutil.rmtree(folder)


def _listed_files(marker: Path) -> dict[str, str]:
    """Read a marker's list of files, and check that each name stays inside the marker's folder."""
    try:
        files = json.loads(marker.read_bytes())[FILES]
    except OSError, ValueError, KeyError, TypeError:
        files = None
    if not isinstance(files, dict):
        raise InputError(
            f"{marker} does not list the files that were written, so they cannot be told from yours; "
            "choose an empty folder as --out"
        )
    for name in files:
        path = Path(name)
        if path.anchor or not path.parts or ".." in path.parts or path.parts[0] in (SCRATCH, marker.name):
            raise InputError(f"{marker} lists {name!r}, which cannot be its file; choose an empty folder as --out")
    return files


def _files_in(folder: Path) -> list[str]:
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())


def _obstacle(out: Path, name: str) -> Path | None:
    """Return what keeps a new file from being put at `name`: anything there, or a file or link in a folder's place."""
    for parent in reversed(Path(name).parents[:-1]):
        if (out / parent).is_symlink() or (out / parent).is_file():
            return out / parent
    return out / name if (out / name).exists(follow_symlinks=False) else None


def _is_unedited(out: Path, name: str, digest: str) -> bool:
    """Tell whether `name` is a plain file with this hash. Links are the user's, and may lead out of the folder."""
    path = out / name
    return _obstacle(out, name) == path and path.is_file(follow_symlinks=False) and sha256_of(path) == digest


def _check_unedited(out: Path, earlier: dict[str, str]) -> None:
    for name, digest in earlier.items():
        if (found := _obstacle(out, name)) is not None and not _is_unedited(out, name, digest):
            raise InputError(f"{found} has changed since it was written; move or delete it, or choose another --out")


def _check_free(out: Path, names: Iterable[str], earlier: dict[str, str]) -> None:
    for name in names:
        if (found := _obstacle(out, name)) is not None and found.relative_to(out).as_posix() not in earlier:
            raise InputError(
                f"{found} was not written by this command, and a result belongs there; move it, or choose another --out"
            )


def _check_outside_inputs(out: Path, names: Iterable[str], inputs: list[Path]) -> None:
    root = out.resolve()
    for path in (path for path in inputs if path.is_relative_to(root)):
        if any((root / name).is_relative_to(path) for name in names):
            raise InputError(f"writing to {out} would change the input {path}; choose another --out")


def _move(name: str, source: Path, target: Path) -> None:
    """Move a file between two folders, and remove the subfolders of `source` that this leaves empty."""
    (target / name).parent.mkdir(parents=True, exist_ok=True)
    (source / name).replace(target / name)
    _remove_empty_parents(source, name)


def _remove_empty_parents(folder: Path, name: str) -> None:
    with suppress(OSError):
        for parent in Path(name).parents[:-1]:
            (folder / parent).rmdir()
