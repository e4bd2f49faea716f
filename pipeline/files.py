"""Atomic writes and content keys."""

import hashlib
import json
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from dynacam.pipeline.errors import InputError

ASSETS = Path(__file__).parent / "assets"
OPEN_BODY_FILE = ASSETS / "open_body.npz"
FORMAT_VERSION = 1
"""The version of the format of dataset.json, the index and the labels."""


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a scratch path that becomes `path` only if the block finishes."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".partial-{uuid.uuid4().hex[:12]}{path.suffix}")
    try:
        yield scratch
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def is_scratch(path: Path) -> bool:
    """Tell whether a file is one of `atomic`'s scratch files. Only a killed process leaves one behind."""
    return bool(re.fullmatch(r"\.partial-[0-9a-f]{12}(\.\w+)?", path.name))


def write_text(path: Path, text: str) -> None:
    with atomic(path) as scratch:
        scratch.write_text(text, encoding="utf-8")


def write_text_if_changed(path: Path, text: str) -> None:
    if not path.is_file() or path.read_bytes().replace(b"\r\n", b"\n") != text.encode():
        write_text(path, text)


def write_json(path: Path, value: Any) -> None:
    """Write a value as JSON, unless the file already holds just that."""
    write_text_if_changed(path, json.dumps(value, indent=2) + "\n")


def read_json(path: Path) -> Any:
    """Read a JSON file of DynaCam's own. A missing or damaged one gives None."""
    try:
        return json.loads(path.read_text(encoding="utf-8"))
    except FileNotFoundError, NotADirectoryError, ValueError:
        return None


def relative_hint(path: Path, start: Path) -> str:
    """Write a path so that it survives a move of a folder that holds both it and `start`.

    It stays absolute if only the root of the file system holds both.
    """
    path, start = path.resolve(), start.resolve()
    shared = any(path.is_relative_to(folder) for folder in (start, *start.parents[:-1]))
    return (path.relative_to(start, walk_up=True) if shared else path).as_posix()


def markdown_text(text: str) -> str:
    """Escape text, so that it stays one line of plain text in Markdown."""
    return re.sub(r"[\\`*_\[\]<>|&~#$]", r"\\\g<0>", " ".join(text.split()))


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def content_key(*parts: Any) -> str:
    """Make a cache key: a short hash of every input that affects a result. The parts must be JSON values."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:24]


def checked_name(name: str) -> str:
    """Check that a name from someone's file is safe as the name of a folder."""
    if not name or name[0] == "." or len(name.encode()) > 200 or re.search(r"[/\\\x00-\x1f]", name):
        raise InputError(f"{name!r} cannot be the name of a clip")
    return name


def claim_folder(folder: Path, marker: str) -> None:
    """Refuse an output folder unless it is empty, or the same command has left its `marker` file there before."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file; --out needs a folder")
    if folder.is_dir() and not (folder / marker).exists() and any(p.name[0] != "." for p in folder.iterdir()):
        raise InputError(f"{folder} holds files that this command did not write; choose another --out")
