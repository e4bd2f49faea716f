"""What the review page shows and does, apart from HTTP."""

from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from dynacam.pipeline.body.model import OPEN_BODY, Body, load_body
from dynacam.pipeline.clips.labels import clip_labels, path_of
from dynacam.pipeline.dataset.reader import open_dataset
from dynacam.pipeline.decisions import apply
from dynacam.pipeline.decisions.apply import Reviewed, UnappliedDecision
from dynacam.pipeline.decisions.decision import HASH_LENGTH, Decision, append, read_decisions, take_back
from dynacam.pipeline.errors import InputError
from dynacam.pipeline.labels import Labels
from dynacam.pipeline.skeleton import BONES
from dynacam.pipeline.viz.gltf import as_glb
from dynacam.pipeline.viz.palette import colour_of


class Session:
    """The page shows each clip as the next build will make it. Only the file of decisions is written to."""

    def __init__(self, root: Path, smpl: Path | None = None) -> None:
        dataset = open_dataset(root)
        self.store, self._smpl, self._videos = dataset.store, smpl, dataset.description["videos"]
        index = dataset.index[dataset.index["clip"].notna()]
        index = index[[isinstance(self._videos[video].get("sha256"), dict) for video in index["video"]]]
        self._rows = {
            row["clip"]: row
            for row in index.fillna({"quality": 0}).sort_values("quality", kind="stable").to_dict("records")
        }
        if not self._rows:
            raise InputError(f"{root} has no clips that were built from footage, so there is nothing to review")
        self._files = {video: self._decisions_file(video) for video in set(index["video"])}
        self._decisions = {file: read_decisions(file) for file in set(self._files.values())}
        self._undo: list[Path] = []
        self._load = lru_cache(maxsize=8)(Labels.load)

    def _decisions_file(self, video: str) -> Path:
        if (record := self.store.record(video)) is None or not record.decisions_file:
            raise InputError(f"{self.store.root} does not say where decisions are kept; run its build once more")
        return self.store.root / record.decisions_file

    @property
    def changed_files(self) -> list[Path]:
        return sorted(set(self._undo))

    def _sha256(self, clip: str) -> str:
        return str(self._videos[self._rows[clip]["video"]]["sha256"]["path"])

    def _reviewed(self, clip: str) -> Reviewed:
        row, store = self._rows[clip], self.store
        file = store.unreviewed_labels(row["source"])
        labels = self._load(file if file.exists() else store.source_labels(row["source"]))
        own = [d for d in self._decisions[self._files[row["video"]]] if d.source == row["source"]]
        return apply.review(labels, own, self._sha256(clip))

    def _body(self, labels: Labels) -> Body:
        body = load_body(None if labels.meta["body_model"] == OPEN_BODY else self._smpl)
        if body.name != labels.meta["body_model"]:
            raise InputError("this dataset was built with your SMPL model; give that file as --smpl")
        return body

    def _clip(self, clip: str) -> tuple[Reviewed, Labels]:
        reviewed, stored = self._reviewed(clip), Labels.load(self.store.clip_labels(clip))
        return reviewed, clip_labels(reviewed.labels, path_of(stored, reviewed.labels), self._body(stored))

    def clips(self) -> list[dict[str, Any]]:
        """The worst first."""
        every = (decision for decisions in self._decisions.values() for decision in decisions)
        verdicts = {decision.clip: decision.do for decision in every if decision.do in ("accept", "reject")}
        return [
            {"id": clip, "quality": row["quality"], "reason": row["reason"], "verdict": verdicts.get(clip)}
            for clip, row in self._rows.items()
        ]

    def video(self, clip: str) -> Path:
        return self.store.clip_video(self._rows[clip]["clip"])

    def details(self, clip: str) -> dict[str, Any]:
        reviewed, labels = self._clip(clip)
        points = np.nan_to_num(labels["keypoints_2d"], nan=-1e4).round().astype(int).tolist()
        rows = zip(
            labels.frame.tolist(),
            labels.person_id.tolist(),
            labels["box_xyxy"].round().tolist(),
            points,
            labels["rejection"].tolist(),
            strict=True,
        )
        return {
            "time_s": (labels.time_s - labels.time_s[0]).tolist(),
            "size": labels.size,
            "bones": BONES,
            "rows": [
                {"frame": f, "person": p, "box": box, "points": xy, "rejection": why} for f, p, box, xy, why in rows
            ],
            "colours": {person: colour_of(person) for person in set(labels.person_id.tolist())},
            "verdict": reviewed.verdict(clip, labels["source_frame"]),
            "misfits": reviewed.misfits,
        }

    def scene(self, clip: str) -> bytes:
        labels = self._clip(clip)[1]
        return as_glb(labels, self._body(labels))

    def decide(self, clip: str, action: str, frame: int, people: list[int]) -> str:
        """`frame` counts within the clip. Nothing is written unless the decision can be carried out."""
        (reviewed, labels), row = self._clip(clip), self._rows[clip]
        source, frames = reviewed.labels, labels["source_frame"].tolist()
        span, do = (frames[0], frames[-1]), action.partition("-")[0]
        if not 0 <= frame < len(frames):
            raise UnappliedDecision("the clip has no such frame")
        if do == "reject":
            people = np.unique(labels.person_id[labels.usable | (labels["rejection"] == apply.REJECTED)]).tolist()
        elif do == "trim":
            cut = frames[:frame] if action == "trim-before" else frames[frame + 1 :]
            if not cut:
                raise UnappliedDecision("there is nothing to trim on that side")
            span = cut[0], cut[-1]
        elif do != "accept":
            if len(set(people)) != 1 + (do == "merge") or not np.isin(people, source.person_id).all():
                raise UnappliedDecision("choose two people first" if do == "merge" else "choose one person first")
            own = source["source_frame"][source.frame[np.isin(source.person_id, people)]]
            span = (
                frames[frame] if do == "split" else int(own.min()),
                max(int(own.max()), frames[frame] * (do == "split")),
            )
        named = [] if do in ("accept", "trim") else [apply.described(source, person) for person in people]
        facts = {"do": do, "source": row["source"], "footage": self._sha256(clip)[:HASH_LENGTH], "frames": span}
        decision = Decision.model_validate(
            facts | {"clip": clip if do in ("accept", "reject") else None, "people": named}
        )
        apply.step(reviewed, decision, self._sha256(clip))

        file = self._files[row["video"]]
        append(file, decision)
        self._undo.append(file)
        self._decisions[file].append(decision)
        return str(decision)

    def undo(self) -> str:
        if not self._undo:
            raise UnappliedDecision("nothing has been decided since the page was started")
        if not take_back(file := self._undo[-1], self._decisions[file][-1]):
            raise UnappliedDecision(f"{file.name} has been edited since; undo it there")
        return f"undone: {self._decisions[self._undo.pop()].pop()}"
