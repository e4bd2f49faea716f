"""Arrange a batch's labels for the losses, with one row for each person in each picture."""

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
    """These are the training targets of one batch, as M rows."""

    batch: Sample
    step_s: Tensor
    """(B, T): the time since the previous frame."""
    centres: Cells
    picked: Cells
    """Features are read at these cells: the true centres, jittered by about the detector's own error."""
    code: Tensor
    """(M, 3) true position codes, NaN where the root is unknown."""
    scale: Tensor
    """(M,): the code's `s`, estimated from the box where the root is unknown."""
    picture_size: Tensor
    """(M,): the diagonal of each person's box, as a share of the canvas's longer side."""

    def rows(self, key: str) -> Tensor:
        """Return a per-person or per-frame entry of the batch as rows (M, ...)."""
        batch: Any = self.batch
        value: Tensor = batch[key]
        if key in ("K", "T_camera_world"):
            return value.flatten(0, 1)[self.centres.picture]
        return value[self.batch["present"]]

    def tracks(self, rows: Tensor) -> Tensor:
        """Lay rows (M, ...) out as (B, P, T, ...), with zeros where no one is present."""
        present = self.batch["present"]
        return rows.new_zeros(*present.shape, *rows.shape[1:]).index_put((present,), rows)


def targets_of(batch: Sample, network: Trace) -> Targets:
    """Derive a batch's targets on the network's grid.

    A person's centre is the mean of their visible shoulders and hips, or else the centre of their box.
    """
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
    """Average the values that the mask selects, or return zero if it selects none."""
    return torch.where(mask, values, 0).sum() / mask.expand_as(values).sum().clamp_min(1)


def length(vectors: Tensor) -> Tensor:
    """Return the Euclidean norm over the last axis, with a finite gradient at zero."""
    return (vectors.square().sum(-1) + 1e-12).sqrt()
