"""From a manifest's entries to the videos that they lead to, each known by its content."""

from dataclasses import dataclass, field
from functools import cached_property
from itertools import product
from pathlib import Path

from dynacam.pipeline.building.naming import Found
from dynacam.pipeline.building.video_job import FILE_FIELDS
from dynacam.pipeline.dataset.cache import hash_of
from dynacam.pipeline.dataset.folder import RESERVED_FOLDERS, DatasetFolder
from dynacam.pipeline.dataset.records import Record
from dynacam.pipeline.dataset.recovery import all_footage_hints, all_records
from dynacam.pipeline.errors import InputError
from dynacam.pipeline.footage_files import NoFootage, search_footage
from dynacam.pipeline.settings.fields import Manifest, Source


class Holdings:
    """What a dataset already has, as far as planning a build needs to know. Nothing is written.

    The records are read on first use, unless the caller has all of them at hand.
    """

    def __init__(self, folder: DatasetFolder, records: list[Record] | None = None) -> None:
        self.folder, self._given_records = folder, records

    @cached_property
    def records(self) -> list[Record]:
        return all_records(self.folder) if self._given_records is None else self._given_records

    @cached_property
    def _last_seen(self) -> dict[Path, list[Record]]:
        """The videos with clips, under each place where their footage was last seen, and each folder above it."""
        hints, found = all_footage_hints(self.folder, self.records), dict[Path, list[Record]]()
        for record in (record for record in self.records if record.outputs):
            for place in {
                each for path in hints.get(record.footage_sha256 or "", ()) for each in (path, *path.parents)
            }:
                found.setdefault(place, []).append(record)
        return found

    def last_seen_in(self, path: Path) -> list[Record]:
        return self._last_seen.get(path.resolve(), [])

    def has_footage_from(self, path: Path) -> bool:
        return bool(self.last_seen_in(path))

    def staying(self, inputs: Inputs, prune: bool) -> list[Record]:
        """Give the videos that keep their ids: those with files, unless they are about to be pruned."""
        named = {each.sha256 for each in inputs.found} | {record.footage_sha256 for record in inputs.absent}
        return [record for record in self.records if record.outputs and (not prune or record.footage_sha256 in named)]


@dataclass(frozen=True)
class Inputs:
    found: list[Found] = field(default_factory=list)
    absent: list[Record] = field(default_factory=list)
    """Videos of the dataset that the manifest names, but whose footage is not at hand."""
    notes: list[str] = field(default_factory=list)


def _refuse_inputs_among_results(manifest: Manifest, folder: DatasetFolder) -> None:
    reserved = [folder.root.resolve() / name for name in RESERVED_FOLDERS]
    files = [getattr(entry, name) for entry in manifest.sources for name in FILE_FIELDS]
    for path in filter(None, [*files, manifest.smpl, manifest.file, manifest.review]):
        if inside := [part.name for part in reserved if path.resolve().is_relative_to(part)]:
            raise InputError(
                f"{path} lies in {inside[0]}/ of {folder.root}, which a build writes to; choose another --out"
            )


def _refuse_shared_files(videos: list[Found]) -> None:
    owners: dict[Path, Found] = {}
    for each, role in product(videos, ("bodies", "cameras")):
        file = getattr(each.source, role)
        if file and (first := owners.setdefault(file.resolve(), each)).sha256 != each.sha256:
            raise InputError(
                f"{file} is given as the {role} of both {first.source.path.name} and {each.source.path.name}; "
                "give each video its own in a manifest"
            )


def _videos_of(entry: Source, holdings: Holdings, own_files: set[str], inputs: Inputs) -> list[Found]:
    folder = holdings.folder
    search = search_footage(entry.path, folder.root) if entry.path.exists() else None
    inputs.notes.extend(search.passed_over if search else ())
    paths = search.footage if search else []
    if not paths:
        if not holdings.has_footage_from(entry.path):
            raise NoFootage(entry.path)
        inputs.absent.extend(holdings.last_seen_in(entry.path))
    if entry.id and len(paths) > 1:
        raise InputError(f"the id {entry.id} is given to {entry.path}, which holds {len(paths)} videos")
    found = [Found(entry.model_copy(update={"path": path}), hash_of(folder, path)) for path in paths]
    foreign = [each for each in found if each.sha256 not in own_files]
    if found and not foreign:
        raise InputError(
            f"{paths[0]} is one of the results in {folder.root}, with labels of its own; choose another --out"
        )
    return foreign


def find_inputs(manifest: Manifest, holdings: Holdings) -> Inputs:
    """Search and hash a manifest's footage. Each content is taken once, unless the manifest gives it several ids."""
    _refuse_inputs_among_results(manifest, holdings.folder)
    own_files = {output.sha256 for record in holdings.records for output in record.outputs.values()}
    regenerated = {r.footage_sha256: r.id for r in holdings.records if r.origin == "regenerated" and r.outputs}
    inputs = Inputs()
    by_entry = [(entry, _videos_of(entry, holdings, own_files, inputs)) for entry in manifest.sources]

    # An entry that names a video outranks a folder that merely holds it.
    named_alone = {each.sha256: each for entry, found in by_entry for each in found if each.source.path == entry.path}
    taken: dict[tuple[str, str | None], Found] = {}
    for entry, found in by_entry:
        for each in found:
            if each.sha256 in regenerated:
                raise InputError(
                    f"{holdings.folder.root} has {each.source.path} as {regenerated[each.sha256]}, "
                    "with the labels of a release; choose another --out"
                )
            outranked = each.source.path != entry.path and each.sha256 in named_alone
            first = named_alone[each.sha256] if outranked else taken.setdefault((each.sha256, entry.id), each)
            if first.source.path.resolve() != each.source.path.resolve():
                inputs.notes.append(f"{each.source.path} is a copy of {first.source.path}, so it is left out")
    inputs.found.extend(taken.values())
    _refuse_shared_files(inputs.found)
    at_hand = {each.sha256 for each in inputs.found}
    inputs.absent[:] = {r.id: r for r in inputs.absent if r.footage_sha256 not in at_hand}.values()
    inputs.notes.extend(f"The footage of {record.id} is not at hand; it keeps its clips" for record in inputs.absent)
    return inputs
