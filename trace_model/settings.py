"""Define the `paper` and `small` presets. Everything that differs between them is a value here."""

from typing import Literal

from pydantic import BaseModel, ConfigDict

from dynacam.pipeline.body.model import OPEN_BODY


class _Frozen(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Architecture(_Frozen):
    """These settings fix the network's structure. Every checkpoint stores them."""

    backbone: Literal["hrnet32", "resnet18"]
    flow: Literal["raft", "dis"]
    canvas: tuple[int, int]
    """Frames are fitted into this width and height, and padded with black."""
    stride: int
    channels: int
    head_channels: int
    depth_bins: int
    bird_channels: int
    mlp_channels: int
    taps: tuple[int, int]
    """A person's features are read on a grid of this many columns and rows. The paper reads only the centre."""
    deform_channels: int
    offset_groups: int
    blocks: dict[Literal["offset", "motion", "mesh", "world"], int]
    body: str = OPEN_BODY
    temporal: bool = True
    """If off, every frame stands alone, with no flow, propagation, motion offsets or world head."""
    motion_offsets: bool = True
    world: bool = True
    camera_motion: bool = True
    """If set, the world head is given the camera's motion as estimated from the background flow."""

    def single_frame(self) -> Architecture:
        """Return the same architecture without any temporal part."""
        return self.model_copy(update=dict.fromkeys(("temporal", "motion_offsets", "world", "camera_motion"), False))


class Stage(_Frozen):
    """A stage is a part of training with its own batches, learning rate and frozen parts."""

    share: float
    """The stage takes this share of all steps."""
    batch: int
    """Each process takes this many samples per step."""
    frames: int
    gaps_s: tuple[float, float]
    """The time between a sample's frames lies in this range, but is never below the footage's frame time."""
    rate: float
    train_backbone: bool
    temporal: bool = True


class Preset(_Frozen):
    """A preset combines an architecture, a training schedule and the weights of the loss terms."""

    architecture: Architecture
    stages: tuple[Stage, ...]
    steps: int | None
    """If None, training takes `epochs` passes over the data."""
    epochs: int = 50
    cosine_decay: bool
    far_emphasis: float
    """Errors in the image are weighted by distance to this power. At 1 they count in metres."""
    weights: dict[str, float]


# The release's weights. It has none for the paper's three path terms, which take that of its own path term.
_WEIGHTS = {
    "centre_2d": 200.0,
    "centre_3d": 300.0,
    "camera": 100.0,
    "projection": 600.0,
    "mpjpe": 300.0,
    "pa_mpjpe": 260.0,
    "pose": 80.0,
    "shape": 60.0,
    "pose_prior": 1.6,
    "orthogonality": 0.1,
    "relative_depth": 100.0,
    "motion_offset": 300.0,
    "shape_consistency": 5.0,
    "world_path": 400.0,
    "world_velocity": 400.0,
    "world_acceleration": 400.0,
    "world_translation": 400.0,
    "world_relative_rotation": 40.0,
    "world_orientation": 80.0,
    "world_projection": 80.0,
    "foot_velocity": 6.0,
    "foot_acceleration": 6.0,
}

PRESETS = {
    "paper": Preset(
        architecture=Architecture(
            backbone="hrnet32",
            flow="raft",
            canvas=(512, 512),
            stride=4,
            channels=32,
            head_channels=128,
            depth_bins=64,
            bird_channels=512,
            mlp_channels=256,
            taps=(1, 1),
            deform_channels=32,
            offset_groups=8,
            blocks={"offset": 3, "motion": 2, "mesh": 2, "world": 6},
        ),
        stages=(
            Stage(share=0.8, batch=4, frames=10, gaps_s=(1 / 30, 4 / 30), rate=5e-5, train_backbone=False),
            Stage(share=0.2, batch=4, frames=10, gaps_s=(1 / 30, 4 / 30), rate=1e-5, train_backbone=True),
        ),
        steps=None,
        cosine_decay=False,
        far_emphasis=0.0,
        weights=_WEIGHTS,
    ),
    "small": Preset(
        architecture=Architecture(
            backbone="resnet18",
            flow="dis",
            canvas=(320, 192),
            stride=8,
            channels=64,
            head_channels=48,
            depth_bins=12,
            bird_channels=64,
            mlp_channels=384,
            taps=(4, 7),
            deform_channels=6,
            offset_groups=1,
            blocks={"offset": 1, "motion": 1, "mesh": 1, "world": 2},
        ),
        # TRACE starts from a backbone that has learnt bodies on still pictures; the first stage stands in for that.
        stages=(
            Stage(share=0.85, batch=4, frames=3, gaps_s=(0.6, 1.2), rate=1.2e-3, train_backbone=True, temporal=False),
            Stage(share=0.15, batch=3, frames=5, gaps_s=(1 / 30, 4 / 30), rate=5e-4, train_backbone=False),
        ),
        steps=8_000,
        cosine_decay=True,
        far_emphasis=1.0,
        weights=_WEIGHTS | {"centre_2d": 60.0, "centre_3d": 15.0, "camera": 300.0, "pose": 40.0, "pose_prior": 0.0},
    ),
}
