"""Read TUM text, whose lines `t x y z qx qy qz qw` give the pose of a camera or a person in the world."""

from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from dynacam.pipeline.errors import InputError
from dynacam.pipeline.geometry import rotations
from dynacam.pipeline.number_text import read_numbers

_COLUMNS = "t, x, y, z, qx, qy, qz, qw"


def read_tum(path: Path) -> np.ndarray:
    """Read and check a file's rows (N, 8)."""
    rows, previous = read_numbers(path, 8, _COLUMNS), -np.inf
    for number, row in rows.items():
        if len(row) > 8 or not np.isfinite(row).all() or abs(np.linalg.norm(row[4:]) - 1) > 0.05 or row[0] <= previous:
            raise InputError(f"{path}, line {number}: expected {_COLUMNS}, with rising times and a unit quaternion")
        previous = row[0]
    if not rows:
        raise InputError(f"{path} holds no poses")
    return np.array(list(rows.values()))


def poses_of(table: np.ndarray) -> np.ndarray:
    """Give the rows' transforms (N, 4, 4) into the world."""
    return rotations.rigid(Rotation.from_quat(table[:, 4:]).as_matrix(), table[:, 1:4])
