"""Tiny footage with given keypoints, so that a whole build takes a fraction of a second and needs no model."""

import json
from functools import cache

import cv2
import numpy as np
from helpers import command, given_keypoints, scene_truth, texture

from dynacam.pipeline import open_dataset
from dynacam.pipeline.decisions.apply import DROPPED
from dynacam.pipeline.review.session import Session
from dynacam.pipeline.synth.awkward import write_video

SIZE = (640, 360)
OPTIONS = {"models": "portable", "clips": 1, "frames": 8, "size": [64, 36], "moves": ["follow"]}


@cache
def people():
    """Two people who are well in view for 24 frames."""
    truth = scene_truth("street", 2, frames=24, fps=15)
    largest = np.argsort(np.bincount(truth.person_id, truth.in_view * (truth.box_xyxy[:, 3] - truth.box_xyxy[:, 1])))[
        -2:
    ]
    truth, scale = truth.rows(np.isin(truth.person_id, largest)), SIZE[0] / truth.size[0]
    return truth.with_arrays(keypoints_2d=truth.keypoints_2d * scale, box_xyxy=truth.box_xyxy * scale)


def film(path, place, start=0, stop=8):
    """Writes a part of the recording at one place, with its keypoints beside it. Gives its entry of a manifest."""
    truth, images = people().frames(start, stop), []
    for frame in range(stop - start):
        images.append(image := texture(place, SIZE))
        own = truth.rows(truth.frame == frame)
        for points, person in zip(own.keypoints_2d.astype(np.int32), own.person_id, strict=True):
            cv2.fillConvexPoly(image, cv2.convexHull(points), (255, 255, 255) if person % 2 else (0, 0, 0))
    path.parent.mkdir(parents=True, exist_ok=True)
    given_keypoints(truth, path.with_suffix(".json"))
    return write_video(path, images, fps=15)


def write_manifest(path, *videos, **settings):
    """Each video is a path from the manifest, or a pair of that and more fields."""
    pairs = [video if isinstance(video, tuple) else (video, {}) for video in videos]
    entries = [
        {"path": name, "keypoints": name.rpartition(".")[0] + ".json", "fov_deg": 60} | more for name, more in pairs
    ]
    path.write_text(json.dumps(OPTIONS | settings | {"sources": entries}))
    return path


def build(folder, *videos, out="data", manifest="m.yaml", options=(), status=0, **settings):
    file = write_manifest(folder / manifest, *videos, **settings)
    return command("build", file, "--out", folder / out, *options, status=status)


def drop(dataset, source, person):
    Session(dataset).decide(f"{source}-c000", "drop", 0, [person])


def dropped(dataset, source):
    labels = open_dataset(dataset).source(source)
    return set(labels.person_id[labels.rejection == DROPPED].tolist())


def clips(dataset):
    return open_dataset(dataset).index["clip"].dropna().tolist()
