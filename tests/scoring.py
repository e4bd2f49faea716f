"""Labels with known answers, and stand-ins for the body models that may not be shipped."""

from functools import cache

import numpy as np
from helpers import scene_truth

from dynacam.benchmark.evaluate import score_cases
from dynacam.benchmark.inputs import case_of
from dynacam.pipeline import Labels, load_body
from dynacam.pipeline.clips.labels import clip_labels
from dynacam.pipeline.paths.planner import plan_paths


def walkers(frames=50, speeds=(0.04, 0.02)):
    """People side by side who walk to the right at so many metres per frame, with boxes that never meet."""
    person, frame = np.divmod(np.arange(frames * len(speeds)), frames)
    root = np.column_stack([np.array(speeds)[person] * frame, 0 * frame, 4.0 + 3 * person])
    left = 200.0 * person + frame
    box = np.column_stack([left, 0 * left + 50, left + 40, 0 * left + 150])
    return Labels(np.arange(frames) / 25, frame, person, box_xyxy=box, root_world=root, meta={"source_id": "s"})


def scored(truth, predicted, protocol="dynacam", smpl=None):
    return score_cases([case_of("clip", truth, predicted)], protocol, smpl).scores


def joined(*parts):
    rows = {name: np.concatenate([part[name] for part in parts]) for name in parts[0].arrays("N")}
    return parts[0].with_arrays(**rows)


@cache
def clip(move="pan", variant=2, frames=30, seed=0):
    """Exact labels of a moving-camera clip."""
    source = scene_truth("street", variant, frames, seed=seed)
    labels = clip_labels(source, next(plan_paths(source, frames, [seed], moves=[move])), load_body())
    return labels.with_arrays(meta=labels.meta | {"source_id": f"street{seed}"})


def steady(labels):
    """Only the people who are accepted in every frame, one after the other."""
    people, counts = np.unique(labels.person_id[labels.accepted], return_counts=True)
    kept = labels.rows(np.isin(labels.person_id, people[counts == len(labels.time_s)]))
    return kept.rows(np.lexsort((kept.frame, kept.person_id)))


def write_model(path, joints=24, grow=1.0):
    """The open body, padded to SMPL's sizes. Its origin is away from the hips, as SMPL's is."""
    body, count = load_body(), 6890
    take = np.arange(count) % len(body.template)
    regressor = np.pad(body.joint_regressor, ((0, joints - 24), (0, count - len(body.template))))
    np.savez(
        path,
        v_template=grow * body.template[take] + [0, -0.3, 0.03],
        shapedirs=body.shape_directions[take],
        posedirs=np.zeros((count, 3, 207), np.float16),
        J_regressor=regressor,
        weights=body.skin_weights[take],
        f=np.vstack([body.faces, [count - 3, count - 2, count - 1]]),
    )
    return path
