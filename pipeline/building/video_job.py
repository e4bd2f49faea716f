"""The job of building one video, and all that its results depend on. Nothing heavy is imported here."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dynacam.pipeline.building.job import WorkerContext
from dynacam.pipeline.dataset.folder import DatasetFolder
from dynacam.pipeline.dataset.video_files import VideoFiles
from dynacam.pipeline.decisions.decision import Decision
from dynacam.pipeline.files import content_key
from dynacam.pipeline.fitting.settings import FitSettings
from dynacam.pipeline.labelling.models import Models
from dynacam.pipeline.labelling.versions import LABELLING_STAGES, shipped_weights, versions_of
from dynacam.pipeline.settings.fields import Motion, Move, Settings, Source

FILE_FIELDS = ("path", "detections", "keypoints", "bodies", "cameras", "replay")
"""The fields of a source that name a file."""


@dataclass(frozen=True)
class VideoJob:
    id: str
    folder: DatasetFolder
    source: Source
    settings: Settings
    models: Models
    hashes: dict[str, str]
    """The hashes of the source's files, by their fields."""
    decisions: tuple[Decision, ...] = ()
    replaces: str | None = None
    """The id under which the dataset has had this footage so far, if it is another."""

    @property
    def footage(self) -> Path:
        return self.source.path

    @property
    def clip_count(self) -> int:
        """The number of planned clips for each source. Designed paths take their place by default."""
        return self.source.clips if self.source.clips is not None else 0 if self.source.paths else self.settings.clips

    @property
    def clip_frames(self) -> int:
        return self.source.frames or self.settings.frames

    @property
    def clip_size(self) -> tuple[int, int] | None:
        return self.source.size or self.settings.size

    @property
    def moves(self) -> list[Move] | None:
        """The moves to plan, or None for the default ones. A camera to replay takes the place of those."""
        return self.source.moves or self.settings.moves or (["replay"] if self.source.replay else None)

    @property
    def motion(self) -> Motion:
        return self.source.motion or self.settings.motion

    @property
    def source_models(self) -> dict[str, Any]:
        """The models that label the sources, as their labels record them. A file of the user's stands in for some."""
        models = self.models.record()
        for field, roles in (("detections", ["detector"]), ("keypoints", ["detector", "pose"])):
            if field in self.hashes:
                models |= {role: {"name": field, "family": "file", "sha256": self.hashes[field]} for role in roles}
        for field in ("bodies", "cameras"):
            if field in self.hashes:
                models[field] = {"name": "file", "family": "file", "sha256": self.hashes[field]}
        return models

    @property
    def label_inputs(self) -> dict[str, Any]:
        """All that the sources' labels depend on, before review."""
        source, models = self.source, self.source_models
        return {
            "the footage": self.hashes["path"],
            **source.model_dump(include={"fps", "projection", "stereo", "bars"}),
            **source.hints.model_dump(mode="json"),
            "detections": None if "keypoints" in self.hashes else self.hashes.get("detections"),
            "keypoints": self.hashes.get("keypoints"),
            "bodies": self.hashes.get("bodies"),
            "cameras": self.hashes.get("cameras"),
            "the detector": None if models["detector"]["family"] == "file" else self.models.detector.sha256,
            "the pose model": None if models["pose"]["family"] == "file" else self.models.pose.sha256,
            "the body model": self.models.body["sha256"],
            "DynaCam's labeller": versions_of(*LABELLING_STAGES),
            "DynaCam's fit settings": content_key(FitSettings().record()),
            "DynaCam's regressors": shipped_weights("world"),
        }

    @property
    def paper_inputs(self) -> dict[str, Any]:
        """What the clips' labels also depend on under the paper's recipe."""
        if self.settings.recipe != "paper":
            return {}
        return {
            "fitter": self.settings.fitter,
            "the clips' detector": self.models.detector.sha256,
            "the clips' pose model": self.models.pose.sha256,
            "DynaCam's frame regressor": shipped_weights("paper"),
        }

    @property
    def inputs(self) -> dict[str, Any]:
        """All that the results depend on, apart from decisions. A setting that has no effect here is left out."""
        source = self.source
        planning = {"frames": self.clip_frames, "seed": self.settings.seed, "moves": self.moves, "motion": self.motion}
        return self.label_inputs | {
            "clips": self.clip_count,
            **(planning | {"replay": self.hashes.get("replay")} if self.clip_count else {}),
            "shutter_deg": self.settings.shutter_deg,
            "size": self.clip_size and list(self.clip_size),
            **source.model_dump(mode="json", include={"paths", "split", "licence", "credit"}),
            **({} if source.split else {"splits": self.settings.splits.model_dump()}),
            "recipe": self.settings.recipe,
            **self.paper_inputs,
            "DynaCam's camera paths": versions_of("paths", "render"),
        }

    @property
    def facts(self) -> dict[str, Any]:
        """The source's settings for dataset.json, with files named by their contents."""
        own = self.source.model_dump(mode="json", exclude_defaults=True, exclude={"id", *FILE_FIELDS})
        return own | {"file": self.source.path.name, "sha256": self.hashes, "settings": self.settings.described()}

    def run(self, context: WorkerContext) -> None:
        from dynacam.pipeline.building.video import build_video

        build_video(self, context)

    def record_failure(self, reason: str) -> None:
        VideoFiles(self.folder, self.id).commit_failure("footage", reason)
