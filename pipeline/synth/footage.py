"""Render synthetic scenes as a compressed video, with the exact labels of each shot in it."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from dynacam.pipeline.body.model import load_body
from dynacam.pipeline.labels import Labels
from dynacam.pipeline.progress import Progress, silent
from dynacam.pipeline.synth.layouts import LAYOUTS
from dynacam.pipeline.synth.raycast import Renderer
from dynacam.pipeline.synth.staging import TRAVELS, Material, compose
from dynacam.pipeline.video.encode import encoder

_CRF = 23


@dataclass(frozen=True)
class Take:
    """Everything that one synthetic video depends on."""

    layout: str
    number: int
    seed: int
    frames: int = 120
    """The length of each shot."""
    fps: float = 30.0
    shots: int = 1
    material: Material = field(default_factory=Material)


def _grainy(image: np.ndarray, grain: float, rng: np.random.Generator) -> np.ndarray:
    """Add a sensor's noise, without which every frame of a motionless scene would be the same."""
    if not grain:
        return image
    noise = grain * rng.standard_normal((*image.shape[:2], 1), np.float32)
    return np.asarray(np.clip(image + noise + 0.5, 0, 255), np.uint8)


def film(take: Take, video: Path, progress: Progress = silent) -> list[Labels]:
    """Render a take to the file `video`, and return each shot's exact labels."""
    body, shots = load_body(), []
    time_s = np.arange(take.frames * take.shots) / take.fps
    with encoder(video, LAYOUTS[take.layout].size, time_s, _CRF) as write:
        for shot in range(take.shots):
            rng = np.random.default_rng([take.seed, list(LAYOUTS).index(take.layout), take.number, shot])
            variant = take.number + list(LAYOUTS).index(take.layout) + shot
            scene = compose(take.layout, variant, time_s[: take.frames], take.material, body, rng)
            frames, visible = shot * take.frames + np.arange(take.frames), []
            for k, (image, shares) in zip(frames.tolist(), Renderer(scene, body).frames(), strict=True):
                write(_grainy(image, LAYOUTS[take.layout].grain, rng))
                visible.append(shares)
                progress("film", k + 1, len(time_s))
            truth = scene.truth(body, np.array(visible))
            travel = {"kind": "travelling", "move": TRAVELS[variant % len(TRAVELS)]}
            meta = truth.meta | (travel if scene.travels else {})
            shots.append(truth.with_arrays(time_s=time_s[frames], source_frame=frames, meta=meta))
    return shots
