"""Give all footage of one scene the same split, so that no method is tested on a place that it was trained on."""

from collections import defaultdict
from dataclasses import replace

from dynacam.pipeline.dataset.folder import DatasetFolder
from dynacam.pipeline.dataset.records import Record, write_record
from dynacam.pipeline.settings.fields import Splits

_MOST_HELD_OUT_FIRST = ("test", "val", "train")


def scene_pairs(some: list[Record], others: list[Record]) -> set[tuple[str, str]]:
    """Find the ids of every video in `some` and in `others` that have a shot of the same scene."""
    from dynacam.pipeline.video import scenes

    ours, theirs = ([(r.id, text) for r in part for text in r.scene.backgrounds] for part in (some, others))
    pictures = ([scenes.from_text(text) for _, text in part] for part in (ours, theirs))
    return {(ours[a][0], theirs[b][0]) for a, b in scenes.same_scenes(*pictures)}


def _scenes(records: list[Record]) -> list[list[Record]]:
    """Group videos that have the same footage, were grouped before, or show the same background."""
    from scipy.cluster.hierarchy import DisjointSet

    sets = DisjointSet(record.id for record in records)
    first_with_hash: dict[str, str] = {}
    for record in records:
        for sha256 in filter(None, (record.footage_sha256, record.scene.anchor)):
            sets.merge(record.id, first_with_hash.setdefault(sha256, record.id))
    for a, b in scene_pairs([record for record in records if not record.scene.settled], records):
        sets.merge(a, b)
    groups = defaultdict(list)
    for record in records:
        groups[sets[record.id]].append(record)
    return list(groups.values())


def _with_split(record: Record, split: str, anchor: str) -> Record:
    rows = [row if row.split is None else replace(row, split=split) for row in record.rows]
    scene = replace(record.scene, anchor=anchor, settled=True)
    return replace(record, rows=rows, facts=record.facts | {"split": split}, scene=scene)


def settle_splits(folder: DatasetFolder, records: list[Record]) -> tuple[list[Record], list[str]]:
    """Compare newly built videos with the rest, and rewrite the splits of their scenes.

    Gives the dataset's records as they are now, and a note on each move.

    A scene takes the split that the user gave one of its videos. Otherwise it keeps the one that it had, and a new
    scene draws one from the least of its hashes. A video with a split of its own always keeps it.
    """
    filmed = [r for r in records if r.footage_sha256 and r.origin in ("footage", "regenerated")]
    if all(record.scene.settled for record in filmed):
        return records, []
    by_id, notes = {record.id: record for record in records}, []
    for group in _scenes(filmed):
        if all(record.scene.settled for record in group):
            continue
        leader = min(group, key=lambda r: (not r.scene.anchor, r.scene.anchor or r.footage_sha256))
        anchor = leader.scene.anchor or str(leader.footage_sha256)
        drawn = Splits(**leader.facts.get("settings", {}).get("splits", {})).of(anchor)
        given = {record.scene.given_split for record in group}
        shared = next((split for split in _MOST_HELD_OUT_FIRST if split in given), drawn)
        for record in group:
            split, before = record.scene.given_split or shared, record.facts.get("split")
            if record.scene.anchor and split != before and len(group) > 1:
                notes.append(f"{record.id} moves from {before} to {split}, to stay with other footage of its scene")
            by_id[record.id] = _with_split(record, split, anchor)
            write_record(folder, by_id[record.id])
    return list(by_id.values()), notes
