"""The tremor of a hand-held camera, with the spectrum of real ones."""

import numpy as np

BANDS_HZ = np.array([0.5, 1, 2, 4, 8, 16])
"""The edges of five octaves. Slower motion is the operator's intent."""
BAND_SPEEDS_DEG_S = np.array([1.3, 1.0, 0.8, 0.6, 0.5])
"""The root mean square of the angular velocity in each octave, as tools/camera_motion.py finds it in real clips."""
_SLOW_HZ = 3
_WAVES = 6
"""Each octave of each axis is the sum of this many sine waves."""


def tremor_rad(time_s: np.ndarray, rng: np.random.Generator, slow_factor: float = 1.0) -> np.ndarray:
    """Draw angles (T, 3) about the camera's three axes. Waves that the frame rate cannot show are left out.

    `slow_factor` multiplies the waves under 3 Hz.
    """
    shape = (3, len(BAND_SPEEDS_DEG_S), _WAVES)
    frequency_hz = BANDS_HZ[:-1, None] * 2 ** rng.random(shape)
    peak_rad_s = np.radians(BAND_SPEEDS_DEG_S)[:, None] * np.sqrt(2 / (3 * _WAVES))
    peak_rad_s = peak_rad_s * np.where(frequency_hz < _SLOW_HZ, slow_factor, 1)
    is_shown = frequency_hz * np.median(np.diff(time_s)) < 0.5
    waves = np.sin(2 * np.pi * (frequency_hz * (time_s - time_s[0])[:, None, None, None] + rng.random(shape)))
    return np.asarray((waves * is_shown * peak_rad_s / (2 * np.pi * frequency_hz)).sum((2, 3)))
