"""Read bodies from the output of GVHMR, WHAM, TRAM, SLAHMR, 4DHumans, TRACE, BEV, GLAMR and DynaCam.

Only each body's pose and its place in the picture are read, so none of these needs a body model's file.
"""

from collections.abc import Callable

import numpy as np

from dynacam.pipeline.body.smpl_skeleton import BODY_JOINTS, Family
from dynacam.pipeline.errors import InputError
from dynacam.pipeline.foreign.fields import Fields
from dynacam.pipeline.foreign.found import Found, Reading
from dynacam.pipeline.foreign.layouts import bev_frames, glamr_rows, identities, smpl_pixels
from dynacam.pipeline.foreign.smpl_points import Posed, keypoints_of_joints, posed
from dynacam.pipeline.geometry import boxes, rotations
from dynacam.pipeline.geometry.cameras import intrinsics
from dynacam.pipeline.labels import Labels
from dynacam.pipeline.mot import MAX_FRAMES
from dynacam.pipeline.perception.given_bodies import GivenBodies

Reader = Callable[[Fields, Reading], Found]


def _boxes(joints_camera_m: np.ndarray, K: np.ndarray) -> np.ndarray:
    """Return the boxes of these joints (N, J, 3) under one lens or one for each row. Behind the camera they are NaN."""
    depth_m = np.where(joints_camera_m[..., 2:] > 0, joints_camera_m[..., 2:], np.nan)
    return boxes.person_box((joints_camera_m / depth_m @ K.mT)[..., :2])


def _track(frame: np.ndarray, person: int, bodies: Posed, transl_m: np.ndarray, K: np.ndarray) -> GivenBodies:
    """Place one person's bodies, which are in the camera's axes, by their model's translation."""
    box = _boxes(bodies.joints_m + transl_m[:, None], K)
    return GivenBodies(frame, np.full(len(frame), person), bodies.keypoints_m + transl_m[:, None], box)


def _joined(orientation: np.ndarray, body: np.ndarray) -> np.ndarray:
    return np.concatenate([orientation[:, None], body], 1)


def _gvhmr(data: Fields, reading: Reading) -> Found:
    own, K = data["smpl_params_incam"], data["K_fullimg"].array("T", 3, 3)
    pose = _joined(own["global_orient"].array("T", 3), own["body_pose"].array("T", 21, 3))
    track = _track(np.arange(len(K)), 0, posed(pose, None, "SMPL-X", None), own["transl"].array("T", 3), K)
    return Found([track], len(K), 2 * K[0, :2, 2] if len(K) else None)


def _wham(data: Fields, reading: Reading) -> Found:
    """WHAM does not store its lens, whose focal length is the picture's diagonal."""
    K, tracks = intrinsics(np.hypot(*reading.size), reading.size), []
    for person, own in enumerate(each.with_own_sizes() for each in data):
        bodies = posed(own["pose"].array("T", 24, 3), own["betas"].array("T", 10), "SMPL", reading.smpl)
        tracks.append(_track(own["frame_ids"].frames("T"), person, bodies, own["trans"].array("T", 3), K))
    return Found(tracks)


def _tram(data: Fields, reading: Reading) -> Found:
    if len(reading.files) < 2:
        raise data.problem("is TRAM's camera: name it camera.npy, and keep its folder hps of tracks beside it")
    K, tracks = np.diag([float(data["img_focal"].array())] * 2 + [1.0]), []
    K[:2, 2] = data["img_center"].array(2)
    for person, own in enumerate(map(Fields.of, reading.files[1:])):
        pose = rotations.log(own["pred_rotmat"].array("T", 24, 3, 3))
        bodies = posed(pose, own["pred_shape"].array("T", 10), "SMPL", reading.smpl)
        tracks.append(_track(own["frame"].frames("T"), person, bodies, own["pred_trans"].array("T", 3), K))
    return Found(tracks, len(data["pred_cam_R"].array("T", 3, 3)), 2 * K[:2, 2])


def _slahmr(data: Fields, reading: Reading) -> Found:
    transl, (fx, fy, cx, cy) = data["trans"].array("P", "T", 3), data["intrins"].array(4)
    present = data["track_mask"].array("P", "T") > 0 if "track_mask" in data else np.ones(transl.shape[:2], bool)
    pose = _joined(data["root_orient"].array("P", "T", 3)[present], data["pose_body"].array("P", "T", 21, 3)[present])
    T_camera_world = rotations.rigid(data["cam_R"].array("P", "T", 3, 3), data["cam_t"].array("P", "T", 3))[present]
    keypoints, joints = (
        rotations.transform(T_camera_world, points + transl[present][:, None])
        for points in posed(pose, None, "SMPL", None)
    )
    (person, frame), K = np.nonzero(present), np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]])
    return Found([GivenBodies(frame, person, keypoints, _boxes(joints, K))], size_px=2 * K[:2, 2])


def _four_d_humans(data: Fields, reading: Reading) -> Found:
    """It has an entry for each frame. A person whom it has lost stays in those for a while, and is left out here."""
    rows = []
    for entry in data:
        for k in entry["tid"].names():
            if "tracked_time" not in entry or entry["tracked_time"][k].whole() == 0:
                own, index = entry["smpl"][k], (entry["time"].whole(below=MAX_FRAMES), entry["tid"][k].whole())
                turns = [own["global_orient"].array(1, 3, 3), own["body_pose"].array(23, 3, 3)]
                rows.append((*index, np.concatenate(turns), own["betas"].array(10), entry["bbox"][k].array(2, 2)))
    if not rows:
        return Found([])
    frame, person, R, betas, corner_and_size = map(np.array, zip(*rows, strict=True))
    keypoints = posed(rotations.log(R), betas, "SMPL", reading.smpl).keypoints_m
    return Found([GivenBodies(frame, person, keypoints, corner_and_size.cumsum(1).reshape(-1, 4))])


def _trace(data: Fields, reading: Reading) -> Found:
    own = data["outputs"]
    frame, box = own["reorganize_idx"].frames("N"), boxes.person_box(smpl_pixels(own["pj2d_org"], "N")[:, :35])
    if "j3d" in own:
        keypoints = keypoints_of_joints(own["j3d"].array("N", 44, 3))
    else:
        betas = own["smpl_betas"].array("N", "B") if "smpl_betas" in own else None
        keypoints = posed(own["smpl_thetas"].array("N", 24, 3), betas, "SMPL", reading.smpl).keypoints_m
    given = own["track_ids"].array("N").astype(int) if "track_ids" in own else None
    return Found([GivenBodies(frame, identities(frame, box, given), keypoints, box)])


def _bev(data: Fields, reading: Reading) -> Found:
    if "frame2ind" in data["results"]:
        raise data.problem("is BEV+DPVO's output, which has no bodies; give BEV's own")
    parts = []
    for index, own in bev_frames(reading.files, whole_video="joints" not in data["results"]):
        joints = own["joints"].array("N", 71, 3)
        person = own["track_ids"].array("N").astype(int) if "track_ids" in own else np.full(len(joints), -1)
        parts.append((np.full(len(joints), index), person, joints, smpl_pixels(own["pj2d_org"], "N")[:, :35]))
    if not parts:
        return Found([])
    frame, person, joints, pixels = map(np.concatenate, zip(*parts, strict=True))
    person = identities(frame, box := boxes.person_box(pixels), None if (person < 0).any() else person)
    return Found([GivenBodies(frame, person, keypoints_of_joints(joints), box)])


def _glamr(data: Fields, reading: Reading) -> Found:
    """It also fills in people whom it does not see. Those rows are left out."""
    tracks = []
    for person, own in enumerate(each.with_own_sizes() for each in data["person_data"]):
        pose = _joined(own["smpl_orient_world"].array("T", 3), own["smpl_pose"].array("T", 23, 3))
        betas = own["smpl_beta"].array("T", 10) if "smpl_beta" in own else None
        keypoints, (frame, rows) = posed(pose, betas, "SMPL", reading.smpl).keypoints_m, glamr_rows(own, len(pose))
        box = boxes.person_box(own["kp_2d_pred"].array("T", 26, 2, gaps=True))
        seen = own["visible"].array("T") > 0 if "visible" in own else np.ones(len(pose), bool)
        tracks.append(GivenBodies(frame, np.full(len(frame), person), keypoints[rows], box[rows]).rows(seen[rows]))
    return Found(tracks)


def _dynacam(data: Fields, reading: Reading) -> Found:
    """A source's labels count frames in its video. A clip's, and predictions, count them in their own."""
    labels = Labels.load(reading.files[0])
    labels = labels.rows(labels.usable)
    if labels.keypoints_world is not None:
        keypoints = labels.keypoints_world.astype(float)
    elif labels.joints_world is not None:
        keypoints = keypoints_of_joints(labels.joints_world.astype(float))
    elif labels.pose is not None and np.isfinite(labels.pose[:, :BODY_JOINTS]).all():
        family: Family = "SMPL-X" if labels.meta.get("body_model") == "smplx" else "SMPL"
        keypoints = posed(labels.pose.astype(float), None, family, None).keypoints_m
    else:
        raise InputError(f"{reading.files[0]} has neither joints nor poses")
    keypoints[labels.placed_by_default()] = np.nan
    of_source = labels.source_frame is not None and "clip_id" not in labels.meta
    frame = labels["source_frame"][labels.frame] if of_source else labels.frame
    box = np.full((len(labels), 4), np.nan) if labels.box_xyxy is None else labels.box_xyxy.astype(float)
    return Found([GivenBodies(frame, labels.person_id, keypoints, box)], size_px=labels.image_size)


_BY_KEY: dict[str, Reader] = {
    "smpl_params_incam": _gvhmr,
    "pred_cam_R": _tram,
    "pose_body": _slahmr,
    "person_data": _glamr,
    "results": _bev,
}
_BY_INNER_KEY: dict[str, Reader] = {"reorganize_idx": _trace, "frame_ids": _wham, "tid": _four_d_humans}


def reader_for(data: Fields) -> Reader | None:
    """Tell by its keys which method wrote a file, whatever the file is called."""
    if not isinstance(data.value, dict):
        return None
    if all(key in data for key in ("meta", "time_s", "person_id")):
        return _dynacam
    outer = (reader for key, reader in _BY_KEY.items() if key in data)
    inner = (reader for key, reader in _BY_INNER_KEY.items() for entry in data if key in entry)
    return next(outer, None) or next(inner, None)
