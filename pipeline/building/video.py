"""Build one video: survey it, then label, plan and render each of its shots."""

import shutil
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property, partial
from itertools import islice
from pathlib import Path
from typing import TypeVar

import numpy as np

from dynacam.pipeline.body.model import load_body
from dynacam.pipeline.building.job import WorkerContext
from dynacam.pipeline.building.outputs import Outputs, reported, source_id
from dynacam.pipeline.building.plan import VERSIONS, VideoJob, described
from dynacam.pipeline.clips.labels import clip_labels
from dynacam.pipeline.dataset.store import Record
from dynacam.pipeline.decisions.apply import Reviewed, review, with_rejections
from dynacam.pipeline.errors import InputError, Rejected
from dynacam.pipeline.files import content_key
from dynacam.pipeline.labels import Labels
from dynacam.pipeline.paths.keyframes import designed_path, frames_of
from dynacam.pipeline.paths.path import CameraPath
from dynacam.pipeline.paths.planner import default_size, plan_paths
from dynacam.pipeline.perception.observations import Observations
from dynacam.pipeline.video.decode import Reader, Video
from dynacam.pipeline.video.frames import Frame
from dynacam.pipeline.video.survey import Shot, Survey, survey

Cached = TypeVar("Cached", Survey, Observations)


class VideoBuild:
    """Models and fitting code are imported only by the stages that turn out to be stale."""

    def __init__(self, job: VideoJob, context: WorkerContext) -> None:
        self._job, self._source, self._context, self._store = job, job.source, context, context.store
        self._body = load_body(job.settings.smpl)
        self._outputs = Outputs(job.id, job.source.split or job.settings.splits.of(job.hashes["path"]), context)
        self._footage_key = content_key(VERSIONS["survey"], job.hashes["path"], job.source.fps, vars(job.source.given))
        self._misfits: list[str] = []
        self._applied: set[str] = set()
        self._readers: dict[str, Reader] = {}

    def run(self) -> Record:
        shots = self._survey.shots
        self._check_settings()
        for k, shot in enumerate(shots):
            name = source_id(self._job.id, k, len(shots))
            try:
                self._build_shot(name, shot)
            except Rejected as rejection:
                self._outputs.add_source(name, "rejected", str(rejection))
        facts = {
            **self._job.resolved,
            "settings": described(self._job.settings),
            "projection": "equirectangular" if self._survey.panoramic else "flat",
            "projection_from": self._survey.projection_from,
            "layout": self._survey.layout.record(),
            "shots": [[shot.start, shot.stop] for shot in shots],
        }
        job = self._job
        self._misfits += [f"{d}: that source has no labels now" for d in job.decisions if d.source not in self._applied]
        record = self._outputs.record(
            job.key, job.origin, facts | ({"misfits": self._misfits} if self._misfits else {})
        )
        decisions = [decision.model_dump(mode="json") for decision in job.decisions]
        return replace(record, decisions_file=str(job.decisions_file), decisions=decisions)

    def _reader(self, stage: str) -> Reader:
        """Each stage reads on from where it stopped, so that many shots still cost one pass."""
        video = Video(self._source.path, self._source.fps, self._survey.layout)
        return self._readers.setdefault(stage, Reader(video, self._context.threads, len(self._survey.time_s)))

    def _cached(self, kind: type[Cached], stage: str, key: str, make: Callable[[], Cached]) -> Cached:
        path = self._store.cache / stage / f"{key}.npz"
        if not self._store.is_fresh(path, key):
            with self._context.timing(stage):
                make().save(path)
            self._store.stamp(path, key)
        return kind.load(path)

    @cached_property
    def _survey(self) -> Survey:
        make = partial(
            survey,
            Video(self._source.path, self._source.fps),
            self._source.given,
            self._context.threads,
            self._context.progress,
        )
        return self._cached(Survey, "survey", self._footage_key, make)

    def _check_settings(self) -> None:
        time_s, cuts = self._survey.time_s, [shot.start for shot in self._survey.shots]
        for number, design in enumerate(self._source.paths):
            frames = frames_of(design, time_s)
            if len(frames) < 2:
                raise InputError(f"paths[{number}] covers under two frames; the video ends at {time_s[-1]:.2f} s")
            if crossed := [cut for cut in cuts if frames[0] < cut <= frames[-1]]:
                raise InputError(f"paths[{number}] runs across the shot cut at {time_s[crossed[0]]:.2f} s")

    def _build_shot(self, name: str, shot: Shot) -> None:
        if shot.rejection:
            raise Rejected(shot.rejection)
        job, labeller = self._job, self._job.labeller
        models = [labeller.detector.sha256, labeller.pose.sha256]
        seen_key = content_key(VERSIONS["perceive"], self._footage_key, shot.start, shot.stop, job.hashes, models)
        labels_key = content_key(VERSIONS["fit"], seen_key, name, self._source.hints.model_dump(), labeller.body)
        unreviewed, reviewed, labels_key = self._reviewed(name, labels_key, partial(self._label, name, shot, seen_key))
        labels = reviewed.labels

        # Paths are planned before the review, so that a decision moves no camera.
        paths = {clip: reviewed.shortened(path) for clip, path in self._paths(name, shot, unreviewed).items()}
        verdicts = {clip: reviewed.verdict(clip, labels["source_frame"][p.start : p.stop]) for clip, p in paths.items()}
        self._misfits += [
            f"{d}: the clip is not the same" for clip, d in reviewed.verdicts.items() if not verdicts.get(clip)
        ]
        videos = self._outputs.render(self._reader("render"), self._footage_key, labels, paths)
        recipe = [job.settings.fitter] if job.settings.recipe == "paper" else []
        for clip, path in paths.items():
            key = content_key(labels_key, videos[clip], path.move, path.subjects, *recipe)
            make = partial(clip_labels, labels, path, self._body)
            if recipe:
                make = partial(
                    self._relabel,
                    self._store.clip_video(clip),
                    content_key(VERSIONS["perceive"], videos[clip], models),
                    make,
                )
            with self._context.timing("clip labels"):
                self._outputs.add_clip(name, clip, key, make, verdicts[clip])
        if not paths:
            self._outputs.add_source(name, "ok", "no clips were asked for")

    def _reviewed(self, name: str, key: str, label: Callable[[], Labels]) -> tuple[Labels, Reviewed, str]:
        """The source's labels before and after its decisions, and the key of the latter."""
        store, decisions = self._store, [decision for decision in self._job.decisions if decision.source == name]
        published, kept = store.source_labels(name), store.unreviewed_labels(name)

        def unreviewed() -> Labels:
            return next((Labels.load(file) for file in (kept, published) if store.is_fresh(file, key)), None) or label()

        if not decisions:
            labels = self._outputs.labels(published, key, unreviewed)
            kept.unlink(missing_ok=True)
            return labels, Reviewed(labels), key
        if not store.is_fresh(kept, key):
            unreviewed().save(kept)
            store.stamp(kept, key)
        reviewed = review(labels := Labels.load(kept), decisions, self._job.hashes["path"])
        self._misfits += reviewed.misfits
        self._applied.add(name)
        key = content_key(key, [decision.model_dump() for decision in decisions])
        return labels, replace(reviewed, labels=self._outputs.labels(published, key, lambda: reviewed.labels)), key

    def _label(self, name: str, shot: Shot, seen_key: str) -> Labels:
        scratch = self._store.cache / "unfinished" / seen_key
        seen = self._cached(Observations, "perceive", seen_key, partial(self._perceive_shot, shot, scratch))
        shutil.rmtree(scratch, ignore_errors=True)
        if not len(seen):
            raise Rejected("no people were found; if there are some, they are too small or hidden for this --detector")
        from dynacam.pipeline.fitting.source import label_source

        source, progress = self._source, self._context.progress
        models = self._job.labeller.record()
        # A file of the user's stands in for the models that would have made it.
        for field, roles in (("detections", ["detector"]), ("keypoints", ["detector", "pose"])):
            if field in self._job.hashes:
                models |= {role: {"name": field, "family": "file", "sha256": self._job.hashes[field]} for role in roles}
        with self._context.timing("fit"):
            labels = label_source(
                seen,
                self._survey,
                shot,
                source.hints_under(self._survey.layout),
                self._body,
                models["pose"]["family"],
                progress,
            )
        if not labels["accepted"].any():
            reasons, counts = np.unique(labels["rejection"], return_counts=True)
            raise Rejected(
                "no person could be labelled well" + (f" ({reasons[counts.argmax()]})" if len(labels) else "")
            )
        about = {"source_id": name, "models": models, "layout": self._survey.layout.record()}
        return labels.with_arrays(meta=labels.meta | about)

    def _perceive_shot(self, shot: Shot, scratch: Path) -> Observations:
        from dynacam.pipeline.perception.external import read_external
        from dynacam.pipeline.perception.perceive import perceive, viewing_camera

        def frames(stage: str) -> Iterator[Frame]:
            return reported(
                self._reader(stage).frames(shot.start, shot.stop), stage, shot.stop - shot.start, self._context
            )

        labeller, found = self._job.labeller, self._survey
        given = read_external(self._source.detections, self._source.keypoints, found.size, len(found.time_s))
        camera = viewing_camera(found.size, found.panoramic)
        return perceive(
            frames,
            found.time_s[shot.start : shot.stop],
            camera,
            labeller.detector,
            labeller.pose,
            self._context.threads,
            given and given.during(shot.start, shot.stop),
            scratch,
        )

    def _relabel(self, video: Path, seen_key: str, by_geometry: Callable[[], Labels]) -> Labels:
        """The paper's order: perception and fitting on the clip itself."""
        from dynacam.pipeline.fitting.paper import label_clip
        from dynacam.pipeline.perception.perceive import perceive, viewing_camera

        frame_of_reference, labeller, context = by_geometry(), self._job.labeller, self._context
        time_s = frame_of_reference.time_s

        def frames(stage: str) -> Iterator[Frame]:
            return reported(Reader(Video(video), context.threads).frames(0, len(time_s)), stage, len(time_s), context)

        camera = viewing_camera(frame_of_reference.camera.size, panoramic=False)
        make = partial(perceive, frames, time_s, camera, labeller.detector, labeller.pose, context.threads)
        seen = self._cached(Observations, "perceive-clip", seen_key, make)
        with context.timing("fit-clip"):
            labels = label_clip(
                seen,
                frame_of_reference,
                self._job.settings.fitter,
                self._source.stature_m,
                self._body,
                labeller.pose.family,
                context.progress,
            )
        return with_rejections(labels, frame_of_reference)

    def _paths(self, name: str, shot: Shot, labels: Labels) -> dict[str, CameraPath]:
        source, settings, camera = self._source, self._job.settings, labels.camera.at(0)
        size = source.size or settings.size or default_size(camera)
        count = source.clips if source.clips is not None else 0 if source.paths else settings.clips
        seed = [settings.seed, int(self._job.hashes["path"][:8], 16), shot.start]
        planned = islice(plan_paths(labels, source.frames or settings.frames, seed, size, source.moves), count)
        with self._context.timing("paths"):
            return {f"{name}-c{k:03d}": path for k, path in enumerate(planned)} | {
                f"{name}-d{k:03d}": designed_path(design, camera, labels.time_s, size)
                for k, design in enumerate(source.paths)
                if len(frames_of(design, labels.time_s))
            }
