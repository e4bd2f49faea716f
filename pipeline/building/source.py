"""Build one source: label its shot, apply the review, plan camera paths, and film and label the clips."""

from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from dynacam.pipeline.body.model import load_body
from dynacam.pipeline.building.outputs import NO_CLIPS, clip_row, render_clips, save_clip_labels, save_labels
from dynacam.pipeline.building.video_job import VideoJob
from dynacam.pipeline.clips.labels import clip_labels
from dynacam.pipeline.dataset.cache import hash_of
from dynacam.pipeline.dataset.records import Row
from dynacam.pipeline.dataset.video_files import VideoFiles
from dynacam.pipeline.decisions.apply import Reviewed, review
from dynacam.pipeline.decisions.decision import Decision
from dynacam.pipeline.errors import Rejected
from dynacam.pipeline.files import content_key
from dynacam.pipeline.labelling.cache import key_of
from dynacam.pipeline.labels import Labels
from dynacam.pipeline.paths.keyframes import designed_path, frames_of
from dynacam.pipeline.paths.path import CameraPath
from dynacam.pipeline.paths.planner import default_size, own_view, plan_paths
from dynacam.pipeline.paths.style import Recording, Style
from dynacam.pipeline.stage import StageRunner
from dynacam.pipeline.video.decode import Video
from dynacam.pipeline.video.footage import Footage, ShotFootage


@dataclass(frozen=True)
class SourceBuild:
    """One shot of a job's video, with all that building it needs."""

    name: str
    shot: ShotFootage
    decisions: list[Decision]
    split: str
    job: VideoJob
    files: VideoFiles
    run: StageRunner

    @property
    def unreviewed_key(self) -> str:
        return content_key(self.job.label_inputs, self.name, key_of(self.shot))

    @property
    def reviewed_key(self) -> str:
        decisions = [decision.model_dump() for decision in self.decisions]
        return content_key(self.unreviewed_key, decisions) if decisions else self.unreviewed_key


@dataclass(frozen=True)
class BuiltSource:
    rows: list[Row]
    unapplied: list[str]
    """A line for each decision that could not be applied."""


def build_source(build: SourceBuild) -> BuiltSource:
    """Bring a source and its clips up to date. Raises Rejected if the shot cannot be labelled."""
    unreviewed = _unreviewed_labels(build)
    reviewed = _reviewed_labels(build, unreviewed)
    # Paths are planned on the labels from before the review, so that a decision moves no camera.
    paths = {clip: reviewed.shortened(path) for clip, path in _camera_paths(build, unreviewed).items()}
    video_keys = render_clips(build.files, build.shot.footage, reviewed.labels, paths, build.run)

    rows, verdicts = [], {}
    for clip, path in paths.items():
        _label_clip(build, clip, path, reviewed.labels, video_keys[clip])
        verdicts[clip] = reviewed.verdict(clip, reviewed.labels["source_frame"][path.start : path.stop])
        rows.append(clip_row(build.files, build.name, clip, build.split, verdicts[clip]))
    lapsed = [
        f"{decision}: the clip is not the same"
        for clip, decision in reviewed.verdicts.items()
        if not verdicts.get(clip)
    ]
    return BuiltSource(
        rows or [Row(build.name, build.job.id, build.split, "ok", NO_CLIPS)], [*reviewed.unapplied, *lapsed]
    )


def _unreviewed_labels(build: SourceBuild) -> Labels:
    """Label the shot, unless the dataset has those labels already.

    They are always read back from their file, so that a first build and a rerun go on from the same numbers.
    """
    files, key = build.files, build.unreviewed_key
    published, apart = files.folder.source_labels(build.name), files.folder.unreviewed_labels(build.name)
    file, other = (apart, published) if build.decisions else (published, apart)
    if not files.keep(file, key):
        save_labels(files, file, key, Labels.load(other) if files.holds(other, key) else _new_labels(build))
    return Labels.load(file)


def _new_labels(build: SourceBuild) -> Labels:
    if build.shot.shot.rejection:
        raise Rejected(build.shot.shot.rejection)
    # These take seconds to import, which a build that only cuts new clips is spared.
    from dynacam.pipeline.foreign.read_bodies import read_bodies
    from dynacam.pipeline.foreign.read_cameras import read_cameras
    from dynacam.pipeline.labelling.shot import label_shot
    from dynacam.pipeline.perception.external import read_external

    source, survey, shot = build.job.source, build.shot.survey, build.shot.shot
    given = read_external(source.detections, source.keypoints, survey.size, len(survey.time_s))
    given = given and given.during(shot.start, shot.stop)
    models, bodies = build.job.models, None
    if source.bodies is not None:
        bodies = read_bodies(source.bodies, survey.size, len(survey.time_s), models.smpl).during(shot.start, shot.stop)
    poses = read_cameras(source.cameras, survey.size, survey.time_s) if source.cameras else None
    labels = label_shot(build.shot, source.hints_under(survey.layout), models, build.run, given, bodies, poses)
    if not len(labels):
        raise Rejected("no people were found; if there are some, they are too small or hidden for this --detector")
    if not labels["accepted"].any():
        reasons, counts = np.unique(labels["rejection"], return_counts=True)
        raise Rejected(f"no person could be labelled well ({reasons[counts.argmax()]})")
    about = {"source_id": build.name, "models": build.job.source_models, "layout": survey.layout.record()}
    return labels.with_arrays(meta=labels.meta | about)


def _reviewed_labels(build: SourceBuild, unreviewed: Labels) -> Reviewed:
    reviewed = review(unreviewed, build.decisions, build.job.hashes["path"])
    if not build.files.keep(file := build.files.folder.source_labels(build.name), build.reviewed_key):
        save_labels(build.files, file, build.reviewed_key, reviewed.labels)
    return replace(reviewed, labels=Labels.load(file)) if build.decisions else reviewed


def _camera_paths(build: SourceBuild, labels: Labels) -> dict[str, CameraPath]:
    job, name = build.job, build.name
    size = job.clip_size or default_size(labels.camera)
    seed = [job.settings.seed, int(job.hashes["path"][:8], 16), build.shot.shot.start]
    style = Style(job.motion, Recording.read(job.source.replay) if job.source.replay else None)
    with build.run.timing("paths"):
        is_clip = labels.camera_motion == "travelling" and labels.K is not None
        planned = (
            [own_view(labels, job.clip_size)]
            if is_clip
            else plan_paths(labels, job.clip_frames, seed, size, job.moves, style)
        )
        paths = {f"{name}-c{k:03d}": path for k, path in enumerate(islice(planned, job.clip_count))}
        for k, design in enumerate(job.source.paths):
            if len(frames_of(design, labels.time_s)):
                paths[f"{name}-d{k:03d}"] = designed_path(design, labels.camera, labels.time_s, size).over(
                    labels.camera_motion
                )
    return {clip: replace(path, shutter_deg=job.settings.shutter_deg) for clip, path in paths.items()}


def _label_clip(build: SourceBuild, clip: str, path: CameraPath, source: Labels, video_key: str) -> None:
    """Give a clip its labels: by geometry, or under the paper's recipe from its own pixels."""
    job, folder = build.job, build.files.folder
    key = content_key(build.reviewed_key, video_key, path.move, path.subjects, job.paper_inputs)
    if build.files.keep(folder.clip_labels(clip), key):
        return
    with build.run.timing("clip labels"):
        labels = clip_labels(source, path, load_body(job.models.smpl))
    if job.settings.recipe == "paper":
        from dynacam.pipeline.labelling.paper_recipe import label_clip_anew

        video = folder.clip_video(clip)
        footage = Footage(Video(video), hash_of(folder, video), len(labels.time_s))
        labels = label_clip_anew(footage, labels, job.settings.fitter, job.source.stature_m, job.models, build.run)
    save_clip_labels(build.files, build.name, clip, key, labels)
