"""The one cache of stages' results. A key is a hash of the stage's version and of all its inputs.

Settings and models are inputs, and a model holds the hash of its weights. Results are stored as arrays and JSON, never
as pickles, because a dataset's cache may have come from someone else.
"""

import hashlib
import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any, get_args, get_origin, get_type_hints

import numpy as np

from dynacam.pipeline.arrays import UNREADABLE, read_npz
from dynacam.pipeline.checkpoint import Checkpoint
from dynacam.pipeline.files import atomic, content_key
from dynacam.pipeline.labelling.versions import VERSIONS
from dynacam.pipeline.progress import Progress, silent
from dynacam.pipeline.stage import StageRunner, stage_name


def _packed(value: Any, arrays: dict[str, np.ndarray]) -> Any:
    """Turn nested dataclasses into JSON values. Each array is moved into `arrays`, and leaves its name there behind.

    Paths are left out. Every input that has one also has the hash of what lies there.
    """
    if isinstance(value, np.ndarray):
        arrays[name := str(len(arrays))] = value
        return name
    if is_dataclass(value):
        return {field.name: _packed(getattr(value, field.name), arrays) for field in fields(value) if field.compare}
    if isinstance(value, list | tuple):
        return [_packed(item, arrays) for item in value]
    return None if isinstance(value, Path) else value.item() if isinstance(value, np.generic) else value


def _unpacked(kind: Any, packed: Any, arrays: dict[str, np.ndarray]) -> Any:
    """Undo `_packed`, for a value whose annotated type is `kind`."""
    if kind is np.ndarray:
        return arrays[packed]
    if isinstance(kind, type) and is_dataclass(kind):
        kinds = get_type_hints(kind)
        return kind(**{name: _unpacked(kinds[name], value, arrays) for name, value in packed.items()})
    if get_origin(kind) is list:
        return [_unpacked(get_args(kind)[0], item, arrays) for item in packed]
    return tuple(packed) if isinstance(packed, list) else packed


def key_of(*inputs: Any) -> str:
    """Hash dataclasses, arrays and JSON values by their content."""
    arrays: dict[str, np.ndarray] = {}
    outline = _packed(inputs, arrays)
    return content_key(
        outline, [(a.dtype.str, a.shape, hashlib.sha256(a.tobytes()).hexdigest()) for a in arrays.values()]
    )


class StageCache(StageRunner):
    """Runs a stage only if `folder` lacks its result. A stage that is killed goes on from its checkpoint."""

    def __init__(self, folder: Path, threads: int = 1, progress: Progress = silent) -> None:
        super().__init__(threads, progress)
        self._folder = folder

    def __call__[Result](self, stage: Callable[..., Result], *inputs: Any) -> Result:
        name = stage_name(stage)
        file = self._folder / name / f"{key_of(VERSIONS[name], inputs)}.npz"
        with suppress(*UNREADABLE, KeyError, TypeError):
            stored = read_npz(file)
            result: Result = _unpacked(get_type_hints(stage)["return"], json.loads(str(stored["outline"])), stored)
            return result

        checkpoint = self._folder / "checkpoints" / f"{name}-{file.name}"
        result, arrays = self.compute(stage, inputs, Checkpoint(checkpoint)), dict[str, Any]()
        outline = json.dumps(_packed(result, arrays))
        with atomic(file) as scratch:
            np.savez(scratch, outline=outline, **arrays)
        checkpoint.unlink(missing_ok=True)
        return result
