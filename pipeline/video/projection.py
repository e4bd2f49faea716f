"""Tell from a picture whether it is a panorama, and of which kind."""

from itertools import combinations, product

import cv2
import numpy as np

from dynacam.pipeline.geometry.cameras import Size
from dynacam.pipeline.geometry.cubemap import ARRANGEMENTS, Cubemap

BLACK = 12
"""The highest grey level that compression gives a black border."""
_APART = 0.1
"""Two sides of an edge are not neighbours in the picture if they lie this share of its shorter side apart."""
_BETTER_THAN_REVERSED = 0.6


def _small(image: np.ndarray, size: Size) -> np.ndarray:
    return np.asarray(cv2.resize(image, size, interpolation=cv2.INTER_AREA), np.float32)


def _at(image: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    where = pixels.astype(np.float32)
    return np.asarray(cv2.remap(image, where, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE))


def _correlation(a: np.ndarray, b: np.ndarray) -> float:
    """Correlate two signals that have no mean. Faint signals score low, however alike they are."""
    return float((a * b).mean() / np.sqrt((np.square(a).mean() + 0.5) * (np.square(b).mean() + 0.5)))


def wraps_round(picture: np.ndarray) -> bool:
    """Test whether a picture's left edge continues its right. If its poles are plain, a weaker match is enough."""
    image = _small(picture, (320, 160))
    across = np.abs(np.diff(image, axis=1)).mean(-1)
    pictured = image.max((1, 2)) > BLACK
    if not pictured[1:].any():
        return False
    # Row by row, because a real edge may run down part of the seam.
    seam = np.abs(image[:, 0] - image[:, -1]).mean(-1)
    continued = (seam < 2 * across[:, [0, 1, -2, -1]].mean(1) + 2)[pictured].mean()
    edge_detail = np.abs(np.diff(image[:, [0, -1]], axis=0))[pictured[1:]].mean()
    # A pole is one point smeared over a whole row; a black bar is not evidence of one.
    poles = across[[0, -1]].mean() < 0.3 * across[40:120].mean() and pictured[[0, -1]].any()
    return bool((continued > 0.55 and poles) or (continued > 0.7 and edge_detail > 2))


def looks_equirectangular(size: Size, picture: np.ndarray) -> bool:
    return abs(size[0] / size[1] - 2) <= 0.04 and wraps_round(picture)


def cube_seam_errors(picture: np.ndarray) -> dict[str, float]:
    """Score each cubemap arrangement by how far its faces differ across their edges. Below 1, they form a cube.

    The score is that of the second worst of the cube's twelve edges, relative to the variation along that edge.
    """
    shrink = min(600 / max(picture.shape), 1)
    size = max(round(picture.shape[1] * shrink), 12), max(round(picture.shape[0] * shrink), 12)
    image, along, found = _small(picture, size), np.linspace(-0.95, 0.95, 96)[:, None], {}
    edges = [
        (sign_a * a, sign_b * b, np.cross(a, b) * along)
        for a, b in combinations(np.eye(3), 2)
        for sign_a, sign_b in product((1, -1), repeat=2)
    ]
    # For each edge of the cube, a line of rays just to either side of it.
    rays = np.array([[a + 0.98 * b + line, 0.98 * a + b + line] for a, b, line in edges])
    for name in ARRANGEMENTS:
        pixels = [Cubemap(name, size).project(rays[:, side]) for side in (0, 1)]
        one, other = (_at(image, side) for side in pixels)
        across = np.abs(one - other).mean((1, 2))
        step = sum(np.abs(side[:, 4:] - side[:, :-4]).mean((1, 2)) for side in (one, other)) / 2
        # A plain picture fits every arrangement, and shows nothing.
        plain = 8 / (np.abs(one - one.mean((0, 1))).mean() + 1e-3)
        # Any picture is continuous where two faces lie side by side in it, and sky matches sky. Only the other edges
        # tell a cube, and only if they match clearly better than they would with one side reversed.
        apart = np.linalg.norm(pixels[0] - pixels[1], axis=-1).mean(1) > _APART * min(size)
        reversed_across = np.abs(one - other[:, ::-1]).mean((1, 2))
        by_chance = across[apart].sum() / (_BETTER_THAN_REVERSED * reversed_across[apart].sum() + 1e-3)
        found[name] = float(max(np.sort(across / (1.5 * step + 3))[-2], plain, by_chance))
    return found


def halves_match(first: np.ndarray, second: np.ndarray) -> bool:
    """Test whether two pictures could be a stereo pair: alike nearly wherever there is something to see."""
    a, b = (_small(half, (96, 48)).mean(-1) for half in (first, second))
    a, b = (cv2.GaussianBlur(half - half.mean(1, keepdims=True), (0, 0), 1) for half in (a, b))
    blocks = [half.reshape(4, 12, 4, 24).swapaxes(1, 2).reshape(16, -1) for half in (a, b)]
    alike = [
        _correlation(one, other) > 0.7 for one, other in zip(*blocks, strict=True) if max(one.std(), other.std()) > 2
    ]
    return len(alike) >= 3 and bool(np.mean(alike) >= 0.8)


def looks_like_fisheyes(picture: np.ndarray) -> bool:
    """Test for raw dual fisheye: two round pictures with black between them, or with rims that show the same things."""
    left, top, width, height = cv2.boundingRect((cv2.blur(picture, (5, 5)).max(-1) > 2 * BLACK).astype(np.uint8))
    if abs(width / max(height, 1) - 2) > 0.15:
        return False
    image = _small(picture[top : top + height, left : left + width], (400, 200)).mean(-1)
    radius = np.tile(np.hypot(*np.mgrid[-1:1:200j, -1:1:200j]), 2)
    if (image[radius > 1.12] < 2 * BLACK).mean() > 0.95 and (image[radius < 0.9] > 2 * BLACK).mean() > 0.6:
        return True
    # The four diagonal stretches of a rim: elsewhere, the halves of an equirectangular picture meet as well.
    angle = np.radians(np.arange(45, 360, 90)[:, None] + np.arange(-24, 25))

    def rims_match(share: float) -> float:
        ring = 99.5 * share * np.stack([np.cos(angle), np.sin(angle)], -1)
        rims = np.array([_at(image, ring + 99.5), _at(image, ring * [-1, 1] + [299.5, 99.5])])
        # Without what both sides of a rim share, such as a horizon, and without slow shading.
        odd = rims - rims[:, [1, 0, 3, 2], ::-1]
        # Capped, so that one strong edge cannot decide.
        return _correlation(*np.clip(odd[..., 4:] - odd[..., :-4], -6, 6))

    return max(map(rims_match, np.linspace(0.84, 1, 33))) > 0.75 and rims_match(0.5) < 0.5
