"""Score predictions under a protocol."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from dynacam.benchmark import tracking
from dynacam.benchmark.bodies import Bodies
from dynacam.benchmark.inputs import Case, cases, facts_of, is_text, label_files
from dynacam.benchmark.protocols.catalog import DEFAULT, DEFAULT_FOR_TEXT, Protocol, protocol_named
from dynacam.benchmark.results import METRICS, ClipScore, Result, Scores, mean_of
from dynacam.pipeline.errors import InputError
from dynacam.pipeline.files import content_key, sha256_of

PLOTTED_CLIPS = 4


def _pooled(clips: list[ClipScore], protocol: Protocol) -> Scores:
    counts = [clip.tracking for clip in clips if clip.tracking is not None]
    scores: Scores = dict(tracking.pooled(counts)) if counts else {}
    sums = [clip.sums for clip in clips]
    scores |= {name: value for name in METRICS if (value := mean_of(sums, name)) is not None}
    return {name: None if name in protocol.withheld else scores.get(name) for name in METRICS}


def score_cases(
    every: Iterable[Case],
    protocol: str = DEFAULT,
    smpl: Path | None = None,
    method: dict[str, Any] | None = None,
    truth_key: str = "",
) -> Result:
    """For labels that are already in memory; `inputs.case_of` pairs them."""
    rules, scored, given = protocol_named(protocol), [], set()
    clips: list[dict[str, Any]] = []
    for case in every:
        meta = case.truth.meta
        try:
            scored.append(rules.score(case, Bodies(smpl)))
        except InputError as error:
            raise InputError(f"{case.id}: {error}") from error
        given |= set() if case.missed or not len(case.predicted) else {case.predicted.root_world is not None}
        facts = {"id": case.id, "source": meta.get("source_id", case.id), "kind": meta.get("kind", "other")}
        clips.append(facts | {"move": meta.get("move"), "frames": len(case.truth.time_s), "missed": case.missed})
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


def truth_files(truth: Path, protocol: str | None, split: str | None) -> tuple[dict[str, Path], str, str]:
    """The clips to score, the protocol to score them under, and a key of their contents."""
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
) -> Result:
    """Each is a folder, a labels.npz or a MOT text file. The protocol is ours, or MOTChallenge's for its text."""
    files, protocol, key = truth_files(Path(truth), protocol, split)
    return score_cases(cases(files, Path(predictions)), protocol, smpl, facts_of(Path(predictions)), key)
