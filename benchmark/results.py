"""Hold scores together with all that is needed to pool, resample and plot them."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from dynacam.benchmark.tracking import TrackingCounts
from dynacam.pipeline.errors import InputError
from dynacam.pipeline.labels import Labels

METRICS = {
    "capped_traj_m": "Capped Traj (m)",
    "traj_m": "Traj (m)",
    "velocity_m_per_frame": "Velocity (m/frame)",
    "velocity_m_per_s": "Velocity (m/s)",
    "ate_m": "ATE (m)",
    "ape": "APE",
    "w_mpjpe_mm": "W-MPJPE (mm)",
    "wa_mpjpe_mm": "WA-MPJPE (mm)",
    "rte_percent": "RTE (%)",
    "jitter_10m_per_s3": "Jitter (10 m/s³)",
    "foot_sliding_mm_per_frame": "Foot sliding (mm/frame)",
    "people_distance_m": "Distance between people (m)",
    "camera_rotation_deg": "Camera rotation (°)",
    "camera_ate_m": "Camera ATE (m)",
    "mpjpe_mm": "MPJPE (mm)",
    "pa_mpjpe_mm": "PA-MPJPE (mm)",
    "pve_mm": "PVE (mm)",
    "mota": "MOTA",
    "idf1": "IDF1",
    "hota": "HOTA",
    "id_switches": "Switches",
    "false_tracks": "False tracks",
    "coverage": "Coverage",
}
HIGHER_IS_BETTER = ("mota", "idf1", "hota", "coverage")
Scores = dict[str, float | None]


@dataclass
class ClipScore:
    """This holds one clip's scores as sums that can be pooled with other clips'."""

    sums: dict[str, list[float]] = field(default_factory=dict)
    """Each metric has a [total, count] pair, and both are summed over clips. A metric that is a count has count 0."""
    tracking: list[TrackingCounts] = field(default_factory=list)
    to_track: tuple[Labels, Labels] | None = None
    """These true and predicted rows are still to be counted into `tracking`, together with other clips'."""
    stamps: dict[str, str] = field(default_factory=dict)
    """These record choices that the files forced, such as the set of joints."""
    paths: list[list[list[list[float]]]] = field(default_factory=list)
    """Each person has their true and predicted paths here, seen from above."""

    def add(self, name: str, values: Any, count: float | None = None) -> None:
        """Add values to a metric's mean, leaving out NaN. With `count`, add a total that has its own count."""
        values = np.asarray(values, float)
        known = values[np.isfinite(values)]
        if known.size:
            pair = self.sums.setdefault(name, [0.0, 0.0])
            pair[0], pair[1] = pair[0] + float(known.sum()), pair[1] + float(known.size if count is None else count)


def mean_of(sums: Sequence[dict[str, list[float]]], name: str) -> float | None:
    """Pool one metric over clips' sums, or return None if no clip has it."""
    pairs = [own[name] for own in sums if name in own]
    if not pairs:
        return None
    total, count = np.sum(pairs, 0)
    return float(total / (count or 1))


@dataclass(frozen=True)
class Result:
    """This holds one method's scores under one protocol. It prints as a table, and converts to and from JSON."""

    protocol: str
    ranked_by: str
    method: dict[str, Any]
    """This has the method's name, and whatever else its predictions.json says."""
    truth_key: str
    scores: Scores
    kinds: dict[str, Scores]
    """Each kind of camera has its own scores here."""
    stamps: dict[str, str]
    clips: list[dict[str, Any]]
    """Each clip has id, source, kind, move, frames, missed and sums. The worst clips also have paths."""

    def as_json(self) -> dict[str, Any]:
        whole = asdict(self)
        return {"protocol": self.protocol, **whole.pop("scores"), **whole}

    @classmethod
    def load(cls, path: Path) -> Result:
        """Read the saved output of `dynacam eval --json`."""
        try:
            whole = json.loads(path.read_text(encoding="utf-8-sig"))
            return cls(scores={name: whole.pop(name) for name in METRICS}, **whole)
        except (OSError, ValueError, TypeError, KeyError, AttributeError) as error:
            raise InputError(f"{path} is not the output of `dynacam eval --json`: {error}") from error

    def __str__(self) -> str:
        columns = {"all": self.scores} | (self.kinds if len(self.kinds) > 1 else {})
        missed = sum(clip["missed"] for clip in self.clips)
        notes = [f"{len(self.clips)} clips", *([f"{missed} of them missed"] if missed else []), *self.stamps.values()]
        lines = [f"{self.method['method']} under {self.protocol}: {', '.join(notes)}"]
        lines.append(" " * 28 + "".join(f"{kind:>13}" for kind in columns))
        for name, title in METRICS.items():
            if self.scores[name] is not None:
                lines.append(f"{title:<28}" + "".join(f"{shown(name, own[name]):>13}" for own in columns.values()))
        return "\n".join(lines)


def shown(name: str, value: float | None) -> str:
    """Format a score with the number of digits that suits its metric."""
    digits = 0 if name in ("id_switches", "false_tracks") else 4 if name == "velocity_m_per_frame" else 3
    return "–" if value is None else f"{value:.{1 if '_mm' in name or 'jitter' in name else digits}f}"
