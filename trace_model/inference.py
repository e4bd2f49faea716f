"""Run the network over a video of any length, a few frames at a time."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, islice

import numpy as np
import torch

from dynacam.pipeline.body.model import Body
from dynacam.pipeline.errors import InputError
from dynacam.pipeline.geometry import rotations
from dynacam.pipeline.geometry.cameras import Size, assumed_intrinsics
from dynacam.pipeline.labels import Labels, groups
from dynacam.pipeline.odometry.from_people import cameras_from_people
from dynacam.pipeline.precision import full_float32
from dynacam.pipeline.reprojection import projected, with_skeletons
from dynacam.trace_model.canvas import Canvas
from dynacam.trace_model.geometry import along_ray
from dynacam.trace_model.memory import Memory, MemorySettings
from dynacam.trace_model.network.trace import NOMINAL_STEP_S, Carry, Trace
from dynacam.trace_model.tracks import Rows, Smoothing, finish

_CHUNK = 8
_SHORTEST_TRACK_S = 0.25


@dataclass(frozen=True)
class Options:
    """These options control how detections become tracks."""

    online: bool = False
    """If set, no row depends on a later frame."""
    follow_first: bool = False
    """If set, the people of the first frame are never forgotten."""
    motion_offsets: bool = True
    world: bool = True
    """If off, the camera's frame is used as the world."""
    memory: MemorySettings = field(default_factory=MemorySettings)
    smoothing: Smoothing = field(default_factory=Smoothing)


@dataclass(frozen=True)
class FrameDetections:
    """This holds the network's output for one frame.

    Pixels are the canvas's. The fields from `confidence` on have one row for each detection.
    """

    time_s: float
    K: np.ndarray
    R_camera_world: np.ndarray
    background_px: np.ndarray
    """(2, h, w): the optical flow that the camera's motion alone causes."""
    confidence: np.ndarray
    code: np.ndarray
    offset: np.ndarray | None
    R_ray_body: np.ndarray
    R_parent_joint: np.ndarray
    betas: np.ndarray
    velocity_ray: np.ndarray | None
    R_turned_body: np.ndarray | None


@torch.inference_mode()
def watch(
    network: Trace, frames: Iterable[tuple[float, np.ndarray]], K_first: np.ndarray, threshold: float
) -> Iterator[FrameDetections]:
    """Run the network over a stream of frames in chunks, and yield each frame's detections above `threshold`.

    `frames` are pairs of a time in seconds and an RGB picture. `K_first` is in the canvas's pixels.
    """
    device, carry, previous_s = network.detection.anchors.device, Carry(), np.nan
    stream = ((time_s, network.canvas.holding(image)) for time_s, image in frames)
    network.eval()
    while chunk := list(islice(stream, _CHUNK)):
        times, pictures = zip(*chunk, strict=True)
        step_s, previous_s = np.diff(times, prepend=previous_s), times[-1]
        step_s = np.where(step_s > 0, step_s, NOMINAL_STEP_S)
        images = torch.from_numpy(np.stack(pictures)).to(device).permute(0, 3, 1, 2)
        steps, K = (torch.tensor(value[None], dtype=torch.float32, device=device) for value in (step_s, K_first))
        with full_float32():
            maps = network.maps(images[None], steps, K, carry)
        cells, confidence = maps.centres.peaks(threshold, max(8 // network.design.stride, 1))
        people = network.people(maps, cells)
        velocity = None if people.step_ray is None else people.step_ray / maps.step_s[cells.picture, None]
        each = confidence, people.code, people.offset, people.R_ray_body, people.R_parent_joint, people.betas
        arrays = [None if t is None else t.double().cpu().numpy() for t in (*each, velocity, people.R_turned_body)]
        cameras = [t.double().cpu().numpy() for t in (maps.camera.K, maps.camera.R_camera_world, maps.camera.flow)]
        picture = cells.picture.cpu().numpy()
        for k, time_s in enumerate(times):
            own: list = [None if array is None else array[picture == k] for array in arrays]
            yield FrameDetections(time_s, cameras[0][k], cameras[1][k], cameras[2][k], *own)


def _background(field_px: np.ndarray, canvas: Canvas, code: np.ndarray) -> np.ndarray:
    """Return the change in a position code that the background flow at its pixel implies."""
    cells = np.array(field_px.shape[:0:-1])
    column, row = np.clip((canvas.pixels_of(code) + 0.5) / canvas.size * cells, 0, cells - 1).astype(int)
    return np.array([0, field_px[1, row, column], field_px[0, row, column]]) / canvas.unit_px


def _rows(seen: FrameDetections, frame: int, person: np.ndarray, K: np.ndarray, R: np.ndarray, canvas: Canvas) -> Rows:
    """Convert one frame's identified detections to rows in the first frame's axes, given its camera `K` and `R`."""
    root = canvas.root_of(seen.code, K)
    R_world_ray = R.T @ along_ray(torch.from_numpy(root)).numpy()
    pose = np.concatenate([(R_world_ray @ seen.R_ray_body)[:, None], seen.R_parent_joint], 1)
    velocity = 0 * root if seen.velocity_ray is None else rotations.rotate(R_world_ray, seen.velocity_ray)
    turned = pose[:, 0] if seen.R_turned_body is None else R_world_ray @ seen.R_turned_body
    rows = Rows(np.full(len(root), frame), person, seen.confidence, root @ R, pose, seen.betas, velocity, turned)
    return rows.rows(person >= 0)


def identify(
    detections: Iterable[FrameDetections], canvas: Canvas, options: Options
) -> Iterator[tuple[FrameDetections, np.ndarray]]:
    """Yield each frame with the identity of each of its detections, or −1 for one that is dropped."""
    memory = Memory(options.memory, options.follow_first)
    for seen in detections:
        offset, background = (
            seen.offset if options.motion_offsets else None,
            partial(_background, seen.background_px, canvas),
        )
        yield (
            seen,
            memory.step(seen.time_s, seen.code, offset, seen.confidence, seen.K[1, 1] / canvas.unit_px, background),
        )


def assemble(
    identified: Iterable[tuple[FrameDetections, np.ndarray]], network: Trace, body: Body, size: Size, options: Options
) -> Labels:
    """Turn identified detections into labels with smoothed tracks, world paths and cameras.

    `size` is that of the original pictures. Offline, very short tracks are dropped.
    """
    canvas, parts, times, in_world = network.canvas, [], [], False
    Ks: list[np.ndarray] = []
    Rs: list[np.ndarray] = []
    for frame, (seen, person) in enumerate(identified):
        in_world = options.world and seen.velocity_ray is not None
        Ks.append(seen.K if in_world or not Ks else Ks[0])
        Rs.append(seen.R_camera_world if in_world else np.eye(3))
        parts.append(_rows(seen, frame, person, Ks[-1], Rs[-1], canvas))
        times.append(seen.time_s)

    rows, time_s = Rows.joined(parts), np.array(times)
    step_s = float(np.median(np.diff(time_s[:2] if options.online else time_s))) if len(times) > 1 else 0
    step_s, anchored = step_s or NOMINAL_STEP_S, in_world and network.design.camera_motion
    shortest = 0 if options.online else min(_SHORTEST_TRACK_S / step_s, len(times) / 2)
    finished = [(rows.rows(np.zeros(0, int)), np.zeros((0, 3)))] + [
        finish(rows.rows(own), time_s, step_s, options.smoothing, options.online, anchored)
        for own in groups(rows.person).values()
        if len(own) >= shortest
    ]
    rows, path = Rows.joined([track for track, _ in finished]), np.concatenate([path for _, path in finished])
    order = np.lexsort((rows.person, rows.frame))
    rows, path = rows.rows(order), path[order]
    as_seen = Labels(
        time_s=time_s,
        frame=rows.frame,
        person_id=rows.person,
        image_size=np.array(size),
        K=np.linalg.inv(canvas.from_picture(size)) @ np.array(Ks),
        T_camera_world=rotations.rigid(np.array(Rs)),
        root_world=rows.root,
        pose=rotations.log(rows.R_parent_joint),
        betas=rows.betas,
        seen=rows.confidence > 0,
        quality=rows.confidence,
        meta={"body_model": body.name},
    )
    as_seen = projected(with_skeletons(as_seen, body), body, drop_outside=False)
    if not in_world:
        return as_seen
    pose = as_seen["pose"].copy()
    pose[:, 0] = rotations.log(rows.R_world_body)
    root_camera = rotations.rotate(np.array(Rs)[rows.frame], rows.root)
    labels = with_skeletons(as_seen.with_arrays(root_world=path, pose=pose, root_camera=root_camera), body)
    if anchored:
        return labels
    return labels.with_arrays(T_camera_world=cameras_from_people(labels, rows.R_parent_joint[:, 0]))


def run(
    network: Trace,
    frames: Iterable[tuple[float, np.ndarray]],
    body: Body,
    K_first: np.ndarray | None = None,
    options: Options = Options(),
) -> Labels:
    """Detect, track and pose everyone in a video.

    `frames` are pairs of a time in seconds and an RGB picture. They are streamed, and only the resulting rows stay in
    memory. Without `K_first`, the paper's 50° camera is assumed.
    """
    if network.design.body != body.name:
        raise InputError(f"this model was trained with the body {network.design.body}; give that file as --smpl")
    stream = iter(frames)
    first = next(stream)
    size = first[1].shape[1], first[1].shape[0]
    K = network.canvas.from_picture(size) @ (assumed_intrinsics(size) if K_first is None else K_first)
    detections = watch(network, chain([first], stream), K, options.memory.confidence)
    return assemble(identify(detections, network.canvas, options), network, body, size, options)
