"""Write glTF, BVH and AMASS files, which hold people's accepted frames, upright on the floor."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from dynacam.benchmark.bodies import Bodies
from dynacam.benchmark.exporters.item import Item, Options
from dynacam.benchmark.exporters.smpl_fields import ROUGH_TRANSL, ZERO_SHAPE, smpl_betas, smpl_transl
from dynacam.pipeline.body.model import Body, shaped
from dynacam.pipeline.certainty import certainty_arrays, certainty_json
from dynacam.pipeline.files import atomic, write_text
from dynacam.pipeline.geometry import rotations
from dynacam.pipeline.labels import Labels
from dynacam.pipeline.reprojection import moved
from dynacam.pipeline.skeleton import SMPL_JOINTS, SMPL_PARENTS
from dynacam.pipeline.viz.gltf import as_glb
from dynacam.pipeline.viz.upright import R_Z_UP_Y_UP, tracks_of


def _has_bodies(labels: Labels) -> bool:
    return all(value is not None for value in (labels.pose, labels.betas, labels.root_world)) and bool(
        tracks_of(labels)
    )


def _body(item: Item, options: Options) -> Body | None:
    return Bodies(options.smpl).of(item.labels, -1) if _has_bodies(item.labels) else None


def _no_body(item: Item) -> str:
    return f"{item.id} is left out: it has no bodies, or they need your SMPL model as --smpl"


def _runs(labels: Labels) -> Iterator[tuple[str, Labels]]:
    """Yield each unbroken stretch of each person, named by its first frame. These formats cannot hold gaps."""
    for person, track in tracks_of(labels).items():
        for rows in np.split(np.arange(len(track)), np.flatnonzero(np.diff(track.frame) > 1) + 1):
            yield f"person_{person}_from_{track.frame[rows[0]]:06d}", track.rows(rows)


def write_gltf(items: Iterable[Item], out: Path, options: Options) -> Iterator[str]:
    """Write each clip as one .glb file with its animated people and camera."""
    for item in items:
        if (body := _body(item, options)) is None:
            yield _no_body(item)
            continue
        with atomic(out / f"{item.id}.glb") as scratch:
            scratch.write_bytes(as_glb(item.labels, body, item.T_upright_world))


def _hierarchy(joint: int, rest: np.ndarray, order: list[int]) -> list[str]:
    """Return the BVH lines of a joint and its descendants, and append the joints to `order` as they are written."""
    order.append(joint)
    offset = rest[joint] - rest[SMPL_PARENTS[joint]] if joint else np.zeros(3)
    channels = ["Xposition", "Yposition", "Zposition"] * (joint == 0) + ["Zrotation", "Xrotation", "Yrotation"]
    lines = ["OFFSET {:.6f} {:.6f} {:.6f}".format(*offset), f"CHANNELS {len(channels)} {' '.join(channels)}"]
    children = [
        line for child in range(1, 24) if SMPL_PARENTS[child] == joint for line in _hierarchy(child, rest, order)
    ]
    lines += children or ["End Site", "{", "\tOFFSET {:.6f} {:.6f} {:.6f}".format(*offset / 2), "}"]
    return [f"{'JOINT' if joint else 'ROOT'} {SMPL_JOINTS[joint]}", "{", *(f"\t{line}" for line in lines), "}"]


def write_bvh(items: Iterable[Item], out: Path, options: Options) -> Iterator[str]:
    """Write each unbroken stretch of each person as a BVH file, in metres, with their median shape.

    BVH has no room for anything else, so the mask, errors and contacts go into a JSON file beside it.
    """
    for item in items:
        if (body := _body(item, options)) is None:
            yield _no_body(item)
            continue
        world = {"T_upright_labels": item.T_upright_world.tolist()}
        for name, run in _runs(moved(item.labels, item.T_upright_world)):
            order: list[int] = []
            betas = np.median(run["betas"], 0)
            lines = ["HIERARCHY", *_hierarchy(0, shaped(body.joint_basis, betas), order)]
            turns = Rotation.from_rotvec(run["pose"][:, order].reshape(-1, 3))
            angles = np.unwrap(
                turns.as_euler("ZXY", True, suppress_warnings=True).reshape(len(run), -1), axis=0, period=360
            )
            pelvis = body.joints(run["pose"], np.tile(betas, (len(run), 1)), run["root_world"])[:, 0]
            lines += ["MOTION", f"Frames: {len(run)}", f"Frame Time: {run.step_s:.8f}"]
            lines += [" ".join(f"{value:.6f}" for value in row) for row in np.hstack([pelvis, angles])]
            write_text(out / item.id / f"{name}.bvh", "\n".join(lines) + "\n")
            write_text(out / item.id / f"{name}.json", json.dumps(certainty_json(run) | world))


def write_amass(items: Iterable[Item], out: Path, options: Options) -> Iterator[str]:
    """Write each unbroken stretch of each person as an AMASS file, with z up.

    `trans` puts SMPL's hips where the labels have them.
    """
    for item in items:
        if not _has_bodies(item.labels):
            yield _no_body(item)
            continue
        T_upright_labels = rotations.rigid(R_Z_UP_Y_UP) @ item.T_upright_world
        for name, run in _runs(moved(item.labels, T_upright_labels)):
            if (shapes := smpl_betas(run, options.smpl)) is None:
                yield ZERO_SHAPE
            if options.smpl is None:
                yield ROUGH_TRANSL
            betas = np.zeros(10) if shapes is None else np.median(shapes, 0)
            exact = {"root": run["root_world"], "own_betas": np.median(run["betas"], 0)}
            exact |= {} if run.joints_world is None else {"joints": run.joints_world}
            with atomic(out / item.id / f"{name}.npz") as scratch:
                np.savez(
                    scratch,
                    allow_pickle=False,
                    poses=np.pad(run["pose"][:, :22].reshape(-1, 66), ((0, 0), (0, 90))),
                    trans=smpl_transl(run, betas, options.smpl),
                    T_upright_labels=T_upright_labels,
                    betas=np.pad(betas, (0, 6)),
                    dmpls=np.zeros((len(run), 8)),
                    gender=run.meta.get("genders", {}).get(str(run.person_id[0]), "neutral"),
                    mocap_framerate=1 / run.step_s,
                    time_s=run.time_s[run.frame] - run.time_s[0],
                    **exact | certainty_arrays(run),
                )
