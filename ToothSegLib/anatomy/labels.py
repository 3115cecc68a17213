"""The label table: one row for every structure that a result can hold."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum
from types import MappingProxyType

from .fdi import IMPLANT_LABELS, LABELS, NUMBERED, get_tooth_name
from .palette import Colour, get_tooth_colour
from .snomed import ANATOMY, Term, get_snomed_terms

# A pulp's label is its tooth's FDI number plus this offset, as in ToothFairy3.
PULP_OFFSET = 100
LEFT = (7771000, "Left")
RIGHT = (24028007, "Right")
PULP_COLOUR = (215, 70, 90)


class Layer(Enum):
    """A set of structures that never overlap. Structures in different layers may overlap.

    The value is the stem of the layer's label map file. The order is from the outermost layer to the innermost.
    """

    BONE = "jaws"
    TEETH = "labels"
    INTERNAL = "pulp"


class Kind(Enum):
    """The category of a structure."""

    TOOTH = "tooth"
    SUPERNUMERARY = "supernumerary"
    IMPLANT = "implant"
    JAW = "jaw"
    CANAL = "canal"
    SINUS = "sinus"
    PULP = "pulp"


class Topology(Enum):
    """The constraint that the pipeline enforces on a predicted mask."""

    GENUS_ZERO = "one connected component with no cavity or tunnel"
    UNCONSTRAINED = "unconstrained"


@dataclass(frozen=True, kw_only=True)
class LabelDefinition:
    """One row of the label table.

    Attributes:
        value: The label map value, unique across layers.
        key: The stem of the structure's mesh files, such as "11" or "mandible".
        name: The display name, without a tooth number.
        colour: RGB, from 0 to 255.
        snomed_modifier: The side, if `snomed_type` does not imply one.
        parent: The label of the tooth that contains this structure.
    """

    value: int
    kind: Kind
    key: str
    name: str
    colour: Colour
    layer: Layer
    snomed_type: Term
    snomed_category: Term = ANATOMY
    snomed_modifier: Term | None = None
    topology: Topology = Topology.UNCONSTRAINED
    parent: int | None = None


def _define_bone(
    value: int, kind: Kind, name: str, colour: Colour, snomed_type: Term, side: Term | None = None
) -> LabelDefinition:
    return LabelDefinition(
        value=value,
        kind=kind,
        key=name.lower().replace(" ", "_"),
        name=name,
        colour=colour,
        layer=Layer.BONE,
        snomed_type=snomed_type,
        snomed_modifier=side,
    )


def _define_tooth(label: int) -> LabelDefinition:
    category, snomed_type = get_snomed_terms(label)
    return LabelDefinition(
        value=label,
        kind=Kind.TOOTH if label in NUMBERED else Kind.IMPLANT if label in IMPLANT_LABELS else Kind.SUPERNUMERARY,
        key=str(label),
        name=get_tooth_name(label),
        colour=get_tooth_colour(label),
        layer=Layer.TEETH,
        snomed_type=snomed_type,
        snomed_category=category,
        topology=Topology.GENUS_ZERO,
    )


def _define_pulp(fdi: int) -> LabelDefinition:
    return LabelDefinition(
        value=fdi + PULP_OFFSET,
        kind=Kind.PULP,
        key=f"pulp_{fdi}",
        name=f"Pulp of the {get_tooth_name(fdi).lower()}",
        colour=PULP_COLOUR,
        layer=Layer.INTERNAL,
        snomed_type=(26671000, "Pulp of tooth"),
        parent=fdi,
    )


def _iter_definitions() -> Iterator[LabelDefinition]:
    canal = (7854005, "Mandibular canal")
    sinus = (15924003, "Maxillary sinus")
    yield _define_bone(1, Kind.JAW, "Mandible", (225, 205, 170), (91609006, "Mandible"))
    yield _define_bone(2, Kind.JAW, "Maxilla", (235, 225, 200), (70925003, "Maxilla"))
    yield _define_bone(3, Kind.CANAL, "Left mandibular canal", (240, 90, 60), canal, LEFT)
    yield _define_bone(4, Kind.CANAL, "Right mandibular canal", (240, 90, 60), canal, RIGHT)
    yield _define_bone(5, Kind.SINUS, "Left maxillary sinus", (120, 190, 220), sinus, LEFT)
    yield _define_bone(6, Kind.SINUS, "Right maxillary sinus", (120, 190, 220), sinus, RIGHT)
    yield from map(_define_tooth, LABELS)
    yield from map(_define_pulp, NUMBERED)


LABEL_TABLE = MappingProxyType({definition.value: definition for definition in _iter_definitions()})


def list_labels(layer: Layer) -> list[int]:
    """Return the label values of a layer, in the table's order."""
    return [value for value, definition in LABEL_TABLE.items() if definition.layer is layer]
