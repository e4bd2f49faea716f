"""Importing truth that has only 2D points."""

import cv2
import numpy as np
import pytest
import scipy.io
from exact_scene import imported
from helpers import texture

from dynacam.benchmark.evaluate import evaluate
from dynacam.benchmark.importers import truth
from dynacam.benchmark.importers.convert import Options
from dynacam.pipeline import open_dataset


def pictures(folder, names, size=(64, 48)):
    folder.mkdir(parents=True, exist_ok=True)
    for name in names:
        cv2.imwrite(str(folder / name), texture(0)[: size[1], : size[0]])


def test_real_posetrack_and_pennaction_files(data, tmp_path):
    truth.import_truth("posetrack", data / "formats", tmp_path, Options())
    truth.import_truth("pennaction", data / "formats", tmp_path, Options())
    pair = open_dataset(tmp_path).clip("posetrack18_009473").labels
    assert pair.person_id[pair.accepted].tolist() == [0, 1] and (~pair.accepted).sum() == 2
    assert pair.keypoints_observed[0, 5].tolist() == [697, 352.5, 1]
    assert np.isnan(pair.keypoints_observed[0, 6]).all()
    # This person faces the camera, so their right shoulder is on the picture's left.
    skipping = open_dataset(tmp_path).clip("pennaction_1000").labels
    assert (skipping.keypoints_observed[:, 2, 0] < skipping.keypoints_observed[:, 5, 0]).all()
    assert evaluate(tmp_path, tmp_path).scores["hota"] == 1


def test_an_imported_set_with_frames_can_be_trained_on(tmp_path):
    from dynacam.trace_model.data.dataset import ClipDataset

    (tmp_path / "labels").mkdir()
    x, y = np.tile(np.linspace(20, 40, 13), (12, 1)), np.tile(np.linspace(8, 40, 13), (12, 1))
    labels = {"x": x, "y": y, "visibility": np.ones((12, 13)), "bbox": np.tile([18, 5, 42, 43], (11, 1)), "train": 1}
    scipy.io.savemat(tmp_path / "labels" / "0007.mat", labels)
    pictures(tmp_path / "frames" / "0007", [f"{k + 1:06d}.jpg" for k in range(12)], (63, 47))
    assert next(imported("pennaction", tmp_path / "labels", tmp_path).frames()).shape == (48, 64, 3)
    sample = ClipDataset([tmp_path / "out"], size=(64, 48), augment=False)[0]
    assert sample["has_keypoints_2d"][0].sum() == 10 * 14 and sample["ignore"].all()
    assert not any(sample[mask].any() for mask in ("has_root", "has_world", "has_pose", "has_betas"))
    assert sample["keypoints_2d"][0, 0, 2].tolist() == pytest.approx([x[0, 1], y[0, 1]])
