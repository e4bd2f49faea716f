"""Which files count as footage, and how folders are searched for it."""

from dataclasses import dataclass, field
from pathlib import Path

from natsort import natsorted, ns

from dynacam.pipeline.errors import InputError
from dynacam.pipeline.files import read_json

# fmt: off
VIDEO_SUFFIXES = frozenset((
    ".mp4", ".m4v", ".mov", ".qt", ".mkv", ".webm", ".avi", ".divx", ".mpg", ".mpeg", ".mpe", ".m1v", ".m2v", ".mpv",
    ".m2p", ".vob", ".mod", ".tod", ".mts", ".m2ts", ".m2t", ".ts", ".wmv", ".asf", ".wtv", ".flv", ".f4v", ".ogv",
    ".ogm", ".3gp", ".3g2", ".mxf", ".dv", ".rm", ".rmvb", ".nut", ".ivf", ".y4m", ".h264", ".264", ".avc", ".h265",
    ".265", ".hevc", ".mjpeg", ".mjpg", ".dav", ".gif", ".insv",
))
_NEVER_FOOTAGE = frozenset((
    ".txt", ".md", ".csv", ".json", ".jsonl", ".yaml", ".yml", ".toml", ".ini", ".xml", ".xmp", ".html", ".pdf", ".log",
    ".srt", ".thm", ".db", ".wav", ".mp3", ".npz", ".npy", ".pkl", ".parquet", ".sha256", ".onnx", ".safetensors",
))
# fmt: on
IMAGE_SUFFIXES = frozenset((".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp"))
_RESULT_MARKERS = ("export.json", "predictions.json", "leaderboard.json", "previews.txt")
"""A folder that holds one of these is the output of one of DynaCam's commands."""
_DATASET_FOLDERS = ("sources", "clips", "records", "set-aside")


class NoFootage(InputError):
    """A folder that was given as footage has none."""

    def __str__(self) -> str:
        return f"{self.args[0]} holds no videos and no folders of frames"


def listing(folder: Path) -> list[Path]:
    """List a folder's visible entries, with `2` before `10`."""
    return natsorted((p for p in folder.iterdir() if not p.name.startswith(".")), lambda p: p.name, alg=ns.IGNORECASE)


def frame_files(folder: Path) -> list[Path]:
    return [path for path in listing(folder) if path.suffix.lower() in IMAGE_SUFFIXES]


@dataclass(frozen=True)
class Search:
    """What was found in and under a folder."""

    footage: list[Path] = field(default_factory=list)
    """Videos, and folders of frames."""
    passed_over: list[str] = field(default_factory=list)
    """A sentence on each thing that may be footage, but was not taken."""


def _holds_dataset(folder: Path) -> bool:
    description = read_json(folder / "dataset.json")
    return isinstance(description, dict) and "format_version" in description


def _holds_results(folder: Path) -> bool:
    return _holds_dataset(folder) or any((folder / marker).is_file() for marker in _RESULT_MARKERS)


def _search(folder: Path, out: Path | None, found: Search, visited: set[Path]) -> None:
    visited.add(folder.resolve())
    entries, is_dataset = listing(folder), _holds_dataset(folder)
    files = {entry: entry.suffix.lower() for entry in entries if entry.is_file()}
    videos = [file for file, suffix in files.items() if suffix in VIDEO_SUFFIXES]
    # Pictures beside a video are mostly its stills. Beside a GIF they are mostly what it was made from.
    if (pictures := sum(suffix in IMAGE_SUFFIXES for suffix in files.values())) > 1:
        if all(files[video] == ".gif" for video in videos):
            found.footage.append(folder)
        elif pictures > len(videos):
            found.passed_over.append(f"the {pictures} pictures in {folder} lie beside videos, so they are not footage")
    found.footage.extend(videos)
    for file, suffix in files.items():
        if suffix not in VIDEO_SUFFIXES | IMAGE_SUFFIXES | _NEVER_FOOTAGE:
            found.passed_over.append(f"{file} has no video's extension; name it by itself if it is footage")

    for entry in entries:
        if entry.is_dir() and entry.resolve() not in visited and not (is_dataset and entry.name in _DATASET_FOLDERS):
            # The dataset that is being built may share its folder with footage.
            if entry.resolve() == out or not _holds_results(entry):
                _search(entry, out, found, visited)
            else:
                found.passed_over.append(f"{entry} holds DynaCam's own results, so it is not searched")


def search_footage(path: Path, out: Path | None = None) -> Search:
    """Find the footage at a path: the file itself, or what lies in and under a folder.

    DynaCam's own results are never footage. `out` is the dataset that the footage is wanted for.
    """
    if not path.is_dir():
        return Search([path])
    _search(path, out and out.resolve(), found := Search(), set())
    return found


def find_footage(path: Path, out: Path | None = None) -> Search:
    """Search a path for footage, and refuse a folder that has none."""
    if not (search := search_footage(path, out)).footage:
        raise NoFootage(path)
    return search
