"""Person detectors, each of which takes an RGB image and returns scored boxes."""

from dataclasses import dataclass
from typing import Protocol, Self

import cv2
import numpy as np
from scipy.special import softmax

from dynacam.pipeline.errors import InputError
from dynacam.pipeline.geometry.boxes import area, extent, intersection
from dynacam.pipeline.models.catalog import Model
from dynacam.pipeline.perception import runtime
from dynacam.pipeline.table import Table

MIN_SCORE, CONFIDENT = 0.1, 0.5
"""All detectors' scores share one scale. A box above CONFIDENT may start a track; a weaker one only continues one."""
_YOLO_NMS_IOU, _DETR_NMS_IOU = 0.45, 0.5
_YOLO_PADDING_GREY = 114
_YOLO_SCREENS, _DETR_SCREENS = slice(62, 64), slice(72, 74)
"""The classes "tv" and "laptop", in each model's numbering of COCO."""
_ON_SCREEN_SHARE, _MAX_SCREEN_SHARE = 0.97, 0.6
"""A screen shows a person if it holds this share of their box, and fills less than that of the image."""


@dataclass(frozen=True)
class ScoredBoxes(Table):
    """The people that a detector found in one image."""

    box_xyxy: np.ndarray
    """(N, 4), in that image's pixels."""
    score: np.ndarray
    """(N,), from 0 to 1."""
    on_screen: np.ndarray
    """(N,): whether the box lies within a television or a monitor."""

    def confident(self) -> Self:
        """Select the boxes that may start a track."""
        return self.rows(self.score > CONFIDENT)

    def packed(self) -> np.ndarray:
        """Pack the columns into one (N, 6) array, for a checkpoint."""
        return np.column_stack([self.box_xyxy, self.score, self.on_screen])

    @classmethod
    def unpacked(cls, array: np.ndarray) -> Self:
        return cls(box_xyxy=array[:, :4], score=array[:, 4], on_screen=array[:, 5] > 0)


class Detector(Protocol):
    """A model that finds the people in an RGB image (H, W, 3)."""

    any_size: bool
    """Whether it runs at the image's own size, so that a smaller image takes less time."""

    def __call__(self, image: np.ndarray) -> ScoredBoxes: ...


def _corners(centre: np.ndarray, size: np.ndarray) -> np.ndarray:
    return np.hstack([centre - size / 2, centre + size / 2])


def _people(
    edges_xyxy: np.ndarray, scores: np.ndarray, screen_scores: np.ndarray, image: np.ndarray, max_iou: float
) -> ScoredBoxes:
    """Apply non-maximum suppression, mark who is on a screen, and convert from pixel edges to our pixel centres."""
    screens = edges_xyxy[screen_scores > CONFIDENT]
    screens = screens[area(screens) < _MAX_SCREEN_SHARE * np.prod(image.shape[:2])]
    edges_xyxy, scores = edges_xyxy[scores > MIN_SCORE], scores[scores > MIN_SCORE]
    xywh = np.concatenate([edges_xyxy[:, :2], extent(edges_xyxy)], 1).astype(float)
    kept = np.asarray(cv2.dnn.NMSBoxes(xywh, scores.astype(np.float32), MIN_SCORE, max_iou), int)
    found = edges_xyxy[kept]
    on_screen = (intersection(found[:, None], screens) > _ON_SCREEN_SHARE * area(found)[:, None]).any(1)
    return ScoredBoxes(found - 0.5, scores[kept].astype(float), on_screen)


class Yolo:
    """Runs an ONNX export of Megvii's YOLOX, with its grid left undecoded, or of an Ultralytics model."""

    any_size = False

    def __init__(self, model: Model, threads: int) -> None:
        shape = runtime.read_graph(model.weights()).input(0).get_partial_shape()
        if len(shape) != 4:
            raise InputError(f"{model.name} does not take an image")
        self._size = (shape[3].get_length(), shape[2].get_length()) if shape[2].is_static else (640, 640)
        self._network = runtime.from_onnx(model.weights(), threads)
        cells = [(x, y, s) for s in (8, 16, 32) for y in range(self._size[1] // s) for x in range(self._size[0] // s)]
        self._cells = np.array(cells, np.float32)

        outputs = self._network(np.zeros((1, 3, *self._size[::-1]), np.float32))[0].shape[1:]
        self._megvii = outputs[:1] == (len(cells),)
        if len(outputs) != 2 or not (self._megvii or outputs[1] in (len(cells), 6)):
            raise InputError(f"{model.name} gives neither YOLOX's outputs nor Ultralytics'")

    def __call__(self, image: np.ndarray) -> ScoredBoxes:
        size = np.array(image.shape[1::-1])
        scaled = np.round(size * min(self._size / size)).astype(int)
        canvas = np.full((1, 3, *self._size[::-1]), _YOLO_PADDING_GREY, np.float32)
        canvas[0, :, : scaled[1], : scaled[0]] = cv2.resize(image, scaled).transpose(2, 0, 1)
        output = self._network(np.ascontiguousarray(canvas[:, ::-1]) if self._megvii else canvas / 255)[0][0]
        if self._megvii:
            # A row per grid cell: offset from the cell, log size, objectness, then class scores with "person" first.
            offset, log_size, objectness = output[:, :2], output[:, 2:4], output[:, 4:5]
            cell, stride = self._cells[:, :2], self._cells[:, 2:]
            edges, classes = _corners((offset + cell) * stride, np.exp(log_size) * stride), objectness * output[:, 5:]
        elif output.shape[1] == len(self._cells):
            # Ultralytics has a column per grid cell: centre, size, then class scores with "person" first.
            edges, classes = _corners(output[:2].T, output[2:4].T), output[4:].T
        else:
            # An export that does its own suppression has a row per box: corners, score and class.
            edges, classes = output[:, :4], output[:, 4:5] * (output[:, 5:] == np.arange(_YOLO_SCREENS.stop))
        screen_scores = classes[:, _YOLO_SCREENS].max(1, initial=0)
        return _people(edges * np.tile(size / scaled, 2), classes[:, 0], screen_scores, image, _YOLO_NMS_IOU)


class Detr:
    """Runs DETR from its `transformers` weights. A given `network` replaces the default runtime."""

    any_size = True
    _PERSON = 1

    def __init__(self, model: Model, threads: int, network: runtime.Network | None = None) -> None:
        self._network = network or runtime.from_torch(
            lambda: self.module(model), model.sha256, (1, 3, 480, 640), threads, allow_bfloat16=True
        )

    @staticmethod
    def module(model: Model) -> runtime.torch.nn.Module:
        return runtime.pretrained("DetrForObjectDetection", model.weights(), ("logits", "pred_boxes"))

    def __call__(self, image: np.ndarray) -> ScoredBoxes:
        logits, boxes = (output[0] for output in self._network(runtime.imagenet_batch(image)))
        # DETR is overconfident: its 0.9 means what other detectors' 0.5 does.
        scores = np.interp(softmax(logits, -1), [0, 0.4, 0.9, 1], [0, MIN_SCORE, CONFIDENT, 1])
        edges = _corners(boxes[:, :2], boxes[:, 2:]) * np.tile(image.shape[1::-1], 2)
        return _people(edges, scores[:, self._PERSON], scores[:, _DETR_SCREENS].max(1), image, _DETR_NMS_IOU)
