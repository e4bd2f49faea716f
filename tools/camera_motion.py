"""Compare planned cameras with real ones, and draw docs/camera-motion.png: python tools/camera_motion.py --real DIR

DIR is as for tools/moving.py, whose labels this shares.
"""

from contextlib import suppress
from itertools import islice, pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure
from measuring import arguments, print_table, use_threads
from moving import labelled, real_cases
from moving_cases import synthetic, through_a_lens
from scipy.ndimage import gaussian_filter1d
from scipy.signal import periodogram

from dynacam.pipeline.body.model import load_body
from dynacam.pipeline.clips.labels import clip_labels
from dynacam.pipeline.errors import Rejected
from dynacam.pipeline.geometry import boxes, rotations
from dynacam.pipeline.labels import Labels, groups
from dynacam.pipeline.paths.planner import plan_paths
from dynacam.pipeline.paths.style import Style
from dynacam.pipeline.paths.tremor import BANDS_HZ
from dynacam.pipeline.settings.fields import Motion

CLIPS_EACH, PANORAMAS = 10, 4
MIN_SUBJECT_DEG_S, MIN_CORRELATION, SMOOTHING_S = 2.0, 0.6, 0.2
"""A lag is measured only if the subject crosses the view this fast, and the camera's turn correlates with that."""


class Filmed(NamedTuple):
    speed_deg_s: float
    bands_deg_s: np.ndarray
    """The root mean square of the angular velocity in each octave, or NaN beyond the frame rate."""
    lag_s: float
    whole_share: float
    """The share of the subject's accepted rows that the picture's edge does not touch."""


def _lag_s(labels: Labels, rows: np.ndarray) -> float:
    """Fit subject's yaw − camera's yaw = lag · the subject's rate of yaw + a constant."""
    frame, R = labels.frame[rows], labels["T_camera_world"][labels.frame[rows], :3, :3]
    rays = labels.camera.at(frame).rays(boxes.centre(labels["box_xyxy"][rows])[:, None])[:, 0]
    yaws = np.unwrap([rotations.yaw_pitch(each)[0] for each in (rotations.rotate(R.mT, rays), R[:, 2])])
    rate, own_rate = np.gradient(gaussian_filter1d(yaws, SMOOTHING_S / labels.step_s), labels.time_s[frame], axis=1)
    if (
        np.degrees(np.abs(rate)).mean() < MIN_SUBJECT_DEG_S
        or not own_rate.any()
        or np.corrcoef(rate, own_rate)[0, 1] < MIN_CORRELATION
    ):
        return np.nan
    return float(np.polyfit(rate, yaws[0] - yaws[1], 1)[0])


def measured(labels: Labels) -> Filmed:
    """Measure a clip. The subject of a real one is whoever is largest for longest."""
    R, people, box = labels["T_camera_world"][:, :3, :3], groups(labels.person_id), labels["box_xyxy"]
    velocity = np.degrees(rotations.log(R[1:] @ R[:-1].mT)) / labels.step_s
    hz, power = periodogram(velocity, 1 / labels.step_s, "hann", axis=0)
    bands = [
        np.sqrt(power[(hz >= a) & (hz < b)].sum() * hz[1]) if a < hz[-1] else np.nan for a, b in pairwise(BANDS_HZ)
    ]
    largest = max(people, key=lambda person: boxes.extent(box[people[person]])[:, 1].sum())
    rows = people[labels.meta.get("subjects", [largest])[0]]
    rows = rows[np.argsort(labels.frame[rows])]
    sure = box[rows[labels["accepted"][rows] | ~labels["in_view"][rows]]]
    whole = (sure[:, :2] > 0).all(1) & (sure[:, 2:] < np.array(labels.size) - 1).all(1)
    return Filmed(np.linalg.norm(velocity, axis=1).mean(), np.array(bands), _lag_s(labels, rows), whole.mean())


def planned(sources: list[Labels], motion: Motion) -> list[Labels]:
    return [
        clip_labels(source, path, load_body())
        for seed, source in enumerate(sources)
        for path in islice(plan_paths(source, 100, [seed], style=Style(motion)), CLIPS_EACH)
    ]


def row(name: str, clips: list[Labels]) -> list[str]:
    filmed = list(map(measured, clips))
    kept = [
        own.whole_share
        for own, clip in zip(filmed, clips, strict=True)
        if clip.meta.get("move") not in ("lose", "handover")
    ]
    low, middle, high = np.percentile([own.speed_deg_s for own in filmed], [25, 50, 75])
    bands = ", ".join(f"{value:.1f}" for value in np.nanmedian([own.bands_deg_s for own in filmed], 0))
    lags = [own.lag_s for own in filmed if np.isfinite(own.lag_s)]
    lag = f"{np.median(lags):.2f} s ({len(lags)})" if lags else ""
    return [
        name,
        f"{len(clips)}",
        f"{middle:.1f} ({low:.1f}–{high:.1f})",
        bands,
        lag,
        f"{np.mean(np.array(kept) >= 0.9):.0%}",
    ]


def plot(sets: dict[str, list[Labels]], file: Path) -> None:
    figure = Figure(figsize=(11, 3.2), layout="constrained")
    speed, spectrum, lag = figure.subplots(1, 3)
    for name, clips in sets.items():
        speeds, bands, lags, _ = map(np.array, zip(*map(measured, clips), strict=True))
        speed.ecdf(speeds, label=name)
        middles_hz, (low, middle, high) = BANDS_HZ[:-1] * np.sqrt(2), np.nanpercentile(bands, [25, 50, 75], 0)
        spectrum.fill_between(middles_hz, low, high, alpha=0.15)
        spectrum.loglog(middles_hz, middle, "o-")
        lag.ecdf(lags[np.isfinite(lags)])
    speed.set(xlabel="Mean angular speed, °/s", ylabel="Share of clips", xlim=(0, 40))
    spectrum.set(xlabel="Frequency, Hz", ylabel="Angular speed per octave, °/s")
    lag.set(xlabel="Lag behind the subject, s", ylabel="Share of clips", xlim=(-1, 1))
    speed.legend(loc="lower right")
    figure.savefig(file, dpi=90)


def main() -> None:
    args = arguments(__doc__, ["motion"], work="out/moving")
    use_threads(1)
    real = []
    for case in real_cases(args.real, args.work):
        with suppress(Rejected):
            real.append(labelled(case.video, args.work))
    fixed = [case.fixed for cases in through_a_lens(args.data, args.work).values() for case in cases if case.fixed]
    flat = [labelled(video, args.work, truth["source_frame"]) for video, truth in fixed]
    flat += [labels for labels in real if labels.camera_motion == "fixed"]
    panoramas = [case.truth for case in synthetic("panorama", range(PANORAMAS), args.data, args.work) if case.truth]
    sets = {
        "Real cameras": [labels for labels in real if labels.camera_motion != "fixed"],
        "Planned, flat": planned(flat, "natural"),
        "Planned, panoramas": planned(panoramas, "natural"),
    }
    others = {"Flat, gentle": planned(flat, "gentle"), "Flat, wild": planned(flat, "wild")}
    header = ["", "Clips", "Speed, °/s", "Octaves from 0.5 Hz, °/s", "Lag (clips)", "Subject whole"]
    print_table(header, [row(name, clips) for name, clips in (sets | others).items()])
    plot(sets, Path(__file__).parents[1] / "docs" / "camera-motion.png")


if __name__ == "__main__":
    main()
