"""Analytic shapes and grids, with known measurements."""

import numpy as np
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from ToothSegLib.core.volume import Grid, Volume, create_affine
from ToothSegLib.results.masks import MAX_OCCUPANCY
from ToothSegLib.results.structure import Tooth

SPHERE_VOXEL_MM = 0.35

axis_orders = st.permutations([0, 1, 2])
axis_flips = st.tuples(*[st.booleans()] * 3)


def get_voxel_centres(grid):
    """Return the LPS position of every voxel, with shape (slice, row, column, 3)."""
    return grid.map_index_to_lps(np.moveaxis(np.indices(grid.shape), 0, -1))


def create_sphere_mask(centre=(0, 0, 0), radius=4.0, grid=None):
    """Return the occupancy mask of a sphere. `centre` and `radius` are in mm."""
    grid = grid or Grid.from_points([centre], SPHERE_VOXEL_MM, radius + 1)
    depth_mm = radius - np.linalg.norm(get_voxel_centres(grid) - centre, axis=-1)
    occupancy = (0.5 + depth_mm / grid.spacing_mm.max()).clip(0, 1)
    return Volume((occupancy * MAX_OCCUPANCY).round().astype(np.uint8), grid.affine)


def create_teeth(numbers):
    """Return small coincident teeth, keyed by "was NUMBER"."""
    mask = create_sphere_mask(radius=1)
    return {f"was {number}": Tooth(number, mask) for number in numbers}


def reorder_axes(volume, order, flips):
    """Return the same volume with its array axes permuted by `order` and reversed by `flips`."""
    start = [size - 1 if flip else 0 for size, flip in zip(np.take(volume.voxels.shape, order), flips, strict=True)]
    to_source = create_affine(np.eye(3)[:, order]) @ create_affine(np.diag(np.where(flips, -1, 1)), start)
    return Volume(np.flip(volume.voxels.transpose(order), np.flatnonzero(flips)), volume.affine @ to_source)


@st.composite
def sample_grid(draw, side_mm=12):
    """Sample an oblique, anisotropic and possibly left-handed grid that is centred on the origin."""
    spacing = np.array(draw(st.tuples(*[st.floats(0.25, 0.5)] * 3)))
    rotation = Rotation.from_rotvec(draw(st.tuples(*[st.floats(-2, 2)] * 3))).as_matrix()
    linear = rotation * spacing * (draw(st.sampled_from([-1, 1])), 1, 1)
    shape = np.ceil(side_mm / spacing).astype(int)
    return Grid(tuple(shape.tolist()), create_affine(linear, -linear @ (shape - 1) / 2))
