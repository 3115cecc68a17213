"""The structures of one scan, and how they were produced."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Self

import numpy as np

from ..anatomy.labels import Kind
from ..core.volume import Array, Grid
from ..errors import ToothSegError
from ..version import VERSION
from .structure import Structure, Tooth


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """The segmentation of one scan.

    Attributes:
        structures: Every structure, in order of label. Only structures in different layers overlap.
        grid: The scan's grid, with any header correction.
        model: The model's name.
        device: "cpu" or "cuda".
        seconds: The duration of each stage.
        stored_affine: The affine of the scan's header, if `grid` corrects it.
        model_digest: The SHA-256 that identifies the model's weights, if it is known.
        note: Anything unusual in the run.
        excluded_numbers: The labels of the scan's other structures, if `structures` is a selection.
        edited: Whether a user has corrected the structures.
        version: The version of ToothSeg that segmented the scan, if it is known.
    """

    structures: tuple[Structure, ...]
    grid: Grid
    model: str
    device: str
    seconds: Mapping[str, float] = field(default_factory=dict)
    _: KW_ONLY
    stored_affine: Array | None = None
    model_digest: str | None = None
    note: str | None = None
    excluded_numbers: tuple[int, ...] = ()
    edited: bool = False
    version: str | None = VERSION

    def __repr__(self) -> str:
        non_tooth_count = len(self.structures) - len(self.teeth)
        suffix = f", other structures: {non_tooth_count}" if non_tooth_count else ""
        return f"<Result of {self.model}: {format_tooth_count(self.teeth)}{suffix}>"

    def __getitem__(self, number: int) -> Structure:
        return {structure.number: structure for structure in self.structures}[number]

    def __contains__(self, number: object) -> bool:
        return any(structure.number == number for structure in self.structures)

    def __iter__(self) -> Iterator[Structure]:
        return iter(self.structures)

    @property
    def teeth(self) -> tuple[Tooth, ...]:
        """The teeth and implants among `structures`."""
        return tuple(structure for structure in self.structures if isinstance(structure, Tooth))

    @property
    def stored_grid(self) -> Grid:
        """The scan's grid as its header records it, without any correction."""
        return self.grid if self.stored_affine is None else Grid(self.grid.shape, self.stored_affine)

    @property
    def stored_structures(self) -> tuple[Structure, ...]:
        """`structures` in the frame of `stored_grid`, where a viewer displays them on the scan's file."""
        if self.stored_affine is None:
            return self.structures
        return transform_structures(self.structures, self.stored_affine @ np.linalg.inv(self.grid.affine))

    def select(self, numbers: Iterable[int]) -> Self:
        """Return a result with only these labels, and the structures that their teeth contain."""
        selected = set(numbers)
        available = {structure.number for structure in self.structures}
        if missing := selected - available:
            listed = " ".join(map(str, sorted(available))) or "none"
            raise ToothSegError(f"The result has no tooth or structure {min(missing)}; it has: {listed}.")
        structures = tuple(member for member in self.structures if {member.number, member.definition.parent} & selected)
        excluded = available.union(self.excluded_numbers) - {structure.number for structure in structures}
        return replace(self, structures=structures, excluded_numbers=tuple(sorted(excluded)))


def transform_structures(structures: Iterable[Structure], matrix: Array) -> tuple[Structure, ...]:
    """Return the structures with a 4x4 LPS transform applied to their masks."""
    return tuple(replace(structure, mask=structure.mask.apply_transform(matrix)) for structure in structures)


def format_tooth_count(teeth: Collection[Tooth]) -> str:
    """Return a phrase such as "27 teeth and 1 implant"."""
    implant_count = sum(tooth.definition.kind is Kind.IMPLANT for tooth in teeth)
    natural_count = len(teeth) - implant_count
    natural = {0: "no teeth", 1: "1 tooth"}.get(natural_count, f"{natural_count} teeth")
    return natural + {0: "", 1: " and 1 implant"}.get(implant_count, f" and {implant_count} implants")
