"""Find and read the BVH and AMASS motions in a folder."""

import csv
from pathlib import Path

import numpy as np
import pandas as pd

from dynacam.pipeline.arrays import UNREADABLE, read_npz
from dynacam.pipeline.body.model import Body
from dynacam.pipeline.errors import InputError
from dynacam.pipeline.geometry import rotations
from dynacam.pipeline.motion.bvh import read_bvh
from dynacam.pipeline.motion.sequence import Motion, on_floor

_R_Y_UP_Z_UP = np.array([[1.0, 0, 0], [0, 0, 1], [0, -1, 0]])
_SMPL_PELVIS_M = np.array([0.0, -0.23, 0.03])
_SMPL_HIPS_FROM_PELVIS_M = np.array([0.0, -0.09, -0.005])


def smpl_hips(orientation: np.ndarray) -> np.ndarray:
    """Estimate where SMPL has the midpoint of its hips, given its global orientation and a `trans` of zero."""
    return np.asarray(_SMPL_PELVIS_M + rotations.exp(orientation) @ _SMPL_HIPS_FROM_PELVIS_M)


def read_amass(path: Path, body: Body) -> Motion:
    """Read an AMASS file as a y-up motion. AMASS is z-up, and its `trans` moves SMPL's origin rather than its hips."""
    try:
        arrays = read_npz(path, ("mocap_framerate", "mocap_frame_rate", "poses", "trans"))
        rate = float(arrays["mocap_framerate" if "mocap_framerate" in arrays else "mocap_frame_rate"])
        pose = np.pad(arrays["poses"][:, :66].reshape(-1, 22, 3), ((0, 0), (0, 2), (0, 0)))
        root = arrays["trans"] + smpl_hips(pose[:, 0])
    except (*UNREADABLE, LookupError) as error:
        raise InputError(f"{path} cannot be read as an AMASS motion: {error}") from error
    return on_floor(Motion(path.stem, np.arange(len(pose)) / rate, pose, root).turned(_R_Y_UP_Z_UP), body)


def _table(index: Path) -> pd.DataFrame:
    table = pd.read_csv(index, dtype=str, sep=None, engine="python", encoding="utf-8-sig").dropna(how="all")
    return table.rename(columns=lambda name: name.strip().lower()).fillna("").map(str.strip)


def _listed(index: Path, split: str | None) -> set[str]:
    """Return the clips that an index.csv puts in this split, or in any if it is None, and does not mark as glitches."""
    try:
        table = _table(index)
        table = table[table["clip"] != ""]
        blank = table["clip"].str[:0]
        glitch = table.get("glitch", blank).str.lower().str.removesuffix(".0")
        splits = blank if split is None else table["split"].str.lower()
    except (KeyError, ValueError, csv.Error) as error:
        raise InputError(f"{index} needs a header row with the columns clip and split: {error}") from error
    for values, known in ((glitch, ["true", "1", "yes", "false", "0", "no"]), (splits, ["train", "val", "test"])):
        if odd := sorted(set(values) - {"", *known}):
            raise InputError(f"{index}: {odd[0]!r} is none of {', '.join(known)}")
    return set(table["clip"][~glitch.isin(["true", "1", "yes"]) & (splits == (split or ""))])


def motion_files(folder: Path, split: str | None = None) -> list[Path]:
    """List a folder's motion files. An `index.csv` with `clip`, `split` and `glitch` columns narrows them down."""
    endings = (".bvh", ".bvh.gz", ".npz")
    files = sorted(p for p in folder.rglob("*") if p.name.lower().endswith(endings) and p.name != "shape.npz")
    index = folder / "index.csv"
    if index.exists():
        clips = _listed(index, split)
        files = [path for path in files if path.name.partition(".")[0] in clips]
    elif split is not None:
        raise InputError(f"{folder} has no index.csv to say which motions are in the {split} split")
    if not files:
        raise InputError(f"{folder} holds no BVH or AMASS motions" + (f" in the {split} split" if split else ""))
    return files


def described_as(files: list[Path], word: str) -> list[Path]:
    """Keep the files whose `description`, in an index.csv beside them, has a word that begins with `word`."""
    clips = set()
    for index in {path.parent / "index.csv" for path in files}:
        if index.exists() and {"clip", "description"} <= set(table := _table(index)):
            clips |= set(table["clip"][table["description"].str.contains(rf"\b{word}", case=False)])
    return [path for path in files if path.name.partition(".")[0] in clips]


def read_motion(path: Path, body: Body) -> Motion:
    return read_amass(path, body) if path.suffix.lower() == ".npz" else read_bvh(path, body)
