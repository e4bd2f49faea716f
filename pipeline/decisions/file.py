"""A file of decisions: a JSON object on each line. Empty lines, and comments after a #, are passed over."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from pydantic import ValidationError

from dynacam.pipeline.decisions.decision import Decision
from dynacam.pipeline.errors import InputError
from dynacam.pipeline.files import write_text_if_changed
from dynacam.pipeline.settings.manifest import explain

_HEADER = "# Decisions of `dynacam review`, applied in this order by each build. Delete a line to undo it."


class Line(NamedTuple):
    text: str
    decision: Decision | None = None


@dataclass(frozen=True)
class DecisionText:
    """The lines of a file of decisions, with the user's own comments and layout."""

    lines: tuple[Line, ...] = ()

    @property
    def decisions(self) -> list[Decision]:
        return [line.decision for line in self.lines if line.decision is not None]

    def adding(self, decisions: Sequence[Decision]) -> DecisionText:
        added = tuple(Line(decision.model_dump_json(exclude_defaults=True), decision) for decision in decisions)
        return DecisionText((self.lines or (Line(_HEADER),)) + added) if added else self

    def without_last(self, decision: Decision) -> DecisionText | None:
        """Remove the last line if it holds this decision, or else give None."""
        return DecisionText(self.lines[:-1]) if self.lines and self.lines[-1].decision == decision else None

    def commenting_out(self, decision: Decision, reason: str) -> DecisionText:
        """Undo the last line with this decision. It stays in the file as a comment."""
        k = max(k for k, line in enumerate(self.lines) if line.decision == decision)
        comment = Line(f"# {' '.join(reason.split())}: {self.lines[k].text}")
        return DecisionText((*self.lines[:k], comment, *self.lines[k + 1 :]))

    def write(self, path: Path) -> None:
        write_text_if_changed(path, "".join(f"{line.text}\n" for line in self.lines))


def _parsed(text: str, where: str) -> Line:
    if not text.strip() or text.lstrip().startswith("#"):
        return Line(text)
    try:
        return Line(text, Decision.model_validate_json(text))
    except ValidationError as error:
        location, message = explain(error)
        raise InputError(f"{where}: {location[0] if location else 'decision'}: {message}") from error


def read(path: Path) -> DecisionText:
    """Read a file of decisions. A missing one has none."""
    try:
        text = path.read_text(encoding="utf-8-sig").rstrip("\n") if path.exists() else ""
    except (OSError, UnicodeError) as error:
        raise InputError(f"{path} cannot be read as UTF-8 text: {error}") from error
    lines = text.split("\n") if text else []
    return DecisionText(tuple(_parsed(line, f"{path}, line {number}") for number, line in enumerate(lines, 1)))
