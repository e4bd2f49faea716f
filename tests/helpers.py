"""Small videos and scenes with known answers."""

import json
import struct
import subprocess
import sys
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np

from dynacam.pipeline import load_body
from dynacam.pipeline.perception.appearance import PARTS
from dynacam.pipeline.perception.observations import Observations
from dynacam.pipeline.skeleton import COCO17
from dynacam.pipeline.synth.staging import Material, compose
from dynacam.pipeline.synth.textures import noise
from dynacam.pipeline.video.survey import Shot, Survey

BIN = Path(sys.executable).parent


def dynacam(*args):
    return subprocess.run([BIN / "dynacam", *map(str, args)], capture_output=True, text=True, check=False)


def texture(seed, size=(320, 240)):
    rng = np.random.default_rng(seed)
    image = (
        np.stack([noise(max(size), rng, coarsest=3) for _ in range(3)], -1) * 30 + noise(max(size), rng)[..., None] * 30
    )
    return np.clip(image + 128, 0, 255).astype(np.uint8)[: size[1], : size[0]]


def write_video(path, images, time_s=None, codec="libx264", pix_fmt="yuv420p", rotation=0, aspect=None):
    images = list(images)
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, 25, options={"crf": "12"} if codec == "libx264" else {})
        stream.height, stream.width = images[0].shape[:2]
        stream.pix_fmt, stream.bit_rate = pix_fmt, 0 if codec == "libx264" else 8_000_000
        tick = Fraction(1, 25 if time_s is None else 1000)
        stream.codec_context.time_base = tick
        if rotation:
            stream.set_display_rotation(rotation)
        if aspect:
            stream.codec_context.sample_aspect_ratio = aspect
        for k, image in enumerate(images):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(image), format="rgb24")
            frame.pts, frame.time_base = k if time_s is None else round(time_s[k] * 1000), tick
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def tag_spherical(path, top_bottom=False):
    """Add Google's first spherical metadata box to an MP4 whose index comes last."""
    xml = (
        "<rdf:SphericalVideo><GSpherical:Spherical>true</GSpherical:Spherical>"
        "<GSpherical:Stitched>true</GSpherical:Stitched><GSpherical:StitchingSoftware>x</GSpherical:StitchingSoftware>"
        "<GSpherical:ProjectionType>equirectangular</GSpherical:ProjectionType>"
        + "<GSpherical:StereoMode>top-bottom</GSpherical:StereoMode>" * top_bottom
        + "</rdf:SphericalVideo>"
    ).encode()
    box = struct.pack(">I4s", 24 + len(xml), b"uuid") + bytes.fromhex("ffcc8263f8554a938814587a02521fdd") + xml
    data = bytearray(path.read_bytes())
    moov = data.rindex(b"moov") - 4
    trak = data.index(b"trak", moov) - 4
    end = trak + struct.unpack_from(">I", data, trak)[0]
    for start in (moov, trak):
        struct.pack_into(">I", data, start, struct.unpack_from(">I", data, start)[0] + len(box))
    path.write_bytes(data[:end] + box + data[end:])
    return path


def shifted(image, dx, dy=0.0, zoom=1.0, size=(320, 240)):
    matrix = np.array([[zoom, 0, dx], [0, zoom, dy]]) + np.outer(
        np.array(size) / 2 - zoom * np.array(image.shape[1::-1]) / 2, [0, 0, 1]
    )
    return cv2.warpAffine(image, matrix, size, flags=cv2.INTER_CUBIC)


def scene_truth(layout, variant=0, frames=90, fps=30, seed=0):
    """Exact labels of a procedural scene, without rendering it."""
    scene = compose(layout, variant, np.arange(frames) / fps, Material(), load_body(), np.random.default_rng(seed))
    return scene.truth(load_body(), np.ones((frames, len(scene.actors))))


def observe(truth, noise_px=1.0, seed=0):
    """What a good pose model and tracker would report of these labels, with the shot that they belong to."""
    rng = np.random.default_rng(seed)
    truth = truth.rows(np.lexsort((truth.frame, truth.person_id)))
    pixels = truth.keypoints_2d + rng.normal(0, noise_px, truth.keypoints_2d.shape)
    colours = rng.uniform(60, 200, (truth.person_id.max() + 1, PARTS, 3))
    seen = Observations(
        frame=truth.frame,
        track=truth.person_id.copy(),
        box_xyxy=truth.box_xyxy.astype(float),
        score=np.ones(len(truth)),
        keypoints=np.concatenate([pixels, np.full((len(truth), 25, 1), 0.95)], -1),
        cue_m=np.full((len(truth), 25, 3), np.nan),
        appearance=colours[truth.person_id] + rng.normal(0, 2, (len(truth), PARTS, 3)),
    )
    frames = len(truth.time_s)
    shot = Shot(0, frames, None)
    return (
        seen,
        Survey(truth.camera.size, truth.K is None, "given", truth.time_s, np.tile(np.eye(3), (frames, 1, 1)), [shot]),
        shot,
    )


def given_keypoints(truth, path):
    """These people as COCO results, so that a build needs no model."""
    rows = []
    for frame, points, box in zip(truth.frame.tolist(), truth.keypoints_2d, truth.box_xyxy.tolist(), strict=True):
        keypoints = [value for x, y in points[COCO17].tolist() for value in (x, y, 0.9)]
        rows.append(
            {
                "image_id": frame,
                "keypoints": keypoints,
                "bbox": [*box[:2], box[2] - box[0], box[3] - box[1]],
                "score": 1.0,
            }
        )
    path.write_text(json.dumps(rows))
