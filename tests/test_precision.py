"""Compare every output that we use, of every network, with its stock float32 runtime on real pictures."""

from itertools import islice

import cv2
import numpy as np
import onnx
import pytest
import torch
import transformers
from ai_edge_litert.interpreter import Interpreter
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

from dynacam.cli.demo_footage import SPORTS2D_CLIP
from dynacam.pipeline.geometry import boxes
from dynacam.pipeline.geometry.cameras import assumed_intrinsics
from dynacam.pipeline.models import catalog
from dynacam.pipeline.perception import runtime
from dynacam.pipeline.perception.detectors import Detr
from dynacam.pipeline.perception.estimators import BlazePose, VitPose
from dynacam.pipeline.perception.perceive import load_detector, load_estimator
from dynacam.pipeline.video.decode import Video, decode
from dynacam.trace_model import inference
from dynacam.trace_model.network.trace import Carry
from dynacam.trace_model.weights import load_network


@pytest.fixture(scope="module")
def pictures():
    """Frames of the demo's real clip, in which people walk, crouch and flip."""
    return [frame.thumbnail((816, 432)) for frame in islice(decode(Video(SPORTS2D_CLIP.fetch())), 0, None, 40)]


@pytest.fixture(scope="module")
def stock_detections(portable, pictures):
    stock = Detr(portable[0], 2, runtime.on_torch(Detr.module(portable[0]), "cpu"))
    return [stock(picture) for picture in pictures]


def crops_of(pictures, detections, size):
    crops = []
    for picture, found in zip(pictures, detections, strict=True):
        for box in found.confident().box_xyxy:
            scale = min(size) / (1.35 * boxes.extent(box).max())
            matrix = np.column_stack([scale * np.eye(2), np.divide(size, 2) - scale * boxes.centre(box)])
            crops.append(cv2.warpAffine(picture, matrix, size))
    assert len(crops) >= 8
    return crops


def test_detr_boxes_and_scores(portable, pictures, stock_detections):
    for picture, theirs in zip(pictures, stock_detections, strict=True):
        ours, theirs = load_detector(portable[0], 2)(picture), theirs.confident()
        assert len(ours.confident()) == len(theirs)
        ours = ours.rows(boxes.iou(theirs.box_xyxy[:, None], ours.box_xyxy).argmax(1))
        np.testing.assert_allclose(ours.box_xyxy, theirs.box_xyxy, atol=2)
        np.testing.assert_allclose(ours.score, theirs.score, atol=0.05)


def test_blazepose_points_confidences_3d_points_and_next_crop(portable, pictures, stock_detections):
    interpreter = Interpreter(str(portable[1].weights()))
    interpreter.allocate_tensors()
    outputs = {output["name"]: output["index"] for output in interpreter.get_output_details()}

    def stock_network(batch):
        interpreter.set_tensor(interpreter.get_input_details()[0]["index"], batch)
        interpreter.invoke()
        return [interpreter.get_tensor(outputs[name]) for name in BlazePose.OUTPUTS]

    stock = BlazePose(portable[1], 2, stock_network)
    for crop in crops_of(pictures, stock_detections, stock.crop_size):
        ours, theirs = load_estimator(portable[1], 2)(crop), stock(crop)
        np.testing.assert_allclose(ours.keypoints[:, :2], theirs.keypoints[:, :2], atol=0.02)
        np.testing.assert_allclose(ours.keypoints[:, 2], theirs.keypoints[:, 2], atol=1e-3)
        np.testing.assert_allclose(ours.cue_m, theirs.cue_m, atol=1e-3)
        np.testing.assert_allclose(ours.alignment, theirs.alignment, atol=0.02)


def test_vitpose_heatmaps(tmp_path, monkeypatch, pictures, stock_detections):
    """With random weights, since the tests have no real ones."""
    monkeypatch.setenv("DYNACAM_CACHE", str(tmp_path))
    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "out_indices": [2]}
    config = transformers.VitPoseConfig(backbone_config=transformers.VitPoseBackboneConfig(**sizes), num_labels=17)
    (stock := transformers.VitPoseForPoseEstimation(config).eval()).save_pretrained(tmp_path / "vitpose")
    ours = VitPose(catalog.choose("pose", "auto", str(tmp_path / "vitpose"), {}), 1)
    for crop in crops_of(pictures, stock_detections, ours.crop_size):
        batch = runtime.imagenet_batch(crop)
        with torch.no_grad():
            expected = stock(torch.from_numpy(batch)).heatmaps.numpy()
        np.testing.assert_allclose(ours._network(batch)[0], expected, atol=1e-4 * np.ptp(expected))


def test_an_onnx_network(tmp_path, pictures):
    """A random convolution stands for a user's detector."""
    weights = np.random.default_rng(0).normal(size=(16, 3, 8, 8)).astype(np.float32)
    shapes = {"images": [1, 3, 64, 64], "output": [1, 16, 8, 8]}
    ends = [[helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)] for name, shape in shapes.items()]
    convolution = helper.make_node("Conv", ["images", "weights"], ["output"], strides=[8, 8])
    graph = helper.make_graph([convolution], "g", *ends, [numpy_helper.from_array(weights, "weights")])
    onnx.save(model := helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)]), tmp_path / "a.onnx")
    batch = runtime.imagenet_batch(cv2.resize(pictures[0], (64, 64)))
    expected = ReferenceEvaluator(model).run(None, {"images": batch})[0]
    np.testing.assert_allclose(runtime.from_onnx(tmp_path / "a.onnx", 1)(batch)[0], expected, atol=1e-3)


def test_trace_predicts_in_float32(pictures):
    """In bfloat16, some of the people in these pictures are turned by tens of degrees."""
    network = load_network().eval()
    size = pictures[0].shape[1::-1]
    K = network.canvas.from_picture(size) @ assumed_intrinsics(size)
    ours = list(inference.watch(network, [(k / 30, picture) for k, picture in enumerate(pictures)], K, 0.3))

    images = torch.from_numpy(np.stack([network.canvas.holding(picture) for picture in pictures])).permute(0, 3, 1, 2)
    with torch.no_grad():
        steps_s = torch.full((1, len(pictures)), 1 / 30)
        maps = network.maps(images[None], steps_s, torch.tensor(K[None], dtype=torch.float32), Carry())
        cells, confidence = maps.centres.peaks(0.3, max(8 // network.design.stride, 1))
        people = network.people(maps, cells)
    expected = {name: getattr(people, name) for name in ("code", "offset", "R_ray_body", "R_parent_joint", "betas")}
    expected |= {"confidence": confidence, "velocity_ray": 30 * people.step_ray, "R_turned_body": people.R_turned_body}
    assert len(confidence) >= len(pictures)
    for name, values in expected.items():
        np.testing.assert_allclose(np.concatenate([getattr(seen, name) for seen in ours]), values, atol=1e-4)
