"""Export a clip as binary glTF 2.0, with a skinned, animated mesh for each person, and the camera."""

import json
import struct
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from dynacam.pipeline.body.model import Body, affine, shaped
from dynacam.pipeline.certainty import certainty_json
from dynacam.pipeline.geometry import rotations
from dynacam.pipeline.labels import Labels
from dynacam.pipeline.reprojection import moved
from dynacam.pipeline.skeleton import SMPL_JOINTS, SMPL_PARENTS
from dynacam.pipeline.viz.palette import colour_of
from dynacam.pipeline.viz.upright import tracks_of, upright_world

_COMPONENTS = {np.dtype("<f4"): 5126, np.dtype("<u2"): 5123, np.dtype("<u4"): 5125}
_TYPES = {1: "SCALAR", 3: "VEC3", 4: "VEC4", 16: "MAT4"}
_VERTICES, _INDICES = 34962, 34963
"""glTF's buffer targets ARRAY_BUFFER and ELEMENT_ARRAY_BUFFER."""


class _Document:
    """A glTF file under construction: its JSON lists, its binary buffer and its one animation."""

    def __init__(self) -> None:
        self.parts: dict[str, list[Any]] = {}
        self.data = bytearray()
        self.samplers: list[Any] = []
        self.channels: list[Any] = []

    def add(self, kind: str, **item: Any) -> int:
        """Append an item to one of glTF's top-level lists, and return its index."""
        self.parts.setdefault(kind, []).append(item)
        return len(self.parts[kind]) - 1

    def array(self, values: np.ndarray, dtype: str = "<f4", target: int | None = None) -> int:
        """Store an array in the buffer, and return the index of its accessor."""
        table = np.ascontiguousarray(values, dtype).reshape(len(values), -1)
        place = {"buffer": 0, "byteOffset": len(self.data), "byteLength": table.nbytes}
        self.data += table.tobytes() + bytes(-table.nbytes % 4)
        return self.add(
            "accessors",
            bufferView=self.add("bufferViews", **place, **({"target": target} if target else {})),
            componentType=_COMPONENTS[table.dtype],
            count=len(table),
            type=_TYPES[table.shape[1]],
            min=table.min(0).tolist(),
            max=table.max(0).tolist(),
        )

    def animate(self, node: int, path: str, times: int, values: np.ndarray, how: str = "LINEAR") -> None:
        """Animate a node's property at the times in the accessor `times`. The first value is also its rest value."""
        self.parts["nodes"][node][path] = values[0].tolist()
        self.channels.append({"sampler": len(self.samplers), "target": {"node": node, "path": path}})
        self.samplers.append({"input": times, "output": self.array(values), "interpolation": how})


def _quaternions(turns: Rotation) -> np.ndarray:
    """Return quaternions whose signs agree from one to the next, since not every reader interpolates the short way."""
    values = turns.as_quat()
    return np.asarray(values * np.cumprod(np.r_[1, np.where((values[1:] * values[:-1]).sum(1) < 0, -1, 1)])[:, None])


def _add_person(out: _Document, person: int, track: Labels, body: Body) -> list[int]:
    """Add a person's mesh, skeleton and animation, and return their root nodes.

    SMPL's pose corrections are not in the mesh. The mesh node's extras hold the mask, errors and contacts.
    """
    betas, count, time_s = np.median(track["betas"], 0), body.faces.max() + 1, track.time_s - track.time_s[0]
    rest = shaped(body.joint_basis, betas)
    vertices = (np.concatenate([body.template[..., None], body.shape_directions], -1) @ affine(betas))[:count]
    joints = np.argsort(-body.skin_weights[:count], 1)[:, :4]
    weights = np.take_along_axis(body.skin_weights[:count], joints, 1)
    attributes = {
        "POSITION": out.array(vertices, target=_VERTICES),
        "JOINTS_0": out.array(joints * (weights > 0), "<u2", _VERTICES),
        "WEIGHTS_0": out.array(weights / weights.sum(1, keepdims=True), target=_VERTICES),
    }
    paint = {"baseColorFactor": [*(np.divide(colour_of(person), 255) ** 2.2).tolist(), 1], "metallicFactor": 0}
    surface = {"attributes": attributes, "indices": out.array(body.faces.ravel(), "<u4", _INDICES)}
    mesh = out.add("meshes", primitives=[surface | {"material": out.add("materials", pbrMetallicRoughness=paint)}])

    times, nodes = out.array(time_s[track.frame]), []
    for joint, (name, parent) in enumerate(zip(SMPL_JOINTS, SMPL_PARENTS, strict=True)):
        nodes.append(
            out.add("nodes", name=f"person_{person}_{name}", translation=(rest[joint] - rest[parent]).tolist())
        )
        out.animate(nodes[-1], "rotation", times, _quaternions(Rotation.from_rotvec(track["pose"][:, joint])))
        if parent >= 0:
            out.parts["nodes"][nodes[parent]].setdefault("children", []).append(nodes[-1])
    pelvis = body.joints(track["pose"], np.tile(betas, (len(track), 1)), track["root_world"])[:, 0]
    out.animate(nodes[0], "translation", times, pelvis)
    # glTF has no visibility, so someone who is absent shrinks to nothing.
    there = np.isin(np.arange(len(time_s)), track.frame)
    out.animate(nodes[0], "scale", out.array(time_s), np.outer(np.where(there, 1, 1e-6), np.ones(3)), "STEP")
    unbind = out.array(rotations.rigid(np.tile(np.eye(3), (24, 1, 1)), -rest).mT)
    skin = out.add("skins", joints=nodes, inverseBindMatrices=unbind, skeleton=nodes[0])
    return [nodes[0], out.add("nodes", name=f"person_{person}", mesh=mesh, skin=skin, extras=certainty_json(track))]


def _add_camera(out: _Document, labels: Labels) -> tuple[int, np.ndarray]:
    """Add the animated camera, and return its node and its first position.

    glTF's lens is centred and fixed, so the camera is aimed at the picture's middle. Its extras hold the exact K.
    """
    known = np.isfinite(labels["T_camera_world"]).all((1, 2))
    T, K, (width, height) = np.linalg.inv(labels["T_camera_world"][known]), labels["K"][known], labels.size
    aim = rotations.look_along(np.linalg.inv(K) @ [(width - 1) / 2, (height - 1) / 2, 1]).mT
    lens = {"yfov": 2 * np.arctan(height / 2 / K[0, 1, 1]), "aspectRatio": width / height, "znear": 0.1, "zfar": 500}
    node = out.add(
        "nodes",
        name="camera",
        camera=out.add("cameras", type="perspective", perspective=lens),
        extras={"K": K.tolist()},
    )
    times = out.array(labels.time_s[known] - labels.time_s[0])
    out.animate(node, "rotation", times, _quaternions(Rotation.from_matrix(T[:, :3, :3] @ aim * [1, -1, -1])))
    out.animate(node, "translation", times, T[:, :3, 3])
    return node, T[0, :3, 3]


def as_glb(labels: Labels, body: Body, T_upright_world: np.ndarray | None = None) -> bytes:
    """Return the contents of a .glb file that shows the accepted people, standing on a level floor."""
    T_upright_world = upright_world(labels) if T_upright_world is None else T_upright_world
    labels, out, place = moved(labels, T_upright_world), _Document(), np.zeros(3)
    tracks = tracks_of(labels)
    roots = [node for person, track in tracks.items() for node in _add_person(out, person, track, body)]
    if labels.K is not None and labels.T_camera_world is not None:
        camera, place = _add_camera(out, labels)
        roots.append(camera)
    middle = np.mean([track["root_world"].mean(0) for track in tracks.values()] or [np.array([0, 1, -5])], 0)
    whole = {
        "asset": {"version": "2.0", "generator": "DynaCam"},
        "scene": 0,
        "scenes": [{"nodes": roots}],
        **out.parts,
        "animations": [{"name": "clip", "samplers": out.samplers, "channels": out.channels}],
        "buffers": [{"byteLength": len(out.data)}],
        "extras": {"middle": middle.tolist(), "camera": place.tolist(), "T_upright_labels": T_upright_world.tolist()},
    }
    text = json.dumps(whole).encode()
    text += b" " * (-len(text) % 4)
    chunks = struct.pack("<I4s", len(text), b"JSON") + text + struct.pack("<I4s", len(out.data), b"BIN") + out.data
    return struct.pack("<4sII", b"glTF", 2, 12 + len(chunks)) + chunks
