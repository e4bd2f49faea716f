"""Score predictions under a protocol."""

import multiprocessing
import sys
from collections.abc import Iterable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import chain, starmap
from pathlib import Path
from typing import Any, NamedTuple

from threadpoolctl import threadpool_limits

from dynacam.benchmark import tracking
from dynacam.benchmark.bodies import Bodies
from dynacam.benchmark.inputs import Case, facts_of, is_text, label_files, paired_files, read_case
from dynacam.benchmark.protocols.catalog import DEFAULT, DEFAULT_FOR_TEXT, Protocol, protocol_named
from dynacam.benchmark.results import METRICS, ClipScore, Result, Scores, mean_of
from dynacam.pipeline.errors import InputError
from dynacam.pipeline.files import content_key, sha256_of

PLOTTED_CLIPS = 4
_CLIPS_PER_TASK = 12


def _pooled(clips: list[ClipScore], protocol: Protocol) -> Scores:
    counts = [own for clip in clips for own in clip.tracking]
    scores: Scores = dict(tracking.pooled(counts)) if counts else {}
    sums = [clip.sums for clip in clips]
    scores |= {name: value for name in METRICS if (value := mean_of(sums, name)) is not None}
    return {name: None if name in protocol.withheld else scores.get(name) for name in METRICS}


class _Scored(NamedTuple):
    facts: dict[str, Any]
    score: ClipScore
    has_paths: bool | None
    """This is None if the prediction has no row to tell by."""


def _score(case: Case, protocol: str, smpl: Path | None) -> _Scored:
    try:
        score, meta = protocol_named(protocol).score(case, Bodies(smpl)), case.truth.meta
    except InputError as error:
        raise InputError(f"{case.id}: {error}") from error
    # Truth under an estimated camera has that camera's errors, so it is never pooled with exact truth.
    kind = f"{case.truth.cameras_from} {meta.get('kind', 'other')}".removeprefix("exact ")
    facts = {"id": case.id, "source": meta.get("source_id", case.id), "kind": kind}
    facts |= {"move": meta.get("move"), "frames": len(case.truth.time_s), "missed": case.missed}
    return _Scored(facts, score, case.predicted.root_world is not None if len(case.predicted) else None)


def _score_together(protocol: str, smpl: Path | None, cases: Iterable[Case]) -> list[_Scored]:
    """Score several clips, and count their tracking metrics together.

    Tracking is only ever pooled by kind of camera, so the first clip of each kind holds the counts of all.
    """
    every = [_score(case, protocol, smpl) for case in cases]
    for kind in {own.facts["kind"] for own in every}:
        alike = [own.score for own in every if own.facts["kind"] == kind]
        alike[0].tracking += tracking.counted_together([score.to_track for score in alike if score.to_track])
        for score in alike:
            score.to_track = None
    return every


def _score_files(protocol: str, smpl: Path | None, files: list[tuple[str, Path, Path | None]]) -> list[_Scored]:
    return _score_together(protocol, smpl, starmap(read_case, files))


def _result(every: list[_Scored], protocol: str, method: dict[str, Any] | None, truth_key: str) -> Result:
    """Pool the clips' scores overall and by kind of camera, keeping paths to plot only for the worst clips."""
    rules, clips, scored = protocol_named(protocol), [own.facts for own in every], [own.score for own in every]
    given = {own.has_paths for own in every} - {None}
    if given == {False}:
        # A tracker gives no paths at all, which is not the same as missing them.
        for clip in scored:
            clip.sums = {name: pair for name, pair in clip.sums.items() if not name.startswith(rules.path_metrics)}
    worst = sorted(range(len(clips)), key=lambda k: -(mean_of([scored[k].sums], rules.ranked_by) or 0))[:PLOTTED_CLIPS]
    stamps = sorted({stamp for clip in scored for stamp in clip.stamps.items()})
    return Result(
        protocol=rules.stamp,
        ranked_by=rules.ranked_by,
        method=method or {"method": "predictions"},
        truth_key=truth_key,
        scores=_pooled(scored, rules),
        kinds={
            kind: _pooled([score for score, clip in zip(scored, clips, strict=True) if clip["kind"] == kind], rules)
            for kind in sorted({clip["kind"] for clip in clips})
        },
        stamps={name: " and ".join(value for own, value in stamps if own == name) for name, _ in stamps},
        clips=[
            clip | {"sums": score.sums} | ({"paths": score.paths} if k in worst and score.paths else {})
            for k, (clip, score) in enumerate(zip(clips, scored, strict=True))
        ],
    )


def score_cases(
    every: Iterable[Case],
    protocol: str = DEFAULT,
    smpl: Path | None = None,
    method: dict[str, Any] | None = None,
    truth_key: str = "",
) -> Result:
    """Score labels that are already in memory. Use `inputs.case_of` to pair truth and prediction."""
    return _result(
        [own for case in every for own in _score_together(protocol, smpl, [case])], protocol, method, truth_key
    )


def truth_files(truth: Path, protocol: str | None, split: str | None) -> tuple[dict[str, Path], str, str]:
    """Return the clips to score, the protocol to score them under, and a hash of their contents."""
    files = label_files(truth, True, split, protocol is not None and protocol_named(protocol).scores_rejected_clips)
    if not files:
        raise InputError(f"{truth} has no labels to score" + (f" in its {split} split" if split else ""))
    protocol = protocol or (DEFAULT_FOR_TEXT if all(map(is_text, files.values())) else DEFAULT)
    return files, protocol, content_key({name: sha256_of(file) for name, file in files.items()})


def evaluate(
    truth: Path | str,
    predictions: Path | str,
    protocol: str | None = None,
    split: str | None = None,
    smpl: Path | None = None,
    workers: int = 1,
) -> Result:
    """Score predictions against the truth. Each is a folder, a labels.npz or a MOT text file.

    The default protocol is `dynacam`, or `motchallenge` if the truth is MOT text. More than one worker forks the
    process, on Linux only, so leave `workers` at 1 in a process that runs other threads.
    """
    files, protocol, key = truth_files(Path(truth), protocol, split)
    pairs, work = paired_files(files, Path(predictions)), partial(_score_files, protocol, smpl)
    tasks = [pairs[start : start + _CLIPS_PER_TASK] for start in range(0, len(pairs), _CLIPS_PER_TASK)]
    workers = min(workers, len(tasks)) if sys.platform == "linux" else 1
    # Its matrices are small, and further BLAS threads only wait for each other.
    with threadpool_limits(1):
        if workers > 1:
            with ProcessPoolExecutor(workers, multiprocessing.get_context("fork")) as pool:
                every = list(chain(*pool.map(work, tasks)))
        else:
            every = list(chain(*map(work, tasks)))
    return _result(every, protocol, facts_of(Path(predictions)), key)
