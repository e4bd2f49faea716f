"""Find the body models that scoring and importing need, and measure the distance between two meshes."""

import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from dynacam.benchmark.points import body_family
from dynacam.pipeline.body import kinematics
from dynacam.pipeline.body.model import OPEN_BODY, Body, affine, load_body, shaped
from dynacam.pipeline.errors import InputError
from dynacam.pipeline.geometry import rotations
from dynacam.pipeline.geometry.alignment import distance
from dynacam.pipeline.labels import Labels, groups

_CHUNK, _LEAST_GROUP = 200, 16
_SPELLINGS = {"neutral": {"neutral"}, "male": {"male", "m"}, "female": {"female", "f"}}


@dataclass(frozen=True)
class Bodies:
    """This finds the body model for a set of labels: the open body, or one of the user's SMPL files."""

    smpl: Path | None = None
    """This is the user's neutral model, or a folder of files with neutral, male or female (or m or f) in their names.
    """

    def file(self, gender: str = "neutral") -> Path | None:
        """Return the user's model file for this gender, or None if there is none."""
        if self.smpl is None or not self.smpl.is_dir():
            return self.smpl if gender == "neutral" else None
        files = (path for path in sorted(self.smpl.iterdir()) if path.suffix.lower() in (".pkl", ".npz"))
        return next((path for path in files if _SPELLINGS[gender] & set(re.split(r"[\W_]", path.stem.lower()))), None)

    def needed(self, purpose: str, gender: str = "neutral", model: str = "SMPL") -> Path:
        """Return the user's model file, or raise an InputError that says `purpose` needs it."""
        if (path := self.file(gender)) is None:
            given = "that file" if gender == "neutral" else "a folder that holds it"
            raise InputError(f"{purpose} needs your own {gender} {model} model: give {given} as --smpl")
        return path

    def of(self, labels: Labels, person: int) -> Body | None:
        """Return the body model of one person in these labels, or None if it is not available."""
        if body_family(labels) == OPEN_BODY:
            return load_body()
        path = self.file(gender_of(labels, person)) if body_family(labels) == "smpl" else None
        return None if path is None else load_body(path)


def gender_of(labels: Labels, person: int) -> str:
    return str(labels.meta.get("genders", {}).get(str(person), "neutral"))


def surface(body: Body) -> slice:
    """Select the mesh's own vertices, without the extra ones that only mark keypoints."""
    return slice(int(body.faces.max()) + 1)


@cache
def _open_skin() -> list[tuple[np.ndarray, np.ndarray]]:
    """Group the open body's vertices, and return each group's joints and its matrix over their `_terms`."""
    body = load_body()
    weights = body.skin_weights[surface(body)]
    basis = np.concatenate([body.template[..., None], body.shape_directions], -1)[surface(body)].reshape(-1, 33)
    basis, parts = np.column_stack([basis, np.ones(len(basis))]), []
    # Vertices with the same joints go together; where those are few, with the others that follow their main joint.
    _, same, counts = np.unique(weights > 0, axis=0, return_inverse=True, return_counts=True)
    for own in groups(np.where(counts[same] >= _LEAST_GROUP, 24 + same, weights.argmax(1))).values():
        joints = np.flatnonzero(weights[own].any(0))
        matrix = (weights[own][:, joints, None] * basis[own, None]).reshape(len(own), -1)
        parts.append((joints, matrix.astype(np.float32)))
    return parts


def _terms(R_parent_joint: np.ndarray, betas: np.ndarray) -> np.ndarray:
    """Return the terms (24, 34, 3, N) in which a mesh without pose corrections is linear."""
    rest = shaped(load_body().joint_basis, betas).astype(np.float32)
    R, joints = kinematics.forward(R_parent_joint.astype(np.float32), rest)
    out = np.empty((24, 34, 3, len(R)), np.float32)
    turned, rest, shape = (
        np.ascontiguousarray(a, np.float32) for a in (R.transpose(1, 3, 2, 0), rest.transpose(1, 2, 0), affine(betas).T)
    )
    out[:, 33] = joints.transpose(1, 2, 0) - (turned * rest[:, :, None]).sum(1)
    for axis in range(3):
        np.multiply(turned[:, axis, None], shape[:, None], out=out[:, 11 * axis : 11 * axis + 11])
    return out


def _open_error(a: tuple[np.ndarray, np.ndarray], b: tuple[np.ndarray, np.ndarray]) -> np.ndarray:
    """Return the mean vertex distance between two open bodies. One product gives it, so neither mesh is built."""
    terms, count = _terms(*a), len(a[0])
    terms -= _terms(*b)
    apart, start = np.empty((surface(load_body()).stop, 3 * count), np.float32), 0
    for joints, matrix in _open_skin():
        np.matmul(matrix, terms[joints].reshape(-1, 3 * count), out=apart[start : (start := start + len(matrix))])
    apart = apart.reshape(-1, 3, count)
    return np.asarray(np.sqrt(np.einsum("vcn,vcn->vn", apart, apart)).mean(0))


def vertex_error(sides: list[tuple[Body, np.ndarray, np.ndarray]]) -> np.ndarray:
    """Return the mean distance (N,) between two meshes that are centred on their hips.

    Each of the two sides is a body, its rotations (N, 24, 3, 3) and its shapes (N, 10).
    """
    errors, count = [np.zeros(0)], len(sides[0][1])
    for rows in np.array_split(np.arange(count), -(-count // _CHUNK)):
        if all(body.name == OPEN_BODY for body, _, _ in sides):
            errors.append(_open_error(*((R[rows], betas[rows]) for _, R, betas in sides)))
        else:
            a, b = (
                body.vertices(rotations.log(R[rows]), betas[rows], 0 * betas[rows, :3], surface(body))
                for body, R, betas in sides
            )
            errors.append(distance(a, b).mean(1))
    return np.concatenate(errors)
