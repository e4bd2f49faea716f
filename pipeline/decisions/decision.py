"""A review decision. It names people by where they were seen, because a rebuild may number them anew."""

import re
from collections import defaultdict
from collections.abc import Iterable
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from dynacam.pipeline.settings.fields import Strict

Frame = Annotated[int, Field(ge=0)]
"""A frame number in the source video."""
HASH_LENGTH = 16
_PEOPLE = {"accept": 0, "trim": 0, "drop": 1, "split": 1, "merge": 2}

Person = Annotated[list[tuple[Frame, float, float, float, float]], Field(min_length=1)]
"""A few frames, from the track's first to its last, each with its box."""


class Decision(Strict):
    """One correction that a user made to a source's labels or to one of its clips."""

    do: Literal["accept", "reject", "trim", "drop", "merge", "split"]
    source: str
    footage: str
    """The first characters of the footage's sha256."""
    frames: tuple[Frame, Frame]
    """The first and the last frame that it concerns. A split's new identity begins at the first."""
    clip: str | None = None
    people: tuple[Person, ...] = ()

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if len(self.people) != _PEOPLE.get(self.do, len(self.people)):
            raise ValueError(f"{self.do} takes {_PEOPLE[self.do]} people")
        if self.do in ("accept", "reject") and self.clip is None:
            raise ValueError(f"{self.do} needs its clip")
        return self

    def __str__(self) -> str:
        return f"{self.do} in {self.clip or self.source}, frames {self.frames[0]} to {self.frames[1]}"

    def on_source(self, source: str) -> Decision:
        """Give the same decision for a source that has been given another id since."""
        clip = self.clip and source + self.clip.removeprefix(self.source)
        return self.model_copy(update={"source": source, "clip": clip})

    def within(self, shot: range) -> Decision:
        """Give the part of a drop or a trim that lies in a shot, since footage may have been split anew."""
        first, last = max(self.frames[0], shot.start), min(self.frames[1], shot.stop - 1)
        if self.do not in ("drop", "trim") or first > last:
            return self
        people = tuple([seen for seen in person if seen[0] in shot] or person for person in self.people)
        return self.model_copy(update={"frames": (first, last), "people": people})


def by_video(decisions: Iterable[Decision], footage_sha256: dict[str, str]) -> dict[str | None, list[Decision]]:
    """Share decisions out among videos, whose hashes are given by id. Those on other footage are listed under None.

    A decision belongs to its footage, whatever that is called now. Its source's name matters only where one dataset has
    the same footage under several ids.
    """
    ids_by_hash = defaultdict(list)
    for video, sha256 in sorted(footage_sha256.items()):
        ids_by_hash[sha256[:HASH_LENGTH]].append(video)
    found = defaultdict(list)
    for decision in decisions:
        ids = ids_by_hash.get(decision.footage[:HASH_LENGTH], [])
        named = [name for name in (decision.source, re.sub(r"-s\d+$", "", decision.source)) if name in ids]
        found[next(iter([*named, *ids]), None)].append(decision)
    return found


def on_shot(decisions: Iterable[Decision], source: str, frames: range) -> list[Decision]:
    """Pick the decisions of a video that concern one of its shots, which is now called `source`."""
    parts = (decision.within(frames) for decision in decisions)
    return [part.on_source(source) for part in parts if part.frames[0] in frames]
