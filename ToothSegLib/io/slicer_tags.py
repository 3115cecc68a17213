"""The tags that identify a Slicer segment as a structure."""

from collections.abc import Mapping
from dataclasses import replace

from ..anatomy.labels import LABEL_TABLE, Kind, LabelDefinition
from ..anatomy.notation import Notation
from ..anatomy.snomed import Term
from ..core.volume import Volume
from ..errors import ToothSegError
from ..results.structure import BoundaryQuality, Structure, Tooth, create_structure

# Format 2 adds structures other than teeth. A tooth's tags are still those of format 1.
FORMAT_VERSION = 2
TOOTH_FORMAT_VERSION = 1
PREFIX = "ToothSeg."
TERM = "TerminologyEntry"
TAG_NAMES = (
    *(PREFIX + name for name in ("Format", "FDI", "Label", "Confidence", "Cut", "Outline", "Checked", "Notation")),
    TERM,
)
CONTEXT = "Segmentation category and type - ToothSeg"
CONFIDENCE_DECIMAL_COUNT = 4
# The voxel size of editable segments, and the distance beyond them in which the Segment Editor can paint.
SEGMENT_VOXEL_MM = 0.25
PAINTING_MARGIN_MM = 12
# Indices among the "~"-separated fields of a terminology entry.
_TYPE_INDEX = 2
_MODIFIER_INDEX = 3
_REGION_INDEX = 5


def create_segment_tags(structure: Structure, notation: Notation) -> dict[str, str]:
    """Return the tags of a structure's segment, including its terminology entry."""
    is_tooth = isinstance(structure, Tooth)
    values = {
        "Format": TOOTH_FORMAT_VERSION if is_tooth else FORMAT_VERSION,
        "FDI" if is_tooth else "Label": structure.number,
        "Confidence": round(structure.confidence, CONFIDENCE_DECIMAL_COUNT),
        "Cut": int(structure.cut),
        **({"Outline": structure.boundary_quality.value} if isinstance(structure, Tooth) else {}),
        "Checked": int(structure.checked),
        "Notation": notation.value,
    }
    definition = structure.definition
    codes = map(_format_code, (definition.snomed_category, definition.snomed_type, definition.snomed_modifier))
    # The region stays empty: ToothSeg 0.3.0 reads a segment as a tooth if any field has a tooth's code.
    term = f"{CONTEXT}~{'~'.join(codes)}~Anatomic codes - DICOM master list~^^~^^"
    return {PREFIX + name: str(value) for name, value in values.items()} | {TERM: term}


def get_segment_label(tags: Mapping[str, str]) -> int | None:
    """Return the label that a segment's tags specify, or None if it is no structure. An empty tag counts as absent."""
    tagged = tags.get(PREFIX + "Label") or tags.get(PREFIX + "FDI") or ""
    label = resolve_segment_label(tags.get(TERM, ""), int(tagged) if tagged.isdecimal() else None)
    if label and label not in LABEL_TABLE:
        raise ToothSegError(f"A segment has the label {label}, which this version of ToothSeg lacks, so update it.")
    return label or None


def create_tagged_structure(tags: Mapping[str, str], mask: Volume) -> Structure:
    """Return the structure of a segment for which `get_segment_label` gives a label."""
    values = {name.removeprefix(PREFIX): value for name, value in tags.items() if value}
    try:
        if int(values.get("Format", FORMAT_VERSION)) > FORMAT_VERSION:
            raise ToothSegError("These segments were saved by a newer version of ToothSeg, so update it.")
        confidence = float(values.get("Confidence", 1))
        quality = BoundaryQuality(values.get("Outline", BoundaryQuality.CLEAR))
    except ValueError as error:
        raise ToothSegError(f"A segment has a damaged ToothSeg tag ({error}).") from error
    structure = replace(
        create_structure(get_segment_label(tags) or 0, mask),
        confidence=confidence,
        cut=values.get("Cut") == "1",
        checked=values.get("Checked") == "1",
    )
    return replace(structure, boundary_quality=quality) if isinstance(structure, Tooth) else structure


def resolve_segment_label(term: str, tagged: int | None) -> int | None:
    """Return the label that the terminology entry `term` selects, or else the `tagged` label.

    A choice in Slicer's terminology picker relabels the segment. A tooth in the region field only selects the parent.
    """
    codes = {index: field.split("^")[1] for index, field in enumerate(term.split("~")) if "^" in field}
    matches = [definition for definition in LABEL_TABLE.values() if _has_codes(definition, codes)]
    if not matches or any(definition.value == tagged for definition in matches):
        return tagged
    if matches[0].kind is Kind.SUPERNUMERARY or (matches[0].kind is Kind.IMPLANT and not tagged):
        # These generic codes also describe other programs' segments, such as all teeth in one.
        return tagged
    for definition in matches:
        parent = LABEL_TABLE.get(definition.parent or 0)
        if parent is None or parent.value == tagged or str(parent.snomed_type[0]) == codes.get(_REGION_INDEX):
            return definition.value
    return None


def _has_codes(definition: LabelDefinition, codes: Mapping[int, str]) -> bool:
    modifier = definition.snomed_modifier
    has_modifier = modifier is None or str(modifier[0]) == codes.get(_MODIFIER_INDEX)
    return has_modifier and str(definition.snomed_type[0]) == codes.get(_TYPE_INDEX)


def _format_code(term: Term | None) -> str:
    return "^^" if term is None else f"SCT^{term[0]}^{term[1]}"
