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

from dynacam.benchmark import metrics
from dynacam.benchmark.label_error import Comparison, Errors
from dynacam.benchmark.real_truth import lens_of
from dynacam.benchmark.tracking import match, tracking_scores
from dynacam.pipeline.body.model import affine, load_body
from dynacam.pipeline.clips.labels import clip_labels
from dynacam.pipeline.dataset.folder import DatasetFolder
from dynacam.pipeline.fitting.paper import label_clip
from dynacam.pipeline.geometry.alignment import procrustes_error, similarity
from dynacam.pipeline.labels import Labels, groups
from dynacam.pipeline.perception.observations import Observations
from dynacam.pipeline.perception.perceive import load_detector, load_estimator
from dynacam.pipeline.settings.fields import Hints, Manifest
from dynacam.pipeline.skeleton import HIPS, LIMBS, among_points

SMOOTHING_S = 0.5
RECIPES = ("world", "eft", "eft, smoothed", "prohmr")
Prepare = Callable[[Observations], Observations]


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


def aligned_errors(truth: Labels, labels: Labels) -> tuple[float, float]:
    """PA-MPJPE and path error over the accepted rows, after one rigid motion has aligned all their limb joints."""
    accepted = Comparison(truth, labels).accepted
    found = labels["keypoints_world"][match(truth, labels)[accepted]][:, LIMBS]
    true = truth["keypoints_world"][accepted][:, LIMBS]
    align = similarity(found.reshape(-1, 3), true.reshape(-1, 3), with_scale=False)
    found_hips, true_hips = (joints[:, among_points(HIPS)].mean(1) for joints in (found, true))
    path_m = metrics.path_error(align(found_hips), true_hips, truth.person_id[accepted])
    return procrustes_error(found, true).mean(), path_m.mean()


class Measurement:
    """All figures for one kind of keypoints."""

    def __init__(self, groups_: dict[str, list[Case]], prepare: Prepare) -> None:
        self._cases, self._prepare, self._body = groups_, prepare, load_body()
        self._seconds: dict[str, float] = defaultdict(float)
        self._rows: dict[str, int] = defaultdict(int)
        self._labels = {
            case.name: self._label(case, self._hints(name, case)) for name, group in groups_.items() for case in group
        }

    def _hints(self, group: str, case: Case) -> Hints:
        stature_m = float(self._body.stature_basis @ affine(case.truth["betas"][0])) if group == "solo" else None
        return lens_of(case.truth).model_copy(update={"stature_m": stature_m})

    def _timed(self, recipe: str, make: Callable[[], Labels]) -> Labels:
        start = time.perf_counter()
        labels = make()
        self._seconds[recipe] += time.perf_counter() - start
        self._rows[recipe] += int(np.isfinite(labels["root_world"][:, 0]).sum())
        return labels

    def _label(self, case: Case, hints: Hints) -> Labels:
        seen, survey = self._prepare(case.seen), case.survey
        return self._timed("world", lambda: label_observed(seen, survey, case.shot, hints))

    def _on_clips(self, group: str) -> tuple[list[dict[str, float]], list[float]]:
        """Per recipe: mean errors over the rows that all recipes accept, and its own accepted share."""
        errors, counts = [], []
        for case in self._cases[group]:
            for path, seen in case.clips:
                truth, world = (
                    clip_labels(source, path, self._body) for source in (case.truth, self._labels[case.name])
                )
                fit = partial(
                    label_clip, self._prepare(seen), world, stature_m=None, body=self._body, pose_family="blazepose"
                )
                eft, prohmr = (self._timed(fitter, partial(fit, fitter)) for fitter in ("eft", "prohmr"))
                comparisons = [Comparison(truth, labels) for labels in (world, eft, smoothed(eft), prohmr)]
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

    def _pooled(self, group: str, hints: Hints | None = None) -> tuple[dict[str, float], np.ndarray]:
        comparisons = [
            Comparison(c.truth, self._labels[c.name] if hints is None else self._label(c, hints))
            for c in self._cases[group]
        ]
        return Errors.joined([c.errors(c.accepted) for c in comparisons]).means(), np.sum(
            [c.filter_counts() for c in comparisons], 0
        )

    def source_rows(self) -> dict[str, str]:
        (synthetic, made), (pets, real) = self._pooled("synthetic"), self._pooled("pets")
        tracking = tracking_scores(self._cases["pets"][0].truth, self._labels["pets"])
        pose_m, path_m = np.mean([aligned_errors(c.truth, self._labels[c.name]) for c in self._cases["opencap"]], 0)
        return {
            "PA-MPJPE, OpenCap": f"{1000 * pose_m:.1f} mm",
            "OpenCap path error, lens given": f"{1000 * path_m:.1f} mm",
            "PETS path error, full intrinsics": f"{pets['path_m']:.3f} m",
            "PETS path error, nothing given": f"{self._pooled('pets', Hints())[0]['path_m']:.3f} m",
            "Synthetic path error, lens given": f"{synthetic['path_m']:.3f} m",
            "Synthetic path error, nothing given": f"{self._pooled('synthetic', Hints())[0]['path_m']:.3f} m",
            "One person within 6 m, lens and stature given": f"{self._pooled('solo')[0]['path_m']:.4f} m",
            "PA-MPJPE, synthetic": f"{1000 * synthetic['pa_mpjpe_m']:.1f} mm",
            "PA-MPJPE, Pose2Sim": f"{1000 * self._pooled('pose2sim')[0]['pa_mpjpe_m']:.1f} mm",
            "Foot sliding per frame, synthetic": f"{1000 * synthetic['sliding_m_per_frame']:.1f} mm",
            "PETS IDF1": f"{tracking['idf1']:.3f}",
            "PETS HOTA": f"{tracking['hota']:.3f}",
            "PETS identity switches": f"{tracking['id_switches']}",
            "People in view accepted, synthetic": f"{made[1] / made[0]:.1%}",
            "People in view accepted, PETS": f"{real[1] / real[0]:.1%}",
            "Badly wrong rows rejected, synthetic": f"{made[3] / max(made[2], 1):.0%} of {made[2]}",
            "Badly wrong rows rejected, PETS": f"{real[3] / max(real[2], 1):.0%} of {real[2]}",
        }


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
    args = arguments(__doc__, ["errors", "build"])
    use_threads(1)
    print_machine()
    if "errors" in args.only:
        groups_ = cases(args.data, args.work)
        measurements = {
            "BlazePose": Measurement(groups_, lambda seen: seen),
            "COCO's 17 points": Measurement(groups_, as_coco17),
        }
        columns = [measurement.source_rows() for measurement in measurements.values()]
        print_table(
            ["Whole sources", *measurements], [[name, *(column[name] for column in columns)] for name in columns[0]]
        )
        for title, measurement in measurements.items():
            print_table(
                [f"Clips, {title}", "world", *(f"paper ({r})" for r in RECIPES[1:]), "paper ÷ world"],
                measurement.recipe_rows(),
            )
    if "build" in args.only:
        detector, pose = portable()
        load_detector(detector, 1), load_estimator(pose, 1)
        sources = [synthetic_case(layout, 9, args.data, args.work, frames=200) for layout in ("street", "panorama")]
        print_table(
            ["Eight clips from 200 frames", "world", "paper (eft)", "paper (prohmr)"],
            [build_speed(case) for case in sources],
        )


if __name__ == "__main__":
    main()
