"""Self-test the models: each must find a known person in a known picture before it labels anything."""

import cv2
import numpy as np

from dynacam.pipeline.errors import InputError
from dynacam.pipeline.files import ASSETS
from dynacam.pipeline.geometry import boxes
from dynacam.pipeline.labels import Labels
from dynacam.pipeline.perception.crops import aim_at, look
from dynacam.pipeline.perception.detectors import Detector
from dynacam.pipeline.perception.estimators import Estimator
from dynacam.pipeline.skeleton import LIMBS

PICTURE, ANSWER = ASSETS / "proof.jpg", ASSETS / "proof.npz"
_MIN_IOU = 0.7
_MAX_KEYPOINT_ERROR = 0.05
"""The mean error of the limbs' keypoints, as a share of the person's height."""


def known_frame() -> tuple[np.ndarray, Labels]:
    """Load the self-test's RGB picture and its exact labels."""
    return cv2.imdecode(np.fromfile(PICTURE, np.uint8), cv2.IMREAD_COLOR_RGB), Labels.load(ANSWER)


def check_detector(detector: Detector, name: str) -> None:
    """Raise an InputError unless the detector finds the known picture's one person, and nobody else."""
    image, answer = known_frame()
    found = detector(image).confident()
    if len(found) != 1 or not boxes.iou(found.box_xyxy[0], answer["box_xyxy"][0]) > _MIN_IOU:
        raise InputError(
            f"the detector {name} failed its self-test: it does not find the one person in a known picture"
        )


def check_estimator(estimator: Estimator, name: str) -> None:
    """Raise an InputError unless the pose model finds the known person's limbs."""
    image, answer = known_frame()
    camera, box = answer.camera.at(0), answer["box_xyxy"][0]
    found = look(image, aim_at(box, camera, estimator), camera, estimator)
    miss = np.linalg.norm(found.keypoints[LIMBS, :2] - answer["keypoints_2d"][0, LIMBS], axis=1).mean()
    if not miss < _MAX_KEYPOINT_ERROR * boxes.extent(box)[1]:
        raise InputError(f"the pose model {name} failed its self-test: it is {miss:.0f} px off on a known picture")
