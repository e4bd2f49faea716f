"""Tables of numbers, as programs and spreadsheets save them."""

import csv
import re
from pathlib import Path

from dynacam.pipeline.errors import InputError


def _cells(line: str) -> list[str]:
    """Where semicolons or tabs part the cells, a comma is a decimal mark."""
    separator = next((mark for mark in ";\t," if mark in line), " ")
    cells = (
        cell.strip().replace(",", ".") for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    )
    return "\n".join(cells).rstrip().split("\n")


def read_numbers(path: Path, least: int, columns: str) -> dict[int, list[float]]:
    """Rows by line number. Empty rows, and titles or a header above the numbers, are passed over."""
    try:
        lines = path.read_text(encoding="utf-8-sig").splitlines()
    except (OSError, UnicodeError) as error:
        raise InputError(f"{path} cannot be read as UTF-8 text: {error}") from error
    rows: dict[int, list[float]] = {}
    width, titles = 0, 0
    for number, line in enumerate(lines, 1):
        if not re.search(r"\w", line) or line.startswith("#"):
            continue
        if not rows and re.match(r"\W*[^\W\d]", line):
            titles += 1
            continue
        try:
            row = [float(cell) for cell in _cells(line.strip())]
        except (ValueError, csv.Error) as error:
            raise InputError(f"{path}, line {number}: expected numbers only ({error})") from error
        if len(row) < least or len(row) != (width := width or len(row)):
            raise InputError(f"{path}, line {number}: {len(row)} columns; expected {width or columns}")
        rows[number] = row
    if titles > 1 and not rows:
        raise InputError(f"{path} holds text, but no rows of {columns}")
    return rows
