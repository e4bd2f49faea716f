"""Read the output of TRACE, GLAMR, BEV and BEV+DPVO, the methods of the TRACE paper. All give 2D points."""

from pathlib import Path

import numpy as np

from dynacam.benchmark.importers import convert
from dynacam.benchmark.importers.convert import Options
from dynacam.benchmark.importers.released import ABSENT
from dynacam.pipeline.errors import InputError
from dynacam.pipeline.foreign.fields import Fields
from dynacam.pipeline.foreign.layouts import bev_frames, glamr_rows, identities, smpl_pixels
from dynacam.pipeline.geometry import boxes, rotations
from dynacam.pipeline.geometry.cameras import focal_from_fov, intrinsics
from dynacam.pipeline.labels import Labels
from dynacam.pipeline.odometry.from_people import cameras_from_people
from dynacam.pipeline.skeleton import REGRESSED_HIPS, TRACE44, as_body25, reordered

_GLAMR_SLOTS = {"hip": 1, "knee": 4, "ankle": 7, "shoulder": 20, "elbow": 22}
"""These index the left joints among GLAMR's 26 points. Each right joint follows its left one."""
_BEV_FOV_DEG = 60.0


def _seen(frame: np.ndarray, pixels: np.ndarray, person: np.ndarray | None, **arrays: np.ndarray | None) -> Labels:
    """Build labels from 2D points, linking boxes by overlap if identities are missing or repeated.

    `pixels` begin with SMPL's joints, and continue in TRACE's order.
    """
    box = boxes.person_box(pixels[:, :35])
    person = identities(frame, box, person)
    keypoints = as_body25(pixels[:, :35], TRACE44[: min(pixels.shape[1], 35)])
    return convert.new_labels(frame.max(initial=-1) + 1, frame, person, box_xyxy=box, keypoints_2d=keypoints, **arrays)


def _slots(pixels: np.ndarray) -> np.ndarray:
    """Cut or pad pixels (N, J, 2) to TRACE's 44 points."""
    return np.pad(pixels[:, :44], ((0, 0), (0, max(44 - pixels.shape[1], 0)), (0, 0)), constant_values=np.nan)


def _with_joints(labels: Labels, joints: np.ndarray, R_world_camera: np.ndarray) -> Labels:
    """Add world joints and keypoints, from TRACE's first 35 joints in the camera's axes."""
    joints = (joints - joints[:, 1:3].mean(1, keepdims=True)) @ R_world_camera.mT + labels["root_world"][:, None]
    return labels.with_arrays(joints_world=joints[:, :24], keypoints_world=as_body25(joints[:, :35], TRACE44[:35]))


def trace(file: Path, options: Options, truth: Labels | None) -> Labels:
    """Read one clip of TRACE's output. Its cameras are derived from each person's two orientations."""
    data = Fields.of(file)["outputs"]
    frame, pixels = data["reorganize_idx"].frames("N"), smpl_pixels(data["pj2d_org"], "N")
    thetas = data["smpl_thetas"].array("N", 24, 3) if "smpl_thetas" in data else None
    labels = _seen(
        frame,
        pixels,
        data["track_ids"].array("N").astype(int) if "track_ids" in data else None,
        released_2d=_slots(pixels),
        root_world=data["world_trans"].array("N", 3),
        root_camera=data["cam_trans"].array("N", 3) if "cam_trans" in data else None,
        pose=convert.full_pose(data["world_global_rots"].array("N", 3), None if thetas is None else thetas[:, 1:]),
    )
    if thetas is None or not len(labels):
        return labels
    R_camera_body = rotations.exp(thetas[:, 0])
    T = cameras_from_people(labels, R_camera_body)
    T[0] = np.eye(4)  # Its world is its first camera, whatever its two orientations say.
    labels = labels.with_arrays(T_camera_world=T)
    if "smpl_betas" in data:
        labels = convert.with_body(labels, data["smpl_betas"].array("N", "B"), options.bodies.file())
    if labels.joints_world is None and "j3d" in data:
        R_world_camera = rotations.exp(labels["pose"][:, 0]) @ R_camera_body.mT
        labels = _with_joints(labels, data["j3d"].array("N", 44, 3), R_world_camera)
    return labels


def glamr(file: Path, options: Options, truth: Labels | None) -> Labels:
    """Read one clip of GLAMR's output.

    Its root is SMPL's joint 0, about 9 cm above the hips. That is corrected only with the user's SMPL.
    """
    data, parts = Fields.of(file), []
    names = [""] * 26
    for part, slot in _GLAMR_SLOTS.items():
        names[slot : slot + 2] = f"left_{part}", f"right_{part}"
    for person in data["person_data"].names():
        own = data["person_data"][person].with_own_sizes()
        root = own["root_trans_world"].array("T", 3)
        frame, rows = glamr_rows(own, len(root))
        body = own["smpl_pose"].array("T", 23, 3) if "smpl_pose" in own else None
        pose = convert.full_pose(own["smpl_orient_world"].array("T", 3), body)
        betas = own["smpl_beta"].array("T", 10) if "smpl_beta" in own else np.full((len(root), 10), np.nan)
        pixels = reordered(own["kp_2d_pred"].array("T", 26, 2, gaps=True), names, TRACE44)
        identity = Fields(person, own.file, own.name).whole()
        parts.append((frame, np.full(len(frame), identity), pixels[rows], root[rows], pose[rows], betas[rows]))
    if not parts:
        return convert.new_labels(0, np.zeros(0, int), np.zeros(0, int))
    frame, person, pixels, root, pose, betas = map(np.concatenate, zip(*parts, strict=True))
    # The released evaluator compares GLAMR's hips with the regressed ones, not with SMPL's.
    slots = np.nan_to_num(pixels, nan=ABSENT)
    slots[:, REGRESSED_HIPS], slots[:, 1:3] = pixels[:, 1:3], ABSENT
    labels = _seen(frame, pixels, person, released_2d=slots, root_world=root, pose=pose)
    if "cam_pose" in data:
        T = data["cam_pose"].array("frames", 4, 4)
        if len(T) < len(labels.time_s):
            raise data["cam_pose"].problem(f"has {len(T)} frames, but people appear in {len(labels.time_s)}")
        labels = labels.with_arrays(time_s=np.arange(len(T)) / 30, T_camera_world=T)
    if np.isnan(betas).any() or np.isnan(pose).any():
        return labels
    if (smpl := options.bodies.file()) is not None:
        labels = labels.with_arrays(root_world=convert.to_hips(root, "joint-0", pose[:, 0], betas, smpl))
    return convert.with_body(labels, betas, smpl)


def bev_dpvo(file: Path, options: Options, truth: Labels | None) -> Labels:
    """Read one clip of BEV+DPVO's output. It has no identities, so boxes are linked by overlap."""
    data, parts = Fields.of(file)["results"], []
    rows = {frame: k + 1 for k, frame in enumerate(np.flatnonzero(data["frame2ind"].array("frames")).tolist())} | {0: 0}
    for frame, row in sorted(rows.items()):
        pixels, root, turn = (
            data[key][row].with_own_sizes() for key in ("pj2d_org", "root_trans_world", "smpl_orient_world")
        )
        people = ["P"] if np.ndim(pixels.value) == 3 else []
        found = smpl_pixels(pixels, *people)
        found = found.reshape(-1, *found.shape[-2:])[:, :35]
        parts.append((np.full(len(found), frame), found, root.array(len(found), 3), turn.array(len(found), 3)))
    frames, points, roots, turns = map(np.concatenate, zip(*parts, strict=True))
    return _seen(
        frames, points, None, released_2d=_slots(points[:, :24]), root_world=roots, pose=convert.full_pose(turns, None)
    )


def bev(path: Path, options: Options, truth: Labels | None) -> Labels:
    """Read one clip of BEV's output, using the camera's frame as the world."""
    video, parts = path if path.is_file() else path / "video_results.npz", []
    for index, own in bev_frames([video] if video.exists() else convert.files_like(path, "*.npz"), video.exists()):
        root = own["cam_trans"].array("N", 3)
        person = own["track_ids"].array("N").astype(int) if "track_ids" in own else np.zeros(len(root), int) - 1
        bodies = (
            own["smpl_thetas"].array("N", 24, 3),
            own["smpl_betas"].array("N", "B"),
            own["joints"].array("N", 71, 3),
        )
        parts.append((np.full(len(root), index), person, smpl_pixels(own["pj2d_org"], "N"), root, *bodies))
    if not parts:
        raise InputError(f"{path} holds no results of BEV")
    frame, person, pixels, root, pose, betas, joints = map(np.concatenate, zip(*parts, strict=True))
    labels = _seen(frame, pixels, None if (person < 0).any() else person, root_world=root, pose=pose)
    labels = _with_joints(convert.with_body(labels, betas, None), joints, np.eye(3))
    known = truth is not None and truth.image_size is not None
    K = intrinsics(focal_from_fov(_BEV_FOV_DEG, max(truth.size)), truth.size) if truth is not None and known else None
    return labels.with_arrays(**convert.still_camera(len(labels.time_s), K))
