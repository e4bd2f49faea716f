"""The report page of a dataset: one file, which needs nothing else to open."""

import base64
from contextlib import suppress
from itertools import islice
from pathlib import Path

import cv2
from jinja2 import Environment, FileSystemLoader

from dynacam.pipeline.dataset.folder import DatasetFolder
from dynacam.pipeline.dataset.records import Record, Row
from dynacam.pipeline.errors import InputError
from dynacam.pipeline.files import ASSETS, write_text
from dynacam.pipeline.labels import Labels
from dynacam.pipeline.report.summary import summarise
from dynacam.pipeline.video.decode import Video, decode
from dynacam.pipeline.viz.palette import REJECTED, colour_of

_THUMBNAILS, _WIDTH_PX, _MAX_LISTED = 12, 280, 200


def _thumbnail(folder: DatasetFolder, row: Row) -> str | None:
    """Draw an early frame with its boxes, as a JPEG in base 64."""
    with suppress(InputError):
        labels = Labels.load(folder.clip_labels(str(row.clip)))
        *_, frame = islice(decode(Video(folder.clip_video(str(row.clip)))), 5)
        scale, own = _WIDTH_PX / max(labels.size), labels.frames(frame.index, frame.index + 1)
        image = frame.thumbnail((round(labels.size[0] * scale), round(labels.size[1] * scale))).copy()
        for box, person, good in zip(
            (own["box_xyxy"] * scale).astype(int).tolist(), own.person_id, own.usable, strict=True
        ):
            cv2.rectangle(image, box[:2], box[2:], colour_of(person) if good else REJECTED, 1)
        return base64.b64encode(cv2.imencode(".jpg", image[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 80])[1]).decode()
    return None


def write_report(folder: DatasetFolder, records: list[Record], path: Path) -> None:
    rows = [row for record in records for row in record.rows]
    clips = sorted((row for row in rows if row.clip), key=lambda row: row.quality or 0)
    worst, rest = clips[: _THUMBNAILS // 2], clips[_THUMBNAILS // 2 :]
    shown = [(row, _thumbnail(folder, row)) for row in (*worst, *rest[:: -(-len(rest) // _THUMBNAILS) or 1])]
    page = Environment(loader=FileSystemLoader(ASSETS), autoescape=True).get_template("report.html")
    lost = [row for row in rows if row.status != "ok"][:_MAX_LISTED]
    write_text(
        path, page.render(summary=summarise(folder, records), pictures=[pair for pair in shown if pair[1]], lost=lost)
    )
