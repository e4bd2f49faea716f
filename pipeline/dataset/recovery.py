"""Give a dataset the records that it lacks, from its index and checksums.

Version 0.2 kept its records in `.cache`, and knew footage and decisions by absolute paths. What that cache still
holds is used too. A later dataset lacks a record only if someone has deleted or damaged it.
"""

import shutil
from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any

from dynacam.pipeline.dataset.checksums import read_checksums
from dynacam.pipeline.dataset.decision_log import DecisionLog, digest
from dynacam.pipeline.dataset.folder import INDEX, DatasetFolder
from dynacam.pipeline.dataset.footage_hints import footage_hints, remember_footage
from dynacam.pipeline.dataset.index import read_rows
from dynacam.pipeline.dataset.records import (
    UNAPPLIED,
    Origin,
    Output,
    Record,
    Row,
    Scene,
    is_result_name,
    read_records,
    write_record,
)
from dynacam.pipeline.decisions import file as decisions_file
from dynacam.pipeline.decisions.decision import Decision, by_video
from dynacam.pipeline.errors import InputError
from dynacam.pipeline.files import checked_name, read_json, relative_hint, sha256_of
from dynacam.pipeline.settings.fields import Splits

DECISIONS_UNKNOWN = "decisions_unknown"
"""An input of a recovered record that has no list of the decisions which it was built with."""


def _old_records(folder: DatasetFolder) -> dict[str, dict[str, Any]]:
    found = filter(None, map(read_json, (folder.cache / "records").glob("[!.]*.json")))
    return {old["id"]: old for old in found}


def _origin(facts: dict[str, Any]) -> Origin:
    if "imported_from" in facts:
        return "imported"
    if "encoded_differently" in facts:
        return "regenerated"
    return "synthetic" if isinstance(facts.get("layout"), str) else "footage"


def _scene(facts: dict[str, Any]) -> Scene:
    """Version 0.2 drew a split from the footage's own hash, so any other split was the user's choice."""
    sha256 = facts.get("sha256", {}).get("path")
    if sha256 is None:
        return Scene(settled=True)
    drawn = Splits(**facts.get("settings", {}).get("splits", {})).of(sha256)
    return Scene(given_split=None if facts.get("split") == drawn else facts.get("split"), anchor=sha256, settled=True)


def _recovered(
    folder: DatasetFolder,
    video: str,
    rows: list[Row],
    facts: dict[str, Any],
    old: dict[str, Any],
    hashes: dict[str, str],
) -> Record:
    files = [folder.kept_video(video)]
    for row in rows:
        files += [folder.source_labels(row.source), folder.unreviewed_labels(row.source)]
        files += [folder.clip_labels(row.clip), folder.clip_video(row.clip)] if row.clip else []
    # A file without a checksum is the video's too, but a build will set it aside and not delete it.
    listed = [name for name in map(folder.name_of, files[1:]) if (folder.root / name).is_file()]
    names = [*(name for name in map(folder.name_of, files) if name in hashes), *listed, *old.get("outputs", ())]
    outputs = {name: Output("", hashes.get(name, "")) for name in names if is_result_name(name)}
    facts = {UNAPPLIED if name == "misfits" else name: value for name, value in facts.items()}
    inputs = {} if old else {DECISIONS_UNKNOWN: True}
    return Record(
        checked_name(video), _origin(facts), rows, outputs, inputs, facts, old.get("decisions", []), _scene(facts)
    )


def missing_records(folder: DatasetFolder, known: list[Record]) -> list[Record]:
    """Make a record for each video that the index, or an old cache, has and `known` lacks."""
    described, old_records = folder.description().get("videos", {}), _old_records(folder)
    missing = sorted({*described, *old_records} - {record.id for record in known})
    if not missing:
        return []
    rows, hashes, found = defaultdict(list), read_checksums(folder.root), []
    for row in read_rows(folder) if (folder.root / INDEX).exists() else ():
        rows[row.video].append(row)
    for video in missing:
        old = old_records.get(video, {})
        own = [Row(**row) for row in old["rows"]] if old else rows[video]
        found.append(_recovered(folder, video, own, old.get("facts", described.get(video)), old, hashes))
    if folder.records.is_dir():
        # A build that was killed just after it removed a video has left only its lines in the index.
        return [record for record in found if any((folder.root / name).exists() for name in record.outputs)]
    return found


def all_records(folder: DatasetFolder) -> list[Record]:
    """Give a record for every video of a dataset of any version. Nothing is written."""
    known = read_records(folder)
    return sorted([*known, *missing_records(folder, known)], key=lambda record: record.id)


def _relocated(folder: DatasetFolder, old_path: str) -> Path:
    """Guess where a file of a moved project is now: the longest end of its old path that exists by the dataset."""
    parts, root = PurePosixPath(old_path.replace("\\", "/")).parts, folder.root.resolve()
    guesses = (base.joinpath(*parts[k:]) for k in range(1, len(parts)) for base in (root, root.parent))
    return next((path for path in guesses if path.exists()), root / old_path)


def all_footage_hints(folder: DatasetFolder, records: list[Record]) -> dict[str, list[Path]]:
    """Give the places where each footage may be, also for a dataset from before the hints were kept."""
    places, old_records = footage_hints(folder), _old_records(folder)
    for record in records:
        if (sha256 := record.footage_sha256) is not None and sha256 not in places:
            old_path = old_records.get(record.id, {}).get("origin") or f"/{record.facts.get('file')}"
            places[sha256] = [_relocated(folder, old_path)]
    return places


def gather_old_decisions(folder: DatasetFolder, records: list[Record], log: DecisionLog) -> None:
    """Add to the log what version 0.2 kept beside a manifest. It does nothing once the dataset has its records."""
    if folder.records.is_dir():
        return
    old_records, files = _old_records(folder), defaultdict[Path, list[Decision]](list)
    for record in records:
        if name := old_records.get(record.id, {}).get("decisions_file"):
            file = _relocated(folder, name) if Path(name).is_absolute() else folder.root / name
            files[file] += map(Decision.model_validate, record.decisions)
    if not old_records:
        # Without the cache, only the usual place of a manifest's decisions is known.
        footage = {record.id: record.footage_sha256 for record in records if record.footage_sha256}
        for file in sorted(folder.root.resolve().parent.glob("*.review.jsonl")):
            with suppress(InputError):
                if set(by_video(decisions_file.read(file).decisions, footage)) - {None}:
                    files[file] = []

    for file, applied in files.items():
        if file.resolve() != folder.decisions.resolve():
            if file.exists():
                log.take_over(file)
            # A file that lacks an applied decision may be another project's, so the decision stays. If it is this
            # manifest's file, the build finds the decision deleted from it.
            log.text = log.text.adding([decision for decision in applied if decision not in log.decisions])
            seen = log.links.seen.setdefault(relative_hint(file, folder.root), [])
            seen += [key for key in map(digest, applied) if key not in seen]


def current_decisions(folder: DatasetFolder, records: list[Record]) -> DecisionLog:
    """Give the decisions of a dataset of any version, as a build would take them now. Nothing is written."""
    gather_old_decisions(folder, records, log := DecisionLog(folder))
    log.refresh()
    return log


def _with_unreviewed_labels(folder: DatasetFolder, record: Record) -> Record:
    outputs = dict(record.outputs)
    for source in {row.source for row in record.rows}:
        old, new = folder.cache / "unreviewed" / f"{source}.npz", folder.unreviewed_labels(source)
        if old.is_file() and is_result_name(folder.name_of(new)) and new.parent.is_dir():
            outputs[folder.name_of(new)] = Output("", sha256_of(old.copy(new)))
    return replace(record, outputs=outputs)


def recover(folder: DatasetFolder) -> list[Record]:
    """Write the records that a dataset lacks, and move out of `.cache` what cannot be computed again.

    Gives all the records. The caller holds the dataset's lock. If this is killed, it can be run again.
    """
    known = read_records(folder)
    missing = missing_records(folder, known)
    if folder.records.is_dir():
        for record in missing:
            write_record(folder, record)
    else:
        current_decisions(folder, missing).save()
        places = all_footage_hints(folder, missing)
        remember_footage(folder, {sha256: paths[0] for sha256, paths in places.items() if paths[0].exists()})
        if (old := folder.cache / "set-aside").is_dir():
            shutil.copytree(old, folder.set_aside, dirs_exist_ok=True)
        # The records appear all at once, because their folder marks the rest as done.
        staged = DatasetFolder(folder.cache / "recovered")
        staged.records.mkdir(parents=True, exist_ok=True)
        missing = [_with_unreviewed_labels(folder, record) for record in missing]
        for record in missing:
            write_record(staged, record)
        staged.records.move(folder.records)
    for name in ("records", "set-aside", "unreviewed", "stamps", "claims", "perceive", "perceive-clip", "recovered"):
        shutil.rmtree(folder.cache / name, ignore_errors=True)
    return sorted([*known, *missing], key=lambda record: record.id)
