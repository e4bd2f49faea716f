"""Which files a source's `bodies` setting stands for. Nothing heavy is imported here."""

from pathlib import Path

from dynacam.pipeline.errors import InputError

TRAM_CAMERA = "camera.npy"
_MAIN_FILES = ("hmr4d_results.pt", "wham_output.pkl", TRAM_CAMERA, "video_results.npz", "labels.npz")
"""The file that holds the results, in the output folders of GVHMR, WHAM, TRAM, BEV and DynaCam."""


def body_files(path: Path) -> list[Path]:
    """List the files to read, the main one first. TRAM has one more for each track, and BEV may have one per frame."""
    if path.is_dir():
        main = next((path / name for name in _MAIN_FILES if (path / name).is_file()), None)
        if main is not None:
            return body_files(main)
        if not (files := sorted(path.glob("[!.]*.npz"))):
            raise InputError(f"{path} holds none of {', '.join(_MAIN_FILES)}; name the file of bodies itself")
        return files
    return [path, *sorted(path.parent.glob("hps/hps_track_*.npy"))] if path.name == TRAM_CAMERA else [path]
