"""Read arrays out of pickles, and the formats that hold pickles, without running anything that the file names."""

import io
import math
import pickle
import struct
import zlib
from pathlib import Path
from typing import IO, Any, ClassVar

import numpy as np

from dynacam.pipeline.arrays import MAX_BYTES, UNREADABLE, check_size, read_header, read_npz
from dynacam.pipeline.errors import InputError

_MAX_DEPTH = 32
_TORCH_MAGIC = 0x1950A86A20F9469CFC6C
_ZLIB_HEADERS = (b"\x78\x01", b"\x78\x5e", b"\x78\x9c", b"\x78\xda")
"""How a file begins that joblib has compressed, as 4DHumans' are."""
_STORAGE_TYPES = {
    "Double": "<f8", "Float": "<f4", "Half": "<f2", "Long": "<i8", "Int": "<i4", "Short": "<i2", "Char": "i1",
    "Byte": "u1", "Bool": "?",
}  # fmt: skip


class _Inert:
    """A stand-in for a pickled object, which keeps its arguments and state and runs nothing."""

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: Any) -> None:
        self.state = state

    def value(self) -> Any:
        """Return the array that the object stands for. This default reads a chumpy array."""
        return self.state["x"]


class _Dtype(_Inert):
    """A stand-in for a dtype. NumPy's own would accept a state that lets bytes pass for pointers."""

    def value(self) -> np.dtype:
        return np.dtype(self.arguments[0]).newbyteorder(self.state[1])


class _Array(_Inert):
    def value(self) -> np.ndarray:
        *_, shape, dtype, by_columns, data = self.state
        return _array(data, dtype, shape, "F" if by_columns else "C")


class _Csc(_Inert):
    layout = "csc_array"

    def value(self) -> np.ndarray:
        import scipy.sparse

        parts = tuple(_plain(self.state[key]) for key in ("data", "indices", "indptr"))
        matrix = getattr(scipy.sparse, self.layout)(parts, shape=self.state["_shape"])
        matrix.check_format()
        check_size(8 * math.prod(matrix.shape))
        return np.asarray(matrix.toarray())


class _Csr(_Csc):
    layout = "csr_array"


class _Joblib(_Inert):
    """A stand-in for joblib's marker, after which an array's bytes follow outside the pickle."""


def _array(data: Any, dtype: _Dtype, shape: tuple[int, ...], order: Any = "C") -> np.ndarray:
    if isinstance(data, list):
        return np.fromiter(data, object).reshape(shape)
    flat = np.frombuffer(data.encode("latin1") if isinstance(data, str) else data, dtype.value())
    return flat.reshape(shape, order=order)


class _Storage(_Inert):
    """The flat values behind tensors. Its argument is their type, and its state is their bytes."""

    def value(self) -> np.ndarray:
        return np.frombuffer(self.state, self.arguments[0])


class _Tensor(_Inert):
    def value(self) -> np.ndarray:
        storage, offset, shape, strides = self.arguments[:4]
        flat = storage.value()
        check_size(math.prod(shape) * flat.itemsize)
        # NumPy refuses a view that reaches outside its buffer.
        return np.ndarray(shape, flat.dtype, flat, offset * flat.itemsize, [flat.itemsize * step for step in strides])


def _unpickled(file: IO[bytes]) -> Any:
    """Read a pickle, or the layout that PyTorch used before 1.6 and still uses for tensors inside pickles.

    `torch.load` reads that layout only by running what it names. It is five pickles: a magic number, a version, facts
    about the machine, the value, and the keys of its storages. Each storage's length and bytes follow.
    """
    first = _Unpickler(file).load()
    if not (isinstance(first, int) and first == _TORCH_MAGIC):
        return first
    for _ in ("version", "machine"):
        _Unpickler(file).load()
    value = (reader := _Unpickler(file)).load()
    for key in _Unpickler(file).load():
        storage, (count,) = reader.storages[key], struct.unpack("<q", file.read(8))
        check_size(size := count * np.dtype(storage.arguments[0]).itemsize)
        storage.state = file.read(size)
    return value


_ALLOWED: dict[tuple[str, str], Any] = {
    ("numpy", "ndarray"): _Array,
    ("numpy", "_reconstruct"): _Array,
    ("numpy", "dtype"): _Dtype,
    ("numpy", "_frombuffer"): _array,
    ("numpy", "scalar"): lambda dtype, data: _array(data, dtype, ()).item(),
    ("torch", "_load_from_bytes"): lambda data: _unpickled(io.BytesIO(data)),
    ("torch", "_rebuild_tensor_v2"): _Tensor,
    ("torch", "_rebuild_parameter"): lambda tensor, *rest: tensor,
    **{("torch", f"{name}Storage"): dtype for name, dtype in _STORAGE_TYPES.items()},
    ("joblib", "NumpyArrayWrapper"): _Joblib,
    ("collections", "OrderedDict"): dict,
    ("collections", "defaultdict"): lambda *factory: {},
    ("copyreg", "_reconstructor"): lambda kind, *rest: kind(),
    ("_codecs", "encode"): lambda text, encoding: text.encode("latin1"),
    ("builtins", "bytes"): lambda: b"",
    **{("builtins", kind.__name__): kind for kind in (object, set, dict, list)},
}
"""What a pickle may name, by package and name, and the harmless thing that it gets instead."""


class _Unpickler(pickle._Unpickler):
    """An unpickler that resolves only the allowed names, and sets state only on stand-ins."""

    dispatch: ClassVar[Any] = dict(pickle._Unpickler.dispatch)
    stack: list[Any]

    def __init__(self, file: IO[bytes]) -> None:
        super().__init__(file, encoding="latin1")
        self._file = file
        self.storages: dict[str, _Storage] = {}

    def persistent_load(self, identity: Any) -> _Storage:
        _, dtype, key, *_ = identity
        return self.storages.setdefault(key, _Storage(dtype))

    def find_class(self, module: str, name: str) -> Any:
        package = {"__builtin__": "builtins", "copy_reg": "copyreg"}.get(module, module.partition(".")[0])
        if package == "chumpy":
            return _Inert
        if module.startswith("scipy.sparse") and name[:4] in ("csc_", "csr_"):
            return _Csc if name.startswith("csc") else _Csr
        if (package, name) not in _ALLOWED:
            raise pickle.UnpicklingError(f"it asks to run {module}.{name}, and only arrays are allowed")
        return _ALLOWED[package, name]

    def _build(self) -> None:
        state, target = self.stack.pop(), self.stack[-1]
        if isinstance(target, dict):
            # A network's state_dict carries the versions of its layers, which are not needed.
            return
        if not isinstance(target, _Inert):
            raise pickle.UnpicklingError("it sets the state of something that is not an array")
        target.state = state
        if isinstance(target, _Joblib) and state["dtype"].value().hasobject:
            self.stack[-1] = _Unpickler(self._file).load()
        elif isinstance(target, _Joblib):
            if state.get("numpy_array_alignment_bytes") is not None:
                self._file.read(self._file.read(1)[0])
            check_size(size := math.prod(state["shape"]) * state["dtype"].value().itemsize)
            self.stack[-1] = _array(self._file.read(size), state["dtype"], state["shape"], state["order"])

    dispatch[pickle.BUILD[0]] = _build


def _plain(value: Any, depth: int = 0, done: dict[int, Any] | None = None) -> Any:
    """Convert a loaded value to plain dictionaries, lists, arrays and scalars. What is shared is converted once."""
    done = {} if done is None else done
    if depth > _MAX_DEPTH:
        raise ValueError(f"it is nested more than {_MAX_DEPTH} deep")
    if id(value) in done:
        return done[id(value)][1]
    if isinstance(value, _Inert):
        plain = _plain(value.value(), depth + 1, done)
    elif isinstance(value, dict):
        plain = {key: _plain(item, depth + 1, done) for key, item in value.items()}
    elif isinstance(value, list | tuple):
        plain = [_plain(item, depth + 1, done) for item in value]
    elif isinstance(value, np.ndarray) and value.dtype.hasobject:
        plain = _plain(value.tolist(), depth + 1, done)
    else:
        plain = value.detach().numpy() if hasattr(value, "detach") else value
    done[id(value)] = value, plain
    return plain


def _npy(file: IO[bytes]) -> Any:
    if read_header(file)[2].hasobject:
        return _Unpickler(file).load()
    file.seek(0)
    return np.lib.format.read_array(file)


def _stored(path: Path) -> Any:
    suffix = path.suffix.lower()
    check_size(path.stat().st_size)
    if suffix == ".npz":
        return read_npz(path, read=lambda member: _npy(io.BytesIO(member.read())))
    with path.open("rb") as file:
        if suffix == ".npy":
            return _npy(file)
        if file.peek(2)[:2] in _ZLIB_HEADERS:
            check_size(len(inflated := zlib.decompressobj().decompress(file.read(), MAX_BYTES + 1)))
            return _unpickled(io.BytesIO(inflated))
        if file.peek(2)[:2] != b"PK":
            return _unpickled(file)
    import torch

    return torch.load(path, "cpu", weights_only=True)


def load(path: Path) -> Any:
    """Load a .npz, .npy, torch, joblib or pickle file. Tensors become arrays, and arrays of objects become lists."""
    try:
        return _plain(_stored(path))
    except (
        *UNREADABLE,
        *(TypeError, LookupError, AttributeError, OverflowError, MemoryError, pickle.UnpicklingError, struct.error),
    ) as error:
        cause = str(error).splitlines()[0] if str(error) else "it ends too soon"
        if isinstance(error, LookupError | struct.error):
            cause = "it is not a whole NumPy, PyTorch or pickle file"
        raise InputError(f"{path} cannot be read: {cause}") from error
