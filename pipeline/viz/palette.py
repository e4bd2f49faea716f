"""Give each person one RGB colour, the same in every picture."""

_COLOURS = (
    (0, 158, 255),
    (255, 128, 14),
    (44, 200, 110),
    (235, 70, 160),
    (245, 215, 40),
    (150, 110, 255),
    (40, 215, 215),
)
REJECTED = (150, 150, 150)


def colour_of(person_id: int) -> tuple[int, int, int]:
    return _COLOURS[person_id % len(_COLOURS)]
