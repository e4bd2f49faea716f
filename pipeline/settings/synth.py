"""The settings of `dynacam synth`."""

from typing import Annotated, Any

from pydantic import Field

from dynacam.pipeline.settings.fields import (
    CLIPS,
    FRAMES,
    ClipCount,
    ClipFrames,
    ExistingPath,
    Option,
    Seed,
    Split,
    Strict,
)

SceneCount = Annotated[int, Field(ge=0, le=100_000)]
ShotFrames = Annotated[int, Field(ge=10, le=10_000)]


class SynthSettings(Strict):
    scenes: Annotated[SceneCount, Option("fixed-camera scenes", "N")] = 4
    travelling: Annotated[SceneCount, Option("clips from a camera that truly travels", "N")] = 0
    seed: Seed = 0
    clips: Annotated[ClipCount, CLIPS] = 2
    frames: Annotated[ClipFrames, FRAMES] = 100
    scene_frames: Annotated[ShotFrames | None, Option("frames per shot (default: a fifth more than a clip)", "N")] = (
        None
    )
    fps: Annotated[float, Field(ge=5, le=120), Option("frames per second", "N")] = 30.0
    cuts: Annotated[int, Field(ge=0, le=100), Option("shot cuts in each fixed-camera video", "N")] = 0
    motions: Annotated[ExistingPath | None, Option("BVH or AMASS files (default: procedural)", "DIR")] = None
    subjects: Annotated[Split | None, Option("a split of the motion folder's index.csv, and of the clips")] = None
    backdrops: Annotated[tuple[ExistingPath, ...], Option("panoramas, or folders of them", "PATH")] = ()

    def described(self) -> dict[str, Any]:
        """Give the settings as a dataset records them, with no path of this machine."""
        return self.model_dump(mode="json", exclude={"motions", "backdrops"})
