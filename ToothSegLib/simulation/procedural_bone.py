"""Procedural jaw bones, as sheets of overlapping spheres. Each sphere is a row (x, y, z, radius) in LPS."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.random import Generator
from scipy import ndimage

from ..anatomy.dimensions import get_dimensions
from ..anatomy.fdi import LOWER_ARCH, UPPER_ARCH, is_upper
from ..core.volume import Array, Grid, Volume, transform_points
from ..imaging.distributions import Uniform
from ..imaging.filters import blur_volume
from .phantom import MAX_DISTANCE_MM, ToothSite
from .tooth_positions import is_anterior


@dataclass(frozen=True)
class _SphereTransform:
    """A scale and then an offset of (x, y, z, radius), which derives one curve of spheres from another."""

    scale: tuple[float, float, float, float] = (1, 1, 1, 1)
    offset_mm: tuple[float, float, float, float] = (0, 0, 0, 0)

    def transform_spheres(self, spheres: Array) -> Array:
        return spheres * self.scale + self.offset_mm


VOXEL_MM = 1.0
SMOOTHING_SIGMA_VOXELS = 0.9
DILATION_MM = 0.3
SHEET_ROW_COUNT = 50
SHEET_COLUMN_COUNT = 200

# The alveolar process spans a crestal and an apical sphere on each root.
PLATE_THICKNESS_MM = Uniform(0.3, 1.2)
ANTERIOR_PLATE_FACTOR = 0.5
APICAL_THICKENING_MM = 0.4
CREST_DEPTH_MM = 2
APICAL_LENGTH_FRACTION = 0.7
SPHERE_LINGUAL_OFFSET_MM = 0.4
SPHERE_DEPTH_RADII = 0.8

PALATE_HEIGHT_MM = Uniform(0, 4)
PALATE = _SphereTransform((0.55, 1, 1, 0), (0, 2, 0, 2.2))
PALATAL_MIDLINE = _SphereTransform((0, 1, 1, 0.7))
SEPTUM_BASE = _SphereTransform((1, 1, 1, 0.5))
SEPTUM_TOP = _SphereTransform((1, 1, 1, 0.4), (0, 3, 25, 0))
SINUS_WALL_BASE = _SphereTransform((1.1, 1, 1, 0.35))
SINUS_WALL_TOP = _SphereTransform((1.35, 1, 1, 0.6), (0, 0, 25, 0))
NASAL_WALL_BASE = _SphereTransform((0.85, 1, 1, 0.4))
NASAL_WALL_TOP = _SphereTransform(offset_mm=(0, 0, 25, 0))
TUBEROSITY = _SphereTransform((0.95, 1, 1, 0.8), (0, 6, 2, 0))
# Indices into a complete arch: from each third molar to the canine.
ARCH_SIDES = (slice(0, 6), slice(15, 9, -1))

BORDER = _SphereTransform((1.06, 1, 1, 0))
BORDER_RADIUS_MM = Uniform(4.2, 6)
BORDER_DEPTH_MM = Uniform(9, 16)
BORDER_SLOPE = 0.12
MANDIBULAR_ANGLE = _SphereTransform((1.25, 1, 1, 0.55), (0, 28, 6, 0))
RAMUS_BASE = _SphereTransform((1.22, 1, 1, 0.8), (0, 5, 0, 0))
RAMUS_TOP = _SphereTransform((1.08, 1, 1, 0.6), (0, 4, 40, 0))


def generate_procedural_bone(rng: Generator, teeth: tuple[ToothSite, ...]) -> Volume:
    """Return the signed distance to a maxilla or mandible that supports the complete arch `teeth`."""
    upper = is_upper(teeth[0].fdi)
    teeth = tuple(sorted(teeth, key=lambda tooth: (UPPER_ARCH if upper else LOWER_ARCH).index(tooth.fdi)))
    plate_mm = PLATE_THICKNESS_MM.sample_value(rng)
    apical_plate_mm = plate_mm + APICAL_THICKENING_MM
    crest = np.array([_create_root_sphere(tooth, tooth.shape.crown_mm + CREST_DEPTH_MM, plate_mm) for tooth in teeth])
    apex = np.array(
        [_create_root_sphere(tooth, APICAL_LENGTH_FRACTION * tooth.shape.length_mm, apical_plate_mm) for tooth in teeth]
    )
    sheets = _generate_maxilla(rng, crest, apex) if upper else _generate_mandible(rng, crest, apex)
    spheres = np.concatenate([_interpolate_sheet(crest, apex), *sheets])
    grid = Grid.from_points(spheres[:, :3], VOXEL_MM, MAX_DISTANCE_MM)
    radii = np.zeros(grid.shape)
    radii[tuple(grid.map_lps_to_index(spheres[:, :3]).round().astype(int).T)] = spheres[:, 3]
    centre_distance, nearest_index = ndimage.distance_transform_edt(radii == 0, return_indices=True)
    distance = torch.from_numpy(centre_distance * VOXEL_MM - radii[tuple(nearest_index)]).float()
    distance = blur_volume(distance, SMOOTHING_SIGMA_VOXELS).sub(DILATION_MM).clamp(max=MAX_DISTANCE_MM)
    return Volume(distance.numpy(), grid.affine)


def _create_root_sphere(tooth: ToothSite, top_mm: float, plate_mm: float) -> Array:
    """Return a sphere that encloses the root, starting `top_mm` from the occlusal surface."""
    radius = get_dimensions(tooth.fdi).neck_depth / 2 + plate_mm * (
        ANTERIOR_PLATE_FACTOR if is_anterior(tooth.fdi) else 1
    )
    centre = (0, -SPHERE_LINGUAL_OFFSET_MM, top_mm + SPHERE_DEPTH_RADII * radius)
    return np.append(transform_points(tooth.pose, centre), radius)


def _interpolate_sheet(first: Array, second: Array) -> Array:
    """Return spheres that fill the ruled surface between two curves of spheres."""
    zoom = (SHEET_ROW_COUNT / 2, SHEET_COLUMN_COUNT / len(first), 1)
    return ndimage.zoom(np.stack([first, second]), zoom, order=1, mode="nearest").reshape(-1, 4)


def _extrude_sheet(curve: Array, transform: _SphereTransform) -> Array:
    return _interpolate_sheet(curve, transform.transform_spheres(curve))


def _generate_maxilla(rng: Generator, crest: Array, apex: Array) -> list[Array]:
    palate = PALATE.transform_spheres(apex)
    palate[:, 2] = apex[:, 2].mean() + PALATE_HEIGHT_MM.sample_value(rng)
    midline = PALATAL_MIDLINE.transform_spheres(palate)
    sheets = [
        _interpolate_sheet(apex, palate),
        _interpolate_sheet(palate, midline),
        _interpolate_sheet(SEPTUM_BASE.transform_spheres(midline), SEPTUM_TOP.transform_spheres(midline)),
    ]
    for side in ARCH_SIDES:
        sheets += [
            _extrude_sheet(SINUS_WALL_BASE.transform_spheres(apex[side]), SINUS_WALL_TOP),
            _extrude_sheet(NASAL_WALL_BASE.transform_spheres(palate[side]), NASAL_WALL_TOP),
            _extrude_sheet(np.stack([crest[side][0], apex[side][0]]), TUBEROSITY),
        ]
    return sheets


def _generate_mandible(rng: Generator, crest: Array, apex: Array) -> list[Array]:
    border = BORDER.transform_spheres(apex)
    border[:, 3] = BORDER_RADIUS_MM.sample_value(rng)
    border[:, 2] = (
        apex[:, 2].mean() - BORDER_DEPTH_MM.sample_value(rng) + BORDER_SLOPE * (apex[:, 1] - apex[:, 1].mean())
    )
    sheets = [_interpolate_sheet(apex, border)]
    for end_index in (0, -1):
        body_end = np.stack([crest[end_index], border[end_index]])
        angle = MANDIBULAR_ANGLE.transform_spheres(body_end)
        ramus_base = np.stack([RAMUS_BASE.transform_spheres(body_end[0]), angle[0]])
        sheets += [_interpolate_sheet(body_end, angle), _extrude_sheet(ramus_base, RAMUS_TOP)]
    return sheets
