"""Compute T3DP's three cues, and define the transformer that turns them into one embedding per detection."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import cv2
import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from dynacam.pipeline.body.model import load_body
from dynacam.pipeline.geometry import boxes, rotations
from dynacam.pipeline.labels import Labels
from dynacam.pipeline.table import Table

WEIGHTS = Path(__file__).parents[1] / "assets" / "t3dp.safetensors"
# Head, trunk, upper arms, forearms, hips, thighs, shins and feet, by the joints that carry them.
_PARTS = ((12, 15), (3, 6, 9, 13, 14), (16, 17), (18, 19, 20, 21), (0,), (1, 2), (4, 5), (7, 8, 10, 11))
_WIDTHS = (64, 16, 24)
"""A token has this many channels for appearance, pose and location."""


@dataclass(frozen=True)
class Cues(Table):
    """These are the appearance, pose and location of N detections."""

    time_s: np.ndarray
    appearance: np.ndarray
    """(N, parts × 6): the median Lab colour of each part of the body, its spread, its visible share, and a flag."""
    pose: np.ndarray
    """(N, 72): joints relative to the hips, in the camera's axes."""
    location: np.ndarray
    """(N, 45): the first 15 joints' directions, with the logarithm of their depth."""


@cache
def _surface() -> tuple[np.ndarray, np.ndarray]:
    """Return the body's triangles, and the indices (parts, 60) of a fixed random sample of them on each part."""
    body = load_body()
    carrier = body.skin_weights[body.faces].sum(1).argmax(1)
    a, b, c = body.template[body.faces].transpose(1, 0, 2)
    area, rng = np.linalg.norm(np.cross(b - a, c - a), axis=1), np.random.default_rng(0)
    own = [np.flatnonzero(np.isin(carrier, joints)) for joints in _PARTS]
    return body.faces, np.array([rng.choice(faces, 60, p=area[faces] / area[faces].sum()) for faces in own])


def cues_of(image: np.ndarray, people: Labels) -> Cues:
    """Compute the cues of one frame's people, who must have bodies.

    The picture is sampled onto the side of each body that faces the camera.
    """
    (faces, chosen), T, camera = _surface(), people["T_camera_world"][0], people.camera.at(0)
    mesh = rotations.transform(T, load_body().vertices(people["pose"], people["betas"], people["root_world"]))
    corners, root = mesh[:, faces[chosen]], rotations.transform(T, people["root_world"])
    normals = rotations.unit(np.cross(corners[..., 1, :] - corners[..., 0, :], corners[..., 2, :] - corners[..., 0, :]))
    middles = corners.mean(-2)
    # A little inside the surface, so that a small error of pose still lands on the person.
    pixels = np.nan_to_num(camera.project(middles - 0.02 * normals), nan=-1)
    shown = ((normals * rotations.unit(middles)).sum(-1) < -0.4) & ((pixels >= 0) & (pixels < camera.size)).all(-1)
    box = people["box_xyxy"]
    for other in range(len(people)):
        inside = (np.abs(pixels - boxes.centre(box[other])) < boxes.extent(box[other]) * [0.3, 0.5]).all(-1)
        shown &= ~(inside & (box[other, 3] > box[:, 3])[:, None, None])
    flat = pixels.reshape(-1, pixels.shape[2], 2).astype(np.float32)
    colours = cv2.cvtColor(cv2.remap(image, flat, None, cv2.INTER_LINEAR), cv2.COLOR_RGB2Lab).reshape(*shown.shape, 3)
    values = np.ma.masked_array((colours - 128.0) / [50, 20, 20], np.repeat(~shown[..., None], 3, -1))
    middle = np.ma.median(values, 2)
    spread = np.abs(values - middle[:, :, None]).mean((2, 3))
    parts = [middle.filled(0), *(part[..., None] for part in (spread.filled(0), 3 * shown.mean(2), shown.any(2)))]
    joints = rotations.transform(T, people["joints_world"].astype(float))
    depth = np.maximum(joints[:, :15, 2:], 0.1)
    return Cues(
        people.time_s[people.frame],
        np.concatenate(parts, -1).reshape(len(people), -1),
        (joints - root[:, None]).reshape(-1, 72),
        np.concatenate([3 * joints[:, :15, :2] / depth, np.log(depth / 8)], -1).reshape(-1, 45),
    )


def _mlp(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, 128), nn.GELU(), nn.Linear(128, outputs))


class _Layer(nn.Module):
    """This transformer layer has one attention head for each cue.

    The heads' attention maps are summed with learnt weights, and that sum mixes all the cues.
    """

    def __init__(self) -> None:
        super().__init__()
        self.heads = nn.ModuleList(nn.Linear(width, 3 * width) for width in _WIDTHS)
        self.after = nn.ModuleList(_mlp(width, width) for width in _WIDTHS)
        self.shares, self.gain = nn.Parameter(torch.zeros(3)), nn.Parameter(torch.full((3,), 0.1))

    def forward(self, cues: list[Tensor], hidden: Tensor) -> list[Tensor]:
        parts = [head(cue).chunk(3, -1) for head, cue in zip(self.heads, cues, strict=True)]
        maps = [
            (query @ key.mT / key.shape[-1] ** 0.5).masked_fill(hidden, -1e4).softmax(-1) for query, key, _ in parts
        ]
        attention = torch.stack(maps, -1) @ self.shares.softmax(0)
        return [
            cue + gain * after(cue + attention @ value)
            for cue, (_, _, value), after, gain in zip(cues, parts, self.after, self.gain, strict=True)
        ]


class Embedder(nn.Module):
    """This transformer embeds detections so that those of one person lie close together."""

    def __init__(self) -> None:
        super().__init__()
        self.appearance, self.pose = _mlp(6 * len(_PARTS), _WIDTHS[0]), _mlp(72, _WIDTHS[1])
        self.location = nn.Linear(45, _WIDTHS[2])
        self.layers = nn.ModuleList(_Layer() for _ in range(3))
        self.scales = nn.Parameter(torch.tensor([1.0, 0.3, 0.3]))

    def forward(self, cues: Cues, online: bool) -> Tensor:
        """Return one embedding for each detection. Online, each attends only to its own frame and earlier ones."""
        time_s, appearance, pose, location = (
            torch.as_tensor(value, dtype=torch.float32) for value in vars(cues).values()
        )
        phase = (time_s - time_s.min())[:, None] * torch.logspace(-0.3, 1.3, _WIDTHS[2] // 2)
        clock = 0.3 * torch.cat([phase.sin(), phase.cos()], 1)
        tokens = [self.appearance(appearance), self.pose(pose), self.location(location) + clock]
        for layer in self.layers:
            tokens = layer(tokens, (time_s > time_s[:, None]) & online)
        tokens[2] = tokens[2] - clock
        return torch.cat([scale * token for scale, token in zip(self.scales, tokens, strict=True)], 1)


@cache
def trained() -> Embedder:
    """Load the embedder with its shipped weights."""
    network = Embedder()
    network.load_state_dict(load_file(WEIGHTS))
    return network.eval().requires_grad_(False)
