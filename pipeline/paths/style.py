"""How planned clips are filmed, whatever their move."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation, Slerp

from dynacam.pipeline.errors import InputError
from dynacam.pipeline.labels import Labels
from dynacam.pipeline.settings.fields import Motion
from dynacam.pipeline.tum import poses_of, read_tum

_VIGOUR: dict[Motion, float] = {"gentle": 0.4, "natural": 1.0, "wild": 2.2}


@dataclass(frozen=True)
class Recording:
    """A real camera's rotations, at times that rise from 0."""

    time_s: np.ndarray
    R_camera_world: np.ndarray

    @classmethod
    def read(cls, path: Path) -> Recording:
        """Read TUM text in seconds, or the labels.npz of a source or a clip."""
        if path.suffix.lower() == ".npz":
            labels = Labels.load(path)
            if labels.T_camera_world is None or not np.isfinite(labels.T_camera_world).all():
                raise InputError(f"{path} lacks a camera for some frames, so it cannot be replayed")
            time_s, R = labels.time_s, labels.T_camera_world[:, :3, :3]
        else:
            table = read_tum(path)
            time_s, R = table[:, 0], poses_of(table)[:, :3, :3].mT
        if np.allclose(R, R[0]):
            raise InputError(f"the camera in {path} never turns, so there is nothing to replay")
        return cls(time_s - time_s[0], R)

    def stretch(self, time_s: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Give R_camera_mean (T, 3, 3) of a random stretch. A recording that is too short runs back and forth."""
        length_s = self.time_s[-1]
        at_s = time_s - time_s[0] + rng.uniform(0, max(length_s - np.ptp(time_s), 0))
        turns = Slerp(self.time_s, Rotation.from_matrix(self.R_camera_world))(
            length_s - np.abs(at_s % (2 * length_s) - length_s)
        )
        return np.asarray((turns * turns.mean().inv()).as_matrix())


@dataclass(frozen=True)
class Style:
    motion: Motion = "natural"
    recording: Recording | None = None
    """What the move `replay` replays."""

    @property
    def vigour(self) -> float:
        """A factor on the camera's speed and its tremor."""
        return _VIGOUR[self.motion]
