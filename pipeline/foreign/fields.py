"""Read values from another project's file, with errors that name whatever is missing or has the wrong shape."""

import json
import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import scipy.io

from dynacam.pipeline import pickles
from dynacam.pipeline.arrays import check_size
from dynacam.pipeline.errors import InputError, require_extra
from dynacam.pipeline.mot import MAX_FRAMES


def _matlab(path: Path) -> Any:
    require_extra("hdf5", "h5py", f"reading {path.name}")
    import h5py

    if h5py.is_hdf5(path):
        with h5py.File(path) as file:
            arrays = {name: item for name, item in file.items() if isinstance(item, h5py.Dataset)}
            check_size(sum(item.nbytes for item in arrays.values()))
            return {name: item[()] for name, item in arrays.items()}
    return scipy.io.loadmat(path, struct_as_record=False)


@dataclass(frozen=True)
class Fields:
    """This wraps a value from a file together with its name, so that errors can say where the problem is."""

    value: Any
    file: str
    name: str = ""
    sizes: dict[str, int] = field(default_factory=dict)
    """These are the named axis lengths, such as T. The first array that has one fixes it for the rest."""

    @classmethod
    def of(cls, path: Path) -> Fields:
        """Load a JSON, MATLAB, NumPy or pickled file."""
        if path.suffix.lower() not in (".json", ".mat"):
            return cls(pickles.load(path), path.name)
        try:
            check_size(path.stat().st_size)
            return cls(json.loads(path.read_bytes()) if path.suffix.lower() == ".json" else _matlab(path), path.name)
        except (OSError, ValueError, TypeError, IndexError, RecursionError, scipy.io.matlab.MatReadError) as error:
            raise InputError(f"{path} cannot be read: {error}") from error

    def problem(self, what: str) -> InputError:
        return InputError(f"{self.file}: {self.name or 'the file'} {what}")

    def __contains__(self, key: str) -> bool:
        return isinstance(self.value, dict) and self.value.get(key) is not None

    def __getitem__(self, key: Any) -> Fields:
        name = (
            f"{self.name}.{key}" if self.name and isinstance(key, str) else f"{self.name}[{key}]" if self.name else key
        )
        try:
            is_struct = isinstance(self.value, scipy.io.matlab.mat_struct)
            return Fields((vars(self.value) if is_struct else self.value)[key], self.file, str(name), self.sizes)
        except (LookupError, TypeError) as error:
            raise InputError(f"{self.file}: {name} is missing") from error

    def names(self) -> list[Any]:
        """Return the keys of a dictionary, or the indices of a list or array."""
        if isinstance(self.value, dict):
            return list(self.value)
        if isinstance(self.value, list) or getattr(self.value, "shape", ()) != ():
            return list(range(len(self.value)))
        raise self.problem("should hold several entries")

    def __iter__(self) -> Iterator[Fields]:
        return (self[key] for key in self.names())

    def with_own_sizes(self) -> Fields:
        """Return the same value with its own, empty set of named lengths."""
        return Fields(self.value, self.file, self.name)

    def array(self, *shape: int | str, gaps: bool = False) -> np.ndarray:
        """Return the value as a float array of this shape, in which a string stands for a named length.

        The fixed axes may also come flattened, or among axes of length 1. `gaps` allows NaN.
        """
        try:
            found = np.array(self.value, float)
        except (ValueError, TypeError) as error:
            raise self.problem("is not an array of numbers") from error
        named = sum(isinstance(n, str) for n in shape)
        fixed = [n for n in shape if isinstance(n, int)]
        last = [n for n in found.shape[named:] if n != 1]
        given = found.shape
        if (
            list(shape[named:]) == fixed
            and found.ndim >= named
            and last in ([n for n in fixed if n != 1], [math.prod(fixed)])
        ):
            found = found.reshape((*found.shape[:named], *fixed))
        if found.ndim == len(shape):
            self.sizes.update(
                {n: size for n, size in zip(shape, found.shape, strict=True) if isinstance(n, str)} | self.sizes
            )
        wanted = tuple(self.sizes.get(n, n) if isinstance(n, str) else n for n in shape)
        if found.shape != wanted:
            raise self.problem(f"has shape {given}, not ({', '.join(map(str, wanted))})")
        if not gaps and not np.isfinite(found).all():
            raise self.problem("holds NaN or infinite values")
        return found

    def whole(self, *shape: int | str, below: float = math.inf) -> np.ndarray:
        """Return the value as an integer array, checking that it holds whole numbers in [0, below)."""
        found = self.array(*shape)
        if (found % 1).any() or (found < 0).any() or (found >= below).any():
            raise self.problem("should hold whole numbers from 0" + (f" and below {below:,}" * math.isfinite(below)))
        return found.astype(int)

    def frames(self, length: str) -> np.ndarray:
        return self.whole(length, below=MAX_FRAMES)

    def text(self) -> str:
        value = self.value.decode("latin1") if isinstance(self.value, bytes) else self.value
        if not isinstance(value, str):
            raise self.problem("should be text")
        return value
