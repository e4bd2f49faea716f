"""Write one method's predictions as `clips/<id>/labels.npz`, with a predictions.json that describes them."""

from pathlib import Path
from typing import Any

from dynacam.benchmark.inputs import PREDICTIONS, facts_of
from dynacam.pipeline.dataset.folder import DatasetFolder
from dynacam.pipeline.errors import InputError
from dynacam.pipeline.files import FORMAT_VERSION, checked_name, claim_folder, write_json
from dynacam.pipeline.labels import Labels


class PredictionFolder:
    """The folder of one method's predictions. Nothing is written until the first clip is begun."""

    def __init__(self, root: Path, facts: dict[str, Any]) -> None:
        claim_folder(root, PREDICTIONS)
        self.root, self._facts = root, {"format_version": FORMAT_VERSION, **facts}
        earlier = facts_of(root) if (root / PREDICTIONS).exists() else self._facts
        if changed := [name for name, value in self._facts.items() if earlier.get(name) != value]:
            raise InputError(f"{root} holds predictions with another {changed[0]}; choose another --out")

    def file(self, clip: str) -> Path:
        return DatasetFolder(self.root).clip_labels(checked_name(clip))

    def begin(self) -> None:
        """Write predictions.json if it is missing, which marks the folder as this method's."""
        if not (self.root / PREDICTIONS).exists():
            self.close()

    def save(self, clip: str, labels: Labels) -> None:
        self.begin()
        labels.with_arrays(meta=labels.meta | {"clip_id": clip}).save(self.file(clip))

    def close(self, **facts: Any) -> None:
        """Write predictions.json, with these further facts."""
        write_json(self.root / PREDICTIONS, self._facts | facts)
