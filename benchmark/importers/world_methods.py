"""Read the output of WHAM, GVHMR, TRAM and SLAHMR.

They give only model parameters, so their roots and joints need the user's body model.
"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from dynacam.benchmark.importers import convert
from dynacam.benchmark.importers.convert import Options
from dynacam.pipeline.errors import InputError
from dynacam.pipeline.foreign.fields import Fields
from dynacam.pipeline.geometry import rotations
from dynacam.pipeline.geometry.cameras import intrinsics
from dynacam.pipeline.labels import Labels
from dynacam.pipeline.odometry.from_people import cameras_from_people
from dynacam.pipeline.reprojection import moved


def _joined(parts: Sequence[tuple[np.ndarray, ...]], path: Path) -> list[np.ndarray]:
    if not parts:
        raise InputError(f"{path} holds no tracks")
    return [np.concatenate(column) for column in zip(*parts, strict=True)]


def wham(file: Path, options: Options, truth: Labels | None) -> Labels:
    """Read one clip of WHAM's output.

    Each track has its own world. All are rotated into the axes of the first camera, and keep their origins.
    """
    smpl, data = options.bodies.needed("WHAM's importer"), Fields.of(file)
    tracks: list[tuple[Labels, np.ndarray, np.ndarray]] = []
    if truth is None or truth.image_size is None:
        raise InputError("WHAM's files do not say the picture's size, which its camera needs: give --dataset")
    for person in data.names():
        own = data[person].with_own_sizes()
        frame, betas = own["frame_ids"].frames("T"), own["betas"].array("T", 10)
        poses = own["pose_world"].array("T", 24, 3), own["pose"].array("T", 24, 3)
        root, seen = (
            convert.to_hips(own[key].array("T", 3), "transl", pose[:, 0], betas, smpl)
            for key, pose in zip(("trans_world", "trans"), poses, strict=True)
        )
        track = convert.new_labels(
            0, frame, np.full(len(frame), len(tracks)), root_world=root, root_camera=seen, pose=poses[0]
        )
        tracks.append((track, rotations.exp(poses[1][:, 0]), betas))

    parts: list[tuple[np.ndarray, ...]] = []
    R_camera_world: dict[int, np.ndarray] = {}
    for track, R_camera_body, betas in sorted((t for t in tracks if len(t[0])), key=lambda t: t[0].frame[0]):
        R_camera_own = R_camera_body @ rotations.exp(track["pose"][:, 0]).mT
        latest = max((k for k in R_camera_world if k <= track.frame[0]), default=-1)
        R_world_own = R_camera_world.get(latest, np.eye(3)).T @ R_camera_own[0]
        R_camera_world = dict(zip(track.frame.tolist(), R_camera_own @ R_world_own.T, strict=True)) | R_camera_world
        track = moved(track, rotations.rigid(R_world_own))
        parts.append(
            (*(track[k] for k in ("frame", "person_id", "root_world", "root_camera", "pose")), R_camera_body, betas)
        )
    frame, person, root, seen, pose, R_camera_body, betas = _joined(parts, file)
    count = frame.max() + 1
    K = np.tile(intrinsics(np.hypot(*truth.size), truth.size), (count, 1, 1))
    labels = convert.new_labels(count, frame, person, K=K, root_world=root, root_camera=seen, pose=pose)
    return convert.with_body(labels.with_arrays(T_camera_world=cameras_from_people(labels, R_camera_body)), betas, smpl)


def gvhmr(file: Path, options: Options, truth: Labels | None) -> Labels:
    """Read one clip of GVHMR's output, which holds one SMPL-X person."""
    model, data = options.bodies.needed("GVHMR's importer", model="SMPL-X"), Fields.of(file)
    world, camera = data["smpl_params_global"], data["smpl_params_incam"]
    betas, turns = world["betas"].array("T", 10), [own["global_orient"].array("T", 3) for own in (world, camera)]
    root, seen = (
        convert.to_hips(own["transl"].array("T", 3), "transl", turn, betas, model, "SMPL-X")
        for own, turn in zip((world, camera), turns, strict=True)
    )
    labels = convert.new_labels(
        len(root),
        np.arange(len(root)),
        np.zeros(len(root), int),
        K=data["K_fullimg"].array("T", 3, 3),
        root_world=root,
        root_camera=seen,
        pose=convert.full_pose(turns[0], world["body_pose"].array("T", 21, 3)),
    )
    labels = labels.with_arrays(T_camera_world=cameras_from_people(labels, rotations.exp(turns[1])))
    return convert.with_body(labels, betas, model, "SMPL-X")


def tram(file: Path, options: Options, truth: Labels | None) -> Labels:
    """Read one clip of TRAM's output: its camera file, and the tracks beside it."""
    smpl, camera, parts = options.bodies.needed("TRAM's importer"), Fields.of(file), []
    R, t = camera["pred_cam_R"].array("T", 3, 3), camera["pred_cam_T"].array("T", 3)
    for number, track in enumerate(convert.files_like(file.parent, "hps_track_*.npy")):
        own = Fields.of(track)
        frame, turns = own["frame"].whole("T", below=len(R)), own["pred_rotmat"].array("T", 24, 3, 3)
        betas = own["pred_shape"].array("T", 10)
        seen = convert.to_hips(own["pred_trans"].array("T", 3), "transl", rotations.log(turns[:, 0]), betas, smpl)
        turns[:, 0] = R[frame] @ turns[:, 0]
        root = rotations.rotate(R[frame], seen) + t[frame]
        parts.append((frame, np.full(len(frame), number), root, rotations.log(turns), betas))
    frame, person, root, pose, betas = _joined(parts, file.parent / "hps")
    K = convert.matrix_of(*[float(camera["img_focal"].array())] * 2, *camera["img_center"].array(2))
    cameras = {"K": np.tile(K, (len(R), 1, 1)), "T_camera_world": np.linalg.inv(rotations.rigid(R, t))}
    return convert.with_body(
        convert.new_labels(len(R), frame, person, root_world=root, pose=pose, **cameras), betas, smpl
    )


def slahmr(file: Path, options: Options, truth: Labels | None) -> Labels:
    """Read one clip of SLAHMR's output, which holds SMPL-H people."""
    model, data = options.bodies.needed("SLAHMR's importer", model="SMPL-H"), Fields.of(file)
    transl, turn = data["trans"].array("P", "T", 3), data["root_orient"].array("P", "T", 3)
    present = data["track_mask"].array("P", "T") > 0 if "track_mask" in data else np.ones(transl.shape[:2], bool)
    (person, frame), count = np.nonzero(present), transl.shape[1]
    betas = data["betas"].array("P", "B")[person]
    labels = convert.new_labels(
        count,
        frame,
        person,
        K=np.tile(convert.matrix_of(*data["intrins"].array(4)), (count, 1, 1)),
        T_camera_world=rotations.rigid(data["cam_R"].array("P", "T", 3, 3)[0], data["cam_t"].array("P", "T", 3)[0]),
        root_world=convert.to_hips(transl[present], "transl", turn[present], betas, model, "SMPL-H"),
        pose=convert.full_pose(turn[present], data["pose_body"].array("P", "T", 21, 3)[present]),
    )
    return convert.with_body(labels, betas, model, "SMPL-H")
