"""Draw a clip's bodies over its video. Rejected rows are grey."""

from pathlib import Path

import cv2
import numpy as np

from dynacam.pipeline.body.model import Body
from dynacam.pipeline.dataset.reader import Clip
from dynacam.pipeline.geometry import rotations
from dynacam.pipeline.labels import Labels
from dynacam.pipeline.video.decode import Video, probe
from dynacam.pipeline.video.encode import encoder
from dynacam.pipeline.viz.palette import REJECTED, colour_of

_FOR_BODIES = "K", "image_size", "T_camera_world", "pose", "betas", "root_world", "box_xyxy"
_OPACITY = 0.7
_SUBPIXEL_BITS = 4


def draw(image: np.ndarray, labels: Labels, body: Body) -> np.ndarray:
    """Return a copy of an RGB image with the bodies drawn over it. `labels` are those of this one frame."""
    painted, camera = image.copy(), labels.camera.at(0)
    meshes = rotations.transform(
        labels["T_camera_world"][0], body.vertices(labels["pose"], labels["betas"], labels["root_world"])
    )
    if labels.root_camera is not None:
        meshes += (labels.root_camera - rotations.transform(labels["T_camera_world"][0], labels["root_world"]))[:, None]
    colours = np.array(
        [colour_of(p) if ok else REJECTED for p, ok in zip(labels.person_id, labels.usable, strict=True)]
    )
    corners = meshes[:, body.faces].reshape(-1, 3, 3)
    normals = rotations.unit(np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0]))
    facing, pixels = -(normals * rotations.unit(corners[:, 0])).sum(-1), camera.project(corners)
    # The painter's algorithm: triangles that face the camera are drawn from far to near.
    shown = np.flatnonzero((facing > 0) & (np.abs(pixels) < 1e5).all((1, 2)))
    shown = shown[np.argsort(-np.linalg.norm(corners[shown].sum(1), axis=1))]
    shades = colours.reshape(-1, 3)[shown // len(body.faces)] * (0.45 + 0.55 * facing[shown, None])
    for triangle, shade in zip((pixels[shown] * 2**_SUBPIXEL_BITS).astype(np.int32), shades.tolist(), strict=True):
        cv2.fillConvexPoly(painted, triangle, shade, shift=_SUBPIXEL_BITS)
    painted = cv2.addWeighted(painted, _OPACITY, image, 1 - _OPACITY, 0)

    for box, person, colour, root in zip(
        np.nan_to_num(labels["box_xyxy"], nan=-99).astype(int).tolist(),
        labels.person_id,
        colours.tolist(),
        labels["root_world"],
        strict=True,
    ):
        if np.isnan(root[0]):
            cv2.rectangle(painted, box[:2], box[2:], colour, 1)
        cv2.putText(
            painted, str(person), (box[0], max(box[1], 16)), cv2.FONT_HERSHEY_SIMPLEX, 0.6, colour, 2, cv2.LINE_AA
        )
    return np.asarray(painted)


def _boxes_drawn(image: np.ndarray, labels: Labels) -> np.ndarray:
    if labels.box_xyxy is None:
        return image
    for box, person in zip(np.nan_to_num(labels.box_xyxy, nan=-99).astype(int).tolist(), labels.person_id, strict=True):
        cv2.rectangle(image, box[:2], box[2:], colour_of(person), 2)
    return image


def write_video_overlay(video: Path, labels: Labels, body: Body | None, path: Path) -> None:
    """Write a video at its own size with bodies drawn over it, or with boxes if the labels lack what bodies need."""
    has_bodies = body is not None and all(getattr(labels, key) is not None for key in _FOR_BODIES)
    width, height = probe(Video(video)).size
    with encoder(path, (width + width % 2, height + height % 2), labels.time_s, crf=21) as write:
        for _, (image, own) in zip(labels.time_s, Clip("", video, labels), strict=False):
            drawn = draw(image, own, body) if body is not None and has_bodies else _boxes_drawn(image.copy(), own)
            write(np.pad(drawn, ((0, height % 2), (0, width % 2), (0, 0))))


def write_overlay(clips: list[Clip], body: Body, path: Path, tile_px: int = 640, columns: int = 2) -> np.ndarray:
    """Write the clips' overlays side by side, for as long as the shortest lasts, and return the middle frame."""
    time_s = min((clip.labels.time_s for clip in clips), key=len)
    width, height = clips[0].labels.camera.size
    tile = (tile_px, 2 * round(tile_px * height / width / 2))
    columns = min(columns, len(clips))
    sheet = np.zeros((-(-len(clips) // columns) * tile[1], columns * tile[0], 3), np.uint8)
    with encoder(path, sheet.shape[1::-1], time_s, crf=21) as write:
        for k, frames in enumerate(zip(*clips, strict=False)):
            for place, (image, labels) in enumerate(frames):
                small = cv2.resize(draw(image, labels, body), tile, interpolation=cv2.INTER_AREA)
                caption = f"{labels.meta['source_id']}: {labels.meta['kind']}, {labels.meta['move']}"
                small[-22:] //= 3
                cv2.putText(
                    small, caption, (6, tile[1] - 6), cv2.FONT_HERSHEY_SIMPLEX, 0.5, (255, 255, 255), 1, cv2.LINE_AA
                )
                row, column = divmod(place, columns)
                sheet[row * tile[1] : (row + 1) * tile[1], column * tile[0] : (column + 1) * tile[0]] = small
            write(sheet)
            if k == len(time_s) // 2:
                middle = sheet.copy()
    return middle
