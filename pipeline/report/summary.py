"""A dataset in figures, for the report page and for `dynacam status`."""

import re
from collections import Counter
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from dynacam.pipeline.dataset.cache import read_timings
from dynacam.pipeline.dataset.folder import DatasetFolder
from dynacam.pipeline.dataset.records import UNAPPLIED, Record
from dynacam.pipeline.errors import InputError
from dynacam.pipeline.geometry import rotations
from dynacam.pipeline.labels import Labels, groups
from dynacam.pipeline.skeleton import SMPL_JOINTS

_MAX_MEASURED = 400
_BINS = {
    "Camera speed (°/s), by clip": (0, 1, 2, 5, 10, 20, 40),
    "Field of view (°), by clip": (0, 20, 30, 45, 60, 80, 100),
    "People's speed (m/s), by track": (0, 0.2, 0.5, 1, 1.5, 2.5, 4),
    "People's distance (m), by track": (0, 2, 4, 7, 12, 20, 35),
    "Expected pose error (mm), by accepted row": (0, 20, 30, 40, 60, 80, 120),
    "Expected position error (cm), by accepted row": (0, 2, 5, 10, 20, 50, 100),
}


@dataclass(frozen=True)
class Summary:
    headline: list[str]
    tables: dict[str, dict[str, float]]
    """Counts or seconds by name, under a title."""
    notes: list[str]


def _motion(labels: Labels) -> list[list[float]]:
    """Measure one clip. Gives a list of values for each of the first four distributions in `_BINS`."""
    found: list[list[float]] = [[], [], [], []]
    if (
        labels.K is not None
        and labels.T_camera_world is not None
        and labels.image_size is not None
        and len(labels.time_s) > 1
    ):
        across = np.array([[[0, 0.5], [0.5, 0.5], [1, 0.5]]]) * labels.size
        left, middle, right = (labels.camera.rays(across) @ labels.T_camera_world[:, :3, :3]).transpose(1, 0, 2)
        found[0].append(np.degrees(np.nansum(np.linalg.norm(np.diff(middle, axis=0), axis=1))) / np.ptp(labels.time_s))
        found[1].append(np.degrees(np.nanmean(np.arccos((left * right).sum(1)))))
    labels = labels.rows(labels.usable)
    for rows in groups(labels.person_id).values() if labels.root_world is not None else ():
        rows = rows[np.argsort(labels.frame[rows])]
        root, time_s = labels["root_world"][rows], labels.time_s[labels.frame[rows]]
        if len(rows) > 1:
            found[2].append(np.median(np.linalg.norm(np.diff(root, axis=0), axis=1) / np.diff(time_s)))
        if labels.T_camera_world is not None:
            found[3].append(
                np.median(
                    np.linalg.norm(
                        rotations.transform(labels.T_camera_world[labels.frame[rows]], root[:, None]), axis=-1
                    )
                )
            )
    return found


def _expected_errors(labels: Labels) -> list[list[float]]:
    """Give the accepted rows' errors, for the last two distributions in `_BINS`."""
    return [
        [] if errors_m is None else (per_m * errors_m[labels.usable & ~np.isnan(errors_m)]).tolist()
        for errors_m, per_m in ((labels.pose_error_m, 1000), (labels.position_error_m, 100))
    ]


def _joints_not_estimated(labels: Labels) -> Counter[str]:
    """Count the accepted rows in which a joint is not estimated, on either side of the body."""
    if labels.pose is None:
        return Counter()
    missing = ~labels.estimated_joints[labels.usable]
    parts = np.array([name.rpartition("_")[2] for name in SMPL_JOINTS])
    return Counter({part: int(missing[:, parts == part].any(1).sum()) for part in parts.tolist()})


def row_rejections(labels: Labels) -> Counter[str]:
    rejected = ~labels.usable & (True if labels.in_view is None else labels.in_view)
    return Counter(["unstated"] * rejected.sum() if labels.rejection is None else labels.rejection[rejected].tolist())


def summarise(folder: DatasetFolder, records: list[Record]) -> Summary:
    """Count a dataset's clips and losses, and measure the motion in some of its clips."""
    rows = [row for record in records for row in record.rows]
    clips = [row for row in rows if row.clip]
    good, measured = [row for row in clips if row.status == "ok"], clips[:: -(-len(clips) // _MAX_MEASURED) or 1]
    values: list[list[float]] = [[] for _ in _BINS]
    people: Counter[str] = Counter()
    not_estimated: Counter[str] = Counter()
    for row in measured:
        try:
            labels = Labels.load(folder.clip_labels(str(row.clip)))
        except InputError:
            continue
        people += row_rejections(labels) + Counter(accepted=int(labels.usable.sum()))
        if row.status == "ok":
            not_estimated += _joints_not_estimated(labels)
            for every, own in zip(values, _motion(labels) + _expected_errors(labels), strict=True):
                every += own
    seconds: Counter[str] = Counter()
    for record in records:
        seconds.update(read_timings(folder, record.id))

    tables: dict[str, Counter[str]] = {
        "Accepted clips by split": Counter(str(row.split) for row in good),
        "Accepted clips by camera": Counter(", ".join(filter(None, (row.kind, row.move))) for row in good),
        "Why clips and sources were lost": Counter(
            re.sub(r"\d+(\.\d+)?", "N", row.reason) for row in rows if row.status != "ok"
        ),
        "People in view, by row": people,
        "Joints not estimated, by accepted row": not_estimated,
        "Seconds per stage, in each video's latest run": seconds,
    }
    ordered: dict[str, dict[str, float]] = {
        title: dict(counts.most_common(12)) for title, counts in tables.items() if counts
    }
    for (title, edges), every in zip(_BINS.items(), values, strict=True):
        names = [*(f"{a} to {b}" for a, b in pairwise(edges)), f"over {edges[-1]}"]
        ordered |= (
            {title: dict(zip(names, np.histogram(every, [*edges, np.inf])[0].tolist(), strict=True))} if every else {}
        )
    headline = [
        f"{sum(record.succeeded for record in records)} of {len(records)} videos gave labels.",
        f"{len(good)} of {len(clips)} clips are accepted, with {sum(row.frames or 0 for row in good)} frames.",
    ]
    notes = [f"Review decision not applied: {line}" for record in records for line in record.facts.get(UNAPPLIED, ())]
    if len(measured) < len(clips):
        notes.append(f"People and motion are counted in {len(measured)} evenly spread clips.")
    return Summary(headline, ordered, notes)
