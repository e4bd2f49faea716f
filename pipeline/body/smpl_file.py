"""Read a user's SMPL model from .npz or .pkl, without chumpy and without running code from the file."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from dynacam.pipeline import pickles
from dynacam.pipeline.body.model import Body
from dynacam.pipeline.body.smpl_skeleton import coco_hip_weights
from dynacam.pipeline.errors import InputError
from dynacam.pipeline.files import sha256_of
from dynacam.pipeline.skeleton import BODY25, MIDPOINTS, SMPL_JOINTS

# fmt: off
SURFACE_KEYPOINTS = {
    "nose": 332, "right_eye": 6260, "left_eye": 2800, "right_ear": 4071, "left_ear": 583,
    "left_big_toe": 3216, "left_small_toe": 3226, "left_heel": 3387,
    "right_big_toe": 6617, "right_small_toe": 6624, "right_heel": 6787,
}
"""The SMPL vertex that marks each keypoint on the skin."""
# fmt: on
_VERTICES = 6890
_SHAPES = {
    "v_template": (_VERTICES, 3),
    "shapedirs": (_VERTICES, 3, 10),
    "posedirs": (_VERTICES, 3, 207),
    "J_regressor": (24, _VERTICES),
    "weights": (_VERTICES, 24),
}


def _read_arrays(path: Path, keys: Sequence[str]) -> dict[str, np.ndarray]:
    stored = pickles.load(path)
    try:
        return {key: np.array(stored[key], float) for key in keys}
    except KeyError as error:
        raise InputError(f"{path} is not an SMPL model: it lacks {error}") from error
    except (ValueError, TypeError, IndexError) as error:
        raise InputError(f"{path} cannot be read as an SMPL model: {error}") from error


def read_joint_basis(path: Path) -> np.ndarray:
    """Read the joint basis (J, 3, 1 + shapes) of SMPL, SMPL-H or SMPL-X.

    They have 24, 52 and 55 joints, and share the first 22.
    """
    template, directions, regressor = _read_arrays(path, ("v_template", "shapedirs", "J_regressor")).values()
    if not (
        template.ndim == regressor.ndim == 2 and directions.shape[:-1] == template.shape == (regressor.shape[1], 3)
    ):
        raise InputError(f"{path}: v_template, shapedirs and J_regressor do not fit together")
    return np.tensordot(regressor, np.concatenate([template[..., None], directions], -1), 1)


def read_smpl(path: Path) -> Body:
    """Read an SMPL model as a Body, with its first 10 shape directions. Its name holds the file's hash."""
    arrays = _read_arrays(path, (*_SHAPES, "f"))
    arrays["shapedirs"] = arrays["shapedirs"][..., :10]
    for key, shape in _SHAPES.items():
        if arrays[key].shape != shape:
            raise InputError(
                f"{path}: {key} has shape {arrays[key].shape}, not {shape}. Use SMPL itself, not SMPL-H or SMPL-X."
            )

    # Each keypoint inside the body becomes a faceless vertex, so that keypoints are vertices in every body. It follows
    # its joint rigidly, except that the hips' lie beside their joints and so follow the pelvis.
    regressor, carriers = arrays["J_regressor"], np.eye(24)
    inner = regressor.copy()
    inner[1:3], carriers[1:3] = coco_hip_weights((regressor @ arrays["v_template"])[None]) @ regressor[:3], carriers[0]
    keypoints = np.zeros((25, _VERTICES + 24))
    for k, name in enumerate(BODY25):
        if k not in MIDPOINTS:
            keypoints[k, SURFACE_KEYPOINTS.get(name) or _VERTICES + SMPL_JOINTS.index(name)] = 1
    for k, ends in MIDPOINTS.items():
        keypoints[k] = keypoints[ends].mean(0)
    return Body(
        name=f"smpl-{sha256_of(path)[:12]}",
        template=np.concatenate([arrays["v_template"], inner @ arrays["v_template"]]),
        shape_directions=np.concatenate([arrays["shapedirs"], np.tensordot(inner, arrays["shapedirs"], 1)]),
        joint_regressor=np.pad(regressor, ((0, 0), (0, 24))),
        keypoint_regressor=keypoints,
        skin_weights=np.concatenate([arrays["weights"], carriers]),
        faces=arrays["f"].astype(int),
        pose_directions=np.pad(arrays["posedirs"], ((0, 24), (0, 0), (0, 0))),
    )
