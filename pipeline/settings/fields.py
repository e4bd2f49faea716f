"""Everything that a user can set, as the manifest spells it."""

from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    PrivateAttr,
    ValidationInfo,
    field_validator,
    model_validator,
)

from dynacam.pipeline.models.catalog import ModelSet, known_names
from dynacam.pipeline.settings.layout import Given, Layout

Split = Literal["train", "val", "test"]
Recipe = Literal["world", "paper"]
Fitter = Literal["eft", "prohmr"]
Move = Literal[
    "track", "pan", "pan_past", "whip", "lose", "roll", "handover", "replay",
    "follow", "drift", "return", "shake", "zoom",
]  # fmt: skip
WINDOW_MOVES: tuple[Move, ...] = ("follow", "drift", "zoom", "return", "shake")
"""On a fixed flat source these slide a window. Every other move, and every move on another source, turns the view."""
FLAT_MOVES: tuple[Move, ...] = ("track", "pan", "whip", "follow", "track", "pan", "lose", "roll", "track", "zoom")
PANORAMA_MOVES: tuple[Move, ...] = ("track", "pan_past", "whip", "zoom", "handover", "shake", "lose")
"""The default moves, which are taken in turn."""
Motion = Literal["gentle", "natural", "wild"]


@dataclass(frozen=True)
class Option:
    """Marks a field as an option of the command line too. The option of a true-or-false field reverses its default."""

    help: str
    metavar: str | None = None
    flag: str | None = None
    """By default, the flag is the field's name without its unit."""
    choices: tuple[str, ...] | None = None
    """By default, these are the values of the field's `Literal`."""


def _existing(path: Path, info: ValidationInfo) -> Path:
    full: Path = (info.context or {}).get("folder", Path()) / path.expanduser()
    # Footage that the dataset already has may be on a card or a disk that is not here.
    may_be_absent = info.field_name == "path" and (info.context or {}).get("may_be_absent")
    if not full.exists() and not (may_be_absent and may_be_absent(full)):
        raise ValueError(f"{full} does not exist")
    return full.absolute()


ExistingPath = Annotated[Path, AfterValidator(_existing)]
Positive = Annotated[float, Field(gt=0)]
FieldOfView = Annotated[float, Field(ge=1, le=170)]
ClipSide = Annotated[int, Field(ge=32, le=4096, multiple_of=2)]
ClipCount = Annotated[int, Field(ge=0, le=10_000)]
ClipFrames = Annotated[int, Field(ge=2, le=1_000_000)]
CLIPS, FRAMES = Option("clips per source", "N"), Option("frames per clip", "N")
Moves = Annotated[list[Move] | None, Field(min_length=1), Option("the camera moves to plan, in turn", "NAME")]
Seed = Annotated[int, Field(ge=0), Option("for everything that is random", "N")]


class Strict(BaseModel):
    """Settings that cannot be changed, and that refuse unknown fields."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True)

    @field_validator("*", mode="before")
    @classmethod
    def _not_a_flag(cls, value: Any) -> Any:
        if isinstance(value, bool):
            raise ValueError("expected a number or a name, not true or false")
        return value


class Intrinsics(Strict):
    """A pinhole lens, in pixels of the upright video, with pixel centres on integers."""

    fx: Positive
    fy: Positive
    cx: float
    cy: float


class Keyframe(Strict):
    """A turning view (`fov_deg` and angles), or a window on flat video (`x_px`, `y_px` and `width_px`)."""

    time_s: Annotated[float, Field(ge=0)]
    yaw_deg: float = 0.0
    pitch_deg: Annotated[float, Field(ge=-90, le=90)] = 0.0
    roll_deg: float = 0.0
    fov_deg: FieldOfView | None = None
    x_px: float | None = None
    y_px: float | None = None
    width_px: Positive | None = None

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        window = [value is not None for value in (self.x_px, self.y_px, self.width_px)]
        turns = self.fov_deg is not None or self.yaw_deg or self.pitch_deg or self.roll_deg
        if (any(window) and (turns or not all(window))) or not (any(window) or self.fov_deg):
            raise ValueError("give either fov_deg with the angles, or x_px, y_px and width_px")
        return self


class DesignedPath(Strict):
    """A camera path that the user sets by keyframes."""

    keyframes: Annotated[list[Keyframe], Field(min_length=2)]

    @field_validator("keyframes")
    @classmethod
    def _in_order(cls, keyframes: list[Keyframe]) -> list[Keyframe]:
        if any(a.time_s >= b.time_s for a, b in pairwise(keyframes)):
            raise ValueError("time_s must rise from each keyframe to the next")
        if len({key.fov_deg is None for key in keyframes}) > 1:
            raise ValueError("one path cannot mix turning views and windows")
        return keyframes


class Hints(Strict):
    """What the user knows about a source's camera and people."""

    fov_deg: Annotated[FieldOfView | None, Option("horizontal field of view of flat video", "DEG")] = None
    intrinsics: Intrinsics | None = None
    distortion: Annotated[list[float], Field(min_length=4, max_length=5)] | None = None
    camera_height_m: Annotated[float | None, Field(ge=0.05, le=500), Option("above the ground", "M")] = None
    stature_m: Annotated[float | None, Field(ge=0.8, le=2.4), Option("the people's mean (default 1.70)", "M")] = None

    @model_validator(mode="after")
    def _one_lens(self) -> Self:
        if self.fov_deg and self.intrinsics:
            raise ValueError("give fov_deg or intrinsics, not both")
        if self.distortion and not (self.fov_deg or self.intrinsics):
            raise ValueError("distortion needs the intrinsics that it was measured with")
        return self


class Source(Hints):
    """One entry of a manifest: a video, a folder of frames, or a folder of those."""

    path: ExistingPath
    id: Annotated[str, Field(pattern=r"^\w[^/\\:*?\"<>|\x00-\x1f]*$", max_length=100)] | None = None
    projection: Literal["auto", "flat", "equirectangular", "cubemap"] = "auto"
    stereo: Literal["auto", "mono", "top-bottom", "side-by-side"] = "auto"
    bars: Literal["auto", "keep"] = "auto"
    fps: Annotated[
        float | None, Field(ge=0.1, le=1000), Option("replaces the timestamps (a folder of frames gets 30)", "N")
    ] = None
    split: Split | None = None
    clips: ClipCount | None = None
    frames: ClipFrames | None = None
    size: tuple[ClipSide, ClipSide] | None = None
    moves: Annotated[list[Move], Field(min_length=1)] | None = None
    motion: Motion | None = None
    replay: Annotated[ExistingPath | None, Option("a camera to replay: TUM text, or a labels.npz", "FILE")] = None
    paths: list[DesignedPath] = []
    detections: ExistingPath | None = None
    keypoints: ExistingPath | None = None
    bodies: Annotated[ExistingPath | None, Option("another program's 3D bodies, for a single video", "FILE")] = None
    cameras: Annotated[ExistingPath | None, Option("a COLMAP model or TUM text, for a single video", "PATH")] = None
    licence: str | None = None
    credit: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_bare_path(cls, value: Any) -> Any:
        return {"path": value} if isinstance(value, str | Path) else value

    @property
    def hints(self) -> Hints:
        return Hints(**{name: getattr(self, name) for name in Hints.model_fields})

    @property
    def given(self) -> Given:
        """What the user says of the layout. Anything measured in the file's own pixels keeps black bars in place."""
        windows = any(path.keyframes[0].x_px is not None for path in self.paths)
        in_pixels = self.detections or self.keypoints or self.bodies or self.cameras or windows
        return Given(self.projection, self.stereo, "keep" if in_pixels else self.bars)

    def hints_under(self, layout: Layout) -> Hints:
        """Give the hints in the pixels of the picture that is left once black bars are cropped."""
        if self.intrinsics is None or layout.crop is None:
            return self.hints
        centre = {"cx": self.intrinsics.cx - layout.crop[0], "cy": self.intrinsics.cy - layout.crop[1]}
        return self.hints.model_copy(update={"intrinsics": self.intrinsics.model_copy(update=centre)})


class Splits(Strict):
    """The share of scenes that goes into each split."""

    train: Annotated[float, Field(ge=0)] = 0.8
    val: Annotated[float, Field(ge=0)] = 0.1
    test: Annotated[float, Field(ge=0)] = 0.1

    @model_validator(mode="after")
    def _whole(self) -> Self:
        if abs(self.train + self.val + self.test - 1) > 1e-6:
            raise ValueError("train, val and test must add up to 1")
        return self

    def of(self, content_hash: str) -> Split:
        """Draw a split from a hash, so that footage gets the same one whatever it is called."""
        share = int(content_hash[:8], 16) / 16**8
        return "train" if share < self.train else "val" if share < self.train + self.val else "test"


class Settings(Strict):
    """The settings of a whole build."""

    clips: Annotated[ClipCount, CLIPS] = 4
    frames: Annotated[ClipFrames, FRAMES] = 100
    size: tuple[ClipSide, ClipSide] | None = None
    seed: Seed = 0
    moves: Moves = None
    motion: Annotated[Motion, Option("how lively planned cameras are")] = "natural"
    shutter_deg: Annotated[
        float, Field(ge=0, le=360), Option("the virtual shutter's angle; 0 gives no blur", "DEG")
    ] = 180.0
    splits: Splits = Splits()
    recipe: Annotated[Recipe, Option("label the source once, or each clip as the paper does")] = "world"
    fitter: Annotated[Fitter, Option("for --recipe paper")] = "eft"
    models: Annotated[ModelSet, Option("the detector and the pose model")] = "auto"
    detector: Annotated[str | None, Option("in place of the set's detector", "NAME | PATH")] = None
    pose: Annotated[str | None, Option("in place of the set's pose model", "NAME | PATH")] = None
    smpl: Annotated[ExistingPath | None, Option("your SMPL model, in place of the open body", "FILE")] = None

    def described(self) -> dict[str, Any]:
        """Give the settings as a dataset records them. The models are recorded apart, as they were chosen."""
        return self.model_dump(mode="json", include=set(Settings.model_fields) - {"models", "detector", "pose", "smpl"})

    @field_validator("detector", "pose")
    @classmethod
    def _name_or_path(cls, value: str | None, info: ValidationInfo) -> str | None:
        names = known_names("pose" if info.field_name == "pose" else "detector")
        if value is None or value in names:
            return value
        try:
            return str(_existing(Path(value), info))
        except ValueError as error:
            raise ValueError(f"{error}, and is not one of {', '.join(names)}") from error


class Manifest(Settings):
    """The settings of a build, with its sources."""

    sources: Annotated[list[Source], Field(min_length=1)]
    review: Path | None = None
    """The manifest's own file of decisions. By default it lies beside the manifest."""
    _file: Path | None = PrivateAttr(None)

    @property
    def file(self) -> Path | None:
        """The YAML file that this was read from, if any."""
        return self._file

    def read_from(self, file: Path | None, review: Path | None) -> Self:
        manifest = self.model_copy(update={"review": review})
        manifest._file = file
        return manifest

    @property
    def settings(self) -> Settings:
        return Settings(**{name: getattr(self, name) for name in Settings.model_fields})
