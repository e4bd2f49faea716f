"""What the review page shows and does, apart from HTTP."""

from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from dynacam.pipeline.body.model import OPEN_BODY, Body, load_body
from dynacam.pipeline.building.outputs import source_id
from dynacam.pipeline.building.staleness import footage_by_id
from dynacam.pipeline.clips.labels import clip_labels, path_of
from dynacam.pipeline.dataset.decision_log import editing_decisions
from dynacam.pipeline.dataset.lock import writing_dataset
from dynacam.pipeline.dataset.reader import open_dataset
from dynacam.pipeline.dataset.records import Row
from dynacam.pipeline.dataset.recovery import current_decisions
from dynacam.pipeline.decisions import apply
from dynacam.pipeline.decisions.apply import Reviewed, UnappliedDecision
from dynacam.pipeline.decisions.decision import HASH_LENGTH, Decision, by_video, on_shot
from dynacam.pipeline.errors import InputError
from dynacam.pipeline.labels import Labels
from dynacam.pipeline.skeleton import BONES
from dynacam.pipeline.viz.gltf import as_glb
from dynacam.pipeline.viz.palette import colour_of


class Session:
    """Shows each clip as the next build will make it. Only decisions are written; the labels stay as they are."""

    def __init__(self, root: Path, smpl: Path | None = None) -> None:
        dataset = open_dataset(root)
        self.folder, self._smpl, self._footage = dataset.folder, smpl, footage_by_id(dataset.records)
        rows = (row for row in dataset.rows() if row.clip and row.video in self._footage)
        self._rows = {str(row.clip): row for row in sorted(rows, key=lambda row: row.quality or 0)}
        if not self._rows:
            raise InputError(f"{root} has no clips that were built from footage, so there is nothing to review")
        if not self.folder.records.is_dir():
            # Holding a dataset of version 0.2 upgrades it, which gives its decisions their home.
            with writing_dataset(self.folder):
                pass
        self._decisions = by_video(current_decisions(self.folder, dataset.records).decisions, self._footage)
        self._shot_frames = {
            source_id(record.id, number, len(record.facts["shots"])): range(*frames)
            for record in dataset.records
            for number, frames in enumerate(record.facts.get("shots", ()))
        }
        self.made: list[Decision] = []
        """The decisions made here, which can still be undone."""
        self._load = lru_cache(maxsize=8)(Labels.load)

    def _sha256(self, clip: str) -> str:
        return self._footage[self._rows[clip].video]

    def _decisions_on(self, row: Row) -> list[Decision]:
        return on_shot(self._decisions[row.video], row.source, self._shot_frames[row.source])

    def _reviewed(self, clip: str) -> Reviewed:
        row = self._rows[clip]
        file = self.folder.unreviewed_labels(row.source)
        labels = self._load(file if file.exists() else self.folder.source_labels(row.source))
        return apply.review(labels, self._decisions_on(row), self._sha256(clip))

    def _body(self, labels: Labels) -> Body:
        body = load_body(None if labels.meta["body_model"] == OPEN_BODY else self._smpl)
        if body.name != labels.meta["body_model"]:
            raise InputError("this dataset was built with your SMPL model; give that file as --smpl")
        return body

    def _clip(self, clip: str) -> tuple[Reviewed, Labels]:
        reviewed, stored = self._reviewed(clip), Labels.load(self.folder.clip_labels(clip))
        return reviewed, clip_labels(reviewed.labels, path_of(stored, reviewed.labels), self._body(stored))

    def clips(self) -> list[dict[str, Any]]:
        """List the clips, the worst first."""
        return [
            {"id": clip, "quality": row.quality or 0, "reason": row.reason, "verdict": self._verdict(row)}
            for clip, row in self._rows.items()
        ]

    def _verdict(self, row: Row) -> str | None:
        return next((decision.do for decision in reversed(self._decisions_on(row)) if decision.clip == row.clip), None)

    def video(self, clip: str) -> Path:
        return self.folder.clip_video(str(self._rows[clip].clip))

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
            "unapplied": reviewed.unapplied,
        }

    def scene(self, clip: str) -> bytes:
        labels = self._clip(clip)[1]
        return as_glb(labels, self._body(labels))

    def decide(self, clip: str, action: str, frame: int, people: list[int]) -> str:
        """Record a decision, if it can be applied. `frame` counts within the clip."""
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
        facts = {"do": do, "source": row.source, "footage": self._sha256(clip)[:HASH_LENGTH], "frames": span}
        decision = Decision.model_validate(
            facts | {"clip": clip if do in ("accept", "reject") else None, "people": named}
        )
        apply.step(reviewed, decision, self._sha256(clip))

        with editing_decisions(self.folder) as log:
            log.add(decision)
        self.made.append(decision)
        self._decisions = by_video(log.decisions, self._footage)
        return str(decision)

    def undo(self) -> str:
        if not self.made:
            raise UnappliedDecision("nothing has been decided since the page was started")
        with editing_decisions(self.folder) as log:
            log.take_back(self.made[-1])
        self._decisions = by_video(log.decisions, self._footage)
        return f"undone: {self.made.pop()}"
