"""Tooth colours. Adjacent and opposing teeth are distinguishable, also with a colour vision deficiency."""

from .fdi import PERMANENT, PRIMARY, SUPERNUMERARY_LABELS, get_tooth_position, is_upper

type Colour = tuple[int, int, int]

# Along an arch, yellowish and bluish colours alternate, and so do light and dark ones.
_UPPER = (
    (250, 225, 90),
    (40, 110, 200),
    (245, 160, 70),
    (130, 80, 190),
    (190, 235, 130),
    (20, 130, 160),
    (255, 190, 160),
    (90, 90, 220),
)
_LOWER = (
    (120, 200, 250),
    (200, 80, 30),
    (200, 185, 255),
    (110, 130, 20),
    (130, 225, 235),
    (190, 50, 70),
    (165, 190, 255),
    (160, 100, 30),
)
# The central incisors are the only teeth that touch their contralateral tooth.
_LEFT_CENTRAL = {21: (170, 225, 255), 31: (235, 245, 200)}
# A primary tooth touches its successor, so it has the colour of the successor's opposing tooth.
_PRIMARY_LEFT_CENTRAL = {61: (255, 200, 60), 71: (120, 30, 40)}
_SUPERNUMERARY = (225, 70, 200)
_IMPLANT = (150, 150, 150)


def get_tooth_colour(number: int) -> Colour:
    """Return the RGB colour, from 0 to 255, of a label of the teeth layer."""
    if number in PRIMARY:
        return (
            _PRIMARY_LEFT_CENTRAL.get(number)
            or (_LOWER if is_upper(number) else _UPPER)[get_tooth_position(number) - 1]
        )
    if number not in PERMANENT:
        return _SUPERNUMERARY if number in SUPERNUMERARY_LABELS else _IMPLANT
    return _LEFT_CENTRAL.get(number) or (_UPPER if is_upper(number) else _LOWER)[get_tooth_position(number) - 1]
