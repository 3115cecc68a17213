"""Average sizes of the teeth in millimetres, after Wheeler's Dental Anatomy, Physiology and Occlusion."""

from typing import NamedTuple

from .fdi import PRIMARY, get_tooth_position, is_upper


class Dimensions(NamedTuple):
    """A tooth's size in mm. Width is mesiodistal (along the arch) and depth is buccolingual (across it)."""

    crown_length: float
    root_length: float
    crown_width: float
    neck_width: float
    crown_depth: float
    neck_depth: float

    @property
    def length(self) -> float:
        """The distance from the occlusal surface to the apex."""
        return self.crown_length + self.root_length


_UPPER = (
    Dimensions(10.5, 13.0, 8.5, 7.0, 7.0, 6.0),
    Dimensions(9.0, 13.0, 6.5, 5.0, 6.0, 5.0),
    Dimensions(10.0, 17.0, 7.5, 5.5, 8.0, 7.0),
    Dimensions(8.5, 14.0, 7.0, 5.0, 9.0, 8.0),
    Dimensions(8.5, 14.0, 7.0, 5.0, 9.0, 8.0),
    Dimensions(7.5, 12.5, 10.0, 8.0, 11.0, 10.0),
    Dimensions(7.0, 11.5, 9.0, 7.0, 11.0, 10.0),
    Dimensions(6.5, 11.0, 8.5, 6.5, 10.0, 9.5),
)
_LOWER = (
    Dimensions(9.0, 12.5, 5.0, 3.5, 6.0, 5.3),
    Dimensions(9.5, 14.0, 5.5, 4.0, 6.5, 5.8),
    Dimensions(11.0, 16.0, 7.0, 5.5, 7.5, 7.0),
    Dimensions(8.5, 14.0, 7.0, 5.0, 7.5, 6.5),
    Dimensions(8.0, 14.5, 7.0, 5.0, 8.0, 7.0),
    Dimensions(7.5, 14.0, 11.0, 9.0, 10.5, 9.0),
    Dimensions(7.0, 13.0, 10.5, 8.0, 10.0, 9.0),
    Dimensions(7.0, 11.0, 10.0, 7.5, 9.5, 9.0),
)
_PRIMARY_UPPER = (
    Dimensions(6.0, 10.0, 6.5, 4.5, 5.0, 4.0),
    Dimensions(5.6, 11.4, 5.1, 3.7, 4.8, 3.7),
    Dimensions(6.5, 13.5, 7.0, 5.1, 7.0, 5.5),
    Dimensions(5.1, 10.0, 7.3, 5.2, 8.5, 6.9),
    Dimensions(5.7, 11.7, 8.2, 6.4, 10.0, 8.3),
)
_PRIMARY_LOWER = (
    Dimensions(5.0, 9.0, 4.2, 3.0, 4.0, 3.5),
    Dimensions(5.2, 10.0, 4.1, 3.0, 4.0, 3.5),
    Dimensions(6.0, 11.5, 5.0, 3.7, 4.8, 4.0),
    Dimensions(6.0, 9.8, 7.7, 6.5, 7.0, 5.3),
    Dimensions(5.5, 11.3, 9.9, 7.2, 8.7, 6.4),
)


def get_dimensions(fdi: int) -> Dimensions:
    """Return the average size of a permanent or primary tooth."""
    if fdi in PRIMARY:
        by_position: tuple[Dimensions, ...] = _PRIMARY_UPPER if is_upper(fdi) else _PRIMARY_LOWER
    else:
        by_position = _UPPER if is_upper(fdi) else _LOWER
    return by_position[get_tooth_position(fdi) - 1]
