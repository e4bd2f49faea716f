"""Footage from moving cameras: synthetic scenes, fixed footage through a virtual lens, and real clips without truth."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from accuracy_cases import TEST_SEED, TUNING_SEED, held_out_material, tuning_material
from measuring import PETS_TEST
from scipy.ndimage import gaussian_filter1d

from dynacam.benchmark.real_truth import opencap_truth, pets_truth
from dynacam.pipeline.clips.render import render
from dynacam.pipeline.geometry import boxes, rotations
from dynacam.pipeline.labels import Labels
from dynacam.pipeline.paths.path import CameraPath, turning_path
from dynacam.pipeline.reprojection import moved
from dynacam.pipeline.synth.footage import Take, film
from dynacam.pipeline.video.decode import Reader, Video, decode
from dynacam.pipeline.video.encode import encoder

FRAMES, FPS = 60, 20
"""The length and rate of a synthetic scene."""
PETS_FRAMES = 150
DAVIS_SIZE, DAVIS_FPS = (960, 540), 24
_SHAKE_RAD, _SHAKE_S, _PAN_PERIOD_S = 0.004, 0.15, 6.0


@dataclass(frozen=True)
class MovingCase:
    video: Path
    truth: Labels | None = None
    fixed: tuple[Path, Labels] | None = None
    """The fixed footage that a virtual lens filmed, with its truth."""


def synthetic(layout: str, numbers: range, data: Path, work: Path, tuning: bool = False) -> list[MovingCase]:
    seed, material = (TUNING_SEED, tuning_material(data)) if tuning else (TEST_SEED, held_out_material(data))
    found = []
    for number in numbers:
        video = work / f"{layout}-{seed}-{number}.mp4"
        if not (truth := video.with_suffix(".truth.npz")).exists():
            film(Take(layout, number, seed, FRAMES, FPS, material=material), video)[0].save(truth)
        found.append(MovingCase(video, Labels.load(truth)))
    return found


def hand_held(source: Path, truth: Labels, work: Path, view_share: float = 0.72) -> MovingCase:
    """Film fixed footage through a lens that sees `view_share` of it, and that pans as far as it can and shakes."""
    camera, time_s, first = truth.camera.at(0), truth.time_s - truth.time_s[0], int(truth["source_frame"][0])
    size = 2 * round(view_share * camera.size[0] / 2), 2 * round(view_share * camera.size[1] / 2)
    shake = gaussian_filter1d(np.random.default_rng(0).normal(size=(3, len(time_s))), _SHAKE_S / truth.step_s)
    shake *= _SHAKE_RAD / shake.std(1, keepdims=True)
    yaw, pitch = rotations.yaw_pitch(camera.rays((np.array(camera.size) - 1) / 2))
    swing = np.sin(2 * np.pi * time_s / min(_PAN_PERIOD_S, time_s[-1]))
    for reach_rad in np.arange(0.3, 0, -0.005):
        angles = yaw + reach_rad * swing + shake[0], pitch + shake[1], shake[2]
        path = CameraPath(0, *turning_path(*angles, np.full(len(time_s), camera.px_per_rad), size), "rotating", "pan")
        if path.stays_inside(camera).all():
            break
    if not (video := work / f"hand-held-{source.stem}-{first}.mp4").exists():
        render(lambda a, b: Reader(Video(source)).frames(first + a, first + b), camera, truth.time_s, {video: path})

    rays = camera.rays(boxes.outline(truth["box_xyxy"], 2)[:, 1::2]) @ path.R_view_source[truth.frame].mT
    whole = boxes.around(rays, path.camera.at(truth.frame))
    box, T = boxes.clipped(whole, size), rotations.rigid(path.R_view_source)
    in_view = truth["in_view"] & (boxes.area(box) > boxes.area(whole) / 2)
    meta = truth.meta.copy()
    if "ground" in meta:
        meta["ground"] = meta["ground"] | {"up": (T[0, :3, :3] @ meta["ground"]["up"]).tolist()}
    lens = {"K": path.camera.K, "image_size": np.array(size), "distortion": None, "T_camera_world": T}
    filmed = truth.with_arrays(**lens, box_xyxy=box, in_view=in_view, keypoints_2d=None, meta=meta)
    return MovingCase(video, moved(filmed.rows(in_view), T[0]), (source, truth))


def through_a_lens(data: Path, work: Path) -> dict[str, list[MovingCase]]:
    pets = pets_truth(data / "pets09").frames(PETS_TEST.start, PETS_TEST.start + PETS_FRAMES)
    return {
        "OpenCap": [hand_held(clip, opencap_truth(clip), work) for clip in sorted(data.glob("opencap/*.mp4"))],
        "PETS": [hand_held(data / "pets09" / "vtest.avi", pets, work)],
    }


def davis(comparison: Path, work: Path) -> MovingCase:
    """Take a DAVIS clip out of one of SLAHMR's comparison videos, which show each frame twice at the top left."""
    if not (video := work / comparison.name).exists():
        images = [frame.rgb[: DAVIS_SIZE[1], : DAVIS_SIZE[0]].copy() for frame in decode(Video(comparison))][::2]
        with encoder(video, DAVIS_SIZE, np.arange(len(images)) / DAVIS_FPS, crf=14) as write:
            for image in images:
                write(image)
    return MovingCase(video)
