"""Check a whole dataset, ours or imported. Nothing in it is changed."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from dynacam.pipeline.dataset.checksums import read_checksums
from dynacam.pipeline.dataset.folder import CHECKSUMS
from dynacam.pipeline.dataset.reader import Dataset, open_dataset
from dynacam.pipeline.dataset.records import UNAPPLIED, Row
from dynacam.pipeline.errors import InputError
from dynacam.pipeline.files import sha256_of
from dynacam.pipeline.labels import Labels
from dynacam.pipeline.validation.labels import Finding, check_labels
from dynacam.pipeline.validation.leaks import find_leaks
from dynacam.pipeline.video.decode import Video, decode


@dataclass(frozen=True)
class Problem:
    level: str
    """`error` for what is surely wrong; `warning` for what may be right, as for someone on a bicycle."""
    where: str
    message: str

    def __str__(self) -> str:
        return f"{self.level}: {self.where}: {self.message}"


def _clip(dataset: Dataset, clip: str, row: Row) -> Iterator[Finding]:
    file, video = dataset.folder.clip_labels(clip), dataset.folder.clip_video(clip)
    if not file.exists():
        yield "error", "its labels are missing"
        return
    labels = Labels.load(file)
    yield from check_labels(labels)
    if row.frames is not None and row.frames != len(labels.time_s):
        yield "error", f"the index says {row.frames} frames, but its labels have {len(labels.time_s)}"
    if not video.exists():
        if dataset.description["videos"].get(row.video, {}).get("has_frames", True):
            yield "error", "its video is missing"
        return
    sizes = [(frame.picture.width, frame.picture.height) for frame in decode(Video(video), threads=0)]
    if len(sizes) != len(labels.time_s):
        yield "error", f"its video has {len(sizes)} frames, but its labels have {len(labels.time_s)}"
    if sizes[0] != labels.size:
        yield "error", "its video is {}×{}, but its labels are for {}×{}".format(*sizes[0], *labels.size)


def _guarded(where: str, findings: Iterator[Finding]) -> Iterator[Problem]:
    try:
        yield from (Problem(level, where, message) for level, message in findings)
    except InputError as error:
        yield Problem("error", where, str(error))


def _source(dataset: Dataset, source: str) -> Iterator[Finding]:
    if not (file := dataset.folder.source_labels(source)).exists():
        yield "error", "its labels are missing"
    else:
        # Its clips carry the warnings.
        yield from (finding for finding in check_labels(Labels.load(file)) if finding[0] == "error")


def _checksums(root: Path) -> Iterator[Problem]:
    if not (root / CHECKSUMS).exists():
        yield Problem("warning", CHECKSUMS, "it is missing; the dataset's next build writes it")
    for name, digest in read_checksums(root).items():
        if not (root / name).is_file():
            yield Problem("error", name, "it is missing")
        elif sha256_of(root / name) != digest:
            yield Problem("error", name, "it has changed since it was written")


def validate(root: Path) -> list[Problem]:
    """List everything that is wrong or doubtful in a dataset."""
    dataset = open_dataset(root)
    folder, rows = dataset.folder, dataset.rows()
    found = list(_checksums(root))
    for row in rows:
        if row.clip:
            found += _guarded(row.clip, _clip(dataset, row.clip, row))
        elif row.status == "failed":
            found.append(Problem("error", row.source, row.reason))
    for source in dict.fromkeys(row.source for row in rows if row.clip not in (None, row.source)):
        found += _guarded(source, _source(dataset, source))
    listed = {row.clip for row in rows}
    for video in sorted(root.glob("clips/*/video.mp4")):
        if video.parent.name not in listed:
            has_labels = folder.clip_labels(video.parent.name).exists()
            found.append(
                Problem(
                    "warning" if has_labels else "error",
                    video.parent.name,
                    "it is not in the index" if has_labels else "it has a video but no labels",
                )
            )
    for record in dataset.records:
        found += [
            Problem("warning", record.id, f"a review decision is not applied: {line}")
            for line in record.facts.get(UNAPPLIED, ())
        ]
    return found + [
        Problem("error" if leak.is_error else "warning", "splits", leak.message) for leak in find_leaks(dataset)
    ]
