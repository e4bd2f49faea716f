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
"""Of dataset.json, the index and the labels."""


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
    """Whether `atomic` named it. Only a killed process leaves one behind."""
    return bool(re.fullmatch(r"\.partial-[0-9a-f]{12}(\.\w+)?", path.name))


def write_text(path: Path, text: str) -> None:
    with atomic(path) as scratch:
        scratch.write_text(text, encoding="utf-8")


def write_json(path: Path, value: Any) -> None:
    write_text(path, json.dumps(value, indent=2) + "\n")


def markdown_text(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&~#$]", r"\\\g<0>", " ".join(text.split()))


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def content_key(*parts: Any) -> str:
    """A short name for everything that a result depends on. The parts must be JSON values."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:24]


def checked_name(name: str) -> str:
    """A name from someone's file, which is about to become a folder's."""
    if not name or name[0] == "." or len(name.encode()) > 200 or re.search(r"[/\\\x00-\x1f]", name):
        raise InputError(f"{name!r} cannot be the name of a clip")
    return name


def claim_folder(folder: Path, marker: str) -> None:
    """A command writes only into an empty folder, or one where it has left its `marker` before."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file; --out needs a folder")
    if folder.is_dir() and not (folder / marker).exists() and any(p.name[0] != "." for p in folder.iterdir()):
        raise InputError(f"{folder} holds files that this command did not write; choose another --out")
