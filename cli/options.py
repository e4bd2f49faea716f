"""Derive command-line options from the settings classes, and check them with those classes."""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from typing import Any, Literal, get_args, get_origin

from pydantic import BaseModel, ValidationError
from pydantic.fields import FieldInfo

from dynacam.pipeline.errors import InputError
from dynacam.pipeline.settings.fields import Option, Settings, Source
from dynacam.pipeline.settings.manifest import explain
from dynacam.pipeline.settings.synth import SynthSettings

_SETTINGS: dict[str, tuple[type[BaseModel], ...]] = {"build": (Settings, Source), "synth": (SynthSettings,)}


def flag_of(field: str) -> str:
    return "--" + field.removesuffix("_deg").removesuffix("_m").replace("_", "-")


def _options(model: type[BaseModel]) -> Iterator[tuple[str, FieldInfo, Option]]:
    for name, field in model.model_fields.items():
        yield from ((name, field, mark) for mark in field.metadata if isinstance(mark, Option))


def add_options(parser: ArgumentParser, command: str) -> None:
    """Add an option for each marked field of a command's settings. Values stay text until the settings read them."""
    for name, field, option in (found for model in _SETTINGS[command] for found in _options(model)):
        kinds = (field.annotation, *get_args(field.annotation))
        parser.add_argument(
            flag_of(name),
            dest=name,
            metavar=option.metavar,
            choices=next((get_args(kind) for kind in kinds if get_origin(kind) is Literal), None),
            nargs="+" if get_origin(field.annotation) is tuple else None,
            help=option.help + ("" if field.default in (None, ()) else f" (default {field.default})"),
        )


def given(args: Namespace, model: type[BaseModel]) -> dict[str, Any]:
    """Give the values of the options that the user set, by the names of their fields."""
    return {name: value for name, _, _ in _options(model) if (value := getattr(args, name)) is not None}


def checked[Model: BaseModel](model: type[Model], values: dict[str, Any], **context: Any) -> Model:
    """Make settings from values. An error names the option."""
    try:
        return model.model_validate(values, context=context)
    except ValidationError as error:
        location, message = explain(error)
        name = next((step for step in reversed(location) if isinstance(step, str)), "path")
        raise InputError(message if name in ("path", "sources") else f"{flag_of(name)}: {message}") from error
