"""The file of decisions. They name people by where they were seen, since a rebuild may number them anew."""

from functools import lru_cache
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, ValidationError, model_validator

from dynacam.pipeline.errors import InputError
from dynacam.pipeline.files import write_text
from dynacam.pipeline.settings.fields import Strict
from dynacam.pipeline.settings.manifest import explain

Frame = Annotated[int, Field(ge=0)]
"""Of the source video."""
HASH_LENGTH = 16
_HEADER = "# Decisions of `dynacam review`, applied in this order by each build. Delete a line to undo it."
_PEOPLE = {"accept": 0, "trim": 0, "drop": 1, "split": 1, "merge": 2}

Person = Annotated[list[tuple[Frame, float, float, float, float]], Field(min_length=1)]
"""A few frames, from the track's first to its last, each with its box."""


class Decision(Strict):
    do: Literal["accept", "reject", "trim", "drop", "merge", "split"]
    source: str
    footage: str
    """The start of its sha256."""
    frames: tuple[Frame, Frame]
    """The first and the last. A split's new identity begins at the first."""
    clip: str | None = None
    people: tuple[Person, ...] = ()

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if len(self.people) != _PEOPLE.get(self.do, len(self.people)):
            raise ValueError(f"{self.do} takes {_PEOPLE[self.do]} people")
        if self.do in ("accept", "reject") and self.clip is None:
            raise ValueError(f"{self.do} needs its clip")
        return self

    def __str__(self) -> str:
        return f"{self.do} in {self.clip or self.source}, frames {self.frames[0]} to {self.frames[1]}"


def _text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig") if path.exists() else ""
    except (OSError, UnicodeError) as error:
        raise InputError(f"{path} cannot be read as UTF-8 text: {error}") from error


def read_decisions(path: Path) -> list[Decision]:
    """A JSON object on each line. Empty lines and those that begin with # are passed over."""
    return list(_parsed(_text(path), path))


@lru_cache(maxsize=4)
def _parsed(text: str, path: Path) -> list[Decision]:
    """Every video of a dataset asks for the same file."""
    found = []
    for number, line in enumerate(text.split("\n"), 1):
        if line.strip() and not line.lstrip().startswith("#"):
            try:
                found.append(Decision.model_validate_json(line))
            except ValidationError as error:
                location, message = explain(error)
                raise InputError(
                    f"{path}, line {number}: {location[0] if location else 'decision'}: {message}"
                ) from error
    return found


def _line(decision: Decision) -> str:
    return decision.model_dump_json(exclude_defaults=True) + "\n"


def append(path: Path, decision: Decision) -> None:
    write_text(path, (_text(path) or _HEADER).rstrip("\n") + "\n" + _line(decision))


def take_back(path: Path, decision: Decision) -> bool:
    """Only if it is still the file's last line."""
    if last := (text := _text(path)).endswith(_line(decision)):
        write_text(path, text.removesuffix(_line(decision)))
    return last
