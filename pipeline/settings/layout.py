"""How the picture lies within a video's frames, where the file does not say."""

from dataclasses import asdict, dataclass
from typing import Any, Literal, Self


@dataclass(frozen=True)
class Given:
    """What the user says of a source. It overrules the file's tags and content."""

    projection: str = "auto"
    stereo: str = "auto"
    bars: str = "auto"


@dataclass(frozen=True)
class Layout:
    crop: tuple[int, int, int, int] | None = None
    """Left, top, width and height of what lies between black bars."""
    eye: Literal["top", "left"] | None = None
    sphere: str | None = None
    """`equirectangular`, which is made 2:1, or a cubemap's arrangement, which is made equirectangular."""

    def record(self) -> dict[str, Any]:
        return {name: value for name, value in asdict(self).items() if value is not None}

    @classmethod
    def of(cls, record: dict[str, Any] | None) -> Self:
        record = record or {}
        return cls(tuple(record["crop"]) if "crop" in record else None, record.get("eye"), record.get("sphere"))
