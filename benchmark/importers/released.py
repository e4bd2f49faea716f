"""Read the released DynaCam dataset: `annotations/<split>.npz` beside `video_frames/<split>/<sequence>/`."""

from functools import partial
from pathlib import Path

import numpy as np

from dynacam.benchmark.importers import convert
from dynacam.benchmark.importers.convert import Options, Sequence, Sequences
from dynacam.pipeline.certainty import MEASURES
from dynacam.pipeline.errors import InputError
from dynacam.pipeline.footage_files import frame_files, listing
from dynacam.pipeline.foreign.fields import Fields
from dynacam.pipeline.geometry import rotations
from dynacam.pipeline.labels import SCHEMA
from dynacam.pipeline.skeleton import BODY25, TRACE44
from dynacam.pipeline.video.stills import stored_size

KINDS = {"panorama": "rotating", "translation": "translating"}
EXTRAS = "sequence_dict", "ID_num"
ABSENT = -2.0
_MIN_CONFIDENCE = 0.1


def _places(entry: Fields, pictures: list[Path]) -> np.ndarray:
    """Return each labelled frame's index among the pictures. Without pictures, every frame counts as labelled."""
    ids = entry["frame_ids"].whole("T")
    if len(np.unique(ids)) < len(ids) or not len(ids):
        raise entry["frame_ids"].problem("is empty, or names a frame twice")
    stems = [int(p.stem) if p.stem.isdecimal() else -1 for p in pictures] or sorted(ids.tolist())
    place = {stem: k for k, stem in enumerate(stems)}
    if missing := [k for k in ids.tolist() if k not in place]:
        raise entry["frame_ids"].problem(f"names frame {missing[0]}, which has no picture")
    return np.array([place[k] for k in ids.tolist()])


def _seen(points: Fields) -> tuple[np.ndarray, np.ndarray]:
    """Return 2D keypoints both as they are stored and in BODY-25 order."""
    raw = points.array("P", "T", f"J of {points.name}", 3, gaps=True)
    if raw.shape[2] not in (25, 44):
        raise points.problem(f"has {raw.shape[2]} joints, not 25 or 44")
    known = (raw[..., 2] >= _MIN_CONFIDENCE) & (raw[..., 0] != ABSENT)
    return raw, convert.observed(raw, BODY25 if raw.shape[2] == 25 else TRACE44, known)


def _certainty(entry: Fields) -> dict[str, np.ndarray]:
    """Read the mask, errors and contacts that DynaCam's own export adds to the layout."""
    found = {}
    for key in (key for key in ("joint_estimated", *MEASURES) if key in entry):
        shape = SCHEMA[key]["shape"][1:]
        found[key] = entry[key].array("P", "T", *shape, gaps=True).reshape(-1, *shape).astype(SCHEMA[key]["dtype"])
    return found


def _sequence(entry: Fields, folder: Path, prefix: str, split: str, options: Options) -> Sequence:
    """Read one sequence, and move it into the world of its first camera."""
    pictures = frame_files(folder) if folder.is_dir() else []
    place, people = _places(entry, pictures), entry["person_id"].array("P").astype(int)
    if len(np.unique(people)) < len(people):
        raise entry["person_id"].problem("names someone twice")
    count = len(pictures) or len(place)
    raw, seen = _seen(entry["kp2ds"])
    K, extrinsics = entry["camera_intrinsics"].array("T", 3, 3), entry["camera_extrinsics"].array("T", "rows", 4)
    if extrinsics.shape[1] not in (3, 4):
        raise entry["camera_extrinsics"].problem("should be 3×4 or 4×4 for each frame")
    meta = {"kind": KINDS[prefix], "partly_labelled": True, "subjects": people.tolist()}
    if "seq_bboxes" in entry:
        # The pictures are windows already, while the intrinsics describe the frame that they were cut from.
        window = entry["seq_bboxes"].array("T", 2, 2)
        size = stored_size(pictures[place[0]]) if pictures else window[0, 1] - window[0, 0]
        if np.abs(window[0, 1] - window[0, 0] - size).max() <= 2:
            meta |= {"given_principal_point": K[0, :2, 2].tolist()} if window[:, 0].any() else {}
            K[:, :2, 2] -= window[:, 0]
            seen = _seen(entry["kp2ds_crop"])[1] if "kp2ds_crop" in entry else seen

    cameras = {"K": np.full((count, 3, 3), np.nan), "T_camera_world": np.full((count, 4, 4), np.nan)}
    cameras["K"][place], cameras["T_camera_world"][place] = (
        K,
        rotations.rigid(extrinsics[:, :3, :3], extrinsics[:, :3, 3]),
    )
    orientation, betas = (
        entry["world_grots"].array("P", "T", 3),
        entry["betas"].array("P", "T", "B").reshape(-1, entry.sizes["B"]),
    )
    pose = convert.full_pose(
        orientation.reshape(-1, 3), entry["poses"].array("P", "T", 24, 3).reshape(-1, 24, 3)[:, 1:]
    )
    root, smpl = entry["world_trans"].array("P", "T", 3).reshape(-1, 3), options.bodies.file()
    if options.root != "mid-hip":
        root = convert.to_hips(root, options.root, pose[:, 0], betas, options.bodies.needed(f"--root {options.root}"))
    slots = np.pad(raw[..., :2], ((0, 0), (0, 0), (0, 44 - raw.shape[2]), (0, 0)), constant_values=ABSENT)
    labels = convert.new_labels(
        count,
        np.tile(place, len(people)),
        np.repeat(people, len(place)),
        labelled=np.isin(np.arange(count), place),
        root_world=root,
        pose=pose,
        keypoints_observed=seen.reshape(-1, 25, 3),
        released_2d=slots.reshape(-1, 44, 2),
        meta=meta,
        **cameras,
        **_certainty(entry),
    )
    labels.meta["T_released_world"] = np.linalg.inv(convert.first_camera(labels)).tolist()
    return Sequence(convert.with_body(convert.in_first_camera(labels), betas, smpl), split, pictures or None)


def dynacam(path: Path, options: Options) -> Sequences:
    """Yield each sequence of the released dataset. One that has frames but no labels fails when it is read."""
    for file in convert.files_like(path, "*_*.npz"):
        prefix, _, split = file.stem.partition("_")
        if prefix not in KINDS or split not in ("train", "val", "test"):
            if file == path:
                raise InputError(f"{path} should be named like panorama_test.npz or translation_train.npz")
            continue
        annots, frames = Fields.of(file)["annots"], file.absolute().parents[1] / "video_frames" / file.stem
        names = [name for name in annots.names() if name not in EXTRAS]
        for name in names:
            yield (
                str(name),
                partial(_sequence, annots[name].with_own_sizes(), frames / str(name), prefix, split, options),
            )
        for folder in listing(frames) if frames.is_dir() else ():
            if folder.is_dir() and folder.name not in names:
                yield folder.name, partial(_unlabelled, file)


def _unlabelled(file: Path) -> Sequence:
    raise InputError(f"it has frames, but no labels in {file.name}")
