"""Write another project's truth as a dataset like any other."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np

from dynacam.benchmark.importers import convert, flat_sets, joint_sets, released, smpl_sets
from dynacam.benchmark.importers.convert import Options, Sequence, Sequences
from dynacam.pipeline.cores import available_cores
from dynacam.pipeline.dataset.folder import DatasetFolder
from dynacam.pipeline.dataset.index import write_index
from dynacam.pipeline.dataset.lock import writing_dataset
from dynacam.pipeline.dataset.records import Record, Row, read_records, refuse_taken_id, write_record
from dynacam.pipeline.dataset.video_files import VideoFiles
from dynacam.pipeline.errors import InputError
from dynacam.pipeline.files import checked_name, content_key
from dynacam.pipeline.geometry import boxes
from dynacam.pipeline.labels import Labels
from dynacam.pipeline.report.renewal import renew_report
from dynacam.pipeline.video.decode import Video, decode, probe
from dynacam.pipeline.video.encode import encoder
from dynacam.pipeline.video.stills import read_still, stored_size

READERS: dict[str, Callable[[Path, Options], Sequences]] = {
    "dynacam": released.dynacam,
    "3dpw": smpl_sets.three_dpw,
    "dyna3dpw": smpl_sets.dyna3dpw,
    "mupots": joint_sets.mupots,
    "emdb": smpl_sets.emdb,
    "emdb1": partial(smpl_sets.emdb, subset="emdb1"),
    "emdb2": partial(smpl_sets.emdb, subset="emdb2"),
    "posetrack": flat_sets.posetrack,
    "pennaction": flat_sets.pennaction,
    "h36m": joint_sets.human36m,
    "3dhp": joint_sets.mpi_inf_3dhp,
}
MAX_REPROJECTION_ERROR = 0.08
"""In person sizes. Taking SMPL's `transl` for the hips is off by more."""


def _write_video(frames: list[Path] | Path, time_s: np.ndarray, path: Path) -> np.ndarray:
    """Encode pictures as a video. Gives the pictures' least size, their greatest, and the video's.

    Padding goes right and below, so pixels keep their place.
    """
    if isinstance(frames, list):
        sizes, pictures = np.array(list(map(stored_size, frames))), (read_still(file, upright=False) for file in frames)
    else:
        sizes, pictures = np.array([probe(Video(frames)).size]), (frame.rgb for frame in decode(Video(frames)))
    width, height = ((sizes.max(0) + 1) // 2 * 2).tolist()
    with encoder(path, (width, height), time_s) as write:
        for k in range(len(time_s)):
            if (image := next(pictures, None)) is None:
                raise InputError(f"it has labels for {len(time_s)} frames, but only {k} pictures")
            write(np.pad(image, ((0, height - image.shape[0]), (0, width - image.shape[1]), (0, 0))))
    return np.array([sizes.min(0), sizes.max(0), [width, height]])


def _completed(labels: Labels) -> Labels:
    labels = convert.with_joint_mask(convert.with_image_points(labels))
    whole = labels["box_xyxy"]
    box = whole if labels.image_size is None else boxes.clipped(whole, labels.size)
    in_view = boxes.area(box) >= boxes.area(whole) / 2
    return labels.with_arrays(box_xyxy=box, in_view=in_view, accepted=labels.usable & in_view)


def _store(name: str, sequence: Sequence, source_format: str, folder: DatasetFolder) -> Record:
    """Write one sequence as a clip that is its own source, and record it."""
    labels, files, key = sequence.labels, VideoFiles(folder, name), content_key(source_format, name)
    if sequence.frames is not None:
        with files.writing(folder.clip_video(name), key) as video:
            least, most, size = _write_video(sequence.frames, labels.time_s, video).tolist()
        varies = {"picture_sizes": [least, most]} if least != most else {}
        labels = labels.with_arrays(image_size=np.array(size), meta=labels.meta | varies)
    meta = {"kind": "other", **labels.meta, "source_id": name, "clip_id": name, "labels_from": source_format}
    labels = _completed(labels.with_arrays(source_frame=np.arange(len(labels.time_s)), meta=meta))
    seen = None if labels.keypoints_observed is None else labels.keypoints_observed[labels.usable, :, :2]
    error, reason = convert.reprojection_error(labels.rows(labels.usable), seen), ""
    if error > MAX_REPROJECTION_ERROR:
        reason = f"its 3D labels project {error:.2f} person sizes from its 2D points; check units, axes and --root"
    for file in (folder.clip_labels(name), folder.source_labels(name)):
        with files.writing(file, key):
            labels.save(file)
    people = len(np.unique(labels.person_id[labels.usable]))
    facts = name, labels.meta["kind"], None, None, len(labels.time_s), people
    row = Row(name, name, sequence.split, "rejected" if reason else "ok", reason, *facts)
    about = {"imported_from": source_format, "split": sequence.split, "has_frames": sequence.frames is not None}
    return files.commit(Record(name, "imported", [row], facts=about))


def import_truth(source_format: str, path: Path, out: Path, options: Options) -> list[Record]:
    """Add clips to the dataset in `out`. A malformed clip is recorded as failed, unless none at all can be read."""
    folder, records, failures = DatasetFolder(out.absolute()), [], {}

    def bring(name: str, read: Callable[[], Sequence]) -> Record | str:
        try:
            return _store(name, read(), source_format, folder)
        except InputError as error:
            return str(error)

    with writing_dataset(folder) as earlier, ThreadPoolExecutor(cores := available_cores()) as pool:
        sequences, names = iter(READERS[source_format](path, options)), set()
        taken = {record.id: record for record in earlier}
        # A few at a time, because a reader may hold its whole annotation file.
        while batch := list(islice(sequences, 8 * cores)):
            for name, _ in batch:
                refuse_taken_id(folder, taken.get(checked_name(name)), "imported", imported_from=source_format)
                if name in names:
                    raise InputError(f"{out} would hold two clips named {name}; import them into separate folders")
                names.add(name)
            for (name, _), outcome in zip(batch, pool.map(lambda pair: bring(*pair), batch), strict=True):
                if isinstance(outcome, Record):
                    records.append(outcome)
                else:
                    failures[name] = outcome
        if not records:
            first = next((f"{name}: {cause}" for name, cause in failures.items()), None)
            raise InputError(first or f"{path} holds no {source_format} annotations")
        for name, cause in failures.items():
            records.append(Record(name, "imported", [Row(name, name, None, "failed", cause)]))
            if name not in taken:
                write_record(folder, records[-1])
        held = read_records(folder)
        write_index(folder, folder.description(), held)
        renew_report(folder, held)
    return records
