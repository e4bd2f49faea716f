"""Score a network while it trains."""

from collections.abc import Callable, Sequence
from itertools import chain
from pathlib import Path

import numpy as np

from dynacam.benchmark.evaluate import score_cases
from dynacam.benchmark.inputs import case_of
from dynacam.benchmark.results import Scores
from dynacam.pipeline.dataset.reader import Clip, open_dataset
from dynacam.pipeline.labels import Labels

MAX_CLIPS, MAX_FRAMES = 8, 150
_REPORTED = "capped_traj_m", "traj_m", "pa_mpjpe_mm", "mota", "idf1", "coverage"


def validation_clips(datasets: Sequence[Path], split: str | None) -> list[Clip]:
    """Choose a few evenly spread clips and shorten them, so that validation stays a small part of a run."""
    clips = [c for c in chain(*(open_dataset(root).clips(split) for root in datasets)) if c.video.exists()]
    chosen = clips[:: -(-len(clips) // MAX_CLIPS) or 1]
    return [Clip(clip.id, clip.video, clip.labels.frames(0, MAX_FRAMES)) for clip in chosen]


def validate(clips: list[Clip], predict: Callable[[Clip, np.ndarray | None], Labels]) -> Scores:
    """Score `predict` on these clips. It is given each clip and its first intrinsics."""
    firsts = (None if c.labels.K is None or np.isnan(c.labels.K[0]).any() else c.labels.K[0] for c in clips)
    scores = score_cases(case_of(c.id, c.labels, predict(c, K)) for c, K in zip(clips, firsts, strict=True)).scores
    return {name: scores[name] for name in _REPORTED}
