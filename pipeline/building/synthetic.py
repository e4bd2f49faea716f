"""Jobs that film synthetic scenes and cut clips with exact labels from them."""

from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from dynacam.pipeline.building.job import WorkerContext
from dynacam.pipeline.building.plan import VERSIONS
from dynacam.pipeline.dataset.store import Record, Store
from dynacam.pipeline.errors import InputError
from dynacam.pipeline.files import content_key
from dynacam.pipeline.footage_files import frame_files
from dynacam.pipeline.settings.fields import ClipCount, ClipFrames, ExistingPath, Split, Splits, Strict
from dynacam.pipeline.settings.manifest import write_manifest

FIXED_LAYOUTS = ("panorama", "street", "plaza", "solo")
_HEADER = "# The synthetic videos as ordinary footage, with nothing given: dynacam build THIS_FILE --out OTHER_DIR\n"


class SynthSettings(Strict):
    scenes: Annotated[int, Field(ge=0, le=100_000)] = 4
    travelling: Annotated[int, Field(ge=0, le=100_000)] = 0
    """Further scenes, each one clip from a camera that truly travels."""
    seed: Annotated[int, Field(ge=0)] = 0
    clips: ClipCount = 2
    frames: ClipFrames = 100
    scene_frames: Annotated[int, Field(ge=10, le=10_000)] | None = None
    """Per shot; a fifth more than a clip by default."""
    fps: Annotated[float, Field(ge=5, le=120)] = 30.0
    cuts: Annotated[int, Field(ge=0, le=100)] = 0
    motions: ExistingPath | None = None
    subjects: Split | None = None
    """The split of the motion folder's index.csv to draw from. It becomes the clips' split too."""
    backdrops: tuple[ExistingPath, ...] = ()

    def described(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude={"motions", "backdrops"})


@dataclass(frozen=True)
class SynthJob:
    layout: str
    number: int
    settings: SynthSettings
    motions: list[Path]
    backdrops: list[Path]
    material_key: str
    origin: str = ""

    @property
    def id(self) -> str:
        return f"{self.layout}-{self.number:03d}"

    @property
    def _shot_frames(self) -> int:
        settings = self.settings
        return (
            settings.frames
            if self.layout == "travelling"
            else settings.scene_frames or max(settings.frames * 6 // 5, 10)
        )

    @property
    def _film_key(self) -> str:
        settings = self.settings
        return content_key(
            VERSIONS["film"], self.id, settings.seed, self._shot_frames, settings.fps, settings.cuts, self.material_key
        )

    @property
    def key(self) -> str:
        return content_key(VERSIONS, self._film_key, self.settings.clips, self.settings.frames, self.settings.subjects)

    def run(self, context: WorkerContext) -> Record:
        from dynacam.pipeline.building.filming import build_take
        from dynacam.pipeline.synth.footage import Take
        from dynacam.pipeline.synth.staging import Material

        settings = self.settings
        shots = 1 if self.layout == "travelling" else settings.cuts + 1
        material = Material(self.motions, self.backdrops)
        take = Take(self.layout, self.number, settings.seed, self._shot_frames, settings.fps, shots, material)
        outputs = build_take(
            self.id,
            take,
            self._film_key,
            settings.subjects or Splits().of(self._film_key),
            settings.clips,
            settings.frames,
            context,
        )
        return outputs.record(self.key, "", {"layout": self.layout})


def plan_takes(settings: SynthSettings, store: Store) -> list[SynthJob]:
    motions: list[Path] = []
    if settings.motions is not None:
        from dynacam.pipeline.motion.library import motion_files

        motions = motion_files(settings.motions, settings.subjects)
    backdrops = [file for path in settings.backdrops for file in (frame_files(path) if path.is_dir() else [path])]
    if settings.backdrops and not backdrops:
        raise InputError(f"{settings.backdrops[0]} holds no pictures")
    key = content_key([store.hash_of(path) for path in (*motions, *backdrops)])
    fixed = ((layout, number) for number in range(settings.scenes) for layout in FIXED_LAYOUTS)
    takes = [*islice(fixed, settings.scenes), *(("travelling", number) for number in range(settings.travelling))]
    jobs = [SynthJob(layout, number, settings, motions, backdrops, key) for layout, number in takes]
    for job in jobs:
        if (record := store.record(job.id)) and record.origin:
            raise InputError(f"{store.root} already has real footage with the id {job.id}; choose another --out")
    return jobs


def write_footage_manifest(store: Store) -> None:
    videos = [{"path": store.root / name} for r in store.records() for name in r.outputs if name.startswith("videos/")]
    path = store.root / "videos" / "manifest.yaml"
    edited = path.exists() and store.stamped_sha256(path) != store.hash_of(path)
    if videos and not edited and not store.is_fresh(path, key := content_key(list(map(str, videos)))):
        write_manifest(path, videos, _HEADER)
        store.stamp(path, key)
