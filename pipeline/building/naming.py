"""Give each video of a build its id. Footage is its content: it keeps its id under any name, and no other takes it."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from dynacam.pipeline.dataset.records import Record
from dynacam.pipeline.errors import InputError
from dynacam.pipeline.settings.fields import Source

_HASH_DIGITS = 6


@dataclass(frozen=True)
class Found:
    """One video that a manifest leads to."""

    source: Source
    """Its entry, with the path of this one video."""
    sha256: str


@dataclass(frozen=True)
class Named:
    found: Found
    replaces: str | None = None
    """The id that this footage had until the manifest gave it another."""


def _stem(source: Source) -> str:
    path = source.path
    name = path.resolve().name if path.is_dir() else path.stem
    return re.sub(r"[\\\x00-\x1f]", "_", name).lstrip(".") or "video"


def _without_shot(name: str) -> str:
    return re.sub(r"(-s\d+)+$", "", name)


class _Taken:
    """Ids in use. Two clash on a disk that ignores case, or if one is the name of a shot of the other."""

    def __init__(self, ids: Iterable[str]) -> None:
        self._ids, self._with_shots = set[str](), set[str]()
        for name in ids:
            self.add(name)

    def add(self, name: str) -> None:
        self._ids.add(name := name.casefold())
        if _without_shot(name) != name:
            self._with_shots.add(_without_shot(name))

    def __contains__(self, name: str) -> bool:
        name = name.casefold()
        return name in self._ids or _without_shot(name) in self._ids or name in self._with_shots


def name_videos(found: list[Found], held: list[Record]) -> dict[str, Named]:
    """Choose an id for each video, in their order. `held` are the videos that the dataset has and keeps."""
    given = {each.source.id for each in found}
    holders = {record.id: record.footage_sha256 for record in held}
    earlier: dict[str | None, list[str]] = {}
    for record in (record for record in held if record.id not in given):
        earlier.setdefault(record.footage_sha256, []).append(record.id)

    # Footage that the dataset has keeps its id, unless the manifest gives it one.
    ids: dict[int, str] = {}
    for k, each in enumerate(found):
        if each.source.id is None and (own := earlier.get(each.sha256)):
            ids[k] = _stem(each.source) if _stem(each.source) in own else own[0]
            own.remove(ids[k])

    taken, replaced, seen = _Taken(holders), {}, set()
    for k, each in enumerate(found):
        if (name := each.source.id) is not None:
            if name in seen or (holders.get(name) != each.sha256 and name in taken):
                advice = "" if name in seen else "; choose another id, or remove that footage's clips with --prune"
                raise InputError(f"the id {name} of {each.source.path} is already taken by other footage{advice}")
            if name not in holders and earlier.get(each.sha256):
                replaced[k] = earlier[each.sha256].pop(0)
            ids[k] = name
            seen.add(name)
            taken.add(name)

    new = {k: _stem(each.source) for k, each in enumerate(found) if k not in ids}
    stems = Counter(stem.casefold() for stem in new.values())
    for k, stem in new.items():
        folded = stem.casefold()
        clashes = (
            stem in taken or stems[folded] > 1 or (_without_shot(folded) != folded and _without_shot(folded) in stems)
        )
        ids[k] = f"{stem}-{found[k].sha256[:_HASH_DIGITS]}" if clashes else stem
        if clashes and (ids[k] in taken or ids[k].casefold() in stems):
            raise InputError(f"the id {ids[k]} of {found[k].source.path} is already taken; give it an id in a manifest")
        taken.add(ids[k])
    return {ids[k]: Named(each, replaced.get(k)) for k, each in enumerate(found)}
