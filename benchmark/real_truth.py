"""Read the truth of PETS 2009 and Pose2Sim into DynaCam's schema. `clip_labels` carries it over to clips."""

import tomllib
from pathlib import Path
from xml.etree import ElementTree

import cv2
import numpy as np
import pandas as pd
from scipy.spatial.transform import Rotation

from dynacam.pipeline.geometry import boxes
from dynacam.pipeline.geometry.cameras import Pinhole, Size
from dynacam.pipeline.labels import Labels
from dynacam.pipeline.mot import read_mot
from dynacam.pipeline.settings.fields import Hints, Intrinsics
from dynacam.pipeline.skeleton import BODY25, HIPS, PELVIS
from dynacam.pipeline.video.decode import Video, decode

_NOMINAL_HIP_HEIGHT_M = 0.9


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
    # The body reaches about a hand's length beyond its joints.
    reach = 0.08 * np.concatenate([np.eye(3), -np.eye(3)])
    box = boxes.clipped(boxes.around((points[:, :, None] + reach).reshape(len(points), -1, 3), lens), lens.size)
    return labels.with_arrays(
        box_xyxy=box,
        root_world=keypoints[:, PELVIS],
        keypoints_world=keypoints,
        keypoints_2d=lens.project(keypoints),
        meta={"source_id": f"cam{view:02d}", "labels_from": "Pose2Sim's triangulation"},
    )


def lens_of(truth: Labels) -> Hints:
    """Return the true intrinsics and distortion as the hints that a user would give."""
    camera = truth.camera.at(0)
    if not isinstance(camera, Pinhole):
        return Hints()
    (fx, _, cx), (_, fy, cy), _ = camera.K.tolist()
    distortion = None if camera.distortion is None else camera.distortion.tolist()
    return Hints(intrinsics=Intrinsics(fx=fx, fy=fy, cx=cx, cy=cy), distortion=distortion)
