"""The settings of `dynacam synth`."""

from typing import Annotated, Any, Literal

from pydantic import Field, model_validator

from dynacam.pipeline.settings.fields import (
    CLIPS,
    FRAMES,
    ClipCount,
    ClipFrames,
    ExistingPath,
    Moves,
    Option,
    Seed,
    Split,
    Strict,
)

SceneCount = Annotated[int, Field(ge=0, le=100_000)]
ShotFrames = Annotated[int, Field(ge=10, le=10_000)]
# fmt: off
LayoutName = Literal[
    "panorama", "street", "plaza", "solo", "waist_up", "counter", "poster", "seated", "upright", "low_resolution",
    "sitting_down", "stairs", "children", "dissolve", "travelling_panorama",
]
# fmt: on


class SynthSettings(Strict):
    scenes: Annotated[SceneCount, Option("fixed-camera scenes", "N")] = 4
    layouts: Annotated[tuple[LayoutName, ...], Option("the kinds of scene to cycle through", "NAME")] = ()
    travelling: Annotated[SceneCount, Option("clips from a camera that truly travels", "N")] = 0
    seed: Seed = 0
    clips: Annotated[ClipCount, CLIPS] = 2
    frames: Annotated[ClipFrames, FRAMES] = 100
    moves: Moves = None
    scene_frames: Annotated[ShotFrames | None, Option("frames per shot (default: a fifth more than a clip)", "N")] = (
        None
    )
    fps: Annotated[float, Field(ge=5, le=120), Option("frames per second", "N")] = 30.0
    cuts: Annotated[int, Field(ge=0, le=100), Option("shot cuts in each fixed-camera video", "N")] = 0
    motions: Annotated[ExistingPath | None, Option("BVH or AMASS files (default: procedural)", "DIR")] = None
    subjects: Annotated[Split | None, Option("a split of the motion folder's index.csv, and of the clips")] = None
    backdrops: Annotated[tuple[ExistingPath, ...], Option("panoramas, or folders of them", "PATH")] = ()

    @model_validator(mode="before")
    @classmethod
    def _a_scene_of_each_layout(cls, given: Any) -> Any:
        """Make one scene of each layout that is named, unless the number of scenes is given too."""
        layouts = given.get("layouts") if isinstance(given, dict) else None
        return {"scenes": len(set(layouts))} | given if layouts else given

    def described(self) -> dict[str, Any]:
        """Give the settings as a dataset records them, with no path of this machine."""
        return self.model_dump(mode="json", exclude={"motions", "backdrops", *([] if self.layouts else ["layouts"])})
