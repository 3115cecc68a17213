"""SNOMED CT codes, as listed in DICOM's context groups 4018 and 4019 (teeth) and 7157 (devices)."""

from .fdi import IMPLANT_LABELS, NUMBERED, get_tooth_name

# A code and its meaning.
type Term = tuple[int, str]

ANATOMY = (123037004, "Anatomical Structure")
OBJECT = (260787004, "Physical object")
IMPLANT_TYPE = (40388003, "Implant")
UNSPECIFIED_TOOTH_TYPE = (38199008, "Tooth")
_CODES_BY_QUADRANT = (
    *(422653006, 424877001, 860767006, 57826002, 36492000, 865995000, 863902006, 68085002),
    *(424399000, 423185002, 860780009, 61897005, 23226009, 865988009, 863901004, 87704003),
    *(425106001, 423331005, 860782001, 2400006, 24573005, 866006002, 863898000, 74344005),
    *(424575004, 423937004, 860785004, 80140008, 8873007, 866005003, 863899008, 38994002),
    *(88824007, 65624003, 30618001, 17505006, 27855007),
    *(51678005, 43622005, 73937000, 45234009, 51943008),
    *(89552004, 14770005, 43281008, 38896004, 49330006),
    *(67834006, 22445006, 6062009, 58646007, 61868007),
)
CODES = dict(zip(NUMBERED, _CODES_BY_QUADRANT, strict=True))


def get_snomed_terms(label: int) -> tuple[Term, Term]:
    """Return the segment category and the segment type of a label of the teeth layer."""
    if label in IMPLANT_LABELS:
        return OBJECT, IMPLANT_TYPE
    return ANATOMY, (CODES[label], get_tooth_name(label)) if label in CODES else UNSPECIFIED_TOOTH_TYPE
