"""Convert roots, bodies and axes for all importers, and check the result by reprojection."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any, Literal

import numpy as np

from dynacam.benchmark.bodies import Bodies
from dynacam.benchmark.output_folder import SCRATCH
from dynacam.benchmark.points import in_camera
from dynacam.pipeline.body import kinematics, smpl_file
from dynacam.pipeline.body.model import load_body, shaped
from dynacam.pipeline.errors import InputError
from dynacam.pipeline.geometry import boxes, rotations
from dynacam.pipeline.labels import Labels, joints_with_values
from dynacam.pipeline.reprojection import moved, with_skeletons
from dynacam.pipeline.skeleton import PELVIS, SMPL_JOINTS, as_body25

Root = Literal["mid-hip", "transl", "joint-0"]
_JOINT_COUNTS = {"SMPL": 24, "SMPL-H": 52, "SMPL-X": 55}
_joint_basis = cache(smpl_file.read_joint_basis)


@dataclass(frozen=True)
class Options:
    """These are the user's choices for an import."""

    bodies: Bodies = field(default_factory=Bodies)
    root: Root = "mid-hip"
    """This says which point the released DynaCam's `world_trans` is."""
    stride: int | None = None
    """A TUM file that counts steps instead of seconds has this many frames per step."""


@dataclass(frozen=True)
class Sequence:
    """This is one imported clip of truth."""

    labels: Labels
    split: str
    frames: list[Path] | Path | None = None
    """This is a picture for each of the labels' frames, or a video."""


Sequences = Iterator[tuple[str, Callable[[], Sequence]]]
"""Each clip's name comes with a function that reads it, so that one bad clip does not stop the rest."""


def new_labels(frames: int, frame: np.ndarray, person: np.ndarray, fps: float = 30.0, /, **arrays: Any) -> Labels:
    """Build labels for a clip of `frames` evenly timed frames."""
    return Labels(np.arange(frames) / fps, frame, person, **arrays)


def still_camera(frames: int, K: np.ndarray | None) -> dict[str, Any]:
    """Return the camera arrays of a fixed camera at the world's origin."""
    return {
        "T_camera_world": np.tile(np.eye(4), (frames, 1, 1)),
        "K": None if K is None else np.tile(K, (frames, 1, 1)),
    }


def matrix_of(fx: float, fy: float, cx: float, cy: float) -> np.ndarray:
    return np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]])


def full_pose(orientation: np.ndarray, body: np.ndarray | None) -> np.ndarray:
    """Join orientations (N, 3) and body rotations into a pose (N, 24, 3).

    Hands that the file lacks are at rest. Without `body`, all joints but the root are NaN.
    """
    pose = np.full((len(orientation), 24, 3), np.nan if body is None else 0.0)
    pose[:, 0] = orientation
    if body is not None:
        pose[:, 1 : 1 + body.shape[1]] = body
    return pose


def with_joint_mask(labels: Labels) -> Labels:
    """Mark the joints that the file has rotations for, unless it says so itself. A format pads the others with zero."""
    if labels.pose is None or labels.joint_estimated is not None:
        return labels
    return labels.with_arrays(joint_estimated=joints_with_values(labels.pose))


def observed(points: np.ndarray, names: tuple[str, ...], known: np.ndarray | bool = True) -> np.ndarray:
    """Convert named points (N, P, 2) or (N, P, 3) to BODY-25 pixels with confidence."""
    if points.shape[-1] == 2:
        points = np.concatenate([points, np.ones_like(points[..., :1])], -1)
    return as_body25(np.where(np.asarray(known)[..., None], points, np.nan), names)


def _rest_joints(file: Path, model: str, betas: np.ndarray) -> np.ndarray:
    """Return the 24 rest joints for these shapes, with the wrists standing in for the hands."""
    basis = _joint_basis(file)
    if len(basis) != _JOINT_COUNTS[model]:
        raise InputError(f"{file} has {len(basis)} joints, but this format needs {model}, with {_JOINT_COUNTS[model]}")
    count = min(betas.shape[1], basis.shape[2] - 1)
    return shaped(basis[[*range(22), 20, 21], :, : count + 1], betas[:, :count])


def to_hips(
    position: np.ndarray, root: Root, orientation: np.ndarray, betas: np.ndarray, file: Path, model: str = "SMPL"
) -> np.ndarray:
    """Return the midpoint of the hips, given a model's `transl` or its joint 0."""
    if root == "mid-hip":
        return position
    rest = _rest_joints(file, model, betas)
    pelvis = position + (rest[:, 0] if root == "transl" else 0)
    return pelvis + rotations.rotate(rotations.exp(orientation), rest[:, 1:3].mean(1) - rest[:, 0])


def with_body(labels: Labels, betas: np.ndarray, file: Path | None, model: str = "SMPL") -> Labels:
    """Add shapes, and also joints if the model's file is given. SMPL-H and SMPL-X give only limb joints."""
    name = model.lower().replace("-", "")
    labels = labels.with_arrays(betas=betas[:, :10], meta=labels.meta | {"body_model": name})
    if file is None:
        return labels
    if model == "SMPL":
        return with_skeletons(labels, load_body(file))
    joints = kinematics.forward(rotations.exp(labels["pose"]), _rest_joints(file, model, betas))[1]
    return labels.with_arrays(keypoints_world=as_body25(joints + labels["root_world"][:, None], SMPL_JOINTS))


def with_image_points(labels: Labels) -> Labels:
    """Add projected keypoints and boxes around them, where the file has none."""
    if labels.keypoints_2d is None and labels.keypoints_world is not None and labels.K is not None:
        labels = labels.with_arrays(keypoints_2d=_projected(labels, labels.keypoints_world))
    seen = None if labels.keypoints_observed is None else labels.keypoints_observed[..., :2]
    pixels = seen if labels.keypoints_2d is None else labels.keypoints_2d
    return (
        labels
        if labels.box_xyxy is not None or pixels is None
        else labels.with_arrays(box_xyxy=boxes.person_box(pixels))
    )


def _projected(labels: Labels, points_world: np.ndarray) -> np.ndarray:
    points = in_camera(labels, points_world)
    return np.asarray(
        (points / np.where(points[..., 2:] > 0, points[..., 2:], 1e-6) @ labels["K"][labels.frame].mT)[..., :2]
    )


def reprojection_error(labels: Labels, pixels: np.ndarray | None) -> float:
    """Return the median distance of the projected 3D labels from these BODY-25 pixels, in person sizes.

    The result is NaN if there is nothing to compare.
    """
    if pixels is None or labels.K is None or labels.root_world is None:
        return np.nan
    points = labels.root_world[:, None] if labels.keypoints_world is None else labels.keypoints_world
    apart = np.linalg.norm(
        _projected(labels, points) - (pixels[:, [PELVIS]] if points.shape[1] == 1 else pixels), axis=-1
    )
    shares = apart / np.maximum(boxes.extent(boxes.person_box(pixels)).max(1, keepdims=True), 1)
    return float(np.median(shares[np.isfinite(shares)])) if np.isfinite(shares).any() else np.nan


def first_camera(labels: Labels) -> np.ndarray:
    """Return the first T_camera_world that is known."""
    T = labels["T_camera_world"]
    return np.asarray(T[np.isfinite(T).all((1, 2)).argmax()])


def in_first_camera(labels: Labels) -> Labels:
    """Move labels into the world of their first known camera."""
    return moved(labels, first_camera(labels))


def files_like(path: Path, pattern: str) -> list[Path]:
    """Return the file itself, or a folder's matching files at any depth.

    Hidden files, such as macOS's `._` copies, are skipped. So are the scratch files of a killed export.
    """
    if path.is_file():
        return [path]
    return sorted(p for p in path.rglob(pattern) if p.name[0] != "." and SCRATCH not in p.parts)
