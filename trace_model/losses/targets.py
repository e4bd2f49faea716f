"""A batch's labels as the losses need them: a row for each person in each picture."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from dynacam.pipeline.skeleton import HIPS, SHOULDERS
from dynacam.trace_model.data.sample import Sample
from dynacam.trace_model.geometry import project
from dynacam.trace_model.network.trace import NOMINAL_STEP_S, Trace
from dynacam.trace_model.network.volumes import Cells

_STATURE_M = 1.7


@dataclass(frozen=True)
class Targets:
    batch: Sample
    step_s: Tensor
    """(B, T)"""
    centres: Cells
    picked: Cells
    """Where features are read: the true centres, missed by as much as detection misses them."""
    code: Tensor
    """NaN where the root is unknown."""
    scale: Tensor
    """`s`, guessed from the box where the root is unknown."""
    picture_size: Tensor
    """The diagonal of each person's box, as a share of the canvas's longer side."""

    def rows(self, key: str) -> Tensor:
        """A per-person or per-frame entry of the batch."""
        batch: Any = self.batch
        value: Tensor = batch[key]
        if key in ("K", "T_camera_world"):
            return value.flatten(0, 1)[self.centres.picture]
        return value[self.batch["present"]]

    def tracks(self, rows: Tensor) -> Tensor:
        """Rows (M, ...) laid out as (B, P, T, ...), zero where no one is."""
        present = self.batch["present"]
        return rows.new_zeros(*present.shape, *rows.shape[1:]).index_put((present,), rows)


def targets_of(batch: Sample, network: Trace) -> Targets:
    present, canvas, stride = batch["present"], network.canvas, network.design.stride
    sample, _, frame = present.nonzero(as_tuple=True)
    picture = sample * present.shape[2] + frame
    box, root, K = batch["box_xyxy"][present], batch["root_camera"][present], batch["K"][sample, frame]

    code = canvas.code_of(project(root[:, None], K)[:, 0], K[:, 1, 1] / root[:, 2].clamp_min(0.1), torch)
    placed, extent = batch["has_root"][present], box[:, 2:] - box[:, :2]
    scale = torch.where(placed, code[:, 0], extent.amax(1).clamp_min(1) / canvas.unit_px / _STATURE_M)

    torso = batch["keypoints_2d"][present][:, SHOULDERS + HIPS]
    shown = batch["has_keypoints_2d"][present][:, SHOULDERS + HIPS] & (
        (torso >= box[:, None, :2]) & (torso <= box[:, None, 2:])
    ).all(-1)
    count = shown.sum(1, keepdim=True)
    centre = torch.where(count > 0, (torso * shown[..., None]).sum(1) / count.clamp_min(1), box[:, :2] + extent / 2)

    anchors = network.detection.anchors

    def cells(miss: float) -> Cells:
        place = (centre + 0.5) / stride + miss * torch.randn_like(centre)
        column, row = (place[:, k].long().clamp(0, canvas.size[k] // stride - 1) for k in (0, 1))
        size = scale.log() + 0.4 * miss * torch.randn_like(scale)
        return Cells(picture, (size[:, None] - anchors.log()).abs().argmin(1), row, column)

    steps = batch["time_s"].diff(dim=1)
    steps = torch.cat([steps[:, :1], steps], 1) if steps.numel() else torch.zeros_like(batch["time_s"])
    return Targets(
        batch,
        torch.where(steps > 0, steps, NOMINAL_STEP_S),
        cells(0.0),
        cells(0.35),
        torch.where(placed[:, None], code, torch.nan),
        scale,
        extent.norm(dim=1) / max(canvas.size),
    )


def mean_over(values: Tensor, mask: Tensor) -> Tensor:
    """Zero where the mask leaves nothing."""
    return torch.where(mask, values, 0).sum() / mask.expand_as(values).sum().clamp_min(1)


def length(vectors: Tensor) -> Tensor:
    """The Euclidean norm of the last axis, with a finite gradient at zero."""
    return (vectors.square().sum(-1) + 1e-12).sqrt()
