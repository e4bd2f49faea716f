"""Write dataset.json, index.parquet, the checksums and the report from the records of the videos."""

import re
from collections.abc import Callable
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from typing import Any

from dynacam.pipeline.dataset.store import DESCRIPTION, INDEX, Store
from dynacam.pipeline.files import FORMAT_VERSION, atomic, content_key, write_json, write_text

CHECKSUMS, REPORT = "checksums.sha256", "report.html"


def checksum_text(digests: dict[str, str]) -> str:
    """As `sha256sum --check` reads it."""
    return "".join(f"{digest}  {name}\n" for name, digest in sorted(digests.items()))


def read_checksums(root: Path) -> dict[str, str]:
    text = (root / CHECKSUMS).read_text(encoding="utf-8-sig", errors="replace") if (root / CHECKSUMS).is_file() else ""
    found = re.findall(r"(?m)^([0-9a-f]{64}) [ *](.+)$", text)
    return {name: digest for digest, name in found if not Path(name).is_absolute() and ".." not in Path(name).parts}


def _renew(store: Store, name: str, ours: bytes, key: str, write: Callable[[Path], None]) -> None:
    """A file of that name stays as it is unless it begins as `ours` do."""
    path = store.root / name
    if not store.is_fresh(path, key) and (not path.exists() or re.match(ours, path.read_bytes())):
        write(path)
        store.stamp(path, key)


def write_overview(store: Store) -> None:
    records = store.records()
    key = content_key([asdict(record) for record in records])

    def checksums(path: Path) -> None:
        digests = {name: store.stamped_sha256(store.root / name) for record in records for name in record.outputs}
        write_text(path, checksum_text({name: digest for name, digest in digests.items() if digest}))

    def report(path: Path) -> None:
        from dynacam.pipeline.report.page import write_report

        write_report(store, records, path)

    _renew(store, CHECKSUMS, rb"\Z|\w{64}  (clips|sources|videos)/", key, checksums)
    _renew(store, REPORT, rb'.*\s+<meta name="generator" content="DynaCam">', key, report)


def write_index(store: Store, description: dict[str, Any]) -> None:
    """Files that would not change are left alone."""
    records = store.records()
    whole = {
        "format_version": FORMAT_VERSION,
        "dynacam_version": version("dynacam"),
        **description,
        "videos": {record.id: record.facts for record in records},
    }
    if whole != store.description():
        write_json(store.root / DESCRIPTION, whole)

    rows = [asdict(row) for record in records for row in record.rows]
    if not store.is_fresh(store.root / INDEX, content_key(rows)):
        import pyarrow as pa
        import pyarrow.parquet as pq

        texts = ("clip", "source", "video", "kind", "move", "split", "status", "reason")
        columns = {
            **dict.fromkeys(texts, pa.string()),
            "quality": pa.float64(),
            "frames": pa.int64(),
            "people": pa.int64(),
        }
        with atomic(store.root / INDEX) as scratch:
            pq.write_table(pa.Table.from_pylist(rows, pa.schema(columns)), scratch)
        store.stamp(store.root / INDEX, content_key(rows))
