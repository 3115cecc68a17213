"""Detection of structures that the scan's field of view truncates."""

import numpy as np

from ..core.volume import Volume
from .masks import get_foreground_points_mm

EDGE_MARGIN_MM = 0.6
# Only every this many foreground voxels are tested against the padding.
POINT_STRIDE = 5
HORIZONTAL_DIRECTIONS = ((1, 0), (-1, 0), (0, 1), (0, -1))


def is_truncated(mask: Volume, scan: Volume) -> bool:
    """Return whether the mask reaches the scan's boundary, or the constant padding outside a cylindrical field."""
    indices = scan.grid.map_lps_to_index(get_foreground_points_mm(mask))
    margin = np.maximum(EDGE_MARGIN_MM / scan.grid.spacing_mm, 0.5)
    upper_boundary = np.array(scan.voxels.shape) - 0.5
    if ((indices - margin).min(0) < -0.5).any() or ((indices + margin).max(0) > upper_boundary).any():
        return True
    vertical_axis = int(np.abs(scan.affine[2, :3] / scan.grid.spacing_mm).argmax())
    is_horizontal = np.arange(3) != vertical_axis
    slices = np.moveaxis(scan.voxels, vertical_axis, 0)
    samples = indices[::POINT_STRIDE, is_horizontal]
    neighbours = np.concatenate([samples + margin[is_horizontal] * direction for direction in HORIZONTAL_DIRECTIONS])
    rows, columns = neighbours.round().astype(int).clip(0, np.array(slices.shape[1:]) - 1).T
    region = slices[:, rows.min() : rows.max() + 1, columns.min() : columns.max() + 1]
    is_padding = region.min(0) == region.max(0)
    return bool(is_padding[rows - rows.min(), columns - columns.min()].any())
