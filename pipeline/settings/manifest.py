"""Read and write the YAML manifest."""

import difflib
import io
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, get_args

from pydantic import BaseModel, ValidationError
from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.comments import CommentedBase
from ruamel.yaml.constructor import RoundTripConstructor
from ruamel.yaml.nodes import ScalarNode, SequenceNode

from dynacam.pipeline.errors import InputError
from dynacam.pipeline.files import write_text
from dynacam.pipeline.footage_files import Search, find_footage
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
    """Find the line of the deepest part of `location` that the document has."""
    line = 0
    for step in location:
        if not isinstance(document, CommentedBase) or step not in (document.lc.data or {}):
            break
        line, document = document.lc.data[step][0], document[step]  # type: ignore[index]
    return line + 1


def explain(error: ValidationError) -> tuple[tuple[int | str, ...], str]:
    """Say where the first problem lies, and what it is. A misspelt field comes before the missing one it causes."""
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
    """Refuse a document with too many values. Aliases let a small file stand for a huge one."""
    pending = [document]
    for _ in range(MAX_VALUES):
        if not pending:
            return
        value = pending.pop()
        pending.extend(value.values() if isinstance(value, dict) else value if isinstance(value, list) else ())
        if len(pending) > MAX_VALUES:
            break
    raise ValueError(f"it expands to more than {MAX_VALUES:,} values")


def _types_in(annotation: Any) -> Iterator[type]:
    if isinstance(annotation, type):
        yield annotation
    for part in get_args(annotation):
        yield from _types_in(part)


def _text_fields(model: type[BaseModel]) -> set[str]:
    """Name the fields of a model, and of the models within it, where a bare value is text or a path."""
    names = set()
    for name, field in model.model_fields.items():
        for kind in _types_in(field.annotation):
            if issubclass(kind, str | Path | BaseModel):
                names |= {name} | (_text_fields(kind) if issubclass(kind, BaseModel) else set())
    return names


def _parser(text_fields: set[str]) -> YAML:
    """Make a YAML parser that leaves text as it is written, even where it looks like a number, a date or a flag."""

    class Constructor(RoundTripConstructor):
        def construct_mapping(self, node: Any, maptyp: Any, deep: bool = False) -> Any:  # type: ignore[override]
            for key, value in node.value:
                if isinstance(key, ScalarNode) and key.value in text_fields:
                    for item in value.value if isinstance(value, SequenceNode) else [value]:
                        if isinstance(item, ScalarNode) and str(item.tag).endswith(
                            (":int", ":float", ":bool", ":timestamp")
                        ):
                            item.tag = "tag:yaml.org,2002:str"
            return super().construct_mapping(node, maptyp, deep)

    parser = YAML()
    parser.Constructor = Constructor
    return parser


def read_manifest(path: Path, may_be_absent: Callable[[Path], bool] | None = None) -> Manifest:
    """Read a manifest. A source's path must exist, unless `may_be_absent` says that it need not."""
    manifest = read_yaml(path, Manifest, may_be_absent=may_be_absent)
    review = path.parent / manifest.review if manifest.review else path.with_suffix(".review.jsonl")
    return manifest.read_from(path.absolute(), review.absolute())


def read_yaml[Model: BaseModel](path: Path, model: type[Model], **context: Any) -> Model:
    """Read a YAML file into a settings class. An error names the line and the field."""
    try:
        if path.stat().st_size > MAX_BYTES:
            raise ValueError(f"it is larger than {MAX_BYTES // 2**20} MiB")
        document = _parser(_text_fields(model)).load(path)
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
        return model.model_validate(document or {}, context={"folder": path.parent, **context})
    except ValidationError as error:
        location, message = explain(error)
        field = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in location).lstrip(".")
        raise InputError(f"{path}, line {_line(document, location)}: {field or 'manifest'}: {message}") from error


def manifest_text(sources: list[dict[str, Any]], folder: Path, header: str = _TEMPLATE) -> str:
    """Give the text of a manifest of these sources, with paths relative to the folder that it will lie in."""
    yaml, text = YAML(), io.StringIO()
    yaml.indent(sequence=4, offset=2)
    yaml.width = 4096
    yaml.dump(
        {"sources": [entry | {"path": Path(os.path.relpath(entry["path"], folder)).as_posix()} for entry in sources]},
        text,
    )
    return header + text.getvalue()


def init_manifest(folder: Path, path: Path) -> Search:
    """List a folder's footage in a new manifest. Gives what was found."""
    if path.exists():
        raise InputError(f"{path} already exists; remove it, or choose another name with --out")
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder")
    search = find_footage(folder)
    write_text(path, manifest_text([{"path": found} for found in search.footage], path.parent))
    return search
