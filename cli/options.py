"""Derive command-line options from the settings classes, and check them with those classes.

A settings class is a Pydantic model or a dataclass.
"""

import dataclasses
from argparse import ArgumentParser, Namespace
from collections.abc import Collection, Iterator
from pkgutil import resolve_name
from typing import Any, Literal, get_args, get_origin, get_type_hints

from pydantic import BaseModel, TypeAdapter, ValidationError
from pydantic.fields import FieldInfo

from dynacam.pipeline.errors import InputError
from dynacam.pipeline.settings.fields import Option
from dynacam.pipeline.settings.manifest import explain

_SETTINGS = {
    "build": ("pipeline.settings.fields:Settings", "pipeline.settings.fields:Source"),
    "synth": ("pipeline.settings.synth:SynthSettings",),
    "train": ("trace_model.run_settings:PresetChoice", "trace_model.run_settings:Training"),
    "predict": ("benchmark.methods.settings:Settings",),
    "leaderboard": ("benchmark.methods.settings:Settings",),
}
"""Each command's settings classes. They are given by name, so that no command imports another's."""


def flag_of(field: str) -> str:
    return "--" + field.removesuffix("_deg").removesuffix("_m").replace("_", "-")


def _fields(model: Any) -> dict[str, FieldInfo]:
    if issubclass(model, BaseModel):
        return model.model_fields
    kinds = get_type_hints(model, include_extras=True)
    return {
        field.name: FieldInfo.from_annotated_attribute(kinds[field.name], field.default)
        for field in dataclasses.fields(model)
    }


def _options(model: type) -> Iterator[tuple[str, FieldInfo, Option]]:
    for name, field in _fields(model).items():
        yield from ((name, field, mark) for mark in field.metadata if isinstance(mark, Option))


def _behaviour(field: FieldInfo, option: Option) -> dict[str, Any]:
    """Give argparse's keywords for a field. An option that the user leaves out gives None."""
    if field.annotation is bool:
        return {"action": "store_const", "const": not field.default, "help": option.help}
    kinds = (field.annotation, *get_args(field.annotation))
    literal = next((get_args(kind) for kind in kinds if get_origin(kind) is Literal), None)
    return {
        "metavar": option.metavar,
        "choices": option.choices or literal,
        "nargs": "+" if {tuple, list} & set(map(get_origin, kinds)) else None,
        "help": option.help + ("" if field.default in (None, ()) else f" (default {field.default})"),
    }


def add_options(parser: ArgumentParser, command: str, but: Collection[str] = ()) -> None:
    """Add an option for each marked field of a command's settings. Values stay text until the settings read them."""
    for model in _SETTINGS[command]:
        for name, field, option in _options(resolve_name(f"dynacam.{model}")):
            if name not in but:
                parser.add_argument(option.flag or flag_of(name), dest=name, **_behaviour(field, option))


def given(args: Namespace, model: type) -> dict[str, Any]:
    """Give the values of the options that the user set, by the names of their fields."""
    return {name: value for name, _, _ in _options(model) if (value := getattr(args, name, None)) is not None}


def checked[Model](model: type[Model], values: dict[str, Any], **context: Any) -> Model:
    """Make settings from values. An error names the option."""
    try:
        return TypeAdapter(model).validate_python(values, context=context)
    except ValidationError as error:
        location, message = explain(error)
        name = next((step for step in reversed(location) if isinstance(step, str)), "path")
        flag = next((option.flag for own, _, option in _options(model) if own == name), None) or flag_of(name)
        raise InputError(message if name in ("path", "sources") else f"{flag}: {message}") from error


def settings_from[Model](args: Namespace, model: type[Model], **others: Any) -> Model:
    """Make settings from the user's options, and from the values of fields that have none."""
    return checked(model, given(args, model) | others)
