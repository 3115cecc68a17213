"""What a segment records of its structure. Tags, unlike label values and names, survive editing, undo and saving."""

from typing import Any

import vtk

from ..anatomy.notation import Notation
from ..core.volume import Volume
from ..io.slicer_tags import (
    PREFIX,
    TAG_NAMES,
    create_segment_tags,
    create_tagged_structure,
    get_segment_label,
)
from ..results.structure import Structure

type Segment = Any

MAX_COLOUR_VALUE = 255


def writeTags(segment: Segment, structure: Structure, notation: Notation) -> None:
    """Set a segment's tags. A name or a colour that a user chose is replaced only if the label changes."""
    isRelabelled = getSegmentLabel(segment) != structure.number
    if isRelabelled or segment.GetName() == getSegmentNotation(segment).format_title(structure.number):
        segment.SetName(notation.format_title(structure.number))
    if isRelabelled:
        segment.SetColor([channel / MAX_COLOUR_VALUE for channel in structure.definition.colour])
    tags = create_segment_tags(structure, notation)
    for name in TAG_NAMES:
        if name in tags:
            segment.SetTag(name, tags[name])
        else:
            segment.RemoveTag(name)


def removeTags(segment: Segment) -> None:
    """Remove the tags that identify a segment as a structure."""
    for name in TAG_NAMES:
        segment.RemoveTag(name)


def getSegmentLabel(segment: Segment) -> int | None:
    """Return the segment's label in the label table, or None if it is no structure."""
    return get_segment_label(_readTags(segment))


def readStructure(segment: Segment, mask: Volume) -> Structure:
    """Return the structure of a segment that has a label."""
    return create_tagged_structure(_readTags(segment), mask)


def getSegmentNotation(segment: Segment) -> Notation:
    """Return the notation of the segment's name."""
    return Notation(_readTags(segment)[PREFIX + "Notation"] or Notation.FDI)


def _readTags(segment: Segment) -> dict[str, str]:
    values = {name: vtk.reference("") for name in TAG_NAMES}
    for name, value in values.items():
        segment.GetTag(name, value)
    return {name: str(value) for name, value in values.items()}
