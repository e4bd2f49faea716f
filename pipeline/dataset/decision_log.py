"""A dataset's review decisions. Their home is `review.jsonl` in the dataset, so that they travel with it.

A manifest has a file of decisions too, so that it can build a reviewed dataset from nothing. The review page copies
each decision there. A build never writes to that file, but takes over the lines that were added to or deleted from it.
"""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path

from filelock import FileLock

from dynacam.pipeline.dataset.folder import DatasetFolder
from dynacam.pipeline.decisions import file as decisions_file
from dynacam.pipeline.decisions.decision import Decision
from dynacam.pipeline.decisions.file import DecisionText
from dynacam.pipeline.errors import InputError
from dynacam.pipeline.files import content_key, read_json, relative_hint, write_json


@dataclass
class Links:
    """The dataset's ties to manifests' files of decisions. Paths are relative where they can be."""

    seen: dict[str, list[str]] = field(default_factory=dict)
    """For each file, by its path from the dataset: the digests of the decisions that it last held."""
    manifest: str | None = None
    """The path from the dataset to the manifest that last built it."""
    dataset: str | None = None
    """The path from that manifest's folder back to the dataset. In a copy of the dataset alone, it leads elsewhere."""
    decisions: str | None = None
    """The path from that manifest's folder to its file of decisions."""


def digest(decision: Decision) -> str:
    return content_key(decision.model_dump(mode="json"))


class DecisionLog:
    """The decisions of one dataset, as a build would take them now. Nothing is written until `save`."""

    def __init__(self, folder: DatasetFolder) -> None:
        self._folder, self.text = folder, decisions_file.read(folder.decisions)
        self.links = Links(**(read_json(folder.decision_links) or {}))
        self.notes: list[str] = []
        """What was taken over from other files, in words."""
        if not folder.decisions.exists():
            self.links.seen = {}

    @property
    def decisions(self) -> list[Decision]:
        return self.text.decisions

    @property
    def manifest_file(self) -> Path | None:
        """The manifest's file of decisions, as long as that manifest and this dataset lie as they did."""
        links, root = self.links, self._folder.root.resolve()
        if links.manifest is None or links.dataset is None or links.decisions is None:
            return None
        manifest = (root / links.manifest).resolve()
        together = manifest.is_file() and (manifest.parent / links.dataset).resolve() == root
        return manifest.parent / links.decisions if together else None

    def link(self, manifest: Path, file: Path) -> None:
        """Take over a manifest's file of decisions, and copy later decisions into it."""
        if file.resolve() != self._folder.decisions.resolve():
            home = manifest.resolve().parent
            self.links.manifest = relative_hint(manifest, self._folder.root)
            self.links.dataset, self.links.decisions = relative_hint(self._folder.root, home), relative_hint(file, home)
            self.take_over(file)

    def take_over(self, file: Path) -> None:
        """Add the decisions that another file has gained, and undo those it has lost. A missing file undoes none."""
        name, theirs = relative_hint(file, self._folder.root), decisions_file.read(file).decisions
        before, now = Counter(self.links.seen.get(name, ())), Counter(map(digest, theirs))
        lost, ours = before - now if file.exists() else Counter(), Counter(map(digest, self.decisions))
        # A decision that was seen before and is not here has been undone here, and must not come back.
        for digests in self.links.seen.values():
            ours |= Counter(digests)

        for decision in reversed(self.decisions):
            if lost[key := digest(decision)] > 0:
                lost[key] -= 1
                self.text = self.text.commenting_out(decision, f"deleted from {file.name}")
                self.notes.append(f"Undone, because it was deleted from {file}: {decision}")
        gained = []
        for decision in theirs:
            ours[key := digest(decision)] -= 1
            if ours[key] < 0:
                gained.append(decision)
        self.text = self.text.adding(gained)
        self.links.seen[name] = list(map(digest, theirs))

    def refresh(self) -> None:
        """Take over what has changed in the manifest's file."""
        if (file := self.manifest_file) is not None:
            self.take_over(file)

    def _copy(self, changed: DecisionText | None, file: Path) -> None:
        """The dataset has the decision already, so a manifest's folder that cannot be written to is no failure."""
        with suppress(OSError):
            if changed is not None:
                changed.write(file)
                self.links.seen[relative_hint(file, self._folder.root)] = list(map(digest, changed.decisions))

    def add(self, decision: Decision) -> None:
        self.text = self.text.adding([decision])
        self.save()
        if (file := self.manifest_file) is not None:
            self._copy(decisions_file.read(file).adding([decision]), file)

    def take_back(self, decision: Decision) -> None:
        """Remove a decision, which must still be the last."""
        if (shorter := self.text.without_last(decision)) is None:
            raise InputError(f"{self._folder.decisions} has been edited since; undo it there")
        self.text = shorter
        if (file := self.manifest_file) is not None:
            self._copy(decisions_file.read(file).without_last(decision), file)

    def save(self) -> None:
        if self.text.lines:
            self.text.write(self._folder.decisions)
        if self.links != Links():
            write_json(self._folder.decision_links, asdict(self.links))


@contextmanager
def editing_decisions(folder: DatasetFolder) -> Iterator[DecisionLog]:
    """Change a dataset's decisions and save them. A build and a review page may both be running."""
    with FileLock(folder.cache / "review.lock"):
        (log := DecisionLog(folder)).refresh()
        yield log
        log.save()
