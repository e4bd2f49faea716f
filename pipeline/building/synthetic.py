"""Jobs that film synthetic scenes and cut clips with exact labels from them. Nothing heavy is imported here."""

from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from dynacam.pipeline.building.job import WorkerContext
from dynacam.pipeline.dataset.cache import hash_of, write_timings
from dynacam.pipeline.dataset.folder import DatasetFolder
from dynacam.pipeline.dataset.records import Record, read_records, refuse_taken_id
from dynacam.pipeline.dataset.video_files import VideoFiles
from dynacam.pipeline.errors import InputError
from dynacam.pipeline.files import content_key, write_text_if_changed
from dynacam.pipeline.footage_files import frame_files
from dynacam.pipeline.labelling.versions import VERSIONS, versions_of
from dynacam.pipeline.settings.fields import Splits
from dynacam.pipeline.settings.manifest import manifest_text
from dynacam.pipeline.settings.synth import SynthSettings

FIXED_LAYOUTS = ("panorama", "street", "plaza", "solo")
"""The layouts of fixed-camera scenes, unless others are asked for."""
_DESCRIBED_LAYOUTS = ("sitting_down", "stairs")
"""The layouts that choose captures by the descriptions in an index.csv, and so depend on that file."""
_HEADER = "# The synthetic videos as ordinary footage, with nothing given: dynacam build THIS_FILE --out OTHER_DIR\n"


@dataclass(frozen=True)
class SynthJob:
    folder: DatasetFolder
    layout: str
    number: int
    settings: SynthSettings
    motions: list[Path]
    backdrops: list[Path]
    material_key: str
    """A hash of the motions and backdrops."""
    footage: None = None

    @property
    def id(self) -> str:
        return f"{self.layout}-{self.number:03d}"

    @property
    def _shot_frames(self) -> int:
        if self.layout == "travelling":
            return self.settings.frames
        return self.settings.scene_frames or max(self.settings.frames * 6 // 5, 10)

    @property
    def _film_key(self) -> str:
        settings = self.settings
        return content_key(
            VERSIONS["film"], self.id, settings.seed, self._shot_frames, settings.fps, settings.cuts, self.material_key
        )

    @property
    def inputs(self) -> dict[str, Any]:
        """All that the results depend on."""
        clips = self.settings.model_dump(include={"clips", "frames", "moves", "subjects"})
        return {"the scene": self._film_key, **clips, "DynaCam's camera paths": versions_of("paths", "render")}

    def run(self, context: WorkerContext) -> None:
        from dynacam.pipeline.building.filming import build_take
        from dynacam.pipeline.stage import StageRunner
        from dynacam.pipeline.synth.footage import Take
        from dynacam.pipeline.synth.staging import Material

        settings, material = self.settings, Material(self.motions, self.backdrops)
        shots = 1 if self.layout == "travelling" else settings.cuts + 1
        take = Take(self.layout, self.number, settings.seed, self._shot_frames, settings.fps, shots, material)
        files, run = VideoFiles(self.folder, self.id), StageRunner(context.threads, context.progress)
        split = settings.subjects or Splits().of(self._film_key)
        rows = build_take(files, take, self._film_key, split, settings, run)
        files.commit(Record(self.id, "synthetic", rows, {}, self.inputs, {"layout": self.layout, "split": split}))
        write_timings(self.folder, self.id, run.seconds)

    def record_failure(self, reason: str) -> None:
        VideoFiles(self.folder, self.id).commit_failure("synthetic", reason)


def plan_takes(settings: SynthSettings, folder: DatasetFolder, records: list[Record]) -> list[SynthJob]:
    """Make a job for each scene that the settings ask for."""
    motions: list[Path] = []
    if settings.motions is not None:
        from dynacam.pipeline.motion.library import motion_files

        motions = motion_files(settings.motions, settings.subjects)
    backdrops = [file for path in settings.backdrops for file in (frame_files(path) if path.is_dir() else [path])]
    if settings.backdrops and not backdrops:
        raise InputError(f"{settings.backdrops[0]} holds no pictures")
    key = content_key([hash_of(folder, path) for path in (*motions, *backdrops)])
    indexes = sorted({index for path in motions if (index := path.parent / "index.csv").exists()})
    keys = dict.fromkeys(_DESCRIBED_LAYOUTS, content_key(key, [hash_of(folder, index) for index in indexes]))
    layouts = dict.fromkeys(settings.layouts or FIXED_LAYOUTS)
    fixed = ((layout, number) for number in range(settings.scenes) for layout in layouts)
    takes = [*islice(fixed, settings.scenes), *(("travelling", number) for number in range(settings.travelling))]
    jobs = [
        SynthJob(folder, layout, number, settings, motions, backdrops, keys.get(layout, key))
        for layout, number in takes
    ]
    held = {record.id: record for record in records}
    for job in jobs:
        refuse_taken_id(folder, held.get(job.id), "synthetic")
    return jobs


def footage_manifest(folder: DatasetFolder, records: list[Record]) -> str:
    """Give the text of a manifest of the dataset's synthetic videos. It is empty if there are none."""
    names = (name for record in records for name in record.outputs if name.startswith("videos/"))
    videos = [{"path": folder.root / name} for name in names]
    return manifest_text(videos, folder.root / "videos", _HEADER) if videos else ""


def renew_footage_manifest(folder: DatasetFolder, earlier: str) -> None:
    """Write videos/manifest.yaml, unless the user has edited it. `earlier` is its text before this run."""
    path, text = folder.root / "videos" / "manifest.yaml", footage_manifest(folder, read_records(folder))
    if text and (not path.exists() or path.read_text(encoding="utf-8", errors="replace") == earlier):
        write_text_if_changed(path, text)
