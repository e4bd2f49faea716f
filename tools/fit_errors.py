"""Fit the weights of the expected errors to the tuning footage: python tools/fit_errors.py

It prints the fields of POSE and PATH for pipeline/fitting/expected_error.py. Each set counts the same in the weights,
and each row within the limit in the bound. Every shot is labelled with BlazePose's output and with COCO's 17 points.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from accuracy_cases import Case, as_coco17, tuning_cases
from measuring import arguments, use_threads
from scipy.optimize import minimize

from dynacam.benchmark.label_error import Comparison
from dynacam.benchmark.real_truth import lens_of
from dynacam.pipeline.body.model import load_body
from dynacam.pipeline.cameras.shot_cameras import fixed_cameras
from dynacam.pipeline.fitting.expected_error import PATH, POSE, ErrorModel, measure_solved
from dynacam.pipeline.fitting.judge import judge
from dynacam.pipeline.fitting.lift_people import lift_people
from dynacam.pipeline.fitting.settings import FitSettings
from dynacam.pipeline.fitting.signs import Measures
from dynacam.pipeline.fitting.solve import solve
from dynacam.pipeline.fitting.trust import overlaps
from dynacam.pipeline.perception.observations import Observations

RIDGE = 0.003
"""The cost of each weight's square, against a mean deviance of about one tenth."""


@dataclass(frozen=True)
class Rows:
    """The signs of some rows, with their true errors. An error that the truth does not give is NaN."""

    measures: Measures
    pose_m: np.ndarray
    path_m: np.ndarray

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        measures = {name: np.concatenate([part.measures[name] for part in parts]) for name in parts[0].measures}
        return cls(measures, np.concatenate([p.pose_m for p in parts]), np.concatenate([p.path_m for p in parts]))


def measured_rows(case: Case, seen: Observations) -> Rows | None:
    """Label a shot, and give the rows that have a truth and are not rejected outright."""
    body, settings, hints = load_body(), FitSettings(), lens_of(case.truth)
    people = lift_people(seen, fixed_cameras(case.survey, case.shot, hints), body, "blazepose", settings)
    if not people.tracks:
        return None
    solution = solve(people, hints, body, settings)
    crowding, shot_s = overlaps(people.seen, people.cameras.camera.period_px).crowding, np.ptp(people.cameras.time_s)
    tracks = list(zip(people.tracks, solution.tracks, strict=True))
    parts = [measure_solved(solved, crowding[track.rows], shot_s, settings) for track, solved in tracks]
    observed = people.seen.rows(np.concatenate([track.rows for track in people.tracks]))
    row_of = {key: row for row, key in enumerate(zip(observed.frame, observed.track, strict=True))}

    comparison = Comparison(case.truth, judge(people, solution, body, settings))
    scored = comparison.with_body.copy()
    scored[scored] = comparison.partners(scored)["quality"] > 0
    errors, labels = comparison.errors(scored), comparison.partners(scored)
    rows = [row_of[key] for key in zip(labels.frame, labels.person_id, strict=True)]
    measures = {name: np.concatenate([part[name] for part in parts])[rows] for name in parts[0]}
    return Rows(measures, errors.pa_mpjpe_m if len(errors.pa_mpjpe_m) else errors.path_m * np.nan, errors.path_m)


def fitted(model: ErrorModel, measures: Measures, error_m: np.ndarray, weight: np.ndarray) -> ErrorModel:
    """Fit a gamma regression with a logarithmic link, in which no sign may count in a row's favour."""
    known = np.isfinite(error_m)
    error_m, weight = error_m[known], weight[known] / weight[known].sum()
    signs = [sign._replace(usual=round(float(np.median(measures[sign.name])), 3), weight=1.0) for sign in model.signs]
    design = np.column_stack([np.ones(len(known)), *(sign.penalty(measures) for sign in signs)])[known]

    def cost(x: np.ndarray) -> float:
        return float(weight @ (error_m * np.exp(-design @ x) + design @ x) + RIDGE * x[1:] @ x[1:])

    x = minimize(cost, [-3.0, *[0.0] * len(signs)], bounds=[(None, None), *[(0, None)] * len(signs)]).x
    expected_m = np.exp(design @ x)
    bound = np.quantile((error_m / expected_m)[expected_m < model.limit_m], 0.9)
    signs = [sign._replace(weight=round(float(w), 2)) for sign, w in zip(signs, x[1:], strict=True)]
    return model._replace(usual_m=round(float(np.exp(x[0])), 4), signs=tuple(signs), bound=round(float(bound), 2))


def main() -> None:
    args = arguments(__doc__, ["errors"])
    use_threads(1)
    sets = [
        Rows.joined(
            [
                rows
                for case in group
                for seen in (case.seen, as_coco17(case.seen))
                if (rows := measured_rows(case, seen))
            ]
        )
        for group in tuning_cases(args.data, args.work).values()
    ]
    rows, weight = Rows.joined(sets), np.concatenate([np.full(len(s.path_m), 1 / len(s.path_m)) for s in sets])
    print("POSE =", fitted(POSE, rows.measures, rows.pose_m, weight))
    print("PATH =", fitted(PATH, rows.measures, rows.path_m, weight))


if __name__ == "__main__":
    main()
