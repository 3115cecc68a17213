"""What every scan must satisfy, whether it comes from a file, from Slicer or from a program."""

import math
from dataclasses import replace

import numpy as np

from ..errors import ToothSegError
from .stored_values import fill_padding, find_high_intensity_padding, has_wrapped_values, is_label_map, sample_voxels
from .volume import Grid, Volume

MAX_VOXEL_COUNT = 1_500_000_000
MIN_SIDE_MM = 5
MAX_SIDE_MM = 700
# A voxel's volume as a fraction of the product of its sides. Below this, its axes are nearly coplanar.
MIN_VOXEL_VOLUME_FRACTION = 0.1


def validate_voxel_count(shape: tuple[int, ...]) -> None:
    """Refuse a (slice, row, column) shape with more than `MAX_VOXEL_COUNT` voxels."""
    if math.prod(shape) > MAX_VOXEL_COUNT:
        sides = " x ".join(map(str, shape[::-1]))
        raise ToothSegError(f"The scan claims to have {sides} voxels, which is past the limit of {MAX_VOXEL_COUNT:,}.")


def validate_grid(grid: Grid) -> None:
    """Refuse a grid that is degenerate, or outside the limits on voxel count and physical size."""
    validate_voxel_count(grid.shape)
    if not np.isfinite(grid.affine).all() or grid.voxel_mm3 <= MIN_VOXEL_VOLUME_FRACTION * grid.spacing_mm.prod():
        raise ToothSegError("The scan's position, voxel size or orientation is damaged.")
    sides_mm = (grid.spacing_mm * grid.shape)[::-1]
    if sides_mm.min() < MIN_SIDE_MM or sides_mm.max() > MAX_SIDE_MM:
        raise ToothSegError(
            f"The scan claims to measure {' x '.join(f'{side:.4g}' for side in sides_mm)} mm, but each side must be "
            f"from {MIN_SIDE_MM} to {MAX_SIDE_MM} mm, so check its voxel size."
        )


def validate_scan(scan: Volume) -> Volume:
    """Check that `scan` is a usable CT volume, and return it with its non-measured voxels corrected.

    NaN, infinite and bright padding voxels get the minimum value. Signed values stored as unsigned are restored.
    The input is never modified.
    """
    voxels = scan.voxels
    if voxels.ndim != 3 or min(voxels.shape) < 2 or voxels.dtype.kind not in "iuf":
        raise ToothSegError(
            f"A greyscale 3D scan is needed, but this has shape {voxels.shape} and type {voxels.dtype}."
        )
    validate_grid(scan.grid)
    min_intensity = voxels.min()
    max_intensity = voxels.max()
    if not np.isfinite([min_intensity, max_intensity]).all():
        is_finite = np.isfinite(voxels)
        if not is_finite.any():
            raise ToothSegError("The scan is empty: every voxel is NaN or infinite.")
        return validate_scan(
            replace(scan, voxels=np.where(is_finite, voxels, voxels.min(where=is_finite, initial=np.inf)))
        )
    if min_intensity == max_intensity:
        raise ToothSegError(f"The scan is blank: every voxel has the value {min_intensity:g}.")
    if is_label_map(scan):
        raise ToothSegError(
            "This is a label map, but a CT scan is needed; to load and export labels, use toothseg export."
        )
    if voxels.dtype == np.uint16 and has_wrapped_values(sample_voxels(voxels)):
        voxels = voxels.view(np.int16)
    if bright_padding := find_high_intensity_padding(voxels):
        padding, background = bright_padding
        voxels = voxels.copy()
        fill_padding(voxels, (padding, padding), background)
    return scan if voxels is scan.voxels else replace(scan, voxels=voxels)
