"""The parts of other methods' files that both their importers and their readers of bodies need."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from scipy.optimize import linear_sum_assignment

from dynacam.pipeline.errors import InputError
from dynacam.pipeline.foreign.fields import Fields
from dynacam.pipeline.geometry import boxes
from dynacam.pipeline.labels import groups
from dynacam.pipeline.mot import MAX_FRAMES


def identities(frame: np.ndarray, box: np.ndarray, given: np.ndarray | None) -> np.ndarray:
    """Return the given identities, unless they are missing or repeated in a frame.

    Then each box continues the track that it overlaps most.
    """
    if given is not None and len(np.unique(np.column_stack([frame, given]), axis=0)) == len(frame):
        return given
    person, last = np.zeros(len(frame), int), np.zeros((0, 4))
    for rows in groups(frame).values():
        overlap = np.nan_to_num(boxes.iou(box[rows, None], last))
        i, j = linear_sum_assignment(overlap, maximize=True)
        own = np.full(len(rows), -1)
        own[i] = np.where(overlap[i, j] > 0.1, j, -1)
        own[own < 0] = len(last) + np.arange((own < 0).sum())
        last = np.concatenate([last, np.zeros((max(own.max() + 1 - len(last), 0), 4))])
        person[rows], last[own] = own, box[rows]
    return person


def smpl_pixels(field: Fields, *rows: str) -> np.ndarray:
    """Read image points that begin with SMPL's 24 joints."""
    pixels = field.array(*rows, "J", 2, gaps=True)
    if pixels.shape[-2] < 24:
        raise field.problem(f"has {pixels.shape[-2]} joints, not 24 or more")
    return pixels


def bev_frames(files: Sequence[Path], whole_video: bool) -> list[tuple[int, Fields]]:
    """Return each frame's index and results, from BEV's one file for a video or its file for each frame.

    The last number in a frame's name is its index, counted from 0.
    """
    if whole_video:
        every = Fields.of(files[0])["results"]
        results = {str(name): every[name].with_own_sizes() for name in every.names()}
    else:
        results = {file.name: Fields.of(file)["results"] for file in files}
    found = []
    for name, own in results.items():
        if not (numbers := re.findall(r"\d+", Path(name).stem.partition("__")[0])) or int(numbers[-1]) >= MAX_FRAMES:
            raise InputError(f"{files[0].parent}: the frame {name} has no usable number in its name")
        found.append((int(numbers[-1]), own))
    return found


def glamr_rows(person: Fields, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the frames of one of GLAMR's people, and the place of each among that person's `count` rows."""
    index = person["frame2ind"]
    rows = np.array([int(index[key].whole(below=count)) for key in index.names()], int)
    return Fields(index.names(), person.file, index.name).frames("N"), rows
