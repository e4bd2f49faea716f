"""Hold a folder while one command writes to it."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from dynacam.pipeline.dataset.folder import DESCRIPTION, INDEX, RESULT_FOLDERS, DatasetFolder
from dynacam.pipeline.dataset.records import Record, read_records
from dynacam.pipeline.dataset.recovery import recover
from dynacam.pipeline.errors import InputError
from dynacam.pipeline.files import is_scratch

LOCK = "lock"


def take_lock(root: Path, inner: Path, holder: str) -> AbstractContextManager[object]:
    """Create the folder `inner` of an output folder, and take the lock in it. Leaving the result's block frees it.

    If it is taken already, the error says that `holder` has it.
    """
    try:
        inner.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"{root} cannot be written to: {error.strerror}") from error
    try:
        return FileLock(inner / LOCK, timeout=0).acquire()
    except Timeout as error:
        raise InputError(f"{holder} is using {root}") from error


@contextmanager
def locked(root: Path) -> Iterator[None]:
    """Create a folder and its `.cache`, and keep other commands out of it."""
    if root.exists() and not root.is_dir():
        raise InputError(f"{root} is a file; --out needs a folder")
    with take_lock(root, DatasetFolder(root).cache, "another build"):
        yield


def refuse_foreign(folder: DatasetFolder) -> None:
    """Refuse a folder that is no dataset, but has files where a dataset's belong."""
    begun = (folder.records.is_dir() and (folder.cache / LOCK).exists()) or (folder.cache / "records").is_dir()
    if not folder.root.is_dir() or begun or folder.description() or read_records(folder):
        return
    for name in (DESCRIPTION, INDEX, "sources", "clips", folder.records.name, folder.footage_hints.name):
        if (folder.root / name).exists():
            raise InputError(f"{folder.root} has a {name} that DynaCam did not make; choose another --out")


@contextmanager
def writing_dataset(folder: DatasetFolder) -> Iterator[list[Record]]:
    """Hold a new or existing dataset for one command, and yield the record of each video that it has."""
    refuse_foreign(folder)
    with locked(folder.root):
        yield recover(folder)


def sweep(folder: DatasetFolder) -> None:
    """Remove the half-written files of killed workers. The caller holds the dataset's lock."""
    below = [folder.cache, folder.records, *(folder.root / name for name in RESULT_FOLDERS)]
    for path in [*folder.root.iterdir(), *(path for part in below for path in part.rglob(".partial-*"))]:
        if is_scratch(path):
            path.unlink(missing_ok=True)
