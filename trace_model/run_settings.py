"""Describe a training run. `dynacam train` derives its options from this, so PyTorch is not imported here."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal, get_args

from pydantic import BeforeValidator, NonNegativeInt, PositiveInt

from dynacam.pipeline.settings.fields import Option, Positive, Split
from dynacam.trace_model.settings import PRESETS, Preset

Part = Literal["motion-offsets", "world", "camera-motion", "temporal"]
_ALL_SPLITS = "all"


@dataclass(frozen=True)
class PresetChoice:
    """This names a preset, and the changes to make to it."""

    preset: Annotated[Literal["small", "paper"], Option("the network and its schedule")] = "small"
    steps: Annotated[PositiveInt | None, Option("default: the preset's", "N")] = None
    without: Annotated[
        tuple[Part, ...], Option("parts to leave out; without temporal, it is a single-frame model like BEV")
    ] = ()

    def resolved(self) -> Preset:
        """Give the preset with these changes."""
        preset = PRESETS[self.preset]
        design, stages = preset.architecture, preset.stages
        if "temporal" in self.without:
            design, stages = design.single_frame(), tuple(stage for stage in stages if not stage.temporal) or stages
        design = design.model_copy(update={part.replace("-", "_"): False for part in self.without})
        return preset.model_copy(update={"architecture": design, "stages": stages, "steps": self.steps or preset.steps})


@dataclass(frozen=True)
class Training:
    """This describes a training run: its data, its preset and its starting weights."""

    datasets: tuple[Path, ...]
    preset: Preset
    seed: Annotated[NonNegativeInt, Option("for everything that is random", "N")] = 0
    fresh: Annotated[bool, Option("use the datasets' clips, not fresh camera paths", flag="--fixed-clips")] = True
    split: Annotated[
        Split | None,
        BeforeValidator(lambda name: None if name == _ALL_SPLITS else name),
        Option("to train on", choices=(*get_args(Split), _ALL_SPLITS)),
    ] = "train"
    """If None, all splits are trained on."""
    shares: Annotated[tuple[Positive, ...] | None, Option("each dataset's part of the samples", "X")] = None
    augment: bool = True
    smpl: Annotated[Path | None, Option("your SMPL model, in place of the open body", "FILE")] = None
    backbone: Annotated[Path | None, Option("timm's weights or a BEV checkpoint", "FILE")] = None
    flow: Annotated[Path | None, Option("torchvision's RAFT weights", "FILE")] = None
    start_from: Annotated[Path | None, Option("start from these weights", "RUN", flag="--from")] = None
    """This checkpoint's weights replace the pretrained ones wherever their names and shapes match."""
    loaders: int | None = None
    save_every_s: float = 60.0
    validations: int = 4
