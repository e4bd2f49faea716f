"""Someone whom a television shows is a region to ignore."""

from dataclasses import replace

import numpy as np
from helpers import observe, scene_truth

from dynacam.pipeline.fitting.likenesses import sort_figures
from dynacam.pipeline.perception.detect import Detections
from dynacam.pipeline.perception.detectors import Detr
from dynacam.pipeline.perception.perceive import ShotDetections

PERSON, TV = 1, 72
"""As in the `id2label` of DETR's configuration."""


def on_screen(*objects):
    """Each object is a class, and a box's centre and size as shares of the image."""
    classes, centred = np.array(objects)[:, 0].astype(int), np.array(objects)[:, 1:]
    detector = Detr(None, 1, network=lambda batch: [20 * np.eye(92)[classes][None], centred[None]])
    found = detector(np.zeros((300, 400, 3), np.uint8))
    return found.on_screen[np.argsort(found.box_xyxy[:, 0])].tolist()


def test_only_a_box_within_a_screen_is_on_it():
    shown, in_front = (PERSON, 0.3, 0.3, 0.05, 0.2), (PERSON, 0.4, 0.5, 0.1, 0.6)
    assert on_screen(shown, in_front, (TV, 0.35, 0.3, 0.4, 0.3)) == [True, False]
    assert on_screen(shown, in_front) == on_screen(shown, in_front, (TV, 0.5, 0.5, 0.95, 0.95)) == [False, False]


def test_a_moving_figure_on_a_screen_is_a_likeness_and_a_passer_by_is_not():
    truth = scene_truth("street", frames=60)
    seen = observe(truth)[0]
    flagged = (seen.track == 1) & (seen.frame != 8) | (seen.track == 0) & (seen.frame < 20)
    searched = [
        Detections(k, *(column[seen.frame == k] for column in (seen.box_xyxy, seen.score, flagged)))
        for k in range(0, 60, 4)
    ]
    people, likenesses = sort_figures(ShotDetections.of(searched).marked(seen, None), truth.time_s, None)
    np.testing.assert_allclose(likenesses.box_xyxy, seen.box_xyxy[seen.track == 1])
    np.testing.assert_array_equal(people.box_xyxy, seen.box_xyxy[seen.track != 1])


def test_someone_who_waits_before_a_screen_and_then_leaves_is_a_person():
    truth = scene_truth("solo", frames=60)
    seen = observe(truth)[0]
    box_xyxy = seen.box_xyxy[0] + np.outer((seen.frame - 40).clip(0), [20, 0, 20, 0])
    waiting = replace(seen, box_xyxy=box_xyxy, on_screen=1.0 * (seen.frame <= 40))
    assert not len(sort_figures(waiting, truth.time_s, None).likenesses)
