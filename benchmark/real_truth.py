"""Read the truth of PETS 2009, Pose2Sim, OpenCap and Parkour into DynaCam's schema."""

import tomllib
from pathlib import Path
from xml.etree import ElementTree

import cv2
import numpy as np
import pandas as pd
from scipy.spatial.transform import Rotation

from dynacam.pipeline import pickles
from dynacam.pipeline.arrays import read_npz
from dynacam.pipeline.fitting.bones import BONES, LIMB_BONES
from dynacam.pipeline.geometry import boxes, rotations
from dynacam.pipeline.geometry.cameras import Camera, Pinhole, Size
from dynacam.pipeline.labels import Labels
from dynacam.pipeline.mot import read_mot
from dynacam.pipeline.settings.fields import Hints, Intrinsics
from dynacam.pipeline.skeleton import BODY25, HIPS, LIMBS, PELVIS, POINTS, as_body25
from dynacam.pipeline.video.decode import Video, decode

_NOMINAL_HIP_HEIGHT_M = 0.9
_BEYOND_JOINTS_M, _BEYOND_LIMBS_M = 0.08, 0.15
"""A body's box reaches this far beyond its joints, and that far if they lack the head and the feet."""
PARKOUR_FPS, PARKOUR_SIZE = 25, (768, 576)
"""Parkour's true frame rate, and the size at which its pixels are square. Its files state neither."""
_PARKOUR_JOINTS = [
    f"{side}_{joint}"
    for limb in (("hip", "knee", "ankle", "toes"), ("shoulder", "elbow", "wrist", "fingers"))
    for side in ("left", "right")
    for joint in limb
]
_RIGID_BONES, _MAX_STRETCH = [0, *range(3, 11)], 0.25
"""The hips' width, the arms and the legs keep their lengths to within this share, unless a marker is lost."""


def _fixed_camera(
    video: Path, K: np.ndarray, distortion: np.ndarray, frame: np.ndarray, person_id: np.ndarray
) -> Labels:
    """Start labels for a video from a fixed, calibrated camera, with every row accepted."""
    frames = [(f.time_s, (f.picture.width, f.picture.height)) for f in decode(Video(video))]
    count, everyone = len(frames), np.ones(len(frame), bool)
    return Labels(
        time_s=np.array([time_s for time_s, _ in frames]),
        frame=frame,
        person_id=person_id,
        source_frame=np.arange(count),
        image_size=np.array(frames[0][1]),
        K=np.tile(K, (count, 1, 1)),
        distortion=distortion,
        T_camera_world=np.tile(np.eye(4), (count, 1, 1)),
        in_view=everyone,
        accepted=everyone,
    )


def _box_around(joints: np.ndarray, reach_m: float, lens: Camera) -> np.ndarray:
    """Give the boxes (N, 4) of bodies that reach this far beyond their joints (N, J, 3)."""
    reach = reach_m * np.concatenate([np.eye(3), -np.eye(3)])
    return boxes.clipped(boxes.around((joints[:, :, None] + reach).reshape(len(joints), -1, 3), lens), lens.size)


def _from_tsai(kappa: float, focal_mm: float, K: np.ndarray, size: Size) -> np.ndarray:
    """Convert Tsai's radial distortion to OpenCV's coefficients.

    Tsai's model undistorts and OpenCV's distorts, so one is fitted to the other over the image.
    """
    distorted = np.linspace(0, np.hypot(*size) / 1.7 / K[1, 1], 50)
    ideal = distorted * (1 + kappa * (focal_mm * distorted) ** 2)
    k1, k2 = np.linalg.lstsq(np.column_stack([ideal**3, ideal**5]), distorted - ideal)[0]
    return np.array([k1, k2, 0, 0, 0])


def pets_truth(folder: Path) -> Labels:
    """Read the truth of PETS 2009 S2.L1, view 1.

    Only each person's position on the ground is known, so paths are scored in the ground plane.
    """
    calibration = ElementTree.parse(folder / "View_001.xml").getroot()
    value = {name: float(text) for part in calibration for name, text in part.attrib.items()}
    fx, fy = value["focal"] * value["sx"] / value["dpx"], value["focal"] / value["dpy"]
    K, size = (
        np.array([[fx, 0, value["cx"]], [0, fy, value["cy"]], [0, 0, 1]]),
        (int(value["width"]), int(value["height"])),
    )
    R = Rotation.from_euler("xyz", [value["rx"], value["ry"], value["rz"]]).as_matrix()
    t = np.array([value["tx"], value["ty"], value["tz"]]) / 1000

    table = read_mot(folder / "gt.txt")
    labels = _fixed_camera(
        folder / "vtest.avi", K, _from_tsai(value["kappa1"], value["focal"], K, size), table.frame, table.identity
    )
    root = np.column_stack([table.extra[:, :2], np.full(len(table.frame), _NOMINAL_HIP_HEIGHT_M)]) @ R.T + t
    box = boxes.clipped(table.box_xyxy, size)
    in_view = boxes.area(box) >= boxes.area(table.box_xyxy) / 2
    ground = {"up": R[:, 2].tolist(), "height_m": float(-t @ R[:, 2]), "from": "calibration"}
    meta = {
        "source_id": "vtest",
        "labels_from": "PETS 2009; boxes by A. Milan",
        "root_height": "unknown",
        "ground": ground,
    }
    return labels.with_arrays(box_xyxy=box, root_world=root, in_view=in_view, accepted=in_view, meta=meta)


def pose2sim_truth(folder: Path, view: int) -> Labels:
    """Read the truth of one of Pose2Sim's four views, counted from 1.

    The joints are triangulated estimates, not marker positions.
    """
    camera = tomllib.loads((folder / "calibration.toml").read_text(encoding="utf-8"))[f"cam_{view:02d}"]
    names = (folder / "joints.trc").read_text(encoding="utf-8").splitlines()[3].split()[2:]
    table = pd.read_csv(folder / "joints.trc", sep="\t", skiprows=5, header=None).to_numpy()
    points = table[:, 2 : 2 + 3 * len(names)].reshape(len(table), -1, 3)[..., [2, 0, 1]]
    points = points @ cv2.Rodrigues(np.array(camera["rotation"]))[0].T + camera["translation"]

    keypoints = np.full((len(points), 25, 3), np.nan)
    for k, name in enumerate(BODY25):
        spelt = name.title().replace("Right_", "R").replace("Left_", "L").replace("_", "")
        if spelt in names:
            keypoints[:, k] = points[:, names.index(spelt)]
    keypoints[:, PELVIS] = keypoints[:, HIPS].mean(1)

    K, distortion = np.array(camera["matrix"]), np.append(camera["distortions"], 0)
    labels = _fixed_camera(
        folder / f"cam{view:02d}.mp4", K, distortion, np.arange(len(points)), np.zeros(len(points), int)
    )
    lens = labels.camera.at(0)
    return labels.with_arrays(
        box_xyxy=_box_around(points, _BEYOND_JOINTS_M, lens),
        root_world=keypoints[:, PELVIS],
        keypoints_world=keypoints,
        keypoints_2d=lens.project(keypoints),
        meta={"source_id": f"cam{view:02d}", "labels_from": "Pose2Sim's triangulation"},
    )


def opencap_truth(video: Path) -> Labels:
    """Read the marker truth of one OpenCap clip, in the frames where all twelve limb joints are known.

    The camera's pose was fitted to a pose model's points, so the truth counts as being in a world of its own.
    """
    arrays = read_npz(video.with_suffix(".npz"))
    frame = np.flatnonzero(np.isfinite(arrays["limbs_world"]).all((1, 2)))
    keypoints = np.full((len(frame), 25, 3), np.nan)
    keypoints[:, LIMBS] = rotations.transform(arrays["T_camera_world"], arrays["limbs_world"][frame])
    keypoints[:, PELVIS] = keypoints[:, HIPS].mean(1)

    labels = _fixed_camera(video, arrays["K"], arrays["distortion"], frame, np.zeros(len(frame), int))
    lens = labels.camera.at(0)
    return labels.with_arrays(
        box_xyxy=_box_around(keypoints[:, LIMBS], _BEYOND_LIMBS_M, lens),
        root_world=keypoints[:, PELVIS],
        keypoints_world=keypoints,
        keypoints_2d=lens.project(keypoints),
        meta={"source_id": video.stem, "labels_from": "OpenCap's marker capture", "own_world": True},
    )


def parkour_truth(folder: Path, clip: str) -> Labels:
    """Read the marker truth of one Parkour clip, which has no camera. Rows whose bones change length are left out."""
    joints = pickles.load(folder / "gt_motion_forces" / "joint_3d_positions.pkl")[clip]["joint_3d_positions"]
    frames = sum(1 for _ in decode(Video(folder / "videos" / f"{clip}.mp4")))
    keypoints = as_body25(np.asarray(joints, float)[:frames], _PARKOUR_JOINTS)
    lengths = np.linalg.norm((BONES[LIMB_BONES] @ np.nan_to_num(keypoints[:, POINTS]))[:, _RIGID_BONES], axis=-1)
    frame = np.flatnonzero((np.abs(lengths / np.median(lengths, 0) - 1) < _MAX_STRETCH).all(1))
    return Labels(
        time_s=np.arange(frames) / PARKOUR_FPS,
        frame=frame,
        person_id=np.zeros(len(frame), int),
        source_frame=np.arange(frames),
        root_world=keypoints[frame, PELVIS],
        keypoints_world=keypoints[frame],
        in_view=np.ones(len(frame), bool),
        meta={"source_id": clip, "labels_from": "the LAAS Parkour marker capture", "own_world": True},
    )


def lens_of(truth: Labels) -> Hints:
    """Return the true intrinsics and distortion as the hints that a user would give, if they are known."""
    camera = None if truth.K is None else truth.camera.at(0)
    if not isinstance(camera, Pinhole):
        return Hints()
    (fx, _, cx), (_, fy, cy), _ = camera.K.tolist()
    distortion = None if camera.distortion is None else camera.distortion.tolist()
    return Hints(intrinsics=Intrinsics(fx=fx, fy=fy, cx=cx, cy=cy), distortion=distortion)
