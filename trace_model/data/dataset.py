"""Serve training samples from any mix of DynaCam datasets to PyTorch."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np
import torch

from dynacam.pipeline.body.model import load_body
from dynacam.pipeline.dataset.reader import open_dataset
from dynacam.pipeline.errors import InputError
from dynacam.pipeline.files import content_key, sha256_of
from dynacam.pipeline.geometry.cameras import Size
from dynacam.trace_model.canvas import Canvas
from dynacam.trace_model.data.material import materials_of
from dynacam.trace_model.data.sample import Sample, as_sample, mirrored


def _recoloured(images: list[np.ndarray], rng: np.random.Generator) -> list[np.ndarray]:
    """Apply one random change of tint, saturation, contrast and brightness to all frames."""
    saturation = rng.uniform(0.4, 1.3)
    mix = saturation * np.eye(3)[rng.permutation(3) if rng.random() < 0.4 else [0, 1, 2]] + (1 - saturation) / 3
    gain = rng.uniform(0.7, 1.3) * rng.uniform(0.9, 1.1, (3, 1))
    matrix = np.hstack([gain * mix, 110 * (1 - gain) + rng.uniform(-25, 25)])
    return [np.maximum(cv2.transform(image, matrix), 1) for image in images]


class ClipDataset(torch.utils.data.Dataset[Sample]):
    """This PyTorch dataset draws short runs of labelled frames from DynaCam datasets.

    Sample `k` depends only on the data, the arguments and `k`. Any `k` is valid, so an epoch need never repeat.

    With `fresh`, each sample is a new camera path over a labelled source. `shares` gives each dataset's share of the
    samples. By default, a source or clip is drawn in proportion to the square root of its length.
    """

    def __init__(
        self,
        datasets: Sequence[Path | str],
        split: str | None = "train",
        fresh: bool = True,
        size: Size = (512, 512),
        frames: int = 10,
        gaps_s: tuple[float, float] = (1 / 30, 4 / 30),
        augment: bool = True,
        shares: Sequence[float] | None = None,
        seed: int = 0,
        smpl: Path | None = None,
    ) -> None:
        self.canvas, self.frames, self.gaps_s = Canvas(size), frames, gaps_s
        self._augment, self._seed, self._smpl = augment, seed, smpl
        if shares is not None and (len(shares) != len(datasets) or min(shares) <= 0):
            raise InputError(f"give one positive share for each of the {len(datasets)} datasets")
        groups = [materials_of(open_dataset(root), split, fresh, self.canvas) for root in datasets]
        for root, group in zip(datasets, groups, strict=True):
            if not group:
                where = f" in its {split} split; --split all takes every split" if split else ""
                raise InputError(f"{root} has no video with accepted people{where}")
        self.materials = [material for group in groups for material in group]
        odds = [np.sqrt([material.footage.count for material in group]) for group in groups]
        if shares is not None:
            odds = [share * part / part.sum() for share, part in zip(shares, odds, strict=True)]
        self._odds = np.concatenate(odds) / np.concatenate(odds).sum()
        self.hashes = [content_key([sha256_of(material.labels_file) for material in group]) for group in groups]
        """Each dataset has one hash, which covers the label files that samples are drawn from."""

    def prepare(self) -> None:
        """Decode all footage now, rather than when a sample first needs it."""
        with ThreadPoolExecutor(torch.get_num_threads()) as pool:
            list(pool.map(lambda material: material.footage.prepare(), self.materials))

    def __len__(self) -> int:
        """Return the number of samples that cover the footage once when they overlap by half."""
        return max(2 * sum(material.footage.count for material in self.materials) // self.frames, 1)

    def __getitem__(self, index: int) -> Sample:
        rng, body = np.random.default_rng([self._seed, index]), load_body(self._smpl)
        material = self.materials[rng.choice(len(self._odds), p=self._odds)]
        images, labels = material.cut(self.frames, self.gaps_s, self.canvas, body, rng)
        if self._augment and rng.random() < 0.8:
            images = _recoloured(images, rng)
        sample = as_sample(images, labels, self.canvas, body.name)
        return mirrored(sample) if self._augment and rng.random() < 0.5 else sample
