"""Rank methods, with bootstrap intervals. Clips of one source are alike, so sources are what is resampled."""

from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np

from dynacam.benchmark.methods.settings import USUAL_TRACK
from dynacam.benchmark.results import HIGHER_IS_BETTER, Result, Scores, mean_of
from dynacam.pipeline.errors import InputError

RESAMPLES = 2000
Interval = tuple[float, float] | None


@dataclass(frozen=True)
class Entry:
    """An entry is one method's row in a ranking."""

    method: str
    rank: int | None
    """This is None for a control or an oracle, and for a method that cannot give the ranked score."""
    scores: Scores
    interval: Interval
    """This is the 95% interval of the ranked score."""
    frames_per_s: float | None
    hardware: str | None
    note: str
    breakdown: dict[str, float | None]


@dataclass(frozen=True)
class Comparison:
    """This is the paired difference between two methods' ranked scores, with its 95% interval."""

    better: str
    worse: str
    difference: float
    interval: Interval


@dataclass(frozen=True)
class Ranking:
    """A ranking orders the methods that share a protocol, the same given inputs and a kind of camera."""

    protocol: str
    given: str
    kind: str
    ranked_by: str
    clips: int
    sources: int
    entries: list[Entry]
    comparisons: list[Comparison]


def _resampled(clips: list[dict[str, Any]], name: str) -> np.ndarray | None:
    """Return the score in each resample, or None with fewer than two sources.

    All methods get the same draws, which is what pairs them.
    """
    sources, source = np.unique([clip["source"] for clip in clips], return_inverse=True)
    sums = np.zeros((len(sources), 2))
    np.add.at(sums, source, [clip["sums"].get(name, (0, 0)) for clip in clips])
    if np.count_nonzero(sums[:, 1]) < 2:
        return None
    draws = np.random.default_rng(0).multinomial(len(sources), np.full(len(sources), 1 / len(sources)), RESAMPLES)
    total, count = (draws @ sums).T
    return np.asarray(total / np.where(count > 0, count, np.nan))


def _interval(values: np.ndarray | None) -> Interval:
    if values is None:
        return None
    low, high = np.nanpercentile(values, [2.5, 97.5]).tolist()
    return low, high


def _breakdown(clips: list[dict[str, Any]], name: str) -> dict[str, float | None]:
    """Split a score by camera move and by distance."""
    sums = [clip["sums"] for clip in clips]
    moves = sorted({clip["move"] for clip in clips if clip["move"]})
    bands = dict.fromkeys(key for own in sums for key in own if key.startswith(f"{name}@"))
    by_move = {move: mean_of([clip["sums"] for clip in clips if clip["move"] == move], name) for move in moves}
    return by_move | {key.partition("@")[2]: mean_of(sums, key) for key in bands}


def _is_reference(result: Result) -> bool:
    return result.method.get("role") in ("control", "oracle")


def _ranking(results: list[Result], given: str, kind: str) -> Ranking:
    name = results[0].ranked_by
    sign = -1 if name in HIGHER_IS_BETTER else 1

    def value(result: Result) -> float:
        return np.inf if (score := result.kinds[kind][name]) is None else sign * score

    results, entries, draws = sorted(results, key=value), [], {}
    rivals = [value(result) for result in results if not _is_reference(result)]
    for result in results:
        facts, clips = result.method, [clip for clip in result.clips if clip["kind"] == kind]
        draws[facts["method"]], seconds = _resampled(clips, name), facts.get("seconds", {})
        timed = [clip for clip in clips if seconds.get(clip["id"])]
        ranked = not _is_reference(result) and np.isfinite(value(result))
        missed = sum(clip["missed"] for clip in clips)
        notes = [facts.get("role"), facts.get("note"), missed and f"{missed} clips missed", *result.stamps.values()]
        entries.append(
            Entry(
                facts["method"],
                1 + sum(other < value(result) for other in rivals) if ranked else None,
                result.kinds[kind],
                _interval(draws[facts["method"]]),
                sum(c["frames"] for c in timed) / sum(seconds[c["id"]] for c in timed) if timed else None,
                facts.get("hardware"),
                "; ".join(str(note) for note in notes if note),
                _breakdown(clips, name),
            )
        )
    comparisons = []
    for a, b in combinations([result for result in results if np.isfinite(value(result))], 2):
        first, second = draws[a.method["method"]], draws[b.method["method"]]
        paired = None if first is None or second is None else sign * (second - first)
        comparisons.append(Comparison(a.method["method"], b.method["method"], value(b) - value(a), _interval(paired)))
    sources = len({clip["source"] for clip in clips})
    return Ranking(results[0].protocol, given, kind, name, len(clips), sources, entries, comparisons)


def rankings(results: list[Result]) -> list[Ranking]:
    """Build a ranking for each protocol, each set of inputs that methods were given, and each kind of camera."""
    found = []
    for protocol in dict.fromkeys(result.protocol for result in results):
        own = [result for result in results if result.protocol == protocol]
        if mismatched := [result for result in own if result.truth_key != own[0].truth_key]:
            names = mismatched[0].method["method"], own[0].method["method"]
            raise InputError(
                f"{names[0]} and {names[1]} were scored on different truth, so they cannot be ranked together"
            )
        tracks = [result.method.get("given", USUAL_TRACK) for result in own if not _is_reference(result)]
        for given in dict.fromkeys(tracks or [USUAL_TRACK]):
            rivals = [r for r in own if _is_reference(r) or r.method.get("given", USUAL_TRACK) == given]
            names_given = [result.method["method"] for result in rivals]
            if twice := [name for name in names_given if names_given.count(name) > 1]:
                raise InputError(f"two results are called {twice[0]}; give them as NAME=FOLDER")
            found += [_ranking(rivals, given, kind) for kind in own[0].kinds]
    return found
