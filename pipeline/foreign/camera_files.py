"""Find the files that a source's `cameras` names. This module imports nothing heavy."""

from pathlib import Path

from dynacam.pipeline.errors import InputError

_MODEL_FOLDERS = (".", "0", "sparse", "sparse/0")
_MODEL_FILES = ("cameras", "images", "points3D", "rigs", "frames")


def is_colmap(file: Path) -> bool:
    return file.stem in _MODEL_FILES and file.suffix in (".bin", ".txt") and file.with_stem("images").exists()


def camera_files(path: Path) -> list[Path]:
    """List a TUM file, or the files of the COLMAP model that a folder holds or that a file belongs to."""
    if path.is_file() and not is_colmap(path):
        return [path]
    for folder in [path.parent] if path.is_file() else [path / name for name in _MODEL_FOLDERS]:
        if files := sorted(filter(is_colmap, folder.glob("*.*"))):
            return files
    raise InputError(f"{path} holds no COLMAP model; give the folder of its images.bin or images.txt, or a TUM file")
