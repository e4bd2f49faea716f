"""Read 3DPW and EMDB, which give SMPL bodies under a moving camera."""

from functools import partial
from pathlib import Path

import numpy as np

from dynacam.benchmark.importers import convert
from dynacam.benchmark.importers.convert import Options, Sequence, Sequences
from dynacam.pipeline.footage_files import frame_files
from dynacam.pipeline.foreign.fields import Fields
from dynacam.pipeline.skeleton import BODY25, SMPL_JOINTS, as_body25

_OPENPOSE18 = (*BODY25[:8], *BODY25[9:19])
_GENDERS = {"m": "male", "f": "female", "n": "neutral"}
_SPLITS = {"train": "train", "validation": "val"}
# fmt: off
DYNA3DPW = {"office_phoneCall_00": 0} | {f"downtown_{name}": start for name, start in {
    "bar_00": 66, "bus_00": 0, "cafe_00": 128, "car_00": 0, "crossStreets_00": 152, "enterShop_00": 0,
    "rampAndStairs_00": 0, "runForBus_00": 88, "runForBus_01": 300, "sitOnStairs_00": 94, "walkBridge_01": 156,
    "walking_00": 0, "warmWelcome_00": 0, "weeklyMarket_00": 0, "windowShopping_00": 0,
}.items()}
"""Each sequence of Dyna3DPW starts at this frame of its 3DPW sequence."""
# fmt: on


def _gender(field: Fields) -> str:
    if (gender := _GENDERS.get(field.text()[:1].lower())) is None:
        raise field.problem("should be male, female or neutral")
    return gender


def _pictures(folder: Path, count: int, start: int = 0) -> list[Path] | None:
    return frame_files(folder)[start:count] if folder.is_dir() else None


def _three_dpw(file: Path, start: int, options: Options) -> Sequence:
    data = Fields.of(file)
    T, people = data["cam_poses"].array("T", 4, 4), data["poses"].names()

    def stacked(key: str, *shape: int) -> np.ndarray:
        return np.concatenate([data[key][k].array("T", *shape) for k in people])

    count, joints, seen = len(T), stacked("jointPositions", 24, 3), stacked("poses2d", 3, 18).mT
    betas = np.repeat([data["betas"][k].with_own_sizes().array("B")[:10] for k in people], count, 0)
    genders = {str(k): _gender(data["genders"][k]) for k in people}
    labels = convert.new_labels(
        count,
        np.tile(np.arange(count), len(people)),
        np.repeat(people, count),
        K=np.tile(data["cam_intrinsics"].array(3, 3), (count, 1, 1)),
        T_camera_world=T,
        root_world=joints[:, 1:3].mean(1),
        joints_world=joints,
        keypoints_world=as_body25(joints, SMPL_JOINTS),
        keypoints_observed=convert.observed(seen, _OPENPOSE18, seen[..., 2] > 0),
        pose=stacked("poses", 24, 3),
        betas=betas,
        accepted=(stacked("campose_valid") > 0) & seen.any((1, 2)),
        meta={"kind": "travelling", "partly_labelled": True, "body_model": "smpl", "genders": genders},
    )
    if start >= count:
        raise data["cam_poses"].problem(f"has {count} frames, but Dyna3DPW begins at frame {start}")
    pictures = _pictures(file.absolute().parent.parent.parent / "imageFiles" / file.stem, count, start)
    return Sequence(
        convert.in_first_camera(labels.frames(start, count)), _SPLITS.get(file.parent.name, "test"), pictures
    )


def three_dpw(path: Path, options: Options) -> Sequences:
    """Yield each sequence of 3DPW."""
    for file in convert.files_like(path, "*.pkl"):
        yield file.stem, partial(_three_dpw, file, 0, options)


def dyna3dpw(path: Path, options: Options) -> Sequences:
    """Yield the 16 sequences of 3DPW that make up Dyna3DPW, each from its start frame."""
    for file in convert.files_like(path, "*.pkl"):
        if file.stem in DYNA3DPW:
            yield file.stem, partial(_three_dpw, file, DYNA3DPW[file.stem], options)


def _emdb(file: Path, options: Options) -> Sequence:
    data = Fields.of(file)
    camera, smpl, gender = data["camera"], data["smpl"], _gender(data["gender"])
    model, T = options.bodies.needed("EMDB's importer", gender), camera["extrinsics"].array("T", 4, 4)
    count, pose = len(T), convert.full_pose(smpl["poses_root"].array("T", 3), smpl["poses_body"].array("T", 23, 3))
    betas = np.tile(smpl["betas"].array(10), (count, 1))
    subsets = [name for name in ("emdb1", "emdb2") if data[name].array()]
    labels = convert.new_labels(
        count,
        np.arange(count),
        np.zeros(count, int),
        image_size=np.array([camera["width"].whole(), camera["height"].whole()]),
        K=np.tile(camera["intrinsics"].array(3, 3), (count, 1, 1)),
        T_camera_world=T,
        root_world=convert.to_hips(smpl["trans"].array("T", 3), "transl", pose[:, 0], betas, model),
        pose=pose,
        keypoints_observed=convert.observed(data["kp2d"].array("T", 24, 2, gaps=True), SMPL_JOINTS),
        accepted=data["good_frames_mask"].array("T") > 0,
        meta={"kind": "travelling", "partly_labelled": True, "genders": {"0": gender}, "subsets": subsets},
    )
    labels = convert.with_body(convert.in_first_camera(labels), betas, model)
    return Sequence(labels, "test" if subsets else "train", _pictures(file.parent / "images", count))


def emdb(path: Path, options: Options, subset: str | None = None) -> Sequences:
    """Yield each sequence of EMDB, or only those of `subset`, which is "emdb1" or "emdb2"."""
    for file in convert.files_like(path, "*_data.pkl"):
        if subset is None or Fields.of(file)[subset].array():
            yield file.stem.removesuffix("_data"), partial(_emdb, file, options)
