"""Compute optical flow, and the part of it that the camera's own motion explains."""

from dataclasses import dataclass

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from dynacam.pipeline.odometry.views import ViewTracker

NOISE_PX = 0.15
_RAFT_ITERATIONS = 20


class Raft(nn.Module):
    """This module computes flow with RAFT, which is frozen as in the paper."""

    def __init__(self) -> None:
        from torchvision.models.optical_flow import raft_large

        super().__init__()
        self.trunk = raft_large().requires_grad_(False)

    def forward(self, images: Tensor, earlier: Tensor) -> Tensor:
        """Return how far each pixel has moved since the earlier picture, as (N, 2, H, W)."""
        pairs = zip(images[:, None] / 127.5 - 1, earlier[:, None] / 127.5 - 1, strict=True)
        return -torch.cat([self.trunk.eval()(*pair, _RAFT_ITERATIONS)[-1] for pair in pairs]).float()


class Dis(nn.Module):
    """This module computes flow with OpenCV's dense inverse search, in the same convention as `Raft`."""

    def forward(self, images: Tensor, earlier: Tensor) -> Tensor:
        search = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_ULTRAFAST)
        search.setFinestScale(1)
        fields = [search.calc(a, b, None) for a, b in zip(_grey(images), _grey(earlier), strict=True)]
        return -torch.from_numpy(np.stack(fields)).permute(0, 3, 1, 2).to(images.device)


def _grey(images: Tensor) -> list[np.ndarray]:
    pictures = images.permute(0, 2, 3, 1).contiguous().cpu().numpy()
    return [cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY) for picture in pictures]


@dataclass(frozen=True)
class EstimatedCamera:
    """This holds each picture's camera, as estimated from the video."""

    K: Tensor
    R_camera_world: Tensor
    flow: Tensor
    """(N, 2, h, w): the flow that the camera's motion alone causes."""


def follow_camera(trackers: list[ViewTracker], images: Tensor, flow: Tensor, cell_px: int) -> EstimatedCamera:
    """Fit each picture's camera to its flow, averaged over cells of `cell_px` pixels.

    The pictures are equal runs of consecutive frames, and each tracker takes one run.
    """
    coarse = F.avg_pool2d(flow, cell_px).permute(0, 2, 3, 1).cpu().numpy()
    rows, columns = coarse.shape[1:3]
    pixels = (np.stack(np.meshgrid(np.arange(columns), np.arange(rows)), -1).reshape(-1, 2) + 0.5) * cell_px - 0.5
    views, background = [], []
    for k, (grey, moved) in enumerate(zip(_grey(images), coarse, strict=True)):
        texture, dark = (
            cv2.resize(part, (columns, rows), interpolation=cv2.INTER_AREA)
            for part in (cv2.cornerMinEigenVal(grey, 3), (grey == 0).astype(np.float32))
        )
        # The edge of the padding stands still whatever the camera does.
        weight = (texture / (texture + 2e-5) * (cv2.dilate(dark, None, borderValue=1) < 0.2)).ravel()
        tracker = trackers[k * len(trackers) // len(images)]
        background.append(pixels - tracker.advance(pixels - moved.reshape(-1, 2), pixels, weight))
        views.append(tracker.view)
    parts = [view.camera.K for view in views], [view.R_camera_world for view in views], background
    K, R, field = (flow.new_tensor(np.array(part)) for part in parts)
    return EstimatedCamera(K, R, field.unflatten(1, (rows, columns)).permute(0, 3, 1, 2))


FLOWS = {"raft": Raft, "dis": Dis}
