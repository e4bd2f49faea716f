"""The body models that scoring and importing can use, and the distance between two meshes."""

import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from dynacam.benchmark.metrics import distance
from dynacam.benchmark.points import body_family
from dynacam.pipeline.body import kinematics
from dynacam.pipeline.body.model import OPEN_BODY, Body, affine, load_body, shaped
from dynacam.pipeline.errors import InputError
from dynacam.pipeline.geometry import rotations
from dynacam.pipeline.labels import Labels, groups

_CHUNK = 128
_SPELLINGS = {"neutral": {"neutral"}, "male": {"male", "m"}, "female": {"female", "f"}}


@dataclass(frozen=True)
class Bodies:
    smpl: Path | None = None
    """The user's neutral model, or a folder whose files have neutral, male or female (or m or f) in their names."""

    def file(self, gender: str = "neutral") -> Path | None:
        if self.smpl is None or not self.smpl.is_dir():
            return self.smpl if gender == "neutral" else None
        files = (path for path in sorted(self.smpl.iterdir()) if path.suffix.lower() in (".pkl", ".npz"))
        return next((path for path in files if _SPELLINGS[gender] & set(re.split(r"[\W_]", path.stem.lower()))), None)

    def needed(self, purpose: str, gender: str = "neutral", model: str = "SMPL") -> Path:
        if (path := self.file(gender)) is None:
            given = "that file" if gender == "neutral" else "a folder that holds it"
            raise InputError(f"{purpose} needs your own {gender} {model} model: give {given} as --smpl")
        return path

    def of(self, labels: Labels, person: int) -> Body | None:
        if body_family(labels) == OPEN_BODY:
            return load_body()
        path = self.file(gender_of(labels, person)) if body_family(labels) == "smpl" else None
        return None if path is None else load_body(path)


def gender_of(labels: Labels, person: int) -> str:
    return str(labels.meta.get("genders", {}).get(str(person), "neutral"))


def surface(body: Body) -> slice:
    """The vertices without those that only mark keypoints."""
    return slice(int(body.faces.max()) + 1)


@cache
def _open_skin() -> list[tuple[np.ndarray, np.ndarray]]:
    """For the vertices that follow each joint most: the joints that move them, and how they depend on `_terms`."""
    body = load_body()
    weights = body.skin_weights[surface(body)]
    basis = np.concatenate([body.template[..., None], body.shape_directions], -1)[surface(body)].reshape(-1, 33)
    basis, parts = np.column_stack([basis, np.ones(len(basis))]), []
    for own in groups(weights.argmax(1)).values():
        joints = np.flatnonzero(weights[own].any(0))
        matrix = (weights[own][:, joints, None] * basis[own, None]).reshape(len(own), -1)
        parts.append((joints, matrix.astype(np.float32)))
    return parts


def _terms(R_parent_joint: np.ndarray, betas: np.ndarray) -> np.ndarray:
    """(24, 34, 3, N): a mesh without pose corrections is linear in these."""
    rest = shaped(load_body().joint_basis, betas)
    R, joints = kinematics.forward(R_parent_joint, rest)
    out = np.empty((24, 34, 3, len(R)), np.float32)
    out[:, 33] = (joints - rotations.rotate(R, rest)).transpose(1, 2, 0)
    turned, shape = (np.ascontiguousarray(a, np.float32) for a in (R.transpose(1, 3, 2, 0), affine(betas).T))
    out[:, :33] = (turned[:, :, None] * shape[:, None]).reshape(24, 33, 3, -1)
    return out


def vertex_error(sides: list[tuple[Body, np.ndarray, np.ndarray]]) -> np.ndarray:
    """(N,): the mean distance between two meshes about their hips. A side is a body, rotations and shapes."""
    errors = [np.zeros(0)]
    for start in range(0, len(sides[0][1]), _CHUNK):
        rows = slice(start, start + _CHUNK)
        if all(body.name == OPEN_BODY for body, _, _ in sides):
            # One product gives the difference, so neither mesh is made.
            a, b = (_terms(R[rows], betas[rows]) for _, R, betas in sides)
            apart = ((matrix @ (a[joints] - b[joints]).reshape(matrix.shape[1], -1)) for joints, matrix in _open_skin())
            squares = (np.einsum("vcn,vcn->vn", *[part.reshape(len(part), 3, -1)] * 2) for part in apart)
            errors.append(sum(np.sqrt(part).sum(0) for part in squares) / surface(load_body()).stop)
        else:
            a, b = (
                body.vertices(rotations.log(R[rows]), betas[rows], 0 * betas[rows, :3], surface(body))
                for body, R, betas in sides
            )
            errors.append(distance(a, b).mean(1))
    return np.concatenate(errors)
