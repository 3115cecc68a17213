"""Correcting a scan whose header has the wrong directions or voxel size."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import permutations

import numpy as np

from ..errors import ToothSegError
from .volume import Array, Grid, Volume, create_affine

# In a correct header, x, y and z increase towards the patient's left, posterior and superior.
DEFAULT_AXES = "LPS"
OPPOSITE_LETTERS = dict(zip("LPSRAI", "RAILPS", strict=True))
DIRECTIONS = dict(zip("LPSRAI", [*np.eye(3), *-np.eye(3)], strict=True))

type Spacing = float | Sequence[float] | Array


def reverse_axes(axes: str, reversed_letters: str) -> str:
    """Return the code `axes` with the anatomical directions in `reversed_letters` (of "LPS") reversed."""
    return "".join(
        OPPOSITE_LETTERS[letter] if {letter, OPPOSITE_LETTERS[letter]} & set(reversed_letters) else letter
        for letter in axes.upper()
    )


def get_orientation_matrix(axes: str) -> Array:
    """Return the 3x3 matrix to LPS for a code such as "LPI", which names the true directions of x, y and z."""
    matrix = np.array([DIRECTIONS.get(letter, np.zeros(3)) for letter in axes.upper()]).T
    if matrix.shape != (3, 3) or not np.linalg.det(matrix):
        raise ToothSegError(f"The axes must be three letters, one each of L or R, P or A, and S or I, not '{axes}'.")
    return matrix


def get_axes_code(directions: Array) -> str:
    """Return the code that is nearest to a 3x3 matrix whose columns are LPS directions."""
    rows = max(permutations(range(3)), key=lambda rows: np.abs(directions[rows, range(3)]).sum())
    return "".join(("LPS" if directions[row, column] > 0 else "RAI")[row] for column, row in enumerate(rows))


def apply_axes(scan: Volume, axes: str) -> Volume:
    """Reorient `scan` about its centre, given the true directions of its x, y and z."""
    matrix = get_orientation_matrix(axes)
    centre = scan.grid.centre_mm
    return scan.apply_transform(create_affine(matrix, centre - matrix @ centre))


def get_array_spacing(spacing: Spacing) -> Array:
    """Convert one size, or (column, row, slice) sizes, to (slice, row, column) order."""
    sizes = np.atleast_1d(np.asarray(spacing, float))
    if sizes.shape not in ((1,), (3,)) or not (np.isfinite(sizes) & (sizes > 0)).all():
        raise ToothSegError("The voxel size must be one positive number of millimetres, or three.")
    return np.broadcast_to(sizes[::-1], 3)


def apply_grid_spacing(grid: Grid, spacing: Spacing) -> Grid:
    """Replace the voxel size of `grid` with one size, or (column, row, slice) sizes, in mm."""
    return Grid(grid.shape, grid.affine @ create_affine(np.diag(get_array_spacing(spacing) / grid.spacing_mm)))


def apply_spacing(scan: Volume, spacing: Spacing) -> Volume:
    """Replace the voxel size of `scan`, without resampling."""
    return replace(scan, affine=apply_grid_spacing(scan.grid, spacing).affine)
