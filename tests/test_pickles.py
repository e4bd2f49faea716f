"""Arrays load from every kind of pickle, and nothing that one names is run."""

import os

import joblib
import numpy as np
import pytest
import torch
from helpers import dump

from dynacam.pipeline import pickles
from dynacam.pipeline.errors import InputError


class Payload:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


@pytest.mark.parametrize("suffix", [".pkl", ".npz", ".npy", ".pt", ".joblib"])
def test_no_container_runs_code(tmp_path, suffix):
    def save(value):
        path = tmp_path / f"file{suffix}"
        savers = {".npz": lambda: np.savez(path, a=value["a"], b=value["b"]), ".npy": lambda: np.save(path, value)}
        savers |= {".pt": lambda: torch.save(value, path), ".joblib": lambda: joblib.dump(value, path)}
        savers.get(suffix, lambda: dump(path, value))()
        return path

    table = np.asfortranarray(np.arange(6, dtype=">f4").reshape(2, 3))
    plain = {"c": 2} if suffix == ".pt" else {"c": np.int16(2), "ragged": np.array([table, table[:1], None], object)}
    a = (
        torch.arange(6.0).reshape(3, 2).T.contiguous() * 0 + torch.arange(6.0).reshape(2, 3)
        if suffix in (".pt", ".npy")
        else table
    )
    found = pickles.load(save({"a": a, "b": plain}))
    assert np.array_equal(found["a"], table)
    assert found["b"]["c"] == 2
    with pytest.raises(InputError, match="cannot be read"):
        pickles.load(save({"a": 1, "b": {"c": Payload(tmp_path / "ran")}}))
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("zipped", [True, False])
def test_both_of_pytorchs_layouts_give_the_saved_values(tmp_path, zipped):
    weights = torch.nn.BatchNorm1d(3).state_dict()
    table = torch.arange(24.0).reshape(4, 6)
    views = {"part": table[1:, ::2].T, "half": table.half(), "flags": table > 5, "learnt": torch.nn.Parameter(table)}
    torch.save({"weights": weights, "views": views}, tmp_path / "a.pth", _use_new_zipfile_serialization=zipped)
    found = pickles.load(tmp_path / "a.pth")
    for group, saved in (("weights", weights), ("views", views)):
        np.testing.assert_equal(found[group], {name: tensor.detach().numpy() for name, tensor in saved.items()})
    torch.save(Payload(tmp_path / "ran"), tmp_path / "a.pth", _use_new_zipfile_serialization=zipped)
    with pytest.raises(InputError, match="cannot be read"):
        pickles.load(tmp_path / "a.pth")
    assert not (tmp_path / "ran").exists()


def test_a_tensor_that_reaches_beyond_its_storage_is_refused(tmp_path):
    class Overlong:
        def __reduce__(self):
            rebuild, (storage, *_) = torch.zeros(4).__reduce_ex__(2)
            return rebuild, (storage, 2, (4,), (1,), False, {})

    with pytest.raises(InputError, match="cannot be read"):
        pickles.load(dump(tmp_path / "a.pkl", Overlong()))


def test_a_pickle_that_holds_itself_is_refused(tmp_path):
    loop = []
    loop.append(loop)
    with pytest.raises(InputError, match="nested"):
        pickles.load(dump(tmp_path / "loop.pkl", loop))
