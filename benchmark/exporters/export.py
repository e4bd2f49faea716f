"""Export a dataset, or a folder of predictions."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from dynacam.benchmark.exporters import flat, motion, released, text
from dynacam.benchmark.exporters.item import Item, Options
from dynacam.benchmark.inputs import case_of, input_paths, label_files, read_labels
from dynacam.benchmark.output_folder import replacing_output
from dynacam.pipeline.dataset.folder import DESCRIPTION
from dynacam.pipeline.dataset.reader import open_dataset
from dynacam.pipeline.errors import InputError
from dynacam.pipeline.files import checked_name, write_json

MARKER = "export.json"
WRITERS: dict[str, Callable[[Iterable[Item], Path, Options], Iterator[str]]] = {
    "dynacam": released.write,
    "mot": text.write_mot,
    "tum": text.write_tum,
    "coco": flat.write_coco,
    "bvh": motion.write_bvh,
    "gltf": motion.write_gltf,
    "amass": motion.write_amass,
    "csv": flat.write_csv,
}
"""Each writer fills a folder, and yields notes on what it had to leave out or change."""


@dataclass(frozen=True)
class Exported:
    """This reports how many clips an export read, and what it left out or changed."""

    clips: int
    notes: list[str] = field(default_factory=list)


def export(
    folder: Path,
    target_format: str,
    out: Path,
    options: Options = Options(),  # noqa: B008
    split: str | None = None,
    predictions: Path | None = None,
) -> Exported:
    """Export the clips of `folder`, replacing any earlier export in `out` and keeping the user's own files there.

    `predictions` are written beside the truth, in the formats that have a place for them.
    """
    files, splits = label_files(folder, True, split), {}
    if not files:
        raise InputError(f"{folder} has no clips to export")
    if is_truth := (folder / DESCRIPTION).exists():
        rows = open_dataset(folder).rows()
        splits = {checked_name(row.clip or row.source): row.split or "test" for row in rows}
    found = label_files(predictions, False) if predictions else {}

    def items() -> Iterator[Item]:
        for name, file in files.items():
            labels, video = read_labels(file, True), file.with_name("video.mp4")
            predicted = case_of(name, labels, read_labels(found[name], False)).predicted if name in found else None
            clip, own_split = checked_name(name), splits.get(name, "test")
            yield Item(clip, labels, video if video.exists() else None, own_split, is_truth, predicted)

    with replacing_output(out, MARKER, input_paths(folder, predictions, options.smpl)) as scratch:
        notes = list(dict.fromkeys(WRITERS[target_format](items(), scratch, options)))
        write_json(scratch / MARKER, {"format": target_format, "notes": notes})
    return Exported(len(files), notes)
