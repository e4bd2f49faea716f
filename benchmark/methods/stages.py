"""The labeller's stages as methods use them: run once for each clip, and charged to every method that needs them."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
import torch

from dynacam.benchmark.methods.interface import Task
from dynacam.pipeline.body.model import load_body
from dynacam.pipeline.checkpoint import Checkpoint
from dynacam.pipeline.geometry import rotations
from dynacam.pipeline.labelling import steadying
from dynacam.pipeline.labelling.models import Models
from dynacam.pipeline.labelling.per_frame import fit_each_frame
from dynacam.pipeline.labelling.shot import perceive
from dynacam.pipeline.labels import Labels
from dynacam.pipeline.models.catalog import ModelSet, choose
from dynacam.pipeline.perception.observations import Observations
from dynacam.pipeline.perception.perceive import detect_people, load_detector, load_estimator, track_people
from dynacam.pipeline.perception.track import Track
from dynacam.pipeline.stage import StageContext, StageRunner
from dynacam.pipeline.video.decode import Video
from dynacam.pipeline.video.footage import Footage, ShotFootage


class SharedStages(StageRunner):
    """Runs each stage once for a clip. Every method gives a stage the same inputs, so the stage alone is the key."""

    def __init__(self, task: Task) -> None:
        super().__init__(task.threads)
        torch.set_num_threads(task.threads)
        self._task = task

    def __call__[Result](self, stage: Callable[..., Result], *inputs: Any) -> Result:
        return self._task.shared(lambda task: self.compute(stage, inputs, Checkpoint()), key=stage)


@cache
def _loaded_models(model_set: ModelSet, threads: int) -> Models:
    detector, pose = choose("detector", model_set, None, {}), choose("pose", model_set, None, {})
    load_detector(detector, threads), load_estimator(pose, threads)
    return Models(detector, pose, {"name": "open"})


def models_of(task: Task) -> Models:
    return task.loaded(lambda: _loaded_models(task.settings.models, task.threads))


def shot_of(task: Task) -> ShotFootage:
    """Give the clip as one shot. Nothing of it is stored, so it needs no hash."""
    return ShotFootage.of_clip(Footage(Video(task.video), sha256="", length=len(task.time_s)), task.size, task.time_s)


def tracks(task: Task) -> list[Track]:
    run, shot = SharedStages(task), shot_of(task)
    return run(track_people, shot, run(detect_people, shot, models_of(task).detector))


def observations(task: Task) -> Observations:
    return perceive(shot_of(task), models_of(task), SharedStages(task))


def frame_bodies(task: Task) -> Labels:
    """Fit a body to each row, in its frame's camera. The intrinsics are taken to stay the first frame's."""
    seen = task.shared(observations)
    return SharedStages(task)(fit_each_frame, shot_of(task), seen, task.camera.K, models_of(task))


def bodies_under(task: Task, K: np.ndarray) -> Labels:
    """Fit a body to each row, in its frame's camera, under a method's own intrinsics (T, 3, 3)."""
    return fit_each_frame(shot_of(task), task.shared(observations), K, models_of(task), StageContext())


def steadied(labels: Labels) -> Labels:
    """Bridge and smooth per-frame bodies, to make a prediction of them."""
    return as_prediction(steadying.steadied(labels, load_body()))


def as_prediction(labels: Labels) -> Labels:
    """Remove the labeller's verdicts, because a method stands by every row."""
    return labels.with_arrays(accepted=None, rejection=None, source_frame=None, keypoints_observed=None)


def poses_of(R_camera_world: np.ndarray, centre: np.ndarray) -> np.ndarray:
    """Give T_camera_world for cameras with these orientations and centres."""
    return rotations.rigid(R_camera_world, -rotations.rotate(R_camera_world, centre))
