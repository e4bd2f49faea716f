"""Our own entry: the labeller itself, on a clip whose camera moves."""

from dynacam.benchmark.methods import stages
from dynacam.benchmark.methods.interface import Task
from dynacam.pipeline.labelling.shot import label_shot
from dynacam.pipeline.labels import Labels
from dynacam.pipeline.settings.fields import Hints, Intrinsics


def run(task: Task) -> Labels:
    hints = Hints()
    if task.K_first is not None:
        (fx, _, cx), (_, fy, cy), _ = task.K_first.tolist()
        hints = Hints(intrinsics=Intrinsics(fx=fx, fy=fy, cx=cx, cy=cy))
    labels = label_shot(stages.shot_of(task), hints, stages.models_of(task), stages.SharedStages(task))
    return stages.as_prediction(labels)
