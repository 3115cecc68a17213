"""ISO 3950 (FDI) tooth numbers: the first digit is the quadrant, the second the position from the midline.

Primary teeth have quadrants 5 to 8. Supernumerary teeth, implants and pontics have label ranges outside FDI.
"""

from collections.abc import Iterable

QUADRANT_COUNT = 4
POSITION_COUNT = 8
PRIMARY_POSITION_COUNT = 5
FIRST_MOLAR_POSITION = 6
PRIMARY_FIRST_MOLAR_POSITION = 4
# Some adults retain primary teeth.
MAX_RETAINED_PRIMARY_COUNT = 2
PERMANENT = tuple(10 * quadrant + position for quadrant in (1, 2, 3, 4) for position in range(1, POSITION_COUNT + 1))
PRIMARY = tuple(
    10 * quadrant + position for quadrant in (5, 6, 7, 8) for position in range(1, PRIMARY_POSITION_COUNT + 1)
)
NUMBERED = (*PERMANENT, *PRIMARY)
# An arch runs from the patient's right to the patient's left.
UPPER_ARCH = (*range(18, 10, -1), *range(21, 29))
LOWER_ARCH = (*range(48, 40, -1), *range(31, 39))
PRIMARY_UPPER_ARCH = (*range(55, 50, -1), *range(61, 66))
PRIMARY_LOWER_ARCH = (*range(85, 80, -1), *range(71, 76))
# From top to bottom, as in a dental chart.
ARCHES = (UPPER_ARCH, PRIMARY_UPPER_ARCH, PRIMARY_LOWER_ARCH, LOWER_ARCH)

SUPERNUMERARY_LABELS = range(91, 100)
IMPLANT_LABELS = range(201, 233)
# The labels of the teeth layer.
LABELS = (*NUMBERED, *SUPERNUMERARY_LABELS, *IMPLANT_LABELS)
# Pontics are labelled for training only.
PONTIC_LABELS = range(233, 255)
SUPERNUMERARY = SUPERNUMERARY_LABELS[0]
IMPLANT = IMPLANT_LABELS[0]
# The classes that an engine predicts.
CLASSES = (*NUMBERED, SUPERNUMERARY, IMPLANT)

_ANTERIOR_TYPE_NAMES = ("central incisor", "lateral incisor", "canine")
_TYPE_NAMES = (*_ANTERIOR_TYPE_NAMES, "first premolar", "second premolar", "first molar", "second molar", "third molar")
_PRIMARY_TYPE_NAMES = tuple(f"primary {name}" for name in (*_ANTERIOR_TYPE_NAMES, "first molar", "second molar"))


def get_tooth_position(fdi: int) -> int:
    """Return the position in the quadrant, where 1 is the central incisor."""
    return fdi % 10


def get_quadrant(fdi: int) -> int:
    """Return the quadrant from 1 to 4, for a primary tooth too."""
    return (fdi // 10 - 1) % QUADRANT_COUNT + 1


def is_upper(fdi: int) -> bool:
    """Return whether the tooth is maxillary."""
    return get_quadrant(fdi) in (1, 2)


def is_right(fdi: int) -> bool:
    """Return whether the tooth is on the patient's right."""
    return get_quadrant(fdi) in (1, 4)


def is_molar(fdi: int) -> bool:
    """Return whether the tooth is a permanent or primary molar."""
    return get_tooth_position(fdi) >= (PRIMARY_FIRST_MOLAR_POSITION if fdi in PRIMARY else FIRST_MOLAR_POSITION)


def mirror_label(label: int) -> int:
    """Return the contralateral tooth's number. A label that is no FDI number is unchanged."""
    if label not in NUMBERED:
        return label
    return label + 10 if get_quadrant(label) in (1, 3) else label - 10


def get_opposing_tooth(fdi: int) -> int:
    """Return the number with the same side and position in the opposite jaw."""
    return fdi + 10 * (5 - 2 * get_quadrant(fdi))


def get_predecessor(fdi: int) -> int:
    """Return the primary tooth that a permanent incisor, canine or premolar replaces."""
    return fdi + 10 * QUADRANT_COUNT


def get_successor(fdi: int) -> int:
    """Return the permanent tooth that replaces a primary tooth."""
    return fdi - 10 * QUADRANT_COUNT


def is_child_dentition(labels: Iterable[int]) -> bool:
    """Return whether `labels` includes more primary teeth than an adult retains."""
    return sum(label in PRIMARY for label in labels) > MAX_RETAINED_PRIMARY_COUNT


def get_class_label(label: int) -> int:
    """Return the label's element of `CLASSES`. All implants have one class, as do all supernumerary teeth."""
    return IMPLANT if label in IMPLANT_LABELS else SUPERNUMERARY if label in SUPERNUMERARY_LABELS else label


def get_arch(fdi: int) -> tuple[int, ...]:
    """Return the element of `ARCHES` that contains the tooth."""
    return next(arch for arch in ARCHES if fdi in arch)


def get_tooth_name(label: int) -> str:
    """Return the display name of a label of the teeth layer, such as "Upper right canine"."""
    if label not in NUMBERED:
        return "Implant" if label in IMPLANT_LABELS else "Extra tooth"
    jaw = "Upper" if is_upper(label) else "Lower"
    side = "right" if is_right(label) else "left"
    type_names = _PRIMARY_TYPE_NAMES if label in PRIMARY else _TYPE_NAMES
    return f"{jaw} {side} {type_names[get_tooth_position(label) - 1]}"
