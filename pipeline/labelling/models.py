"""The models that make labels. Nothing heavy is imported here."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dynacam.pipeline.models.catalog import Model


@dataclass(frozen=True)
class Models:
    """A detector, a pose model and a body."""

    detector: Model
    pose: Model
    body: dict[str, str]
    """The body model's name and sha256."""
    smpl: Path | None = None
    """The user's SMPL file, or None for the open body."""

    def record(self) -> dict[str, Any]:
        """Describe the models for a dataset, with no path of this machine."""
        return {"detector": self.detector.record(), "pose": self.pose.record(), "body": self.body}

    def __str__(self) -> str:
        return f"detector {self.detector.name}, pose {self.pose.name}, body {self.body['name']}"
