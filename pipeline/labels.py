"""The label schema that sources, clips, truth and predictions share."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from dynacam.pipeline.arrays import UNREADABLE, read_npz
from dynacam.pipeline.errors import InputError
from dynacam.pipeline.files import FORMAT_VERSION, atomic
from dynacam.pipeline.geometry.cameras import Camera, Equirect, Pinhole, Size
from dynacam.pipeline.skeleton import BODY25, SMPL_JOINTS, placing_joint

_AT_REST_RAD = 1e-9
"""A rotation below this is zero but for rounding."""
_MODEL_ORIGINS = ("world", "paper")
"""How `labels_from` begins in labels that DynaCam fitted. A method's predictions have no `labels_from`."""


def joints_with_values(pose: np.ndarray) -> np.ndarray:
    """Mark the rotations (N, 24) that are known, leaving out each joint below the root that is at rest in every row."""
    moves = (np.abs(pose) > _AT_REST_RAD).any((0, 2))
    moves[0] = True
    return np.asarray(np.isfinite(pose).all(-1) & moves)


def _key(shape: tuple[Any, ...], dtype: type) -> Any:
    return field(default=None, metadata={"shape": shape, "dtype": dtype})


@dataclass(frozen=True, eq=False)
class Labels:
    """The labels of T frames, with N rows: one per person per frame. A key that is wholly unknown is None.

    docs/format.md gives the meaning of each key.
    """

    time_s: np.ndarray = field(metadata={"shape": ("T",), "dtype": np.float64})
    frame: np.ndarray = field(metadata={"shape": ("N",), "dtype": np.int64})
    """Index into the T frames."""
    person_id: np.ndarray = field(metadata={"shape": ("N",), "dtype": np.int64})
    source_frame: np.ndarray | None = _key(("T",), np.int64)
    image_size: np.ndarray | None = _key((2,), np.int64)
    K: np.ndarray | None = _key(("T", 3, 3), np.float64)
    distortion: np.ndarray | None = _key((5,), np.float64)
    T_camera_world: np.ndarray | None = _key(("T", 4, 4), np.float64)
    labelled: np.ndarray | None = _key(("T",), np.bool_)
    """Which frames are labelled; None if all are. An unlabelled frame says nothing about who is in it."""
    box_xyxy: np.ndarray | None = _key(("N", 4), np.float32)
    root_world: np.ndarray | None = _key(("N", 3), np.float64)
    root_camera: np.ndarray | None = _key(("N", 3), np.float32)
    """Where a method sees the hips in each frame's camera, if its world path and cameras do not quite agree."""
    joints_world: np.ndarray | None = _key(("N", 24, 3), np.float32)
    keypoints_world: np.ndarray | None = _key(("N", 25, 3), np.float32)
    keypoints_2d: np.ndarray | None = _key(("N", 25, 2), np.float32)
    keypoints_observed: np.ndarray | None = _key(("N", 25, 3), np.float32)
    released_2d: np.ndarray | None = _key(("N", 44, 2), np.float32)
    """Imported image points, in the slots that the released DynaCam evaluator compares."""
    pose: np.ndarray | None = _key(("N", 24, 3), np.float32)
    betas: np.ndarray | None = _key(("N", 10), np.float32)
    joint_estimated: np.ndarray | None = _key(("N", 24), np.bool_)
    """False where a joint's rotation in `pose` is a default and not an estimate, and in rows without a body."""
    pose_error_m: np.ndarray | None = _key(("N",), np.float32)
    """The expected mean error of the twelve limb joints, after a similarity alignment."""
    position_error_m: np.ndarray | None = _key(("N",), np.float32)
    """The expected error of the hips' place along the person's path."""
    contact: np.ndarray | None = _key(("N", 4), np.float32)
    """The probability that each point of `skeleton.SOLES` is planted."""
    in_view: np.ndarray | None = _key(("N",), np.bool_)
    seen: np.ndarray | None = _key(("N",), np.bool_)
    accepted: np.ndarray | None = _key(("N",), np.bool_)
    quality: np.ndarray | None = _key(("N",), np.float32)
    rejection: np.ndarray | None = _key(("N",), np.str_)
    """Why a row is not accepted; empty where it is."""
    meta: dict[str, Any] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.frame)

    def __getitem__(self, key: str) -> np.ndarray:
        """Return an array that the caller cannot do without, or raise an InputError that names it."""
        value = getattr(self, key)
        if value is None:
            raise InputError(f"the labels of {self.meta.get('source_id', 'this file')} have no {key}")
        return np.asarray(value)

    @property
    def size(self) -> Size:
        width, height = self["image_size"].tolist()
        return width, height

    @property
    def camera(self) -> Camera:
        return Equirect(self.size) if self.K is None else Pinhole(self.K, self.size, self.distortion)

    @property
    def centre_m(self) -> np.ndarray:
        """(T, 3): the camera's centre in the world."""
        return np.asarray(np.linalg.inv(self["T_camera_world"])[:, :3, 3])

    @property
    def camera_motion(self) -> str:
        """How the source's camera moves: fixed, turning or travelling. It is fixed if the file does not say."""
        return str(self.meta.get("camera", {}).get("motion", "fixed"))

    @property
    def cameras_from(self) -> str:
        """Whether the cameras are `exact`, `estimated` from the picture, or `given` in a file.

        A fixed source's clips count as exact, since all of their motion is the virtual camera's.
        """
        return "exact" if self.camera_motion == "fixed" else str(self.meta["camera"]["from"])

    @property
    def camera_is_fixed(self) -> bool:
        """Whether the camera is known to keep its position, direction and intrinsics."""
        known = [value for value in (self.T_camera_world, self.K) if value is not None]
        return self.T_camera_world is not None and all(np.allclose(value, value[:1]) for value in known)

    @property
    def usable(self) -> np.ndarray:
        """A mask of the accepted rows, or of all rows if the file does not say."""
        return np.ones(len(self), bool) if self.accepted is None else self.accepted

    @property
    def estimated_joints(self) -> np.ndarray:
        """A mask (N, 24) of the rotations in `pose` that are estimates, also for a file without `joint_estimated`.

        Where a model made such a file, a joint that is at rest in every row was not estimated.
        """
        if self.pose is None:
            return np.zeros((len(self), len(SMPL_JOINTS)), bool)
        known = np.isfinite(self.pose).all(-1)
        if self.joint_estimated is not None:
            return np.asarray(known & self.joint_estimated)
        by_model = str(self.meta.get("labels_from", "world")).startswith(_MODEL_ORIGINS)
        return joints_with_values(self.pose) if by_model else np.asarray(known)

    def placed_by_default(self, points: Sequence[str] = BODY25) -> np.ndarray:
        """Mark the named points (N, P) that lie where a default rotation puts them, as the toes of an unseen foot do.

        A point in a row without a pose is never marked, because it was given as it is.
        """
        if self.pose is None:
            return np.zeros((len(self), len(points)), bool)
        default = np.isfinite(self.pose).all(-1) & ~self.estimated_joints
        return np.asarray(default[:, [placing_joint(point) for point in points]])

    @property
    def step_s(self) -> float:
        """The median time between frames."""
        return float(np.median(np.diff(self.time_s))) if len(self.time_s) > 1 else 1 / 30

    def arrays(self, along: str | None = None) -> dict[str, np.ndarray]:
        """Return the known arrays by name, or only those whose first axis is `along` ("T" or "N")."""
        chosen = (name for name, spec in SCHEMA.items() if along in (None, spec["shape"][0]))
        return {name: self[name] for name in chosen if getattr(self, name) is not None}

    def with_arrays(self, **arrays: Any) -> Self:
        """Return a copy with these keys replaced."""
        return replace(self, **arrays)

    def rows(self, which: np.ndarray) -> Self:
        """Select rows by mask or index. All frames stay."""
        return self.with_arrays(**{name: value[which] for name, value in self.arrays("N").items()})

    def frames(self, start: int, stop: int) -> Self:
        """Select a range of frames with their rows, and number the frames from 0 again."""
        kept = self.rows((self.frame >= start) & (self.frame < stop))
        return kept.with_arrays(frame=kept.frame - start, **{k: v[start:stop] for k, v in self.arrays("T").items()})

    def at_frames(self, frames: np.ndarray) -> Self:
        """Select any frames, in this order, with their rows, and number the frames from 0 again."""
        order = np.argsort(self.frame, kind="stable")
        first, last = (np.searchsorted(self.frame[order], frames, side) for side in ("left", "right"))
        frame = np.repeat(np.arange(len(frames)), last - first)
        rows = order[first[frame] + np.arange(len(frame)) - np.searchsorted(frame, frame)]
        return self.rows(rows).with_arrays(frame=frame, **{k: v[frames] for k, v in self.arrays("T").items()})

    def save(self, path: Path) -> None:
        arrays: dict[str, Any] = {name: value.astype(SCHEMA[name]["dtype"]) for name, value in self.arrays().items()}
        with atomic(path) as scratch:
            np.savez(scratch, meta=json.dumps({**self.meta, "format_version": FORMAT_VERSION}), **arrays)

    @classmethod
    def load(cls, path: Path | str) -> Self:
        """Read a labels file, and check its version, shapes and frame numbers."""
        try:
            stored = read_npz(path, {*SCHEMA, "meta"})
            meta = dict(json.loads(str(stored.pop("meta", "{}"))))
            arrays = {name: value.astype(SCHEMA[name]["dtype"], copy=False) for name, value in stored.items()}
            labels = cls(**arrays, meta=meta)
        except (*UNREADABLE, TypeError) as error:
            raise InputError(f"{path} is not a labels file: {error}") from error
        if labels.meta.get("format_version", FORMAT_VERSION) > FORMAT_VERSION:
            raise InputError(f"{path} was written by a newer DynaCam; upgrade to read it")
        lengths = {"T": labels.time_s.size, "N": labels.frame.size}
        for name, value in arrays.items():
            shape = tuple(lengths.get(n, n) for n in SCHEMA[name]["shape"])
            if value.shape != shape:
                raise InputError(f"{path}: {name} has shape {value.shape}, not {shape}")
        if len(labels) and not 0 <= labels.frame.min() <= labels.frame.max() < len(labels.time_s):
            raise InputError(f"{path}: frame must count from 0 and stay below the {len(labels.time_s)} of time_s")
        return labels


SCHEMA = {spec.name: spec.metadata for spec in fields(Labels) if spec.metadata}


def groups(keys: np.ndarray) -> dict[int, np.ndarray]:
    """Map each distinct key, such as a frame or a person, to its row numbers in their stored order."""
    order = np.argsort(keys, kind="stable")
    values, starts = np.unique(keys[order], return_index=True)
    return dict(zip(values.tolist(), np.split(order, starts[1:]), strict=False))
