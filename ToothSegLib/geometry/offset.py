"""Offset surfaces, for a printed replica that must be slightly larger than the tooth."""

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from ..core.volume import Volume
from ..results.masks import MAX_OCCUPANCY, SURFACE_OCCUPANCY
from .rasterise import reslice_volume
from .surface import Mesh, extract_surface

# Within this distance of the surface, the nearest face's plane measures distance better than its centre.
NEAR_FIELD_VOXELS = 2
# The width over which the offset mask's occupancy falls from full to zero.
RAMP_WIDTH_VOXELS = 2
TREE_LEAF_SIZE = 32


def extract_offset_surface(mask: Volume, offset_mm: float) -> Mesh:
    """Return the surface that lies `offset_mm` outside the mask's surface.

    It is an isosurface of a distance field, because moving vertices along their normals makes fissures self-intersect.
    """
    surface = extract_surface(mask)
    voxel_mm = float(mask.grid.spacing_mm.min())
    near_field_mm = NEAR_FIELD_VOXELS * voxel_mm
    radius_voxels = int(np.ceil(offset_mm / voxel_mm)) + 1
    grid = mask.grid.get_covering_grid(surface.points_mm, radius_voxels + 1)
    inside = reslice_volume(mask, grid) > SURFACE_OCCUPANCY
    band = ndimage.maximum_filter(inside, 2 * radius_voxels + 1) & ~inside
    if offset_mm < voxel_mm:
        band |= inside & ~ndimage.minimum_filter(inside, 3)

    points_mm = grid.map_index_to_lps(np.argwhere(band))
    centres_mm = surface.face_centres_mm
    tree = KDTree(centres_mm, leafsize=TREE_LEAF_SIZE, balanced_tree=False)
    centre_distance_mm, face_indices = tree.query(
        points_mm, distance_upper_bound=max(offset_mm + voxel_mm, near_field_mm)
    )
    face_indices = face_indices.clip(max=len(centres_mm) - 1)
    plane_distance_mm = ((points_mm - centres_mm[face_indices]) * surface.face_normals[face_indices]).sum(1)
    distance_mm = np.where((centre_distance_mm > near_field_mm) & ~inside[band], centre_distance_mm, plane_distance_mm)
    distance_mm[np.isinf(centre_distance_mm) & inside[band]] = -np.inf

    occupancy = (0.5 + (offset_mm - distance_mm) / (RAMP_WIDTH_VOXELS * voxel_mm)).clip(0, 1)
    voxels = inside * np.uint8(MAX_OCCUPANCY)
    voxels[band] = (MAX_OCCUPANCY * occupancy).round()
    return extract_surface(Volume(voxels, grid.affine))
