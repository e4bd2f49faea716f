"""Run the re-implementation of TRACE as a method, and its single-frame part with ByteTrack."""

from functools import cache, partial
from pathlib import Path

import numpy as np
import torch

from dynacam.benchmark.bodies import Bodies
from dynacam.benchmark.methods.interface import Task
from dynacam.pipeline.body.model import OPEN_BODY, Body, load_body
from dynacam.pipeline.geometry import boxes
from dynacam.pipeline.labels import Labels
from dynacam.pipeline.perception.detect import Detections
from dynacam.pipeline.perception.detectors import CONFIDENT
from dynacam.pipeline.perception.track import track
from dynacam.trace_model import inference
from dynacam.trace_model.hardware import device
from dynacam.trace_model.memory import Memory
from dynacam.trace_model.network.trace import Trace
from dynacam.trace_model.weights import checkpoint_file, load_network


@cache
def _cached(file: Path, written: int, temporal: bool) -> Trace:
    """Load a network once per process. `written` is the file's modification time, so a new file is loaded again."""
    network = load_network(file).to(device())
    network.temporal = temporal
    return network


def _network(task: Task, temporal: bool) -> tuple[Trace, Body]:
    torch.set_num_threads(task.threads)
    file = checkpoint_file(task.settings.checkpoint)
    network = task.loaded(partial(_cached, file, file.stat().st_mtime_ns, temporal))
    return network, load_body(None if network.design.body == OPEN_BODY else Bodies(task.settings.smpl).file())


def run(task: Task) -> Labels:
    """Run the whole network on one clip."""
    network, body = _network(task, temporal=True)
    options = inference.Options(
        task.settings.online, task.boxes_first is not None or task.settings.subjects is not None
    )
    return inference.run(network, ((frame.time_s, frame.rgb) for frame in task.frames()), body, task.K_first, options)


def bev_bytetrack(task: Task) -> Labels:
    """Detect people without the network's temporal parts, and link them with ByteTrack."""
    network, body = _network(task, temporal=False)
    canvas, options = network.canvas, inference.Options()
    K, confident = canvas.from_picture(task.size) @ task.camera.K, options.memory.starting_confidence
    per_frame = list(inference.watch(network, ((f.time_s, f.rgb) for f in task.frames()), K, options.memory.confidence))
    found, kept, memory = [], [], Memory(options.memory, False)
    for frame, seen in enumerate(per_frame):
        kept.append(rows := memory.distinct(seen.code, seen.confidence, K[1, 1] / canvas.unit_px))
        # A standing person's box about the hips is steadier than the mesh's own.
        hips, px_per_m = canvas.pixels_of(seen.code[rows]), seen.code[rows, :1] * canvas.unit_px
        score = np.interp(seen.confidence[rows], [0, confident, 1], [0, CONFIDENT, 1])
        found.append(Detections(frame, np.tile(hips, 2) + px_per_m * [-0.35, -0.8, 0.35, 0.9], score))
    people = [np.full(len(seen.code), -1) for seen in per_frame]
    for person, own in enumerate(track(found, np.array([seen.time_s for seen in per_frame]), None)):
        for frame, box in zip(own.frame, own.box_xyxy, strict=True):
            people[frame][kept[frame][boxes.iou(box, found[frame].box_xyxy).argmax()]] = person
    return inference.assemble(zip(per_frame, people, strict=True), network, body, task.size, options)
