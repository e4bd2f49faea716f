"""Combine the network and all its loss terms into one module."""

from dataclasses import replace

import torch
from torch import Tensor, nn

from dynacam.pipeline.body.model import Body
from dynacam.pipeline.geometry import rotations
from dynacam.pipeline.skeleton import SMPL_JOINTS
from dynacam.trace_model.data.sample import Sample
from dynacam.trace_model.geometry import Skeleton, along_ray
from dynacam.trace_model.losses.image import body_losses, centre_losses
from dynacam.trace_model.losses.motion import track_losses, world_losses
from dynacam.trace_model.losses.targets import Targets, targets_of
from dynacam.trace_model.network.trace import Carry, People, Trace
from dynacam.trace_model.settings import Preset

_CEILING = 1000.0
"""A weighted term above this is scaled down to it, as in the release."""
_NEUTRAL_SCALE = 0.3
_MOVES_KEYPOINTS = [not name.endswith(("foot", "wrist", "hand")) for name in SMPL_JOINTS]


def _teachable(people: People, targets: Targets) -> People:
    """Stop the gradient at each rotation that a row says nothing of.

    Adam scales up even the faintest gradient, so a joint that no label holds would otherwise wander from its rest.
    """
    posed = targets.rows("has_pose")[:, None]
    taught = torch.where(posed, targets.rows("has_rotation"), posed.new_tensor(_MOVES_KEYPOINTS))
    turns, R = people.turns_6d, people.R_parent_joint
    return replace(
        people,
        turns_6d=torch.where(taught[:, : turns.shape[1], None], turns, turns.detach()),
        R_parent_joint=torch.where(taught[:, 1:, None, None], R, R.detach()),
    )


class Objective(nn.Module):
    """This module runs the network on a batch and computes its training loss."""

    def __init__(self, network: Trace, preset: Preset, body: Body) -> None:
        super().__init__()
        self.network, self.skeleton, self._preset = network, Skeleton(body), preset

    def forward(self, batch: Sample) -> tuple[Tensor, dict[str, Tensor]]:
        """Return the weighted sum of the loss terms, and each term unweighted and detached."""
        network, canvas = self.network, self.network.canvas
        exact = torch.autocast(batch["images"].device.type, enabled=False)
        with exact:
            targets = targets_of(batch, network)
        maps = network.maps(batch["images"], targets.step_s, batch["K"][:, 0], Carry())
        with exact:
            people = _teachable(network.people(maps, targets.picked, targets.code), targets)
            upright = torch.eye(3).to(people.code).expand(len(people.code), 1, 3, 3)
            _, keypoints = self.skeleton(torch.cat([upright, people.R_parent_joint], 1), people.betas)
            root = canvas.root_of(people.code.detach(), targets.rows("K"), torch)
            R_camera_body = along_ray(root) @ people.R_ray_body
            emphasis = (_NEUTRAL_SCALE / targets.scale) ** self._preset.far_emphasis

            terms = centre_losses(maps.centres, targets)
            terms |= body_losses(people, R_camera_body, keypoints @ R_camera_body.mT, emphasis, targets, canvas)
            if maps.flow is not None:
                terms |= track_losses(people, emphasis, targets)
            if people.step_ray is not None and people.R_turned_body is not None:
                R_world_ray = network.R_world_ray(maps, targets.picked, people.code)
                step = rotations.rotate(R_world_ray, people.step_ray)
                terms |= world_losses(step, R_world_ray @ people.R_turned_body, keypoints, targets, canvas)
            weighted = torch.stack([self._preset.weights[name] * term for name, term in terms.items()])
            total = (weighted / (weighted.detach() / _CEILING).clamp_min(1)).sum()
        return total, {name: term.detach() for name, term in terms.items()}
