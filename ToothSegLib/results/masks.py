"""Occupancy masks: `uint8` volumes that hold the fraction of every voxel that a structure fills."""

import numpy as np

from ..core.volume import Array, Volume

MAX_OCCUPANCY = 255
# The isovalue of a structure's surface.
SURFACE_OCCUPANCY = 127.5


def is_binary_mask(mask: Volume) -> bool:
    """Return whether every voxel is 0 or `MAX_OCCUPANCY`, as in a Slicer segment."""
    return bool(((mask.voxels == 0) | (mask.voxels == MAX_OCCUPANCY)).all())


def get_foreground_points_mm(mask: Volume) -> Array:
    """Return the LPS centres of the voxels inside the mask's surface, with shape (point, 3)."""
    return mask.grid.map_index_to_lps(np.argwhere(mask.voxels > SURFACE_OCCUPANCY))
