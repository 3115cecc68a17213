"""The dental phantom: the tooth and bone shapes from which a scan is rasterised."""

from dataclasses import dataclass, replace
from enum import Enum, auto

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import ArrayLike
from scipy import ndimage
from scipy.spatial.transform import Rotation

from ..anatomy.dimensions import get_dimensions
from ..core.volume import Array, Grid, Volume, create_affine, transform_points
from ..imaging.filters import blur_volume, compute_signed_distance

TOOTH_VOXEL_MM = 0.3
TOOTH_MARGIN_MM = 2.4
# Signed distances saturate at this value.
MAX_DISTANCE_MM = 12.0

# A large step along the tooth's axis confines the distance transform to each cross-section.
CROSS_SECTION_SAMPLING = (50, 1, 1)
CROSS_SECTION_SIGMA_VOXELS = (2, 0.7, 0.7)
RIDGE_RADIUS_VOXELS = 4
RIDGE_SIGMA_VOXELS = 1
MIN_RIDGE_DEPTH_VOXELS = 1.5
CROWN_LENGTH_OFFSET_MM = 0.4
CROWN_POINT_STRIDE = 3


@dataclass(frozen=True, eq=False)
class ToothShape:
    """A tooth in its local frame: x is distal, y is buccal, and z runs from the occlusal surface (0) to the apex.

    Attributes:
        fields: Shape (2, *grid.shape): the signed distance, and the centrality within each cross-section, which is 1
            on the root canals.
        grid: The grid of `fields`.
        length_mm: The z of the apex.
        crown_mm: The z of the neck.
        crown_points_mm: Points within the crown, of shape (count, 3).
    """

    fields: Array
    grid: Grid
    length_mm: float
    crown_mm: float
    crown_points_mm: Array

    @classmethod
    def from_mask(cls, mask: Array, grid: Grid, fdi: int) -> "ToothShape":
        """Create the shape of tooth `fdi` from its boolean mask on a `grid` of spacing `TOOTH_VOXEL_MM`."""
        depth = torch.from_numpy(ndimage.distance_transform_edt(mask, sampling=CROSS_SECTION_SAMPLING)).float()
        depth = blur_volume(depth, CROSS_SECTION_SIGMA_VOXELS)
        ridge_depth = F.max_pool2d(depth, 2 * RIDGE_RADIUS_VOXELS + 1, stride=1, padding=RIDGE_RADIUS_VOXELS)
        centrality = depth / blur_volume(ridge_depth, RIDGE_SIGMA_VOXELS).clamp(min=MIN_RIDGE_DEPTH_VOXELS)
        points = grid.map_index_to_lps(np.argwhere(mask))
        length_mm = float(points[:, 2].max())
        reference = get_dimensions(fdi)
        crown_mm = 0.5 * reference.crown_length * (1 + length_mm / reference.length) - CROWN_LENGTH_OFFSET_MM
        fields = torch.stack([compute_signed_distance(mask, TOOTH_VOXEL_MM), centrality]).half().numpy()
        return cls(fields, grid, length_mm, crown_mm, points[points[:, 2] < crown_mm][::CROWN_POINT_STRIDE].copy())


class SiteState(Enum):
    """What occupies a tooth site."""

    ERUPTED = auto()
    UNERUPTED = auto()
    HEALED_GAP = auto()
    EMPTY_SOCKET = auto()
    IMPLANT = auto()
    PONTIC = auto()


NATURAL_STATES = (SiteState.ERUPTED, SiteState.UNERUPTED)


@dataclass(frozen=True, eq=False)
class ToothSite:
    """A site in the arch, which holds a tooth, a prosthesis or a gap.

    Attributes:
        fdi: The FDI number. A supernumerary tooth only resembles this tooth.
        shape: The tooth that is, or was, at the site.
        pose: The 4x4 matrix from the shape's frame to the phantom's.
        state: What occupies the site.
        root_fraction: The fraction of the root's length that is present; negative while the crown is forming.
        is_abutment: Whether it supports a bridge.
        is_supernumerary: Whether it is additional to the normal dentition.
    """

    fdi: int
    shape: ToothShape
    pose: Array
    state: SiteState = SiteState.ERUPTED
    root_fraction: float = 1.0
    is_abutment: bool = False
    is_supernumerary: bool = False

    @property
    def origin_mm(self) -> Array:
        """The centre of the occlusal surface, in the phantom's frame."""
        return self.pose[:3, 3]

    @property
    def crown_points_mm(self) -> Array:
        """Points within the crown, in the phantom's frame, of shape (count, 3)."""
        return transform_points(self.pose, self.shape.crown_points_mm)

    @property
    def endpoints_mm(self) -> Array:
        """The occlusal and apical ends of the tooth's axis, in the phantom's frame, of shape (2, 3)."""
        length_mm = self.shape.crown_mm + max(self.root_fraction, 0) * (self.shape.length_mm - self.shape.crown_mm)
        return transform_points(self.pose, [(0, 0, 0), (0, 0, length_mm)])

    def apply_transform(self, matrix: Array) -> "ToothSite":
        """Return a copy transformed by a 4x4 `matrix` in the phantom's frame."""
        return replace(self, pose=matrix @ self.pose)

    def apply_local_transform(
        self, shift_mm: ArrayLike = 0, rotation_degrees: ArrayLike = (0, 0, 0), scale: ArrayLike = 1
    ) -> "ToothSite":
        """Return a copy scaled and rotated (by a rotation vector) about its neck, then shifted, in its local frame."""
        linear = Rotation.from_rotvec(rotation_degrees, degrees=True).as_matrix() * np.asarray(scale)
        neck = np.array([0, 0, self.shape.crown_mm])
        return replace(self, pose=self.pose @ create_affine(linear, neck + np.asarray(shift_mm) - linear @ neck))


@dataclass(frozen=True, eq=False)
class Jaw:
    """One arch's tooth sites, and the signed distance to its bone."""

    teeth: tuple[ToothSite, ...]
    bone: Volume

    def apply_transform(self, matrix: Array) -> "Jaw":
        """Return a copy transformed by a 4x4 `matrix`."""
        return Jaw(tuple(tooth.apply_transform(matrix) for tooth in self.teeth), self.bone.apply_transform(matrix))


@dataclass(frozen=True, eq=False)
class DentalPhantom:
    """Two jaws in LPS, with the centre of the occlusion at the origin.

    `dilation_mm` is the outward offset that brings the tooth surfaces to their true size.
    """

    upper: Jaw
    lower: Jaw
    dilation_mm: float = 0.0

    @property
    def jaws(self) -> tuple[Jaw, Jaw]:
        """The upper jaw, then the lower."""
        return self.upper, self.lower

    @property
    def teeth(self) -> tuple[ToothSite, ...]:
        """The sites of the upper jaw, then of the lower."""
        return self.upper.teeth + self.lower.teeth

    def apply_transform(self, matrix: Array) -> "DentalPhantom":
        """Return a copy transformed by a 4x4 `matrix`."""
        return DentalPhantom(self.upper.apply_transform(matrix), self.lower.apply_transform(matrix), self.dilation_mm)
