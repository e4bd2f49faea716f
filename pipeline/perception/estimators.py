"""2D pose models, each of which takes an RGB crop of one person and returns BODY-25 keypoints in that crop."""

import json
from dataclasses import dataclass
from typing import Protocol

import cv2
import numpy as np
import openvino as ov
from scipy.special import expit

from dynacam.pipeline.geometry.cameras import Size
from dynacam.pipeline.models.catalog import Model
from dynacam.pipeline.perception import runtime
from dynacam.pipeline.skeleton import BODY25, COCO17

# fmt: off
_BLAZEPOSE_LANDMARKS = {
    "nose": 0, "left_eye": 2, "right_eye": 5, "left_ear": 7, "right_ear": 8, "left_shoulder": 11, "right_shoulder": 12,
    "left_elbow": 13, "right_elbow": 14, "left_wrist": 15, "right_wrist": 16, "left_hip": 23, "right_hip": 24,
    "left_knee": 25, "right_knee": 26, "left_ankle": 27, "right_ankle": 28, "left_heel": 29, "right_heel": 30,
    "left_big_toe": 31, "right_big_toe": 32,
}
# fmt: on
_BLAZEPOSE_HANDS = np.array([[18, 20, 22], [17, 19, 21]])
_NEIGHBOURS = np.stack(np.meshgrid(np.arange(-3, 4), np.arange(-3, 4)), -1).reshape(-1, 2)


@dataclass(frozen=True)
class Estimate:
    """A pose model's output for one crop, in the crop's pixels."""

    keypoints: np.ndarray
    """(25, 3): x, y and confidence. Points that the model does not give are NaN."""
    cue_m: np.ndarray | None = None
    """(25, 3): the model's own hip-centred 3D points, in the crop's axes."""
    alignment: np.ndarray | None = None
    """(2, 2): the centre and top of the circle that the model's next crop should hold."""
    hands: np.ndarray | None = None
    """The points of both hands, as in `Observations.hands`."""


class Estimator(Protocol):
    """A model that estimates the pose of the person in an RGB crop of `crop_size`."""

    crop_size: Size
    margin: float
    """The ratio of the crop's size to that of the person's box."""
    mirror: bool
    """Whether averaging with an estimate of the mirrored crop is worth its cost."""

    def __call__(self, crop: np.ndarray) -> Estimate: ...


class BlazePose:
    """Runs MediaPipe's BlazePose landmark network. A given `network` replaces the default runtime."""

    crop_size, margin, mirror = (256, 256), 1.35, True
    OUTPUTS = ("Identity", "Identity_1", "Identity_3", "Identity_4")
    """Landmarks, presence, heatmaps and 3D points. The segmentation mask, nearly half the work, is left out."""

    def __init__(self, model: Model, threads: int, network: runtime.Network | None = None) -> None:
        if network is None:
            graph = runtime.read_graph(model.weights())
            outputs = [graph.output(name).get_node().input_value(0) for name in self.OUTPUTS]
            # Too small a network to gain from a second thread, so each thread takes a person.
            network = runtime.on_cpu(ov.Model(outputs, graph.get_parameters()), threads, streams=threads)
        self._network = network
        self._ours, self._theirs = (
            [BODY25.index(name) for name in _BLAZEPOSE_LANDMARKS],
            list(_BLAZEPOSE_LANDMARKS.values()),
        )

    def __call__(self, crop: np.ndarray) -> Estimate:
        landmarks, presence, heatmaps, world = self._network(crop[None] * np.float32(1 / 255))
        landmarks = landmarks.reshape(39, 5)
        points = self._refined(landmarks[:, :2], heatmaps[0]) - 0.5
        visible, in_crop = expit(landmarks[:, 3]), expit(landmarks[:, 4])
        # A hidden point is still a fair guess, unless it lies outside the crop.
        confidence = presence.item() * in_crop * (0.35 + 0.65 * visible)
        keypoints, cue = np.full((2, 25, 3), np.nan)
        scored, world = np.column_stack([points, confidence]), world.reshape(39, 3)
        keypoints[self._ours], cue[self._ours] = scored[self._theirs], world[self._theirs]
        return Estimate(keypoints, cue, points[33:35], scored[_BLAZEPOSE_HANDS])

    @staticmethod
    def _refined(points: np.ndarray, heatmaps: np.ndarray) -> np.ndarray:
        """Move each point to its heatmap's centre of mass within 7×7 cells, if the peak is strong, as MediaPipe does.

        `points` is (39, 2) in crop pixels. `heatmaps` is (64, 64, 39), so a cell is 4 pixels wide.
        """
        cells = np.floor(points / 4).astype(int)[:, None] + _NEIGHBOURS
        inside = ((cells >= 0) & (cells < 64)).all(-1)
        x, y = np.clip(cells, 0, 63).transpose(2, 0, 1)
        heat = expit(heatmaps[y, x, np.arange(39)[:, None]]) * inside
        mean = (heat[..., None] * cells).sum(1) / np.maximum(heat.sum(1, keepdims=True), 1e-9)
        return np.where(heat.max(1, keepdims=True) >= 0.5, mean * 4, points)


class VitPose:
    """Runs ViTPose from its `transformers` weights. It gives only COCO's 17 points, and none in 3D."""

    margin, mirror = 1.25, False

    def __init__(self, model: Model, threads: int) -> None:
        config = json.loads(model.weights().with_name("config.json").read_text(encoding="utf-8"))["backbone_config"]
        height, width = config.get("image_size", (256, 192))
        self.crop_size = (width, height)
        # The "plus" models have an expert for each training set; COCO's is the first.
        experts = {"dataset_index": 0} if config.get("num_experts", 1) > 1 else {}
        self._network = runtime.from_torch(
            lambda: runtime.pretrained("VitPoseForPoseEstimation", model.weights(), ("heatmaps",), **experts),
            model.sha256,
            (1, 3, height, width),
            threads,
        )

    def __call__(self, crop: np.ndarray) -> Estimate:
        keypoints = np.full((25, 3), np.nan)
        keypoints[COCO17] = self.decode(self._network(runtime.imagenet_batch(crop))[0][0], self.crop_size)
        return Estimate(keypoints)

    @staticmethod
    def decode(heatmaps: np.ndarray, crop_size: Size) -> np.ndarray:
        """Decode heatmaps (P, H, W) into x, y and confidence (P, 3) in the crop.

        Each peak is moved by one Newton step on the smoothed log heatmap (DARK, with unbiased scaling).
        """
        count, height, width = heatmaps.shape
        y, x = np.divmod(heatmaps.reshape(count, -1).argmax(1), width)
        smooth = cv2.GaussianBlur(heatmaps.transpose(1, 2, 0), (11, 11), 0.8, borderType=cv2.BORDER_REFLECT)
        log = np.pad(np.log(np.clip(smooth, 1e-3, 50)), ((1, 1), (1, 1), (0, 0)), mode="edge")

        def at(dx: int, dy: int) -> np.ndarray:
            return log[y + 1 + dy, x + 1 + dx, np.arange(count)]

        slope = np.stack([at(1, 0) - at(-1, 0), at(0, 1) - at(0, -1)], -1) / 2
        xx, yy = at(1, 0) + at(-1, 0) - 2 * at(0, 0), at(0, 1) + at(0, -1) - 2 * at(0, 0)
        xy = (at(1, 1) + at(-1, -1) - 2 * at(0, 0) - xx - yy) / 2
        curvature = np.stack([xx, xy, xy, yy], -1).reshape(-1, 2, 2) + 1e-7 * np.eye(2)
        peaks = np.stack([x, y], -1) - np.clip((np.linalg.pinv(curvature) @ slope[..., None])[..., 0], -2, 2)
        scale = (np.array(crop_size) - 1) / [width - 1, height - 1]
        return np.column_stack([peaks * scale, np.clip(heatmaps.max((1, 2)), 0, 1)])
