"""Which files count as footage."""

from pathlib import Path

from natsort import natsorted, ns

# fmt: off
VIDEO_SUFFIXES = frozenset((
    ".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".mpg", ".mpeg", ".mts", ".m2ts", ".ts", ".wmv", ".flv", ".ogv",
    ".3gp", ".mxf", ".y4m", ".insv",
))
# fmt: on
IMAGE_SUFFIXES = frozenset((".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp"))


def listing(folder: Path) -> list[Path]:
    """A folder's visible entries, with `2` before `10`."""
    return natsorted((p for p in folder.iterdir() if not p.name.startswith(".")), lambda p: p.name, alg=ns.IGNORECASE)


def frame_files(folder: Path) -> list[Path]:
    return [path for path in listing(folder) if path.suffix.lower() in IMAGE_SUFFIXES]
