"""Read and write the YAML manifest."""

import difflib
import io
import os
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError
from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.comments import CommentedBase

from dynacam.pipeline.dataset.inputs import find_footage
from dynacam.pipeline.errors import InputError
from dynacam.pipeline.files import atomic
from dynacam.pipeline.settings import fields
from dynacam.pipeline.settings.fields import Manifest

MAX_BYTES = 4 * 2**20
MAX_VALUES = 1_000_000
SUFFIXES = (".yaml", ".yml")

_TEMPLATE = """\
# Build with: dynacam build THIS_FILE --out DIR
# Paths are relative to this file. Every setting is described in docs/manifest.md.
clips: 4      # per source
frames: 100   # per clip
seed: 0
models: auto  # or paper, or portable

# A source may also have, for example:
#   fov_deg: 65               horizontal field of view of flat video
#   projection: flat          or equirectangular
#   camera_height_m: 1.6
#   split: test
"""


def _line(document: Any, location: tuple[int | str, ...]) -> int:
    """The line of the deepest part of `location` that the document has."""
    line = 0
    for step in location:
        if not isinstance(document, CommentedBase) or step not in (document.lc.data or {}):
            break
        line, document = document.lc.data[step][0], document[step]  # type: ignore[index]
    return line + 1


def explain(error: ValidationError) -> tuple[tuple[int | str, ...], str]:
    """Where the first problem lies, and what it is. A misspelt field comes before the missing one that it causes."""
    problem = min(error.errors(include_input=False), key=lambda problem: problem["type"] != "extra_forbidden")
    message = problem["msg"].removeprefix("Value error, ")
    if problem["type"] == "extra_forbidden":
        models = (Manifest, fields.Source, fields.Keyframe, fields.DesignedPath, fields.Intrinsics)
        names = [name for model in models for name in model.model_fields]
        close = difflib.get_close_matches(str(problem["loc"][-1]).lower(), names, 1)
        message = "no such field here" + (
            f"; did you mean {close[0]}?" if close and close[0] != problem["loc"][-1] else ""
        )
    elif problem["type"] == "model_type":
        message = "expected fields of the form `name: value`"
    return problem["loc"], message


def _check_size(document: Any) -> None:
    """Aliases let a small file stand for a huge one."""
    pending = [document]
    for _ in range(MAX_VALUES):
        if not pending:
            return
        value = pending.pop()
        pending.extend(value.values() if isinstance(value, dict) else value if isinstance(value, list) else ())
        if len(pending) > MAX_VALUES:
            break
    raise ValueError(f"it expands to more than {MAX_VALUES:,} values")


def read_manifest(path: Path) -> Manifest:
    manifest = read_yaml(path, Manifest)
    review = path.parent / manifest.review if manifest.review else path.with_suffix(".review.jsonl")
    return manifest.model_copy(update={"review": review.absolute()})


def read_yaml[Model: BaseModel](path: Path, model: type[Model]) -> Model:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise ValueError(f"it is larger than {MAX_BYTES // 2**20} MiB")
        document = YAML().load(path)
        _check_size(document)
    except YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        where = f"{path}, line {mark.line + 1}" if mark else path
        raise InputError(f"{where}: not valid YAML: {getattr(error, 'problem', None) or error}") from error
    except (OSError, ValueError, RecursionError) as error:
        raise InputError(
            f"{path} cannot be read: {'it nests too deeply' if isinstance(error, RecursionError) else error}"
        ) from error
    try:
        return model.model_validate(document or {}, context={"folder": path.parent})
    except ValidationError as error:
        location, message = explain(error)
        field = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in location).lstrip(".")
        raise InputError(f"{path}, line {_line(document, location)}: {field or 'manifest'}: {message}") from error


def write_manifest(path: Path, sources: list[dict[str, Any]], header: str = _TEMPLATE) -> None:
    yaml, text = YAML(), io.StringIO()
    yaml.indent(sequence=4, offset=2)
    yaml.width = 4096
    entries = [{**entry, "path": Path(os.path.relpath(entry["path"], path.parent)).as_posix()} for entry in sources]
    yaml.dump({"sources": entries}, text)
    with atomic(path) as scratch:
        scratch.write_text(header + text.getvalue(), encoding="utf-8")


def init_manifest(folder: Path, path: Path) -> int:
    """List a folder's footage in a new manifest. Gives the number of sources."""
    if path.exists():
        raise InputError(f"{path} already exists; remove it, or choose another name with --out")
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder")
    footage = find_footage(folder)
    write_manifest(path, [{"path": found} for found in footage])
    return len(footage)
