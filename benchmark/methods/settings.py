"""What a run gives to every one of its methods. `predict` and `leaderboard` derive their options from this."""

from dataclasses import dataclass
from typing import Annotated

from pydantic import PositiveInt

from dynacam.pipeline.models.catalog import ModelSet
from dynacam.pipeline.settings.fields import ExistingPath, Option

USUAL_TRACK = "the video and its first intrinsics"


@dataclass(frozen=True)
class Settings:
    """These settings hold for every method of a run."""

    intrinsics: Annotated[bool, Option("give methods the video alone", flag="--no-intrinsics")] = True
    first_boxes: Annotated[bool, Option("give methods the first frame's true boxes")] = False
    subjects: Annotated[PositiveInt | None, Option("follow the nearest N of the first frame", "N")] = None
    online: Annotated[bool, Option("trace and t3dp-reimpl use no later frame")] = False
    models: Annotated[ModelSet, Option("the detector and the pose model")] = "auto"
    checkpoint: Annotated[ExistingPath | None, Option("for trace (default: the shipped model)", "RUN")] = None
    smpl: Annotated[ExistingPath | None, Option("your SMPL model, or a folder of all three genders", "PATH")] = None

    @property
    def given(self) -> str:
        known = USUAL_TRACK if self.intrinsics else "the video alone"
        return known + ", with the first frame's boxes" * self.first_boxes
