"""Read MuPoTS-3D, MPI-INF-3DHP and Human3.6M, which give joints in millimetres under fixed cameras."""

from collections import defaultdict
from functools import partial
from pathlib import Path

import numpy as np

from dynacam.benchmark.importers import convert
from dynacam.benchmark.importers.convert import Options, Sequence, Sequences
from dynacam.pipeline.errors import InputError
from dynacam.pipeline.footage_files import frame_files
from dynacam.pipeline.foreign.fields import Fields
from dynacam.pipeline.labels import Labels
from dynacam.pipeline.skeleton import H36M17, PELVIS, as_body25


def _side(side: str, *joints: str) -> tuple[str, ...]:
    return tuple(f"{side}_{joint}" for joint in joints)


_ARM, _LEG = ("shoulder", "elbow", "wrist"), ("hip", "knee", "ankle")
_ARM5, _LEG5 = ("clavicle", *_ARM, "hand"), (*_LEG, "foot", "toe")
# Points that BODY-25 lacks have no name.
MUPOTS = (
    "",
    "",
    *_side("right", *_ARM),
    *_side("left", *_ARM),
    *_side("right", *_LEG),
    *_side("left", *_LEG),
    "",
    "",
    "",
)
_3DHP = (*[""] * 8, *_side("left", *_ARM5), *_side("right", *_ARM5), *_side("left", *_LEG5), *_side("right", *_LEG5))
_LSP = (*_side("right", *_LEG[::-1]), *_side("left", *_LEG), *_side("right", *_ARM[::-1]), *_side("left", *_ARM))
_H36M_FPS, _H36M_TEST = 50, ("9", "11")


def _intrinsics(points: np.ndarray, pixels: np.ndarray) -> np.ndarray | None:
    """Fit intrinsics to 3D points and their pixels. These sets give both, but no camera matrix."""
    if not len(points):
        return None
    rays, pixels = (points[..., :2] / points[..., 2:]).reshape(-1, 2), pixels.reshape(-1, 2)
    (fx, cx), (fy, cy) = (np.polyfit(rays[:, k], pixels[:, k], 1) for k in (0, 1))
    return convert.matrix_of(fx, fy, cx, cy)


def _fixed(
    labels: Labels, points_mm: np.ndarray, pixels: np.ndarray | None, names: tuple[str, ...], K: np.ndarray | None
) -> Labels:
    """Add joints in a fixed camera's frame to the labels, with that camera as the world."""
    keypoints = as_body25(points_mm / 1000, names)
    return labels.with_arrays(
        root_world=keypoints[:, PELVIS],
        keypoints_world=keypoints,
        keypoints_observed=None if pixels is None else convert.observed(pixels, names),
        meta=labels.meta | {"kind": "fixed"},
        **convert.still_camera(len(labels.time_s), K),
    )


def _one_person(count: int, fps: float) -> Labels:
    return convert.new_labels(count, np.arange(count), np.zeros(count, int), fps)


def _mupots(file: Path) -> Sequence:
    cells = Fields.of(file)["annotations"]
    if getattr(cells.value, "ndim", 0) != 2:
        raise cells.problem("should be cells, with a row for each frame and a column for each person")
    every = {(t, p): cells[t, p][0, 0] for t, p in np.ndindex(cells.value.shape)}
    valid = {place: cell for place, cell in every.items() if cell["isValidFrame"].array()}
    points, pixels = (
        np.array([cell[key].array(n, 17).T for cell in valid.values()]).reshape(-1, 17, n)
        for key, n in (("annot3", 3), ("annot2", 2))
    )
    frame, person = np.array(list(valid), int).reshape(-1, 2).T
    labels = convert.new_labels(len(cells.value), frame, person, meta={"partly_labelled": True})
    labels = _fixed(labels, points, pixels, MUPOTS, _intrinsics(points, pixels))
    if (flags_file := file.with_name("occlusion.mat")).exists():
        flags = Fields.of(flags_file)["occlusion_labels"]
        labels = labels.with_arrays(seen=np.array([flags[place].array(17).mean() < 0.7 for place in valid], bool))
    return Sequence(labels, "test", frame_files(file.parent)[: len(cells.value)] or None)


def mupots(path: Path, options: Options) -> Sequences:
    """Yield a sequence for each MuPoTS-3D annotation file."""
    for file in convert.files_like(path, "annot.mat"):
        yield file.absolute().parent.name, partial(_mupots, file)


def _3dhp_view(data: Fields, folder: Path, view: int) -> Sequence:
    points, pixels = data["annot3"][view, 0].array("T", 28, 3), data["annot2"][view, 0].array("T", 28, 2)
    video = folder / "imageSequence" / f"video_{view}.avi"
    labels = _fixed(_one_person(len(points), 25), points, pixels, _3DHP, _intrinsics(points, pixels))
    return Sequence(labels, "train", video if video.exists() else None)


def _3dhp_test(file: Path) -> Sequence:
    data, folder = Fields.of(file), file.parent / "imageSequence"
    points, pixels = data["annot3"].array("T", 17, 3), data["annot2"].array("T", 17, 2)
    valid = data["valid_frame"].array("T") > 0
    labels = _fixed(_one_person(len(points), 25), points, pixels, MUPOTS, _intrinsics(points[valid], pixels[valid]))
    return Sequence(
        labels.with_arrays(accepted=valid), "test", frame_files(folder)[: len(points)] if folder.is_dir() else None
    )


def mpi_inf_3dhp(path: Path, options: Options) -> Sequences:
    """Yield each test sequence of MPI-INF-3DHP, and each camera's view of its training sequences."""
    for file in convert.files_like(path, "annot*.mat"):
        folder = file.absolute().parent
        if file.stem == "annot_data":
            yield folder.name, partial(_3dhp_test, file)
            continue
        data = Fields.of(file)
        views = data["annot3"].names()
        # The usual download has the videos of only some cameras.
        for view in [k for k in views if (folder / "imageSequence" / f"video_{k}.avi").exists()] or views:
            yield f"{folder.parent.name}-{folder.name}-{view}", partial(_3dhp_view, data.with_own_sizes(), folder, view)


def _existing(folders: list[Path], names: list[str]) -> list[Path] | None:
    return next(([folder / name for name in names] for folder in folders if (folder / names[0]).exists()), None)


def _h36m_json(images: list[Fields], parts: dict[str, Fields], folder: Path, split: str) -> Sequence:
    """Read one camera's view of one take from Human3.6M's JSON files."""
    images = sorted(images, key=lambda image: int(image["frame_idx"].whole()))
    frames = [str(image["frame_idx"].whole()) for image in images]
    action, take, view = (str(images[0][key].whole()) for key in ("action_idx", "subaction_idx", "cam_idx"))
    camera, take_joints = parts["camera"][view], parts["joint_3d"][action][take]
    points = np.array([take_joints[k].array(17, 3) for k in frames]) @ camera["R"].array(3, 3).T + camera["t"].array(3)
    K = convert.matrix_of(*camera["f"].array(2), *camera["c"].array(2))
    labels = _fixed(_one_person(len(frames), _H36M_FPS), points, None, H36M17, K)
    pictures = _existing([folder.parent / "images", folder / "images"], [image["file_name"].text() for image in images])
    size = np.array([images[0]["width"].whole(), images[0]["height"].whole()]) if "width" in images[0] else None
    return Sequence(labels.with_arrays(time_s=np.array(frames, float) / _H36M_FPS, image_size=size), split, pictures)


def _h36m_spin(data: Fields, rows: list[int], names: list[str], folder: Path, split: str) -> Sequence:
    """Read one take from SPIN's file. Its joints are relative to the pelvis, so there is no root and no path."""
    points, pixels = (
        np.array([data[key][k].array(24, n)[: len(_LSP)] for k in rows]) for key, n in (("S", 4), ("part", 3))
    )
    try:
        numbers = np.array([int(Path(name).stem.rpartition("_")[2]) for name in names])
    except ValueError as error:
        raise data["imgname"].problem("should end in frame numbers") from error
    labels = _one_person(len(rows), _H36M_FPS).with_arrays(
        time_s=numbers / _H36M_FPS,
        keypoints_world=as_body25(np.where(points[..., 3:] > 0, points[..., :3], np.nan), _LSP),
        keypoints_observed=convert.observed(pixels, _LSP, pixels[..., 2] > 0),
        meta={"kind": "fixed"},
        **convert.still_camera(len(rows), None),
    )
    return Sequence(labels, split, _existing([folder, folder.parent], names))


def human36m(path: Path, options: Options) -> Sequences:
    """Yield each take of Human3.6M, from its JSON files or from SPIN's npz files."""
    for file in convert.files_like(path, "Human36M_subject*_data.json" if path.is_dir() else "*"):
        if file.suffix.lower() == ".npz":
            continue
        if not file.name.endswith("_data.json"):
            raise InputError(f"{file} is neither Human36M_subject<n>_data.json nor an npz of SPIN's")
        stem, takes = file.name.removesuffix("data.json"), defaultdict(list)
        subject = stem.removeprefix("Human36M_subject").rstrip("_")
        parts = {name: Fields.of(file.with_name(f"{stem}{name}.json")) for name in ("camera", "joint_3d")}
        for image in Fields.of(file)["images"]:
            takes["-".join(str(image[key].whole()) for key in ("action_idx", "subaction_idx", "cam_idx"))].append(image)
        for take, images in takes.items():
            split = "test" if subject in _H36M_TEST else "train"
            yield f"S{subject}-{take}", partial(_h36m_json, images, parts, file.absolute().parent, split)
    for file in (file for file in convert.files_like(path, "h36m*.npz") if file.suffix.lower() == ".npz"):
        data, rows = Fields.of(file), defaultdict(list)
        names = [str(name.text()) for name in data["imgname"]]
        for k in sorted(range(len(names)), key=names.__getitem__):
            rows[Path(names[k]).stem.rpartition("_")[0]].append(k)
        for take, own in rows.items():
            split = "test" if take.partition("_")[0].lstrip("S") in _H36M_TEST else "train"
            yield take, partial(_h36m_spin, data, own, [names[k] for k in own], file.absolute().parent, split)
