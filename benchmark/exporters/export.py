"""Export a dataset, or a folder of predictions."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from dynacam.benchmark.exporters import flat, motion, released, text, tracks
from dynacam.benchmark.exporters.item import Item, Options
from dynacam.benchmark.inputs import case_of, input_paths, label_files, read_labels
from dynacam.benchmark.output_folder import replacing_output
from dynacam.pipeline.dataset.folder import DESCRIPTION, DatasetFolder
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
    "tracks": tracks.write_tracks,
    "csv": flat.write_csv,
}
"""Each writer fills a folder, and yields notes on what it had to leave out or change."""
_WITH_PREDICTIONS = "dynacam"
_WITH_SPLITS = ("dynacam", "coco")
_WITH_BODIES = ("dynacam", "bvh", "gltf", "amass", "tracks")


@dataclass(frozen=True)
class Exported:
    """This reports how many clips an export read, and what it left out or changed."""

    clips: int
    notes: list[str] = field(default_factory=list)


def _idle_options(target_format: str, options: Options) -> Iterator[str]:
    """Yield a note on each option that this format has no use for."""
    if options.into_split and target_format not in _WITH_SPLITS:
        yield f"--into-split changes nothing, as {target_format} files have no splits"
    if options.smpl and target_format not in _WITH_BODIES:
        yield f"--smpl changes nothing, as {target_format} files need no body model"


def _prediction_files(predictions: Path, target_format: str, clips: Iterable[str]) -> dict[str, Path]:
    """Find the predictions to write beside these clips, and refuse if none would be written."""
    if target_format != _WITH_PREDICTIONS:
        raise InputError(
            f"--predictions is only for --format {_WITH_PREDICTIONS}; "
            f"to get them as {target_format}, export {predictions} by itself"
        )
    if (found := label_files(predictions, False)).keys().isdisjoint(clips):
        raise InputError(f"{predictions} has no predictions for the clips to export")
    return found


def export(
    folder: Path,
    target_format: str,
    out: Path,
    options: Options = Options(),  # noqa: B008
    split: str | None = None,
    predictions: Path | None = None,
) -> Exported:
    """Export the clips of `folder`, replacing any earlier export in `out` and keeping the user's own files there.

    `predictions` are written beside the truth. Only the released layout has a place for them.
    """
    files, splits, sources = label_files(folder, True, split), {}, {}
    if not files:
        raise InputError(f"{folder} has no clips to export")
    if is_truth := (folder / DESCRIPTION).exists():
        rows = open_dataset(folder).rows()
        splits = {checked_name(row.clip or row.source): row.split or "test" for row in rows}
        sources = {row.clip: DatasetFolder(folder).source_labels(checked_name(row.source)) for row in rows if row.clip}
    found = _prediction_files(predictions, target_format, files) if predictions else {}

    def items() -> Iterator[Item]:
        for name, file in files.items():
            labels, video = read_labels(file, True), file.with_name("video.mp4")
            predicted = case_of(name, labels, read_labels(found[name], False)).predicted if name in found else None
            clip, own_split = checked_name(name), splits.get(name, "test")
            source = sources[name] if name in sources and sources[name].exists() else None
            yield Item(clip, labels, video if video.exists() else None, own_split, is_truth, predicted, source)

    with replacing_output(out, MARKER, input_paths(folder, predictions, options.smpl)) as scratch:
        written = WRITERS[target_format](items(), scratch, options)
        notes = [*_idle_options(target_format, options), *dict.fromkeys(written)]
        write_json(scratch / MARKER, {"format": target_format, "notes": notes})
    return Exported(len(files), notes)
