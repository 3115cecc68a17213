"""Finding the structures that a user has changed in a result's label map or .seg.nrrd."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from itertools import starmap, zip_longest

import numpy as np

from ..anatomy.fdi import NUMBERED
from ..anatomy.labels import PULP_OFFSET, Layer
from ..core.volume import Array, Grid
from ..geometry.layers import rasterise_layer
from ..geometry.rasterise import reslice_volume
from ..results.masks import SURFACE_OCCUPANCY
from ..results.result import Result, transform_structures
from ..results.structure import Structure, Tooth
from .slicer_segments import get_segments_grid
from .slicer_tags import CONFIDENCE_DECIMAL_COUNT

# File headers round positions. A voxel centre further than this from a grid's is not on that grid.
GRID_TOLERANCE_VOXELS = 0.1
AFFINE_TOLERANCE_MM = 1e-3
# A pulp belongs to the tooth that contains more than this fraction of it.
MIN_CONTAINED_FRACTION = 0.5

# The new structure for each changed label, or None if it was erased.
type Edits = dict[int, Structure | None]


def find_edits(result: Result, stored: Sequence[Structure], layers: Sequence[Layer]) -> Edits:
    """Compare the structures of a label file for `layers` with what an export of `result` would write to it.

    A structure whose voxels are unchanged keeps its occupancy mask, even under a new number.
    """
    has_tags = len(layers) > 1
    grid = get_segments_grid(result) if has_tags else result.stored_grid.remove_shear()
    digests = _compute_exported_digests(result, layers, grid)
    originals = {digest: result[number] for number, digest in digests.items()}
    corrected = stored
    if result.stored_affine is not None:
        corrected = transform_structures(stored, result.grid.affine @ np.linalg.inv(result.stored_affine))
    edits: Edits = dict.fromkeys(digests.keys() - {structure.number for structure in stored})
    for stored_structure, structure in zip(stored, corrected, strict=True):
        digest = _compute_digest(grid.map_lps_to_index(stored_structure.points_mm))
        previous = result[structure.number] if structure.number in result else None
        original = previous if digests.get(structure.number) == digest else originals.get(digest)
        if original:
            structure = replace(structure, mask=original.mask)
        if not has_tags and (source := original or previous):
            structure = _inherit_flags(structure, source, is_reshaped=not original)
        if previous is None or not is_same_structure(structure, previous):
            edits[structure.number] = structure
    return edits


def apply_edits(result: Result, edits: Edits) -> Result:
    """Return `result` with `edits`. A pulp that has no edit is renumbered or erased with its tooth."""
    if not edits:
        return result
    edited_teeth = [structure for structure in edits.values() if isinstance(structure, Tooth)]
    merged: Edits = {}
    for structure in result.structures:
        parent = structure.definition.parent
        if parent not in edits or structure.number in edits:
            merged.setdefault(structure.number, structure)
            continue
        number = next((tooth.number for tooth in edited_teeth if _contains_pulp(tooth, structure)), 0)
        if number in NUMBERED:
            merged[number + PULP_OFFSET] = replace(structure, number=number + PULP_OFFSET)
    structures = tuple(structure for _, structure in sorted((merged | edits).items()) if structure)
    return replace(result, structures=structures, edited=True)


def has_same_structures(first: Result, second: Result) -> bool:
    """Return whether two results have the same structures, in the sense of `is_same_structure`."""
    return all(starmap(is_same_structure, zip_longest(first.structures, second.structures)))


def is_same_structure(first: Structure | None, second: Structure | None) -> bool:
    """Return whether two structures have equal labels, flags and masks, to the precision of the files."""
    if first is None or second is None:
        return first is second
    return (
        _get_attributes(first) == _get_attributes(second)
        and np.array_equal(first.mask.voxels, second.mask.voxels)
        and np.allclose(first.mask.affine, second.mask.affine, 0, AFFINE_TOLERANCE_MM)
    )


def _contains_pulp(tooth: Tooth, pulp: Structure) -> bool:
    is_inside = reslice_volume(tooth.mask, pulp.mask.grid)[pulp.mask.voxels > SURFACE_OCCUPANCY] > SURFACE_OCCUPANCY
    return bool(is_inside.mean() > MIN_CONTAINED_FRACTION)


def _get_attributes(structure: Structure) -> tuple[object, ...]:
    quality = isinstance(structure, Tooth) and structure.boundary_quality
    confidence = round(structure.confidence, CONFIDENCE_DECIMAL_COUNT)
    return structure.number, confidence, structure.cut, structure.checked, quality


def _inherit_flags(structure: Structure, source: Structure, *, is_reshaped: bool) -> Structure:
    """A label map has no flags. A number that a user has changed is certain."""
    if source.definition.layer is not structure.definition.layer:
        return structure
    return replace(
        source,
        number=structure.number,
        mask=structure.mask,
        confidence=source.confidence if source.number == structure.number else 1.0,
        cut=source.cut or (is_reshaped and structure.cut),
    )


def _compute_exported_digests(result: Result, layers: Sequence[Layer], grid: Grid) -> dict[int, bytes]:
    digests = {}
    stored = result.stored_structures
    for layer in {structure.definition.layer for structure in stored}.intersection(layers):
        labels = rasterise_layer(stored, layer, grid).voxels
        for structure in stored:
            box = grid.get_bounding_box(structure.mask.grid.corners_mm)
            if structure.definition.layer is layer and len(indices := np.argwhere(labels[box] == structure.number)):
                digests[structure.number] = _compute_digest(indices + [axis.start for axis in box])
    return digests


def _compute_digest(indices: Array) -> bytes:
    """Hash a set of voxel indices, with shape (voxel, 3), in any order. Indices off the grid give no digest."""
    rounded = indices.round().astype(np.int64)
    if np.abs(indices - rounded).max() > GRID_TOLERANCE_VOXELS:
        return b""
    return hashlib.sha256(np.sort(rounded @ (2**40, 2**20, 1)).tobytes()).digest()
