"""Generate textures for the ground and the scenery."""

import cv2
import numpy as np


def noise(side_px: int, rng: np.random.Generator, coarsest: int = 8) -> np.ndarray:
    """Generate a square of cloudy noise that tiles without a seam, with a standard deviation of 1.

    The spectrum flattens below about `coarsest` cycles per side, so a larger value gives a finer grain.
    """
    frequency = np.hypot(*np.meshgrid(np.fft.rfftfreq(side_px), np.fft.fftfreq(side_px))) * side_px
    spectrum = np.fft.rfft2(rng.standard_normal((side_px, side_px))) / (frequency + coarsest) ** 1.3
    field = np.fft.irfft2(spectrum)
    return ((field - field.mean()) / field.std()).astype(np.float32)


def ground(colour: np.ndarray, rng: np.random.Generator, side_px: int = 1024) -> np.ndarray:
    """Generate a square RGB texture of paving or open ground, around a mean colour."""
    shade = 1 + 0.1 * noise(side_px, rng)
    if rng.random() < 0.6:
        slabs = int(rng.choice([8, 16]))
        shade *= np.kron(rng.uniform(0.88, 1.12, (slabs, slabs)), np.ones((side_px // slabs,) * 2))
        joint = np.arange(side_px) % (side_px // slabs) < 3
        shade[joint[:, None] | joint] *= 0.7
    return (colour * shade[..., None]).astype(np.float32)


def skyline(rng: np.random.Generator) -> np.ndarray:
    """Generate an equirectangular RGB backdrop of sky, blocks with windows, and trees."""
    width, height_px, horizon = 2048, 1024, 512
    elevation = np.clip(1 - np.arange(height_px) / horizon, 0, 1)[:, None, None]
    sky = np.array([205, 215, 228]) - np.sqrt(elevation) * rng.uniform([60, 40, 0], [120, 70, 20])
    sky = sky + 30 * np.tile(noise(height_px, rng, 3), 2)[..., None] * elevation * (1 - elevation)
    image = np.clip(sky, 0, 255).astype(np.uint8)
    image[horizon:] = rng.choice([[125, 122, 118], [95, 120, 70], [150, 135, 110]])
    for _ in range(60):
        left, wide, tall = (int(n) for n in rng.uniform([0, 40, 30], [width, 130, 190]))
        wall = rng.uniform(110, 210) + rng.uniform(-20, 20, 3)
        block = np.tile(wall, (tall, wide, 1))
        block[(np.arange(tall)[:, None] % 18 > 8) & (np.arange(wide) % 14 > 6)] *= 0.45
        image[horizon - tall + 6 : horizon + 6, (left + np.arange(wide)) % width] = block
    for x, radius in rng.uniform([40, 10], [width - 40, 30], (40, 2)):
        for dx, dy in rng.normal(0, radius / 2, (25, 2)):
            leaves = (np.array([50, 90, 40]) * rng.uniform(0.6, 1.4)).tolist()
            cv2.circle(image, (int(x + dx), int(horizon - radius + dy)), int(radius / 3), leaves, -1, cv2.LINE_AA)
    return image
