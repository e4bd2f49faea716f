"""Write all of a dataset that may be passed on: labels, camera paths, hashes and terms. No pixels, and no paths."""

import shutil
from collections import Counter
from dataclasses import asdict
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader

from dynacam.pipeline.building.staleness import out_of_date
from dynacam.pipeline.dataset.checksums import checksum_text, read_checksums
from dynacam.pipeline.dataset.folder import CHECKSUMS, DatasetFolder
from dynacam.pipeline.dataset.reader import open_dataset
from dynacam.pipeline.dataset.records import UNAPPLIED, Record
from dynacam.pipeline.errors import InputError
from dynacam.pipeline.files import (
    ASSETS,
    FORMAT_VERSION,
    atomic,
    claim_folder,
    markdown_text,
    sha256_of,
    write_json,
    write_text,
)
from dynacam.pipeline.labels import Labels
from dynacam.pipeline.models.catalog import known_names
from dynacam.pipeline.report.summary import summarise
from dynacam.pipeline.validation.leaks import find_leaks

RELEASE, CARD, UNSTATED = "release.json", "README.md", "not stated"
_BODY_LICENCES = {
    "open": "Apache-2.0, from Anny and MakeHuman's CC0 assets",
    "smpl": "SMPL's own licence, which limits use to non-commercial research",
}


def _licence(role: str, model: dict[str, Any]) -> str:
    if role == "body":
        return _BODY_LICENCES[model["name"]]
    return "Apache-2.0" if model["name"] in [*known_names("detector"), *known_names("pose")] else UNSTATED


def _video(folder: DatasetFolder, record: Record) -> dict[str, Any]:
    """Describe a video. The reasons of lost sources can quote a path, so only sources with labels are listed."""
    rows = [asdict(row) for row in record.rows if folder.name_of(folder.source_labels(row.source)) in record.outputs]
    clips = {row["clip"]: sha256_of(folder.clip_video(row["clip"])) for row in rows if row["clip"]}
    facts = {name: value for name, value in record.facts.items() if name != UNAPPLIED}
    return {"facts": {"licence": UNSTATED, **facts}, "rows": rows, "video_sha256": clips}


def release(dataset: Path, out: Path, licence: str | None = None) -> list[str]:
    """Write a release, unless the dataset is out of date or its splits leak. Gives notes on what is left to look at."""
    opened = open_dataset(dataset)
    folder, every = opened.folder, opened.records
    records = [r for r in every if r.footage_sha256 and any(row.status != "failed" for row in r.rows) and r.outputs]
    if not records:
        raise InputError(f"{dataset} has nothing that was built from footage, so nothing to release")
    stale = out_of_date(folder, every)
    for record in (record for record in records if record.id in stale):
        raise InputError(f"{record.id} is out of date ({stale[record.id][0]}); build the dataset again first")
    leaks = list(find_leaks(opened))
    for leak in (leak for leak in leaks if leak.is_error):
        raise InputError(f"the splits leak: {leak.message}")
    claim_folder(out, RELEASE)
    earlier = [name for name in read_checksums(out) if name.endswith("/labels.npz")]

    videos = {record.id: _video(folder, record) for record in records}
    used: dict[tuple[str, str], dict[str, Any]] = {}
    names = [name for record in records for name in record.outputs if name.endswith("/labels.npz")]
    for name in (name for name in names if name.startswith("sources/")):
        used |= {
            (role, model["sha256"]): model for role, model in Labels.load(folder.root / name).meta["models"].items()
        }
    models = [{"role": role, **model, "licence": _licence(role, model)} for (role, _), model in used.items()]
    about = {name: opened.description.get(name) for name in ("dynacam_version", "settings", "models")}
    whole = {"format_version": FORMAT_VERSION, "licence": licence or UNSTATED, "dataset": about, "models": models}
    write_json(out / RELEASE, whole | {"videos": videos})
    for name in names:
        with atomic(out / name) as scratch:
            shutil.copyfile(folder.root / name, scratch)
    for name in set(earlier) - set(names):
        (out / name).unlink(missing_ok=True)

    templates = Environment(
        loader=FileSystemLoader(ASSETS), finalize=lambda value: markdown_text(str(value)), trim_blocks=True
    )
    decisions = Counter(decision["do"] for record in records for decision in record.decisions)
    write_text(
        out / CARD,
        templates.get_template("data_card.md").render(
            whole, videos=videos, summary=summarise(folder, records), decisions=decisions
        ),
    )
    write_text(out / CHECKSUMS, checksum_text({name: sha256_of(out / name) for name in (RELEASE, CARD, *names)}))
    notes = [
        f"{name} has no licence; state it in the manifest"
        for name, video in videos.items()
        if video["facts"]["licence"] == UNSTATED
    ]
    notes += [f"the licence of the {m['role']} {m['name']} is not known" for m in models if m["licence"] == UNSTATED]
    notes += [leak.message for leak in leaks]
    notes += ["the labels have no licence; give --licence"] * (licence is None)
    return notes + [
        f"{r.id} is left out: it failed, has no labels, or was not built from footage"
        for r in every
        if r.id not in videos
    ]
