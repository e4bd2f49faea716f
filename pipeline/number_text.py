"""Read tables of numbers from text, as programs and spreadsheets save them."""

import csv
import re
from pathlib import Path

from dynacam.pipeline.arrays import check_size
from dynacam.pipeline.errors import InputError


def _cells(line: str) -> list[str]:
    """Split a line into cells. Where semicolons or tabs separate them, a comma is a decimal mark."""
    separator = next((mark for mark in ";\t," if mark in line), " ")
    cells = (
        cell.strip().replace(",", ".") for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    )
    return "\n".join(cells).rstrip().split("\n")


def _is_data(line: str, least: int) -> bool:
    """Test whether a line is meant as a row of numbers, even if one cell is bad.

    A row that follows `#`, directly or after a space, has been commented out.
    """
    return not re.match(r"#[\s\d]", line) and len(re.findall(r"(?<![\w.])\d[\d.]*(?![\w.])", line)) >= least - 1


def _in_order(header: str, columns: str) -> bool:
    """Test whether a header lists the expected columns in order. One that names fewer than four of them passes."""
    names = columns.split(", ")
    places = [names.index(word) for word in re.findall(r"[a-z]+", header.lower()) if word in names]
    return len(places) < 4 or places == sorted(places)


def read_numbers(path: Path, least: int, columns: str) -> dict[int, list[float]]:
    """Read rows of at least `least` numbers, keyed by line number.

    Empty rows are skipped, as are titles or a header above the numbers. `columns` holds the expected columns' names,
    separated by ", ", for checking a header and for messages.
    """
    try:
        check_size(path.stat().st_size)
        lines = path.read_text(encoding="utf-8-sig").splitlines()
    except (OSError, ValueError) as error:
        raise InputError(f"{path} cannot be read as UTF-8 text: {error}") from error
    rows: dict[int, list[float]] = {}
    width, titles = 0, 0
    for number, line in enumerate(lines, 1):
        if not re.search(r"\w", line) or (rows and line.startswith("#") and not _is_data(line, least)):
            continue
        if not rows and re.match(r"\W*[^\W\d]|#", line) and not _is_data(line, least):
            if not _in_order(line, columns):
                raise InputError(f"{path}, line {number}: the columns must be in the order {columns}")
            titles += not line.startswith("#")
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
