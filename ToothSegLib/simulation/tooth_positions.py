"""Tooth positions within a quadrant: the second digit of an FDI number."""

from ..anatomy.fdi import get_tooth_position

CENTRAL_INCISOR = 1
LATERAL_INCISOR = 2
CANINE = 3
FIRST_PREMOLAR = 4
SECOND_PREMOLAR = 5
FIRST_MOLAR = 6
SECOND_MOLAR = 7
THIRD_MOLAR = 8


def is_anterior(fdi: int) -> bool:
    """Test whether `fdi` is an incisor or a canine."""
    return get_tooth_position(fdi) <= CANINE
