"""Pack a few frames and their labels into tensors of fixed shape."""

from typing import TypedDict, cast

import numpy as np
import torch
from torch import Tensor

from dynacam.pipeline.geometry import boxes, rotations
from dynacam.pipeline.geometry.cameras import assumed_intrinsics
from dynacam.pipeline.labels import Labels
from dynacam.pipeline.skeleton import MIRROR, PELVIS, SMPL_MIRROR
from dynacam.trace_model.canvas import Canvas

MAX_PEOPLE = 16
"""People beyond this number become ignore regions, the smallest first."""
_MIN_CONFIDENCE = 0.3


class Sample(TypedDict):
    """A sample holds T frames and P slots for people.

    The world is the first frame's camera. Values that a mask leaves out are zero.
    """

    images: Tensor
    """(T, 3, H, W) RGB bytes."""
    time_s: Tensor
    K: Tensor
    """(T, 3, 3) intrinsics on the canvas. A method may be given only the first."""
    T_camera_world: Tensor
    ignore: Tensor
    """(T, H, W): pixels that are not known to be free of unlabelled people."""
    present: Tensor
    """(P, T): whether the slot holds a person. All later fields also begin with these two axes."""
    box_xyxy: Tensor
    keypoints_2d: Tensor
    has_keypoints_2d: Tensor
    """(P, T, 25)"""
    keypoints_camera: Tensor
    """(P, T, 25, 3) in metres, in the camera's axes, relative to the midpoint of the hips."""
    has_keypoints_3d: Tensor
    """(P, T, 25)"""
    root_camera: Tensor
    has_root: Tensor
    has_world: Tensor
    """(P, T): whether `T_camera_world` relates this root to a true world frame."""
    pose: Tensor
    """(P, T, 24, 3) rotation vectors. Entry 0 is the orientation in the camera's frame."""
    has_pose: Tensor
    has_rotation: Tensor
    """(P, T, 24): whether a joint's rotation is an estimate, and not a default."""
    betas: Tensor
    has_betas: Tensor


def _or_unknown(value: np.ndarray | None, *shape: int) -> np.ndarray:
    return np.full(shape, np.nan) if value is None else value.astype(float)


def _keypoints_2d(labels: Labels) -> np.ndarray:
    if labels.keypoints_2d is not None or labels.keypoints_observed is None:
        pixels = _or_unknown(labels.keypoints_2d, len(labels), 25, 2)
        return np.where(labels.placed_by_default()[..., None], np.nan, pixels)
    return np.where(labels.keypoints_observed[..., 2:] >= _MIN_CONFIDENCE, labels.keypoints_observed[..., :2], np.nan)


def _slots(labels: Labels) -> np.ndarray:
    """Return each row's person slot, or −1 if the row is not trained on."""
    usable = labels.usable & (True if labels.seen is None else labels.seen)
    people, person = np.unique(labels.person_id, return_inverse=True)
    size = np.bincount(person, usable * boxes.area(labels["box_xyxy"]), len(people))
    slot = np.argsort(np.argsort(-size, kind="stable"))[person]
    return np.where(usable & (slot < MAX_PEOPLE), slot, -1)


def as_sample(images: list[np.ndarray], labels: Labels, canvas: Canvas, body_name: str) -> Sample:
    """Pack images and their labels into a sample on the canvas.

    `labels` must cover exactly these frames. The images may have been scaled. Shapes are masked unless they belong to
    the body model `body_name`. So are rotations that were not estimated, and the keypoints that they place.
    """
    size, frames, count = labels.size, len(images), len(labels)
    A, slot = canvas.from_picture(size), _slots(labels)
    T = np.tile(np.eye(4), (frames, 1, 1)) if labels.T_camera_world is None else labels.T_camera_world
    K = np.tile(assumed_intrinsics(size), (frames, 1, 1)) if labels.K is None else labels.K
    T, K = (np.where(np.isnan(known), known[np.isfinite(known).all((1, 2)).argmax()], known) for known in (T, K))
    box = (labels["box_xyxy"].reshape(-1, 2, 2) @ A[:2, :2] + A[:2, 2]).reshape(-1, 4)

    ignore = np.full((frames, canvas.size[1], canvas.size[0]), bool(labels.meta.get("partly_labelled")))
    if labels.labelled is not None:
        ignore[~labels.labelled] = True
    for frame, (left, top, right, bottom) in zip(
        labels.frame[slot < 0], box[slot < 0].clip(0).astype(int), strict=True
    ):
        ignore[frame, top : bottom + 1, left : right + 1] = True

    R, root = T[labels.frame, :3, :3], _or_unknown(labels.root_world, count, 3)
    pose = _or_unknown(labels.pose, count, 24, 3)
    estimated = labels.estimated_joints
    posed = np.isfinite(pose).all((1, 2)) & estimated[:, 0]
    pose[posed, 0] = rotations.log(R[posed] @ rotations.exp(pose[posed, 0]))
    points = _or_unknown(labels.keypoints_world, count, 25, 3)
    points[labels.placed_by_default()] = np.nan
    rows = {
        "box_xyxy": box,
        "keypoints_2d": _keypoints_2d(labels) @ A[:2, :2] + A[:2, 2],
        "keypoints_camera": (points - np.where(np.isnan(root), points[:, PELVIS], root)[:, None]) @ R.mT,
        "root_camera": rotations.rotate(R, root) + T[labels.frame, :3, 3],
        "pose": np.where(estimated[..., None] & posed[:, None, None], pose, np.nan),
        "betas": _or_unknown(labels.betas if labels.meta.get("body_model") == body_name else None, count, 10),
    }
    placed = np.isfinite(root).all(1) & (labels.K is not None)
    rows |= {
        "present": slot >= 0,
        "has_keypoints_2d": np.isfinite(rows["keypoints_2d"]).all(-1),
        "has_keypoints_3d": np.isfinite(rows["keypoints_camera"]).all(-1),
        "has_root": placed,
        "has_world": placed & (labels.T_camera_world is not None),
        "has_pose": posed,
        "has_rotation": estimated & posed[:, None],
        "has_betas": np.isfinite(rows["betas"]).all(1),
    }
    arrays = {"time_s": labels.time_s - labels.time_s[0], "K": A @ K, "T_camera_world": T @ np.linalg.inv(T[0])}
    for name, values in rows.items():
        arrays[name] = np.zeros((MAX_PEOPLE, frames, *values.shape[1:]), values.dtype)
        arrays[name][slot[slot >= 0], labels.frame[slot >= 0]] = np.nan_to_num(values[slot >= 0])
    tensors = {name: torch.from_numpy(v if v.dtype == bool else v.astype(np.float32)) for name, v in arrays.items()}
    pictures = torch.from_numpy(np.stack([canvas.holding(image) for image in images])).permute(0, 3, 1, 2)
    return cast(Sample, tensors | {"images": pictures, "ignore": torch.from_numpy(ignore)})


def mirrored(sample: Sample) -> Sample:
    """Flip a sample horizontally, exchanging left and right joints."""
    last, across = sample["images"].shape[-1] - 1, torch.tensor([-1.0, 1, 1, 1])
    K = sample["K"].clone()
    K[:, 0, 2] = last - K[:, 0, 2]
    box = sample["box_xyxy"][..., [2, 1, 0, 3]] * across[[0, 1, 0, 1]] + torch.tensor([last, 0, last, 0])
    has_2d = sample["has_keypoints_2d"][:, :, MIRROR]
    pixels = sample["keypoints_2d"][:, :, MIRROR] * across[:2] + torch.tensor([last, 0])
    return sample | {
        "images": sample["images"].flip(-1),
        "ignore": sample["ignore"].flip(-1),
        "K": K,
        "T_camera_world": sample["T_camera_world"] * across * across[:, None],
        "box_xyxy": box * sample["present"][..., None],
        "keypoints_2d": pixels * has_2d[..., None],
        "has_keypoints_2d": has_2d,
        "keypoints_camera": sample["keypoints_camera"][:, :, MIRROR] * across[:3],
        "has_keypoints_3d": sample["has_keypoints_3d"][:, :, MIRROR],
        "root_camera": sample["root_camera"] * across[:3],
        "pose": sample["pose"][:, :, SMPL_MIRROR] * -across[:3],
        "has_rotation": sample["has_rotation"][:, :, SMPL_MIRROR],
    }
