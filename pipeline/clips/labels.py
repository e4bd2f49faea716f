"""Derive a clip's labels from its source's labels and its camera path, by exact geometry."""

import numpy as np

from dynacam.pipeline.body.model import Body
from dynacam.pipeline.geometry import boxes, rotations
from dynacam.pipeline.geometry.cameras import Pinhole
from dynacam.pipeline.labels import Labels
from dynacam.pipeline.paths.path import CameraPath
from dynacam.pipeline.reprojection import projected


def path_of(clip: Labels, source: Labels) -> CameraPath:
    """Recover the camera path that a clip was filmed on."""
    start = int(np.searchsorted(source["source_frame"], clip["source_frame"][0]))
    R_source_world = source["T_camera_world"][start : start + len(clip.time_s), :3, :3]
    R_view_source, meta = clip["T_camera_world"][:, :3, :3] @ R_source_world.mT, clip.meta
    facts = meta["kind"], meta["move"], tuple(meta["subjects"]), meta.get("shutter_deg", 0.0)
    return CameraPath(start, Pinhole(clip["K"], clip.size), R_view_source, *facts)


def clip_labels(source: Labels, path: CameraPath, body: Body) -> Labels:
    """Return the source's labels as a camera on this path sees them. People wholly outside its image are dropped."""
    part = source.frames(path.start, path.stop)
    source_camera, R_view_source = part.camera.at(part.frame), path.R_view_source[part.frame]
    view = path.camera.at(part.frame)

    def rays(pixels: np.ndarray) -> np.ndarray:
        return source_camera.rays(pixels.astype(float)) @ R_view_source.mT

    observed = None
    if part.keypoints_observed is not None:
        pixels = view.project(rays(part.keypoints_observed[..., :2]))
        # Adding 0 × pixels makes the confidence NaN for points behind the view.
        observed = np.concatenate([pixels, part.keypoints_observed[..., 2:] + 0 * pixels[..., :1]], -1)
    clip = part.with_arrays(
        K=path.camera.K,
        image_size=np.array(path.camera.size),
        distortion=None,
        T_camera_world=rotations.rigid(path.R_view_source) @ part["T_camera_world"],
        keypoints_observed=observed,
        meta={
            **source.meta,
            "kind": path.kind,
            "move": path.move,
            "subjects": list(path.subjects),
            "shutter_deg": path.shutter_deg,
        },
    )
    side_middles = boxes.outline(part["box_xyxy"], 2)[:, 1::2]
    return projected(clip, body, box_without_body=boxes.around(rays(side_middles), view))
