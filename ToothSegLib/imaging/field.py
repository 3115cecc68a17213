"""The field of view of a simulated scan."""

from enum import Enum


class Field(Enum):
    """The anatomy that a scan covers. The values are command-line choices."""

    TEETH = "teeth"
    JAWS = "jaws"
    HEAD = "head"
