import hashlib
import json
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer

import cv2
import numpy as np
import onnx
import pytest
import torch
import transformers
from huggingface_hub import constants
from onnx import helper, numpy_helper

from dynacam.pipeline.errors import InputError
from dynacam.pipeline.geometry import boxes, rotations
from dynacam.pipeline.geometry.cameras import Equirect
from dynacam.pipeline.models import catalog
from dynacam.pipeline.models.downloads import HubRefusal, from_hub
from dynacam.pipeline.perception import proof, runtime
from dynacam.pipeline.perception.crops import aim_at, look
from dynacam.pipeline.perception.detect import Detections, FrameDetector, ZoomingDetector
from dynacam.pipeline.perception.detectors import Detr, ScoredBoxes, Yolo
from dynacam.pipeline.perception.estimators import BlazePose, VitPose
from dynacam.pipeline.perception.perceive import load_detector, load_estimator, viewing_camera
from dynacam.pipeline.perception.tiles import tiles_for
from dynacam.pipeline.perception.track import track
from dynacam.pipeline.perception.watcher import WINDOW
from dynacam.pipeline.skeleton import COCO17, FEET
from dynacam.pipeline.synth.awkward import write_video
from dynacam.pipeline.video.decode import Video, decode


def test_detr_agrees_with_transformers_own_pipeline(portable):
    image, _ = proof.known_frame()
    processor = transformers.DetrImageProcessor(do_resize=False)
    model = transformers.DetrForObjectDetection.from_pretrained(portable[0].weights().parent)
    with torch.no_grad():
        outputs = model(**processor(images=image, return_tensors="pt"))
    (theirs,) = processor.post_process_object_detection(outputs, 0.9, [image.shape[:2]])
    expected = theirs["boxes"][theirs["labels"] == 1].numpy() - 0.5
    np.testing.assert_allclose(load_detector(portable[0], 2)(image).box_xyxy[:1], expected, atol=3)
    # CUDA takes this same route, on another device.
    on_torch = Detr(portable[0], 2, runtime.on_torch(Detr.module(portable[0]), "cpu"))
    np.testing.assert_allclose(on_torch(image).box_xyxy[:1], expected, atol=0.01)


def test_a_model_that_is_fed_wrongly_fails_its_proof(portable):
    detector, estimator = load_detector(portable[0], 2), load_estimator(portable[1], 2)
    with pytest.raises(InputError, match="self-test"):
        proof.check_detector(lambda image: detector(image[:, ::-1]), "mirrored")

    class Transposed(BlazePose):
        def __call__(self, crop):
            found = estimator(crop)
            return replace(found, keypoints=found.keypoints[:, [1, 0, 2]])

    with pytest.raises(InputError, match="self-test"):
        proof.check_estimator(Transposed(portable[1], 2, network=print), "transposed")


def test_yolox_is_fed_bgr_and_its_grid_is_decoded(tmp_path):
    """A graph whose one box scores the top left pixel's first channel times its bottom right's."""
    table = np.zeros((1, 84, 85), np.float32)
    table[0, 64 + 4 + 2, :6] = 0.5, 0.25, np.log(1), np.log(2), 1, 1
    constants_ = {
        "table": table,
        "flat": np.array([-1]),
        "picks": np.array([0, 64 * 64 - 1]),
        "unit": np.float32(1 / 255 / 114),
    }
    constants_["spot"] = (table * (np.arange(85) == 4)).astype(np.float32)
    constants_["table"] = table - constants_["spot"]
    nodes = [
        helper.make_node("Reshape", ["images", "flat"], ["all"]),
        helper.make_node("Gather", ["all", "picks"], ["two"]),
        helper.make_node("ReduceProd", ["two"], ["product"]),
        helper.make_node("Mul", ["product", "unit"], ["score"]),
        helper.make_node("Mul", ["score", "spot"], ["scored"]),
        helper.make_node("Add", ["scored", "table"], ["output"]),
    ]
    ends = [
        [helper.make_tensor_value_info(n, onnx.TensorProto.FLOAT, s)]
        for n, s in (("images", [1, 3, 64, 64]), ("output", [1, 84, 85]))
    ]
    graph = helper.make_graph(
        nodes, "g", *ends, [numpy_helper.from_array(np.asarray(v), k) for k, v in constants_.items()]
    )
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)]), tmp_path / "y.onnx")
    detector = Yolo(catalog.choose("detector", "auto", str(tmp_path / "y.onnx"), {}), 1)
    found = detector(np.full((96, 128, 3), (10, 20, 204), np.uint8))
    # Cell (2, 1) at stride 16: centre (40, 20) and size 16×32 on the canvas, which is half the image's size.
    np.testing.assert_allclose(found.box_xyxy, [[63.5, 7.5, 95.5, 71.5]], rtol=0.01)
    np.testing.assert_allclose(found.score, [0.8], rtol=0.01)


@pytest.mark.parametrize("experts", [1, 3])
def test_vitpose_agrees_with_transformers_own_processing(tmp_path, monkeypatch, experts):
    monkeypatch.setenv("DYNACAM_CACHE", str(tmp_path))
    torch.manual_seed(0)
    backbone = transformers.VitPoseBackboneConfig(
        hidden_size=32,
        num_hidden_layers=1,
        num_attention_heads=2,
        num_experts=experts,
        part_features=8,
        out_indices=[1],
    )
    model = transformers.VitPoseForPoseEstimation(
        transformers.VitPoseConfig(backbone_config=backbone, num_labels=17)
    ).eval()
    model.save_pretrained(tmp_path / "vitpose")
    estimator = VitPose(catalog.choose("pose", "auto", str(tmp_path / "vitpose"), {}), 1)
    processor, (image, answer) = transformers.VitPoseImageProcessor(), proof.known_frame()
    image, box = cv2.GaussianBlur(image, (0, 0), 2), answer.box_xyxy[0].astype(float)
    xywh = [[[*box[:2], *boxes.extent(box)]]]
    their_input = processor(image, boxes=xywh, return_tensors="pt")["pixel_values"]
    with torch.no_grad():
        outputs = model(their_input, dataset_index=torch.zeros(1, dtype=torch.long))
    heatmaps = estimator._network(their_input.numpy())[0]
    assert np.corrcoef(heatmaps.ravel(), outputs.heatmaps.ravel())[0, 1] > 0.999

    # Random weights give no peaks, so both decoders get the same made ones.
    peaks, grid = (
        np.random.default_rng(0).uniform(4, [44, 60], (17, 1, 1, 2)),
        np.stack(np.meshgrid(range(48), range(64)), -1),
    )
    outputs.heatmaps = torch.tensor(0.9 * np.exp(-np.square(grid - peaks).sum(-1) / 8))[None].float()
    theirs = processor.post_process_pose_estimation(outputs, boxes=xywh)[0][0]
    shown = []
    estimator._network = lambda batch: shown.append(batch) or [outputs.heatmaps.numpy()]
    camera = viewing_camera(image.shape[1::-1], panoramic=False)
    ours = look(image, aim_at(box, camera, estimator), camera, estimator).keypoints
    assert np.abs(shown[0] - their_input.numpy()).mean() < 0.02
    np.testing.assert_allclose(ours[COCO17, :2], theirs["keypoints"], atol=0.8)
    np.testing.assert_allclose(ours[COCO17, 2], theirs["scores"], atol=1e-5)
    assert np.isnan(ours[FEET]).all()


def test_every_direction_lies_well_inside_the_tile_that_owns_it():
    tiles, rays = tiles_for(Equirect((2000, 1000))), rotations.unit(np.random.default_rng(0).normal(size=(5000, 3)))
    owners = [tile.owns(rays, 0) for tile in tiles]
    assert (np.sum(owners, 0) == 1).all()
    for tile, own in zip(tiles, owners, strict=True):
        pixels = tile.view.project(rays[own] @ tile.R_view_source.T)
        assert own.any() and (pixels > 20).all() and (pixels < np.array(tile.view.size) - 20).all()


def test_the_detector_is_shown_only_what_has_changed(tmp_path):
    class Bright:
        any_size = True

        def __call__(self, image):
            shown.append(image.shape[1::-1])
            stats = cv2.connectedComponentsWithStats((image[..., 0] > 128).astype(np.uint8))[2][1:]
            box_xyxy = np.hstack([stats[:, :2], stats[:, :2] + stats[:, 2:4]]).astype(float)
            return ScoredBoxes(box_xyxy, np.ones(len(stats)), np.zeros(len(stats), bool))

    still, walks = (
        [600, 100, 640, 200],
        [[100, 300, 140, 400], [100, 300, 140, 400], [120, 300, 160, 400], [120, 40, 400, 560]],
    )
    images = np.zeros((4, 576, 768, 3), np.uint8)
    for image, walker in zip(images, walks, strict=True):
        for left, top, right, bottom in (still, walker):
            image[top:bottom, left:right] = 255
    shown, find = [], FrameDetector(Bright(), viewing_camera((768, 576), panoramic=False))
    for frame, walker in zip(decode(Video(write_video(tmp_path / "a.mp4", images))), walks, strict=True):
        np.testing.assert_allclose(sorted(find(frame).box_xyxy.tolist()), [walker, still], atol=0.01)
    assert shown == [(768, 576), WINDOW, (768, 576)]


def test_far_people_in_a_large_frame_get_finer_tiles(portable, tmp_path):
    image, answer = proof.known_frame()
    canvas = np.tile(cv2.resize(image[:, :150], (256, 1440)), (1, 10, 1))
    for k in range(4):
        canvas[900:1008, 400 + 500 * k : 544 + 500 * k] = cv2.resize(image, (144, 108), interpolation=cv2.INTER_AREA)
    frame = next(decode(Video(write_video(tmp_path / "far.mp4", [canvas]))))
    found = ZoomingDetector(load_detector(portable[0], 2), viewing_camera((2560, 1440), panoramic=False))(frame)
    expected = answer.box_xyxy * 144 / 640 + [[400 + 500 * k, 900] * 2 for k in range(4)]
    assert (boxes.iou(expected[:, None], found.confident().box_xyxy).max(1) > 0.4).all()


@pytest.mark.parametrize("speed", [12, -12])
def test_people_who_cross_the_seam_keep_their_identities(speed):
    def box(x, top):
        return [x % 1000 - 20, top, x % 1000 + 20, top + 100]

    found = [
        Detections(k, np.array([box(speed * (k - 10), 100), box(-speed * (k - 9), 300)], float), np.full(2, 0.9))
        for k in range(20)
    ]
    tracks = track(found, np.arange(20) / 8, period_px=1000)
    assert [t.frame.tolist() for t in tracks] == [list(range(20))] * 2
    assert sorted(set(np.diff(t.box_xyxy[:, 0])).pop() for t in tracks) == [-12, 12]


@pytest.mark.parametrize(("status", "refused"), [(403, True), (404, True), (400, False)])
def test_only_a_refusal_counts_as_one(tmp_path, monkeypatch, status, refused):
    class Hub(BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.send_response(status)
            self.end_headers()

        do_GET = do_HEAD

    server = HTTPServer(("127.0.0.1", 0), Hub)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    template = f"http://127.0.0.1:{server.server_port}/{{repo_id}}/resolve/{{revision}}/{{filename}}"
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
    monkeypatch.setattr(constants, "ENDPOINT", f"http://127.0.0.1:{server.server_port}")
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setenv("DYNACAM_CACHE", str(tmp_path))
    with pytest.raises(InputError) as raised:
        from_hub("some/model", "config.json")
    server.shutdown()
    assert isinstance(raised.value, HubRefusal) == refused


def test_auto_falls_back_on_a_refusal_only_and_then_keeps_its_choice(tmp_path, monkeypatch):
    (tmp_path / "weights").write_text(json.dumps("weights"))
    failure = HubRefusal("refused")

    def hub(repo, filename):
        if not repo.startswith("facebook"):
            raise failure
        return tmp_path / "weights"

    monkeypatch.setattr(catalog, "from_hub", hub)
    chosen = catalog.choose("detector", "auto", None, {})
    assert (chosen.name, chosen.sha256) == ("detr-resnet-50", hashlib.sha256(b'"weights"').hexdigest())
    with pytest.raises(InputError, match="--models portable"):
        catalog.choose("detector", "paper", None, {})
    failure = InputError("timed out")
    with pytest.raises(InputError, match="timed out"):
        catalog.choose("detector", "auto", None, {})
    assert catalog.choose("detector", "auto", None, chosen.record()) == chosen
