"""Find the unit of some 3D keypoints, and check that they are those of people, the right way round."""

import numpy as np

from dynacam.pipeline.skeleton import HIPS, LIMBS, NECK, PELVIS, SHOULDERS

_PARTS = {
    "thighs": ([9, 12], [10, 13], 0.40),
    "shins": ([10, 13], [11, 14], 0.41),
    "upper arms": ([2, 5], [3, 6], 0.28),
    "forearms": ([3, 6], [4, 7], 0.25),
    "trunks": (SHOULDERS, HIPS, 0.51),
    "shoulders": ([2], [5], 0.34),
    "hips": ([9], [12], 0.20),
}
"""The keypoints at the two ends of each part, and its usual length in metres in someone who is 1.7 m tall."""
_UNITS_M = (1.0, 0.01, 0.001)
_SIZES = (0.48, 1.45)
"""The least and greatest size of a person, against those usual lengths."""
_MAX_MISPROPORTION = 1.75
"""A part may be longer or shorter by this factor than the rest of the body suggests."""
_MAX_WOBBLE = 0.2
"""The limit on the median change of a part's length from its own median, as a share, once each body is to scale."""
_LEAST_THICKNESS = 0.005
"""Bodies whose least extent is below this share of their greatest are flat."""
_LEAST_MIRRORED = 0.05
"""The mean of the signs of handedness, each at most 1, from which bodies count as mirrored."""


class ImplausibleBodies(Exception):
    """Keypoints are not those of people. The message continues a sentence that begins with their name."""


def _median(values: np.ndarray) -> float:
    known = values[np.isfinite(values)]
    return float(np.median(known)) if len(known) else np.nan


def _lengths(keypoints: np.ndarray) -> dict[str, np.ndarray]:
    """Measure each part that is ever known in each row, as a multiple of its usual length."""
    every = {
        part: np.linalg.norm(keypoints[:, start] - keypoints[:, end], axis=-1) / usual_m
        for part, (start, end, usual_m) in _PARTS.items()
    }
    return {part: lengths for part, lengths in every.items() if np.isfinite(lengths).any()}


def _proportions(keypoints: np.ndarray) -> tuple[float, dict[str, float]]:
    """Return the bodies' size against the usual one, and each part's length against what that size suggests."""
    lengths = {part: _median(values) for part, values in _lengths(keypoints).items()}
    size = _median(np.array(list(lengths.values())))
    return size, {part: max(length / size, 1e-9) for part, length in lengths.items()} if size > 0 else {}


def misproportion(keypoints: np.ndarray) -> float:
    """Return the greatest factor by which a part is too long or too short for the rest of the body."""
    return max((max(ratio, 1 / ratio) for ratio in _proportions(keypoints)[1].values()), default=np.inf)


def _wobble(keypoints: np.ndarray) -> float:
    lengths = np.ma.masked_invalid(np.concatenate(list(_lengths(keypoints).values()), 1))
    to_scale = lengths / np.ma.median(lengths, 1)[:, None]
    return float(np.ma.median(np.abs(to_scale / np.ma.median(to_scale, 0) - 1)))


def _is_flat(keypoints: np.ndarray) -> bool:
    limbs = keypoints[np.isfinite(keypoints[:, LIMBS]).all((1, 2))][:, LIMBS]
    extents = np.linalg.svd(limbs - limbs.mean(1, keepdims=True), compute_uv=False)
    return len(limbs) > 0 and bool((extents[:, 2] < _LEAST_THICKNESS * extents[:, 0]).mean() > 0.9)


def _towards(keypoints: np.ndarray, start: int, end: int) -> np.ndarray:
    step = keypoints[:, end] - keypoints[:, start]
    return np.asarray(step / np.linalg.norm(step, axis=1, keepdims=True).clip(1e-9))


def _handedness(keypoints: np.ndarray) -> np.ndarray:
    """Return signs (K, N) that are positive in right-handed axes, and change with a mirror or with left and right.

    Knees bend backwards and elbows forwards, toes point ahead of the shin, and the nose lies ahead of the ears.
    """

    def turn(left: tuple[int, int], first: tuple[int, int], second: tuple[int, int]) -> np.ndarray:
        bend = np.cross(_towards(keypoints, *first), _towards(keypoints, *second))
        return np.asarray(np.vecdot(_towards(keypoints, *left), bend))

    hips, shoulders, ears = (9, 12), (2, 5), (17, 18)
    knees = [turn(hips, (hip, hip + 1), (hip + 1, hip + 2)) for hip in HIPS]
    elbows = [-turn(shoulders, (top, top + 1), (top + 1, top + 2)) / 2 for top in SHOULDERS]
    feet = [-turn(hips, (10, 11), (24, 22)), -turn(hips, (13, 14), (21, 19))]
    return np.array([*knees, *elbows, *feet, turn(ears, (PELVIS, NECK), (17, 0))])


def in_metres(keypoints: np.ndarray) -> np.ndarray:
    """Convert BODY-25 keypoints (N, 25, 3) from metres, centimetres or millimetres, or raise ImplausibleBodies."""
    size, proportions = _proportions(keypoints)
    if not proportions:
        raise ImplausibleBodies("holds no bodies: no limb has two known ends")
    if _is_flat(keypoints):
        raise ImplausibleBodies("holds flat bodies; give 3D joints, not image points")
    if misproportion(keypoints) > _MAX_MISPROPORTION:
        part = max(proportions, key=lambda part: abs(np.log(proportions[part])))
        cause = f"their {part} measure {proportions[part]:.1f} times what their size suggests"
        raise ImplausibleBodies(f"holds implausible skeletons: {cause}; check the order of the joints")
    if _wobble(keypoints) > _MAX_WOBBLE:
        raise ImplausibleBodies("holds implausible skeletons: their bones change length; check the order of the joints")
    unit_m = next((unit_m for unit_m in _UNITS_M if _SIZES[0] <= size * unit_m <= _SIZES[1]), None)
    if unit_m is None:
        raise ImplausibleBodies(f"holds people about {1.7 * size:.3g} units tall; give metres or millimetres")
    if _median(np.vecdot(_towards(keypoints, *HIPS), _towards(keypoints, *SHOULDERS))) < 0:
        raise ImplausibleBodies("has left and right exchanged in only the arms or the legs")
    signs = _handedness(keypoints)
    if np.isfinite(signs).any() and np.nanmean(signs) < -_LEAST_MIRRORED:
        cause = "negate one axis if theirs are left-handed, or else exchange left and right"
        raise ImplausibleBodies(f"holds mirrored bodies: {cause}")
    return keypoints * unit_m
