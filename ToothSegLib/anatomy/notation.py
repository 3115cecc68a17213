"""Tooth notations for display. Files always use FDI."""

from enum import Enum
from string import ascii_uppercase

from .fdi import NUMBERED, PRIMARY, get_arch, get_tooth_position, is_right, is_upper
from .labels import LABEL_TABLE, Layer


class Notation(Enum):
    """A tooth numbering system. The values are stored in segment tags."""

    FDI = "FDI"
    UNIVERSAL = "Universal"
    PALMER = "Palmer"

    def format_code(self, number: int) -> str:
        """Return a label in this notation, such as "#8" or "UR1". A label that is no FDI number is unchanged."""
        if number not in NUMBERED or self is Notation.FDI:
            return str(number)
        if self is Notation.UNIVERSAL:
            # Universal counts the upper arch from the patient's right, then the lower arch from the left.
            arch = get_arch(number)
            index = arch.index(number) if is_upper(number) else 2 * len(arch) - 1 - arch.index(number)
            return ascii_uppercase[index] if number in PRIMARY else f"#{index + 1}"
        position = get_tooth_position(number)
        symbol = ascii_uppercase[position - 1] if number in PRIMARY else position
        return f"{'U' if is_upper(number) else 'L'}{'R' if is_right(number) else 'L'}{symbol}"

    def format_title(self, number: int) -> str:
        """Return a label's display name, preceded by its code if it is in the teeth layer."""
        definition = LABEL_TABLE[number]
        return f"{self.format_code(number)} {definition.name}" if definition.layer is Layer.TEETH else definition.name
