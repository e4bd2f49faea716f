"""Train TRACE, with the benchmark's metrics for validation."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from dynacam.benchmark import validation
from dynacam.benchmark.results import Scores
from dynacam.pipeline.body.model import load_body
from dynacam.pipeline.dataset.reader import Clip
from dynacam.pipeline.labels import Labels
from dynacam.trace_model import inference, trainer
from dynacam.trace_model.network.trace import Trace
from dynacam.trace_model.run_settings import Training


def train(job: Training, out: Path, val: Path | None = None, say: Callable[[str], None] = print) -> None:
    """Train a model. It is validated on all of `val`, or else on the datasets' own val splits."""
    clips = validation.validation_clips([val], None) if val else validation.validation_clips(job.datasets, "val")

    def predict(network: Trace, clip: Clip, K_first: np.ndarray | None) -> Labels:
        frames = zip(clip.labels.time_s.tolist(), clip.frames(), strict=False)
        return inference.run(network, frames, load_body(job.smpl), K_first)

    def validate(network: Trace) -> Scores:
        return validation.validate(clips, partial(predict, network))

    trainer.train(job, out, validate if clips else None, say)
