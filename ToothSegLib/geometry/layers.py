"""Rasterising one layer of the label table."""

import math
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from ..anatomy.labels import Layer
from ..core.volume import Grid, Volume, create_affine
from ..results.masks import is_binary_mask
from ..results.structure import Structure
from .memory import require_filter_memory
from .rasterise import create_label_map

TIE_BREAKING_SHIFT_VOXELS = 0.01


def rasterise_layer(structures: Iterable[Structure], layer: Layer, grid: Grid) -> Volume:
    """Return the label map of those structures that are in `layer`."""
    members = [break_ties(structure) for structure in structures if structure.definition.layer is layer]
    # Each mask is resampled onto its box of the label map.
    box_sizes = (
        math.prod(grid.crop_to_box(grid.get_bounding_box(member.mask.grid.corners_mm)).shape) for member in members
    )
    require_filter_memory(max(box_sizes, default=0), math.prod(grid.shape))
    return create_label_map(members, grid)


def break_ties(structure: Structure) -> Structure:
    """Shift a binary mask slightly. Samples exactly on its voxel boundaries would all round up, and dilate it."""
    mask = structure.mask
    if not is_binary_mask(mask):
        return structure
    return replace(
        structure, mask=Volume(mask.voxels, mask.affine @ create_affine(np.eye(3), TIE_BREAKING_SHIFT_VOXELS))
    )
