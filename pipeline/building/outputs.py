"""Write a source's clips into the dataset, and make their lines of the index."""

from pathlib import Path

import numpy as np

from dynacam.pipeline.clips.render import render
from dynacam.pipeline.dataset.records import Row
from dynacam.pipeline.dataset.video_files import VideoFiles
from dynacam.pipeline.files import content_key
from dynacam.pipeline.fitting.quality import judge_clip
from dynacam.pipeline.labelling.cache import key_of
from dynacam.pipeline.labelling.versions import VERSIONS
from dynacam.pipeline.labels import Labels
from dynacam.pipeline.paths.path import CameraPath
from dynacam.pipeline.stage import StageContext, StageRunner
from dynacam.pipeline.video.footage import Footage

NO_CLIPS = "no clips were asked for"
_KEY_DECIMALS = 6
"""Paths that agree to this many decimals give the same video."""


def source_id(video: str, shot: int, shots: int) -> str:
    return video if shots == 1 else f"{video}-s{shot}"


def save_labels(files: VideoFiles, path: Path, key: str, labels: Labels) -> None:
    with files.writing(path, key):
        labels.save(path)


def save_clip_labels(files: VideoFiles, source: str, clip: str, key: str, labels: Labels) -> None:
    named = labels.with_arrays(meta=labels.meta | {"source_id": source, "clip_id": clip})
    save_labels(files, files.folder.clip_labels(clip), key, named)


def render_clips(
    files: VideoFiles, footage: Footage, source: Labels, paths: dict[str, CameraPath], run: StageRunner
) -> dict[str, str]:
    """Render the videos of the clips that are missing or out of date. Gives each clip's key."""
    folder, camera, first = files.folder, source.camera, int(source["source_frame"][0])
    K = source.K if source.K is None or np.ptp(source.K, axis=0).any() else source.K[0]
    lens = [None if value is None else value.tolist() for value in (K, source.distortion)]
    keys, stale = {}, {}
    for clip, path in paths.items():
        numbers = [np.round(array, _KEY_DECIMALS).tolist() for array in (path.camera.K, path.R_view_source)]
        numbers += [path.shutter_deg] if path.shutter_deg else []
        keys[clip] = content_key(
            VERSIONS["render"], key_of(footage), lens, first + path.start, path.camera.size, numbers
        )
        if not files.keep(video := folder.clip_video(clip), keys[clip]):
            # Old labels must never stand beside new pixels.
            files.delete(folder.clip_labels(clip))
            files.claim(video)
            stale[video] = path

    context = StageContext("render", run.threads, run.progress)
    with run.timing("render"):
        render(
            lambda start, stop: footage.frames(first + start, first + stop, context),
            camera,
            source.time_s,
            stale,
            lambda video: files.finish(video, keys[video.parent.name]),
        )
    return keys


def clip_row(files: VideoFiles, source: str, clip: str, split: str, verdict: str | None = None) -> Row:
    """Make a stored clip's line of the index. A review's verdict outranks the filter's."""
    labels = Labels.load(files.folder.clip_labels(clip))
    quality, reason = judge_clip(labels)
    reason = {"accept": "", "reject": "rejected in review"}.get(verdict or "", reason)
    return Row(
        source,
        files.video,
        split,
        "rejected" if reason else "ok",
        reason,
        clip,
        labels.meta["kind"],
        labels.meta["move"],
        quality=round(quality, 4),
        frames=len(labels.time_s),
        people=len(np.unique(labels.person_id[labels["accepted"]])),
        cameras=labels.cameras_from,
    )
