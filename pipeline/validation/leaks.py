"""The same footage in two splits, also where it has been renamed, cut, scaled or encoded again."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from dynacam.pipeline.geometry.rotations import unit
from dynacam.pipeline.video.decode import Video, decode

_THUMBNAIL = (48, 32)
_MAX_FRAMES, _QUERIES = 3000, 12
_SAME_PLACE, _SAME_MOMENT = 0.8, 0.9


@dataclass(frozen=True)
class Print:
    video: str
    split: str
    sha256: str | None
    frames: np.ndarray | None
    """Small and grey. None where the footage is not at hand."""

    @classmethod
    def of(cls, video: str, split: str, sha256: str | None, footage: Video | None) -> Print:
        kept: list[np.ndarray] = []
        stride = 1
        for frame in decode(footage) if footage else ():
            if frame.index % stride == 0:
                kept.append(frame.thumbnail(_THUMBNAIL).mean(-1).round().astype(np.uint8).ravel())
            if len(kept) > _MAX_FRAMES:
                kept, stride = kept[::2], 2 * stride
        return cls(video, split, sha256, np.array(kept) if kept else None)


def _shares_moments(a: np.ndarray, b: np.ndarray) -> bool:
    """One fixed camera films many different moments, so it is what moves in front of the background that must agree."""
    a = a[np.linspace(0, len(a) - 1, _QUERIES).astype(int)].astype(np.float32)
    background = np.median(b, 0).astype(np.float32)
    moving = [np.sign(part) * np.maximum(np.abs(part) - 4, 0) for part in (a - background, b - background)]
    return bool(((unit(moving[0]) @ unit(moving[1]).T).max(1) > _SAME_MOMENT).sum() >= 3)


def leaks(prints: list[Print]) -> Iterator[str]:
    places = {p.video: unit((m := np.median(p.frames, 0)) - m.mean()) for p in prints if p.frames is not None}
    for a, b in combinations(prints, 2):
        if a.split == b.split:
            continue
        same = a.sha256 is not None and a.sha256 == b.sha256
        if (
            not same
            and a.frames is not None
            and b.frames is not None
            and places[a.video] @ places[b.video] > _SAME_PLACE
        ):
            same = _shares_moments(*sorted((a.frames, b.frames), key=len))
        if same:
            yield f"{a.video} ({a.split}) and {b.video} ({b.split}) show the same footage"
