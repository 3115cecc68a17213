"""Voxel arrays and their geometry. Positions are LPS millimetres; arrays are (slice, row, column)."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

type Array = NDArray[Any]
type Box = tuple[slice, ...]

# In voxels: keeps rounding errors from adding a block to a grid.
EXTENT_TOLERANCE = 1e-3
INDEX_TOLERANCE = 1e-6
SHEAR_TOLERANCE = 1e-4
# A voxel belongs to an object if its occupancy (0-255) is above this.
HALF_OCCUPANCY = 127
CENTRE_SAMPLE_STEP = 2

# A 4x4 matrix that is also its inverse.
RAS_TO_LPS = np.diag([-1.0, -1.0, 1.0, 1.0])


def transform_points(matrix: Array, points: ArrayLike) -> Array:
    """Apply a 4x4 matrix to points whose last axis has length 3."""
    return np.asarray(points) @ matrix[:3, :3].T + matrix[:3, 3]


def create_affine(linear: ArrayLike, shift: ArrayLike = 0.0) -> Array:
    """Create a 4x4 matrix from a 3x3 linear part and a translation."""
    matrix = np.eye(4)
    matrix[:3, :3] = linear
    matrix[:3, 3] = shift
    return matrix


def pad_box(box: Box, margin: int, shape: tuple[int, ...]) -> Box:
    """Extend `box` by `margin` voxels on every side, within `shape`."""
    return tuple(
        slice(max(part.start - margin, 0), min(part.stop + margin, size)) for part, size in zip(box, shape, strict=True)
    )


@dataclass(frozen=True, eq=False)
class Grid:
    """A regular grid of voxel centres. `affine` maps an array index (slice, row, column) to LPS (x, y, z)."""

    shape: tuple[int, ...]
    affine: Array

    @classmethod
    def from_centre(cls, centre_mm: ArrayLike, shape: ArrayLike, voxel_mm: float) -> "Grid":
        """Create an axis-aligned grid whose slice, row and column indices increase along z, y and x."""
        counts = np.asarray(shape, int)
        linear = voxel_mm * np.eye(3)[::-1]
        return cls(tuple(counts.tolist()), create_affine(linear, np.asarray(centre_mm) - linear @ (counts - 1) / 2))

    @classmethod
    def from_points(cls, points_mm: ArrayLike, voxel_mm: float, margin_mm: float = 0.0, multiple: int = 1) -> "Grid":
        """Create the smallest axis-aligned grid around the points whose sides are a multiple of `multiple` voxels."""
        low = np.asarray(points_mm).min(0)
        high = np.asarray(points_mm).max(0)
        blocks = np.ceil((high - low + 2 * margin_mm)[::-1] / voxel_mm / multiple - EXTENT_TOLERANCE).clip(1)
        return cls.from_centre((low + high) / 2, blocks * multiple, voxel_mm)

    @property
    def spacing_mm(self) -> Array:
        """Voxel size along each array axis."""
        return np.linalg.norm(self.affine[:3, :3], axis=0)

    @property
    def voxel_mm3(self) -> float:
        """The volume of one voxel."""
        return abs(float(np.linalg.det(self.affine)))

    @property
    def corners_mm(self) -> Array:
        """The eight outer corners of the outermost voxels."""
        return self.map_index_to_lps(list(product(*[(-0.5, size - 0.5) for size in self.shape])))

    @property
    def centre_mm(self) -> Array:
        """The LPS position of the grid's centre."""
        return self.map_index_to_lps((np.array(self.shape) - 1) / 2)

    def map_index_to_lps(self, index: ArrayLike) -> Array:
        """Convert (..., 3) fractional indices to positions."""
        return transform_points(self.affine, index)

    def map_lps_to_index(self, points_mm: ArrayLike) -> Array:
        """Convert (..., 3) positions to fractional indices."""
        return transform_points(np.linalg.inv(self.affine), points_mm)

    def get_bounding_box(self, points_mm: ArrayLike, margin: ArrayLike = 0) -> Box:
        """Return the box of this grid that contains the points and `margin` more voxels. It may be empty."""
        index = self.map_lps_to_index(points_mm)
        start = np.floor(index.min(0) - margin).clip(0, self.shape)
        stop = np.ceil(index.max(0) + margin + 1).clip(0, self.shape)
        return tuple(slice(int(a), int(b)) for a, b in zip(start, stop, strict=True))

    def crop_to_box(self, box: Box) -> "Grid":
        """Return the grid of `box`, which may extend beyond this grid."""
        origin = self.map_index_to_lps([part.start for part in box])
        return Grid(tuple(part.stop - part.start for part in box), create_affine(self.affine[:3, :3], origin))

    def get_covering_grid(self, points_mm: ArrayLike, margin: ArrayLike = 0, multiple: int = 1) -> "Grid":
        """Return a grid aligned with this one that covers the points and `margin` more voxels, without clipping."""
        index = self.map_lps_to_index(points_mm)
        low = index.min(0)
        high = index.max(0)
        shape = np.ceil((high - low + 2 * np.asarray(margin) + 1) / multiple - INDEX_TOLERANCE) * multiple
        start = np.round((low + high - shape + 1) / 2)
        return self.crop_to_box(tuple(slice(int(a), int(a + size)) for a, size in zip(start, shape, strict=True)))

    def get_overlap_boxes(self, aligned_grid: "Grid") -> tuple[Box, Box]:
        """Return the overlap as a box in this grid and a box in `aligned_grid`."""
        shift = self.map_lps_to_index(aligned_grid.affine[:3, 3]).round().astype(int)
        start = shift.clip(0, self.shape)
        stop = (shift + aligned_grid.shape).clip(start, self.shape)
        return tuple(map(slice, start, stop)), tuple(map(slice, (start - shift).clip(0), (stop - shift).clip(0)))

    def remove_shear(self) -> "Grid":
        """Return an orthogonal grid with the same slice planes that covers this one."""
        linear = self.affine[:3, :3].copy()
        normal = np.cross(*linear.T[1:])
        linear[:, 0] = normal * (linear[:, 0] @ normal) / (normal @ normal)
        if np.linalg.norm(linear[:, 0] - self.affine[:3, 0]) < SHEAR_TOLERANCE * self.spacing_mm[0]:
            return self
        ends = self.map_index_to_lps(list(product(*[(0, size - 1) for size in self.shape])))
        return Grid(self.shape, create_affine(linear, self.affine[:3, 3])).get_covering_grid(ends)

    def apply_transform(self, matrix: Array) -> "Grid":
        """Apply a 4x4 LPS transform."""
        return Grid(self.shape, matrix @ self.affine)


@dataclass(frozen=True, eq=False)
class Volume:
    """A 3D array and the 4x4 matrix from its index (slice, row, column) to LPS millimetres.

    Attributes:
        slope: The rescale slope. `voxels * slope + intercept` is in the file's units, such as Hounsfield units.
            The readers keep it positive, so higher stored values are denser.
        intercept: The rescale intercept.
    """

    voxels: Array
    affine: Array
    slope: float = 1.0
    intercept: float = 0.0

    @property
    def grid(self) -> Grid:
        """The geometry without the voxels."""
        return Grid(self.voxels.shape, self.affine)

    def crop_to_box(self, box: Box) -> "Volume":
        """Return a view of `box`."""
        return replace(self, voxels=self.voxels[box], affine=self.grid.crop_to_box(box).affine)

    def apply_transform(self, matrix: Array) -> "Volume":
        """Apply a 4x4 LPS transform, without resampling."""
        return replace(self, affine=matrix @ self.affine)

    def apply_rescale(self) -> "Volume":
        """Return float32 voxels in the file's units, or this volume if its rescale is the identity."""
        if (self.slope, self.intercept) == (1, 0):
            return self
        voxels = self.voxels.astype(np.float32)
        voxels *= self.slope
        voxels += self.intercept
        return Volume(voxels, self.affine)


@dataclass(frozen=True, eq=False)
class LabelledScan:
    """A training scan.

    Attributes:
        instance_labels: The label of the nearest object, for each voxel.
        occupancy: The fraction (0-255) of each voxel that this object occupies.
        is_real: Whether the scan was acquired rather than simulated.
    """

    image: Volume
    instance_labels: Array
    occupancy: Array
    is_real: bool = False

    @property
    def labels(self) -> Array:
        """The label map."""
        return self.instance_labels * (self.occupancy > HALF_OCCUPANCY)

    @cached_property
    def centres_mm(self) -> dict[int, Array]:
        """The centre of each labelled object, to the nearest few voxels."""
        sparse = self.labels[::CENTRE_SAMPLE_STEP, ::CENTRE_SAMPLE_STEP, ::CENTRE_SAMPLE_STEP]
        indices = CENTRE_SAMPLE_STEP * np.argwhere(sparse)
        labels = sparse[sparse > 0]
        return {
            int(label): self.image.grid.map_index_to_lps(indices[labels == label].mean(0))
            for label in np.unique(labels)
        }
