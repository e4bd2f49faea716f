"""Measure the labels against the truth, with the portable models on one thread: python tools/accuracy.py

The first run renders and perceives the test footage. Remove the work folder after changing either stage.
"""

import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from accuracy_cases import Case, as_coco17, cases, synthetic_case
from measuring import arguments, build_in_process, label_observed, portable, print_machine, print_table, use_threads
from scipy.ndimage import gaussian_filter1d
from source_accuracy import Prepare, Sources

from dynacam.benchmark.label_error import Comparison, Errors
from dynacam.benchmark.real_truth import lens_of
from dynacam.pipeline.body.model import load_body
from dynacam.pipeline.clips.labels import clip_labels
from dynacam.pipeline.dataset.folder import DatasetFolder
from dynacam.pipeline.fitting.paper import label_clip
from dynacam.pipeline.labels import Labels, groups
from dynacam.pipeline.perception.perceive import load_detector, load_estimator
from dynacam.pipeline.settings.fields import Manifest

SMOOTHING_S = 0.5
RECIPES = ("world", "eft", "eft, smoothed", "prohmr")
KINDS: dict[str, Prepare] = {"BlazePose": lambda seen: seen, "COCO's 17 points": as_coco17}
SET_COLUMNS = ("PA-MPJPE, all", "PA-MPJPE", "Path error", "Accepted", "Badly wrong", "Pose in bound", "Path in bound")


def smoothed(labels: Labels) -> Labels:
    """Each track's path under a Gaussian window, with straight lines carried on past its ends."""
    root, sigma = labels["root_world"].copy(), SMOOTHING_S / np.median(np.diff(labels.time_s))
    for rows in groups(labels.person_id).values():
        good = rows[labels["accepted"][rows]]
        if len(good) > 2:
            frames = np.arange(labels.frame[good[0]], labels.frame[good[-1]] + 1)
            path = np.stack([np.interp(frames, labels.frame[good], axis) for axis in root[good].T], -1)
            line = np.polynomial.polynomial.polyval(frames, np.polynomial.polynomial.polyfit(frames, path, 1)).T
            root[good] = (line + gaussian_filter1d(path - line, sigma, axis=0))[labels.frame[good] - frames[0]]
    return labels.with_arrays(
        root_world=root, keypoints_world=labels["keypoints_world"] + (root - labels["root_world"])[:, None]
    )


class Recipes:
    """Both recipes' errors on the same clips."""

    def __init__(self, sets: dict[str, list[Case]]) -> None:
        self._cases, self._body = sets, load_body()
        self._seconds: dict[str, float] = defaultdict(float)
        self._rows: dict[str, int] = defaultdict(int)

    def _timed(self, recipe: str, make: Callable[[], Labels]) -> Labels:
        start = time.perf_counter()
        labels = make()
        self._seconds[recipe] += time.perf_counter() - start
        self._rows[recipe] += int(np.isfinite(labels["root_world"][:, 0]).sum())
        return labels

    def _label(self, case: Case) -> Labels:
        seen, survey = case.seen, case.survey
        return self._timed("world", lambda: label_observed(seen, survey, case.shot, lens_of(case.truth)))

    def _on_clips(self, group: str) -> tuple[list[dict[str, float]], list[float]]:
        """Per recipe: mean errors over the rows that all recipes accept, and its own accepted share."""
        errors, counts = [], []
        for case in self._cases[group]:
            labels = self._label(case)
            for path, seen in case.clips:
                truth, world = (clip_labels(source, path, self._body) for source in (case.truth, labels))
                fit = partial(label_clip, seen, world, stature_m=None, body=self._body, pose_family="blazepose")
                eft, prohmr = (self._timed(fitter, partial(fit, fitter)) for fitter in ("eft", "prohmr"))
                comparisons = [Comparison(truth, found) for found in (world, eft, smoothed(eft), prohmr)]
                shared = np.logical_and.reduce([comparison.accepted for comparison in comparisons])
                errors.append([comparison.errors(shared) for comparison in comparisons])
                counts.append([comparison.filter_counts()[:2] for comparison in comparisons])
        in_view, accepted = np.sum(counts, 0).T
        return [Errors.joined(parts).means() for parts in zip(*errors, strict=True)], (accepted / in_view).tolist()

    def recipe_rows(self) -> list[list[str]]:
        rows = []
        for group, title in (("synthetic", "Synthetic"), ("pets", "PETS")):
            means, shares = self._on_clips(group)
            for key, name in (
                ("path_m", "path error"),
                ("velocity_m_per_frame", "velocity error per frame"),
                ("pa_mpjpe_m", "PA-MPJPE"),
                ("sliding_m_per_frame", "foot sliding per frame"),
            ):
                if np.isfinite(means[0][key]):
                    best = min(means[1][key], means[3][key])
                    rows.append(
                        [f"{title}: {name}", *(f"{1000 * m[key]:.1f} mm" for m in means), f"{best / means[0][key]:.1f}"]
                    )
            rows.append([f"{title}: accepted", *(f"{share:.0%}" for share in shares), ""])
        per_row = {recipe: 1000 * spent / self._rows[recipe] for recipe, spent in self._seconds.items()}
        times = [f"{per_row[recipe.partition(',')[0]]:.1f} ms" for recipe in RECIPES]
        return [*rows, ["Fitting, per person and frame", *times, f"{per_row['eft'] / per_row['world']:.1f} (EFT)"]]


def build_speed(case: Case) -> list[str]:
    """Eight clips by each recipe, from the times that a build records. Rendering is charged to all of them."""
    seconds = {}
    with tempfile.TemporaryDirectory() as folder:
        for name, settings in (
            ("world", {}),
            ("eft", {"recipe": "paper"}),
            ("prohmr", {"recipe": "paper", "fitter": "prohmr"}),
        ):
            manifest = Manifest.model_validate({"sources": [case.video], "clips": 8, "models": "portable", **settings})
            seconds[name] = build_in_process(manifest, DatasetFolder(Path(folder)))[1]
    world, render = sum(seconds["world"].values()), seconds["world"]["render"]
    per_clip = (render + seconds["world"]["clip labels"]) / 8
    # The second paper build finds the clips' perception in the cache, so it is added back.
    perception = sum(seconds["eft"][stage] for stage in ("detect", "track", "observe"))
    paper = [
        render + perception + seconds[name]["fit clips"] + seconds[name]["clip labels"] for name in ("eft", "prohmr")
    ]
    even = [(world - 8 * per_clip) / (spent / 8 - per_clip) for spent in paper]
    cells = (
        f"{spent:.0f} s ({spent / world:.1f} times; even at {clips:.1f} clips)"
        for spent, clips in zip(paper, even, strict=True)
    )
    return [case.name.partition("-")[0], f"{world:.0f} s", *cells]


def main() -> None:
    args = arguments(__doc__, ["sources", "recipes", "build"])
    use_threads(1)
    print_machine()
    sets = cases(args.data, args.work, args.parkour)
    if "sources" in args.only:
        columns = []
        for title, prepare in KINDS.items():
            sources = Sources(sets, prepare)
            print_table([title, *SET_COLUMNS], sources.set_rows())
            columns.append(sources.other_rows())
        print_table(["Measure", *KINDS], [[name, *(column[name] for column in columns)] for name in columns[0]])
    if "recipes" in args.only:
        header = ["Clips", "world", *(f"paper ({recipe})" for recipe in RECIPES[1:]), "paper ÷ world"]
        print_table(header, Recipes(sets).recipe_rows())
    if "build" in args.only:
        detector, pose = portable()
        load_detector(detector, 1), load_estimator(pose, 1)
        videos = [synthetic_case(layout, 9, args.data, args.work, frames=200) for layout in ("street", "panorama")]
        print_table(
            ["Eight clips from 200 frames", "world", "paper (eft)", "paper (prohmr)"],
            [build_speed(case) for case in videos],
        )


if __name__ == "__main__":
    main()
