"""Keep a dataset's report page up to date. Nothing heavy is imported unless it must be written."""

from dataclasses import asdict
from pathlib import Path

from dynacam.pipeline.dataset.folder import REPORT, DatasetFolder
from dynacam.pipeline.dataset.index import is_ours, renew
from dynacam.pipeline.dataset.records import Record
from dynacam.pipeline.files import content_key


def renew_report(folder: DatasetFolder, records: list[Record]) -> None:
    """Write report.html if the records have changed. A page of that name that is the user's own stays."""

    def write(path: Path) -> None:
        from dynacam.pipeline.report.page import write_report

        write_report(folder, records, path)

    if is_ours(folder.root / REPORT, rb'.*\s+<meta name="generator" content="DynaCam">'):
        renew(folder, REPORT, content_key([asdict(record) for record in records]), write)
