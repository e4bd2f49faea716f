"""From what the user names to one entry per video, each with its id."""

import os
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from dynacam.pipeline.dataset.store import DESCRIPTION
from dynacam.pipeline.errors import InputError
from dynacam.pipeline.files import content_key
from dynacam.pipeline.footage_files import VIDEO_SUFFIXES, frame_files, listing
from dynacam.pipeline.settings.fields import Source


def _walk(folder: Path, visited: set[Path]) -> Iterator[Path]:
    if folder.resolve() in visited:
        return
    visited.add(folder.resolve())
    entries = listing(folder)
    videos = [entry for entry in entries if entry.suffix.lower() in VIDEO_SUFFIXES and entry.is_file()]
    yield from videos or ([folder] if len(frame_files(folder)) > 1 else [])
    for entry in entries:
        # A dataset's own clips are never footage.
        if entry.is_dir() and not (entry / DESCRIPTION).exists():
            yield from _walk(entry, visited)


def find_footage(path: Path) -> list[Path]:
    """The file itself; or the videos and folders of frames in and under a folder."""
    found = list(_walk(path, set())) if path.is_dir() else [path]
    if not found:
        raise InputError(f"{path} holds no videos and no folders of frames")
    return found


def _stem(path: Path) -> str:
    return (path.resolve().name if path.is_dir() else path.stem).lstrip(".") or "video"


def _family(name: str) -> str:
    """Names that may meet on a disk that ignores case, or once shots are numbered."""
    return re.sub(r"(-s\d+)+$", "", name).casefold()


def name_sources(entries: list[Source], taken: dict[str, Path]) -> dict[str, Source]:
    """One entry per video. `taken` holds the ids that other videos already have in the dataset."""
    sources: dict[tuple[Path, str | None], Source] = {}
    # An entry that names a video outranks a folder that merely holds it.
    named_alone = {entry.path.resolve() for entry in entries}
    for entry in entries:
        footage = find_footage(entry.path)
        if entry.id and len(footage) > 1:
            raise InputError(f"the id {entry.id} is given to {entry.path}, which holds {len(footage)} videos")
        for path in footage:
            if path == entry.path or path.resolve() not in named_alone:
                sources.setdefault((path.resolve(), entry.id), entry.model_copy(update={"path": path}))
    paths = {path for path, _ in sources}
    earlier = {path: name for name, path in taken.items() if path in paths}
    others = [name for name, path in taken.items() if path not in paths and path.exists()]
    plain = [source.id or _stem(source.path) for source in sources.values()]
    folded = Counter(name.casefold() for name in [*plain, *others])
    root = Path(os.path.commonpath([path.parent for path in paths]))

    named: dict[str, Source] = {}
    for ((path, _), source), name in zip(sources.items(), plain, strict=True):
        collides = folded[name.casefold()] > 1 or (_family(name) != name.casefold() and _family(name) in folded)
        if collides and source.id:
            if name.casefold() in map(str.casefold, [*named, *others]) or _family(name) != name.casefold():
                raise InputError(f"the id {name} of {source.path} is already taken by another source")
        elif not source.id and re.fullmatch(re.escape(name) + r"(-[0-9a-f]{6})?", earlier.get(path, "")):
            name = earlier[path]
        elif collides:
            name = f"{name}-{content_key(path.relative_to(root).as_posix())[:6]}"
        if name in named:
            raise InputError(f"{source.path} and {named[name].path} would both have the id {name}")
        named[name] = source
    return named
