"""Train the transformer of the T3DP re-implementation, and replace its shipped weights.

Run it as `python -m dynacam.benchmark.methods.t3dp_training DATASET`.
"""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from dynacam.benchmark.methods import t3dp_network as t3dp
from dynacam.benchmark.methods.training import fit, run_script, save
from dynacam.pipeline import load_body, open_dataset
from dynacam.pipeline.reprojection import with_skeletons
from dynacam.trace_model.canvas import Canvas
from dynacam.trace_model.data.material import materials_of


def train_t3dp(dataset: Path, rng: np.random.Generator) -> None:
    """Train the embedder contrastively on two fresh views of each training source, and save it."""
    body, canvas, scenes = load_body(), Canvas((320, 192)), []
    for material in materials_of(open_dataset(dataset), "train", True, canvas):
        views = []
        for _ in range(2):
            images, labels = material.cut(5, (0.1, 0.25), Canvas((480, 288)), body, rng)
            labels, gain = labels.rows(labels["in_view"]), rng.uniform(0.85, 1.15)
            # Bodies are off as an estimator's are, more in depth than across.
            root = labels["root_world"] * rng.normal(1, 0.05, (len(labels), 1)) + rng.normal(0, 0.02, (len(labels), 3))
            labels = with_skeletons(labels.with_arrays(root_world=root, pose=rng.normal(labels["pose"], 0.08)), body)
            frames = [(image, labels.frames(k, k + 1)) for k, image in enumerate(images) if k in labels.frame]
            if frames:
                cues = [t3dp.cues_of((image * gain).clip(0, 255).astype(np.uint8), own) for image, own in frames]
                views.append((t3dp.Cues.joined(cues), np.concatenate([own.person_id for _, own in frames])))
        scenes += [views] * (len(views) == 2)
    network = t3dp.Embedder()

    def contrast() -> Tensor:
        """Return the contrastive loss over three scenes.

        A scene's two views act as two shots. People of the other scenes are further negatives.
        """
        found, people = [], []
        for number, k in enumerate(rng.choice(len(scenes), 3, replace=False)):
            turn = rng.uniform(0, 2 * np.pi)
            hue = np.eye(6)
            hue[1:3, 1:3] = rng.uniform(0.4, 1.1) * np.array(
                [[np.cos(turn), -np.sin(turn)], [np.sin(turn), np.cos(turn)]]
            )
            for cues, person in scenes[k]:
                looks = (cues.appearance.reshape(len(cues), -1, 6) @ hue).reshape(len(cues), -1)
                found.append(network(t3dp.Cues(cues.time_s, looks, cues.pose, cues.location), bool(rng.integers(2))))
                people.append(person + 100 * number)
        distance = torch.cdist(every := torch.cat(found), every)
        same = torch.from_numpy(np.concatenate(people)[:, None] == np.concatenate(people))
        return distance[same].square().mean() + 3 * (1 - distance[~same]).relu().square().mean()

    fit(network, contrast, 2400, 2e-3)
    save(network, t3dp.WEIGHTS)


if __name__ == "__main__":
    run_script(train_t3dp, __doc__, "DATASET", "a synthetic dataset, whose sources are filmed afresh")
