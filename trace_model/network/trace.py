"""Assemble the whole network, which turns pictures into maps and reads people from those maps."""

from dataclasses import dataclass, field

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from dynacam.pipeline.odometry.views import ViewTracker
from dynacam.trace_model.canvas import Canvas
from dynacam.trace_model.geometry import along_ray, from_6d
from dynacam.trace_model.network.backbones import BACKBONES
from dynacam.trace_model.network.flow import FLOWS, NOISE_PX, EstimatedCamera, follow_camera
from dynacam.trace_model.network.people import MeshHead, Taps, WorldHead
from dynacam.trace_model.network.propagation import Propagation
from dynacam.trace_model.network.volumes import Cells, Centres, Detection, MotionOffset, Volume
from dynacam.trace_model.settings import Architecture

NOMINAL_STEP_S = 1 / 30
_CAMERA_CELL_PX = 8


@dataclass
class Carry:
    """This is the state that one chunk of a video passes to the next."""

    images: Tensor | None = None
    features: list[Tensor] = field(default_factory=list)
    cameras: list[ViewTracker] = field(default_factory=list)


@dataclass(frozen=True)
class Maps:
    """These are the network's dense outputs for N pictures: a batch's runs of frames, one after another."""

    step_s: Tensor
    camera: EstimatedCamera
    flow: Tensor | None
    centres: Centres
    mesh: Tensor
    motion: Volume | None
    world: tuple[Tensor, Tensor] | None


@dataclass(frozen=True)
class People:
    """These are the values regressed for M people, with one row for each cell that was read."""

    coarse_code: Tensor
    code: Tensor
    turns_6d: Tensor
    """(M, 22, 6): the 6D rotations as regressed, before they are orthonormalised."""
    R_parent_joint: Tensor
    """(M, 23, 3, 3): the pose. Hands are at rest."""
    betas: Tensor
    offset: Tensor | None = None
    """(M, 3): the change of position code since the previous frame."""
    step_ray: Tensor | None = None
    """(M, 3): the world step since the previous frame, in metres, in the frame of the viewing ray."""
    R_turned_body: Tensor | None = None
    """(M, 3, 3): the world head's orientation, in the frame of the estimated camera's viewing ray."""

    @property
    def R_ray_body(self) -> Tensor:
        return from_6d(self.turns_6d[:, 0])


class Trace(nn.Module):
    """This is the re-implemented TRACE network. Call `maps` on frames, then `people` on cells of those maps."""

    def __init__(self, design: Architecture) -> None:
        super().__init__()
        self.design, self.canvas = design, Canvas(design.canvas)
        self.backbone = BACKBONES[design.backbone](design.channels)
        self.detection, self.taps = Detection(design), Taps(design)
        self.mesh = MeshHead(design, self.taps.count)
        self.flow = FLOWS[design.flow]() if design.temporal else None
        self.propagation = Propagation(design) if design.temporal else None
        self.motion = MotionOffset(design) if design.temporal and design.motion_offsets else None
        self.world = WorldHead(design, self.taps.count) if design.temporal and design.world else None
        self.train_backbone = self.temporal = True
        """Each stage of training sets these two switches."""

    def _motion(self, images: Tensor, K_first: Tensor, carry: Carry) -> tuple[Tensor | None, EstimatedCamera]:
        """Return each picture's optical flow and estimated camera. Without temporal parts, there is no flow."""
        pictures, frames = images.flatten(0, 1), images.shape[1]
        R = torch.eye(3, device=images.device).expand(len(pictures), 3, 3)
        camera = EstimatedCamera(K_first.repeat_interleave(frames, 0), R, R.new_zeros(len(pictures), 2, 1, 1))
        if self.flow is None or not self.temporal:
            return None, camera
        earlier = torch.cat([images[:, :1] if carry.images is None else carry.images, images[:, :-1]], 1)
        carry.images, flow = images[:, -1:], self.flow(pictures, earlier.flatten(0, 1))
        if self.design.camera_motion:
            carry.cameras = carry.cameras or [
                ViewTracker(K, self.canvas.size, NOISE_PX) for K in K_first.double().cpu().numpy()
            ]
            camera = follow_camera(carry.cameras, pictures, flow, _CAMERA_CELL_PX)
        return flow, camera

    def maps(self, images: Tensor, step_s: Tensor, K_first: Tensor, carry: Carry) -> Maps:
        """Compute the dense maps of a batch, and update `carry` for the next chunk.

        `images` (B, T, 3, H, W) are bytes. `step_s` (B, T) is the time since the previous frame.
        """
        with torch.no_grad():
            flow, camera = self._motion(images, K_first, carry)
        with torch.set_grad_enabled(self.train_backbone and torch.is_grad_enabled()):
            features = self.backbone.train(self.training and self.train_backbone)(images.flatten(0, 1))
        step_s, motion, world = step_s.flatten(), None, None
        if self.propagation is not None and flow is not None:
            features = self.propagation(features, len(images), carry.features)
            size, per_step = features.shape[2:], NOMINAL_STEP_S / step_s[:, None, None, None]
            own = F.adaptive_avg_pool2d(flow, size) - F.interpolate(camera.flow, size, mode="bilinear")
            both = torch.cat([features, (own * per_step).clamp(-8, 8).to(features.dtype)], 1)
            motion = None if self.motion is None else self.motion(both)
            world = None if self.world is None else self.world.maps(both)
        return Maps(step_s, camera, flow, self.detection(features), self.mesh.maps(features), motion, world)

    def people(self, maps: Maps, cells: Cells, near: Tensor | None = None) -> People:
        """Regress a person at each cell.

        In training, `near` holds true codes, which keep the sampling points on the person until localisation is learnt.
        """
        with torch.autocast(maps.mesh.device.type, enabled=False):
            coarse = self.detection.locate(maps.centres, cells)
            start = coarse.detach()
            if near is not None:
                room = near[:, :1] * near.new_tensor([0.25, 0.25, 0.2])
                start = torch.where(near.isnan(), start, start.clamp(near - room, near + room))
            picture, pixels = cells.picture, self.taps.places(self.detection.cell_pixels(cells), start)
            turns, betas, code = self.mesh(self.taps(maps.mesh, picture, pixels), cells.depth, start)
            hands = torch.eye(3, device=code.device).expand(len(code), 2, 3, 3)
            still = coarse, code, turns, torch.cat([from_6d(turns[:, 1:]), hands], 1), betas
            if maps.flow is None:
                return People(*still)

            scale, step_s = code[:, :1].detach(), maps.step_s[picture, None]
            offset = step = R_turned = None
            if self.motion is not None and maps.motion is not None:
                # The flow at the centre is most of the answer; the map adds the rest, in metres per second.
                moved = self.taps(maps.flow, picture, self.detection.cell_pixels(cells)[:, None])
                rest = self.motion.read(maps.motion, cells) * scale * step_s * code.new_tensor([0.2, 1, 1])
                offset = F.pad(moved.flip(1), (1, 0)) / self.canvas.unit_px + rest
            if self.world is not None and maps.world is not None:
                background = F.interpolate(maps.camera.flow, maps.flow.shape[2:], mode="bilinear")
                own = self.taps(maps.flow - background, picture, pixels) / (scale * self.canvas.unit_px * step_s)
                root = self.canvas.root_of(code.detach(), maps.camera.K[picture], torch)
                sampled = [self.taps(part, picture, pixels) for part in maps.world]
                step = step_s * self.world.velocity(sampled[0], own, turns.detach(), root)
                R_turned = from_6d(turns[:, 0].detach() + self.world.turn(sampled[1]))
            return People(*still, offset, step, R_turned)

    def R_world_ray(self, maps: Maps, cells: Cells, code: Tensor) -> Tensor:
        """Return the rotations (M, 3, 3) from each person's viewing ray to the world, under the estimated camera."""
        root = self.canvas.root_of(code.detach(), maps.camera.K[cells.picture], torch)
        return maps.camera.R_camera_world[cells.picture].mT @ along_ray(root)

    def forward(
        self, images: Tensor, step_s: Tensor, K_first: Tensor, cells: Cells, near: Tensor
    ) -> tuple[Maps, People]:
        maps = self.maps(images, step_s, K_first, Carry())
        return maps, self.people(maps, cells, near)
