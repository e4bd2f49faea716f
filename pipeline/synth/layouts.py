"""The kinds of synthetic scene, with their cameras."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Layout:
    """A kind of scene. Pairs of floats are ranges from which each scene draws at random."""

    size: tuple[int, int]
    fov_deg: tuple[float, float] | None
    """The horizontal field of view, or None for a panorama."""
    camera_height_m: tuple[float, float]
    distance_m: tuple[float, float]
    people: int
    aim_height_m: float = 0.9
    """The camera looks at a point this high, at the middle distance."""
    grain: float = 0.0
    """The standard deviation of the sensor's noise, in grey levels."""
    travels: bool = False


_SIZE, _GRAIN = (960, 540), 3.0


LAYOUTS = {
    "panorama": Layout((3072, 1536), None, (1.4, 2.2), (2.5, 6.5), 4),
    "street": Layout((1280, 720), (50, 75), (1.3, 2.8), (5.0, 10.0), 4),
    "plaza": Layout((1280, 720), (40, 55), (4.5, 8.0), (13.0, 24.0), 5),
    "solo": Layout((1280, 720), (65, 80), (1.2, 1.8), (3.5, 5.0), 1),
    "travelling": Layout((960, 540), (55, 70), (1.4, 1.8), (5.0, 8.0), 3, travels=True),
    "waist_up": Layout(_SIZE, (58, 66), (1.45, 1.55), (3.5, 6.5), 2, aim_height_m=1.4, grain=_GRAIN),
    "counter": Layout(_SIZE, (58, 70), (1.4, 1.7), (3.0, 7.0), 2, grain=_GRAIN),
    "poster": Layout(_SIZE, (60, 72), (1.3, 1.6), (4.5, 5.5), 1, aim_height_m=1.1, grain=_GRAIN),
    "seated": Layout(_SIZE, (58, 70), (1.1, 1.6), (2.8, 4.0), 1, aim_height_m=0.7, grain=_GRAIN),
    "upright": Layout(_SIZE, (58, 70), (1.1, 1.6), (3.5, 4.5), 1, grain=_GRAIN),
    "low_resolution": Layout((320, 180), (55, 70), (1.5, 2.8), (5.5, 8.0), 2, grain=_GRAIN),
    "sitting_down": Layout(_SIZE, (60, 72), (1.2, 1.7), (3.8, 5.0), 1, grain=_GRAIN),
    "stairs": Layout(_SIZE, (60, 72), (1.4, 2.0), (5.0, 6.0), 1, aim_height_m=1.3, grain=_GRAIN),
    "children": Layout(_SIZE, (58, 70), (1.3, 2.0), (4.5, 7.0), 3, grain=_GRAIN),
    "dissolve": Layout(_SIZE, (58, 70), (1.2, 1.6), (3.8, 4.8), 1, grain=_GRAIN),
    "travelling_panorama": Layout((2048, 1024), None, (1.5, 2.0), (2.5, 5.0), 3, travels=True),
}
"""A layout's place in this table seeds its scenes, so a new one goes at the end."""
