"""The input of every format's writer."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from threading import Lock
from typing import TYPE_CHECKING

import numpy as np

from ..anatomy.labels import Layer
from ..core.volume import Array, Volume
from ..errors import ToothSegError
from ..geometry.layers import rasterise_layer
from ..geometry.surface import Mesh, extract_surface
from ..io.result_files import ResultFiles
from ..results.result import Result
from ..results.structure import Structure

if TYPE_CHECKING:
    from ..io.dicom.stacks import Stack

MESHING_THREAD_COUNT = 4
MAX_OFFSET_MM = 5


@dataclass(frozen=True)
class ExportContext:
    """A result, and what its files need besides.

    Attributes:
        scan: The scan, or the part around the structures, in the frame of `result.grid`. It is only for images.
        stack: The scan's DICOM series.
        to_dicom: The 4x4 transform from the frame of `result.stored_grid` to that of `stack`.
        offset_mm: The distance by which meshes are grown.
        source: The files that `result` was loaded from.
    """

    result: Result
    scan: Volume | None = None
    stack: "Stack | None" = None
    to_dicom: Array = field(default_factory=lambda: np.eye(4))
    offset_mm: float = 0.0
    source: ResultFiles | None = None
    _meshes: dict[int, Mesh] = field(default_factory=dict, init=False)
    _meshing_lock: Lock = field(default_factory=Lock, init=False)

    def __post_init__(self) -> None:
        if not 0 <= self.offset_mm <= MAX_OFFSET_MM:
            raise ToothSegError(f"The offset must be from 0 to {MAX_OFFSET_MM} mm, not {self.offset_mm:g}.")

    @property
    def meshes(self) -> dict[int, Mesh]:
        """The mesh of each structure, by label. They are extracted once, on first use."""
        with self._meshing_lock, ThreadPoolExecutor(MESHING_THREAD_COUNT) as pool:
            pending = {item.number: item for item in self.result.structures if item.number not in self._meshes}
            self._meshes.update(zip(pending, pool.map(self._extract_mesh, pending.values()), strict=True))
        return self._meshes

    @property
    def layers(self) -> list[Layer]:
        """The teeth layer, followed by every other layer that has structures."""
        return list(dict.fromkeys([Layer.TEETH, *(item.definition.layer for item in self.result.structures)]))

    def create_label_map(self, layer: Layer) -> Volume:
        """Return a layer's labels on the scan's stored grid or, for a tilted gantry, on an orthogonal one around it."""
        return rasterise_layer(self.result.stored_structures, layer, self.result.stored_grid.remove_shear())

    def _extract_mesh(self, structure: Structure) -> Mesh:
        if not self.offset_mm:
            return extract_surface(structure.mask)
        # Importing scipy.spatial would slow every run of the command.
        from ..geometry.offset import extract_offset_surface

        return extract_offset_surface(structure.mask, self.offset_mm)
