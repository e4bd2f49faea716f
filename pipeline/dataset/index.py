"""The files that sum up a dataset's records: dataset.json, index.parquet and the checksums."""

import re
from collections.abc import Callable
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from typing import Any

from dynacam.pipeline.dataset.cache import hash_of
from dynacam.pipeline.dataset.checksums import checksum_text
from dynacam.pipeline.dataset.folder import CHECKSUMS, DESCRIPTION, INDEX, DatasetFolder
from dynacam.pipeline.dataset.records import Record, Row, read_records
from dynacam.pipeline.errors import InputError
from dynacam.pipeline.files import FORMAT_VERSION, atomic, content_key, read_json, write_json, write_text_if_changed

_TEXT_COLUMNS = ("clip", "source", "video", "kind", "move", "split", "status", "reason")


def read_rows(folder: DatasetFolder) -> list[Row]:
    """Read the lines of the index."""
    import pyarrow.parquet as pq

    try:
        return [Row(**row) for row in pq.ParquetFile(folder.root / INDEX).read().to_pylist()]
    except (OSError, ValueError, TypeError) as error:
        raise InputError(f"{folder.root / INDEX} cannot be read: {error}") from error


def _write_rows(rows: list[dict[str, Any]], path: Path) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    columns = dict.fromkeys(_TEXT_COLUMNS, pa.string()) | {
        "quality": pa.float64(),
        "frames": pa.int64(),
        "people": pa.int64(),
        "cameras": pa.string(),
    }
    with atomic(path) as scratch:
        pq.write_table(pa.Table.from_pylist(rows, pa.schema(columns)), scratch)


def renew(folder: DatasetFolder, name: str, key: str, write: Callable[[Path], None]) -> None:
    """Write a summary file, unless the cache knows it as the result of `key`. Writing one needs slow imports."""
    path, memo = folder.root / name, folder.cache / "summaries" / f"{name}.json"
    if not path.is_file() or read_json(memo) != [key, hash_of(folder, path)]:
        write(path)
        write_json(memo, [key, hash_of(folder, path)])


def is_ours(path: Path, beginning: bytes) -> bool:
    """Tell whether a summary file may be written: it is absent, or begins as DynaCam's do."""
    return not path.exists() or re.match(beginning, path.read_bytes()) is not None


def write_index(folder: DatasetFolder, description: dict[str, Any], records: list[Record] | None = None) -> None:
    """Bring the summary files up to date. `description` holds what dataset.json says besides the videos.

    The records are read, unless the caller has all of them at hand.
    """
    records = read_records(folder) if records is None else records
    versions = {"format_version": FORMAT_VERSION, "dynacam_version": version("dynacam")}
    videos = {record.id: record.facts for record in records}
    write_json(folder.root / DESCRIPTION, versions | description | versions | {"videos": videos})
    rows = [asdict(row) for record in records for row in record.rows]
    renew(folder, INDEX, content_key(rows), lambda path: _write_rows(rows, path))
    if is_ours(folder.root / CHECKSUMS, rb"\Z|\w{64}  (clips|sources|videos)/"):
        digests = {name: file.sha256 for record in records for name, file in record.outputs.items() if file.sha256}
        write_text_if_changed(folder.root / CHECKSUMS, checksum_text(digests))
