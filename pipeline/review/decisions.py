"""The file of decisions. They name people by where they were seen, since a rebuild may number them anew."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from dynacam.pipeline.dataset.manifest import read_yaml
from dynacam.pipeline.dataset.settings import Strict
from dynacam.pipeline.files import write_text

Frame = Annotated[int, Field(ge=0)]
"""Of the source video."""
HASH_LENGTH = 16
_HEADER = (
    "# Decisions of `dynacam review`, applied in this order by each build. Delete a line to undo it.\ndecisions:\n"
)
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


class _File(Strict):
    decisions: list[Decision] | None = None


def read_decisions(path: Path | None) -> list[Decision]:
    return [] if path is None or not path.exists() else read_yaml(path, _File).decisions or []


def line_of(decision: Decision) -> str:
    """JSON is YAML too, and keeps each decision on a line of its own."""
    return f"  - {decision.model_dump_json(exclude_defaults=True)}\n"


def append(path: Path, decision: Decision) -> str:
    """Gives the text as it was. What the user has written there stays, as long as its list is the last thing in it."""
    before, count = path.read_text(encoding="utf-8-sig") if path.exists() else _HEADER, len(read_decisions(path))
    indent = next((line.partition("-")[0] for line in before.splitlines() if line.lstrip().startswith("- ")), "  ")
    text = before.rstrip("\n") + "\n" if count or "\ndecisions:\n" in f"\n{before}" else before + "\n" + _HEADER
    write_text(path, text + indent + line_of(decision).lstrip())
    return before
