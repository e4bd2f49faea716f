"""Read NumPy files without trusting the sizes that they claim."""

import math
import zipfile
import zlib
from collections.abc import Callable, Container
from pathlib import Path
from tokenize import TokenError
from typing import IO, Any

import numpy as np

MAX_BYTES = 2 << 30
UNREADABLE = (OSError, EOFError, ValueError, RuntimeError, SyntaxError, TokenError, zipfile.BadZipFile, zlib.error)
"""What a damaged file can raise."""


def check_size(size: int) -> None:
    """Raise a ValueError if this many bytes exceed the limit."""
    if size > MAX_BYTES:
        raise ValueError(f"it holds more than the limit of {MAX_BYTES >> 30} GiB")


def read_header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype]:
    """Read a .npy file's shape, whether it is in Fortran order, and its dtype."""
    old = np.lib.format.read_magic(file) == (1, 0)
    shape, fortran, dtype = (np.lib.format.read_array_header_1_0 if old else np.lib.format.read_array_header_2_0)(file)
    check_size(math.prod(shape) * dtype.itemsize)
    return shape, fortran, dtype


def _plain_npy(file: IO[bytes]) -> np.ndarray:
    """Read an array from the bytes that are really there. NumPy's own reader allocates whatever the header claims."""
    shape, fortran, dtype = read_header(file)
    return np.frombuffer(bytearray(file.read()), dtype).reshape(shape, order="F" if fortran else "C")


def read_npz(
    path: Path | str, wanted: Container[str] | None = None, read: Callable[[IO[bytes]], Any] = _plain_npy
) -> dict[str, Any]:
    """Read a .npz file's arrays, or only the `wanted` ones. `read` parses each member."""
    with zipfile.ZipFile(path) as archive:
        # A long source's labels may be as large as they like, but no file may grow past the limit when it is read.
        check_size(sum(member.file_size for member in archive.infolist()) - Path(path).stat().st_size)
        names = {name.removesuffix(".npy"): name for name in archive.namelist()}
        return {key: read(archive.open(name)) for key, name in names.items() if wanted is None or key in wanted}
