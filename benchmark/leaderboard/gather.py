"""Score everything that a leaderboard shows."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from dynacam.benchmark.evaluate import evaluate, score_cases, truth_files
from dynacam.benchmark.inputs import Case, read_labels
from dynacam.benchmark.leaderboard.publish import MARKER, publish
from dynacam.benchmark.leaderboard.standings import Ranking
from dynacam.benchmark.methods.still import NOTE, standing_still
from dynacam.benchmark.protocols.catalog import protocol_named
from dynacam.benchmark.results import Result
from dynacam.pipeline.files import claim_folder

STILL = "still"
_LABEL_ERRORS = {
    "exact": "exact, so they have no error of their own",
    "world": "model-labelled. With the portable models, such labels' own path error was 0.05 m on synthetic scenes "
    "and 0.14 m on PETS 2009, and their PA-MPJPE 48 to 60 mm; smaller differences mean little",
    "paper": "model-labelled by the paper's recipe. With the portable models, such labels' own path error was 0.26 m "
    "on synthetic scenes and 0.77 m on PETS 2009; smaller differences mean little",
}


def _about(origins: Iterable[str]) -> list[str]:
    return [
        f"Labels are {_LABEL_ERRORS.get(origin.partition(' (')[0], f'from {origin}; their own error is not known')}."
        for origin in sorted(origins)
    ]


def leaderboard(
    truth: Path,
    out: Path,
    entries: Iterable[tuple[str | None, Path]] = (),
    protocol: str | None = None,
    split: str | None = None,
    smpl: Path | None = None,
) -> list[Ranking]:
    """Score the entries and the `still` control, write the leaderboard into `out`, and return its rankings.

    An entry is a name, or None to keep the method's own, with a path to predictions or to the JSON of a `dynacam eval`.
    """
    claim_folder(out, MARKER)
    files, protocol, key = truth_files(truth, protocol, split)
    results, origins = [], set()
    for name, path in entries:
        saved = path.suffix.lower() == ".json"
        result = Result.load(path) if saved else evaluate(truth, path, protocol, split, smpl)
        results.append(replace(result, method=result.method | ({"method": name} if name else {})))

    def still_cases() -> Iterable[Case]:
        for clip, file in files.items():
            labels = read_labels(file, as_truth=True)
            origins.add(labels.meta.get("labels_from", "an unnamed source"))
            yield Case(clip, labels, standing_still(labels, protocol_named(protocol).ranked_by in ("hota", "idf1")))

    still = score_cases(still_cases(), protocol, smpl, {"method": STILL, "role": "control", "note": NOTE}, key)
    results = [still, *(r for r in results if (r.method["method"], r.protocol) != (STILL, still.protocol))]
    estimated = any(origin.startswith(("world", "paper")) for origin in origins)
    for k, result in enumerate(results):
        if estimated and result.method.get("shares_labeller"):
            note = "shares models with the labeller, which flatters it on model-labelled clips"
            results[k] = replace(
                result, method=result.method | {"note": "; ".join(filter(None, [result.method.get("note"), note]))}
            )
    return publish(
        results, out, f"Leaderboard of {truth.absolute().name}" + (f", {split} split" if split else ""), _about(origins)
    )
