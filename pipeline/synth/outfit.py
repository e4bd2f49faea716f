"""Paint clothes, hair and a face on the body as it stands in its T-pose."""

from dataclasses import dataclass

import cv2
import numpy as np

from dynacam.pipeline.body.model import Body
from dynacam.pipeline.synth.textures import noise

_PX_PER_M = 300
_SIDE_PX = 600
_SKINS = np.array([[240, 200, 175], [222, 170, 135], [190, 135, 100], [140, 95, 65], [95, 62, 45]])
_HAIRS = np.array([[25, 20, 18], [60, 40, 25], [110, 75, 40], [175, 140, 85], [150, 150, 150]])


@dataclass(frozen=True)
class Outfit:
    """One person's texture, and the thickness of their clothes."""

    atlas: np.ndarray
    """An RGB picture of the body from the front, and beside it one from behind."""
    thickness_m: np.ndarray
    """Per vertex: how far cloth and hair stand off the skin."""

    def colours(self, rest: np.ndarray, from_behind: np.ndarray) -> np.ndarray:
        """Look up the RGB colours at points (N, 3) of the mean body at rest."""
        x, y = _atlas_pixels(rest).T
        return self.atlas[y, x + _SIDE_PX * from_behind]


def _atlas_pixels(points: np.ndarray) -> np.ndarray:
    return np.clip(points[..., :2] * [_PX_PER_M, -_PX_PER_M] + _SIDE_PX / 2, 0, _SIDE_PX - 1).astype(int)


def _cloth(rng: np.random.Generator, y: np.ndarray, vivid: float) -> np.ndarray:
    """Draw a random fabric, sometimes striped. `vivid`, from 0 to 1, allows more saturation and brightness."""
    hsv = np.array([[[rng.uniform(0, 180), rng.uniform(20, 255 * vivid), rng.uniform(35, 90 + 150 * vivid)]]], np.uint8)
    cloth = cv2.cvtColor(hsv, cv2.COLOR_HSV2RGB) * (1 + 0.12 * noise(_SIDE_PX, rng, coarsest=40)[..., None])
    if rng.random() < 0.25 * vivid:
        cloth = np.where((np.sin(y * rng.uniform(50, 120)) > 0.3)[..., None], 0.5 * cloth + rng.uniform(0, 110), cloth)
    return np.asarray(cloth)


def dress(body: Body, rng: np.random.Generator) -> Outfit:
    """Draw a random outfit: skin, hair, a shirt, trousers, shoes and a face."""
    x, y = np.meshgrid(*[(np.arange(_SIDE_PX) - _SIDE_PX / 2) / _PX_PER_M * sign for sign in (1, -1)])
    joints, keypoints = body.joint_basis[..., 0], body.keypoint_basis[..., 0]
    (_, nose_y, _), (eye_x, eye_y, _) = keypoints[0], keypoints[16]
    waist, ankle, collar = rng.uniform(-0.04, 0.08), joints[7, 1], joints[12, 1] - 0.01
    sleeve = rng.choice([0.3, 0.34, joints[20, 0] - 0.02])
    hem = rng.choice([ankle + 0.03, ankle + 0.03, joints[4, 1] + 0.04])

    shirt = (y > waist) & (np.abs(x) < sleeve) & ((y < collar - 0.02) | ((np.abs(x) > 0.06) & (y < collar + 0.02)))
    trousers, shoes = (y <= waist) & (y > hem), y < ankle + 0.03
    skin, hair = _SKINS[rng.integers(len(_SKINS))] * rng.uniform(0.9, 1.05), _HAIRS[rng.integers(len(_HAIRS))]
    paint = np.ones((_SIDE_PX, _SIDE_PX, 3)) * skin
    for region, vivid in ((shirt, 1.0), (trousers, 0.55), (shoes, 0.4)):
        paint[region] = _cloth(rng, y, vivid)[region]
    paint[np.abs(y - waist) < 0.01] *= 0.5
    front, back = paint, paint.copy()
    strands = hair * (1 + 0.2 * noise(_SIDE_PX, rng, coarsest=100)[..., None])
    fringe = (y > eye_y + 0.055) | ((np.abs(x) > 0.066) & (y > eye_y + 0.01))
    nape = (y > nose_y - rng.choice([0.02, 0.1])) & (np.abs(x) < 0.1)
    front[fringe], back[nape] = strands[fringe], strands[nape]

    def spot(at_x: float, at_y: float, half_width: float, half_height: float, colour: np.ndarray) -> None:
        """Paint an ellipse on both sides of the face. Lengths are in metres."""
        front[((np.abs(x) - at_x) / half_width) ** 2 + ((y - at_y) / half_height) ** 2 < 1] = colour

    # Eyebrows, the whites of the eyes, pupils, nostrils and the mouth.
    spot(eye_x + 0.002, eye_y + 0.018, 0.02, 0.005, hair)
    spot(eye_x + 0.002, eye_y, 0.014, 0.006, 0.5 * skin + 100)
    spot(eye_x + 0.002, eye_y, 0.007, 0.007, _HAIRS[0])
    spot(0.008, nose_y - 0.012, 0.007, 0.004, 0.55 * skin)
    spot(0.0, nose_y - 0.037, 0.023, 0.007, skin * [0.75, 0.5, 0.5])

    thickness = shirt * rng.uniform(0.006, 0.018) + trousers * rng.uniform(0.006, 0.018) + fringe * 0.01
    column, row = _atlas_pixels(body.template).T
    return Outfit(np.clip(np.hstack([front, back]), 0, 255).astype(np.float32), thickness[row, column])
