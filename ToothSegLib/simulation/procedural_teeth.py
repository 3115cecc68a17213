"""Procedural teeth with published dimensions: a crown with cusps, and one to three roots."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from ..anatomy.dimensions import Dimensions, get_dimensions
from ..anatomy.fdi import get_tooth_position, is_upper
from ..core.volume import Array, Grid
from ..imaging.distributions import NormalVector, Uniform
from .phantom import TOOTH_MARGIN_MM, TOOTH_VOXEL_MM, ToothShape
from .tooth_positions import (
    CANINE,
    FIRST_MOLAR,
    FIRST_PREMOLAR,
    LATERAL_INCISOR,
    SECOND_MOLAR,
    SECOND_PREMOLAR,
    THIRD_MOLAR,
    is_anterior,
)


class _Root(NamedTuple):
    """A root's offset and radii, as fractions of the neck's half width (x) and half depth (y)."""

    offset_x: float
    offset_y: float
    radius_x: float
    radius_y: float


DIMENSION_SCALE = Uniform(0.95, 1.05)
LATERAL_MARGIN_MM = 1.5

# A crown's profile: fractions of its half width or half depth at knots along its length. The last knot is the neck.
WIDTH_KNOTS = (0, 0.15, 0.35, 0.65, 1)
WIDTH_PROFILE = (0.8, 0.97, 1, 0.92)
DEPTH_KNOTS = (0, 0.15, 0.4, 0.75, 1)
POSTERIOR_DEPTH_PROFILE = (0.6, 0.76, 0.92, 1)
# An anterior crown has INCISAL_HALF_DEPTH_MM at the first knot.
INCISAL_HALF_DEPTH_MM = 0.45
ANTERIOR_DEPTH_PROFILE = (0.3, 0.62, 1)
LINGUAL_FOSSA_DEPTH_MM = 0.35
LINGUAL_FOSSA_LENGTH_FRACTION = 0.8
INCISAL_ROUNDING_MM = 0.6
# Cross-sections are superellipses.
MOLAR_SECTION_EXPONENT = Uniform(2.6, 3.3)
NON_MOLAR_SECTION_EXPONENT = Uniform(2.1, 2.6)
TRUNK_SECTION_EXPONENT = 2.4

# Cusp tips (x, y) by tooth position, as fractions of the crown's half width and half depth. A cusp is a hyperboloid.
CUSP_POSITIONS: dict[int, list[tuple[float, float]]] = {
    CANINE: [(0, 0)],
    FIRST_PREMOLAR: [(0, 0.5), (0, -0.55)],
    SECOND_PREMOLAR: [(0, 0.5), (0, -0.5)],
    FIRST_MOLAR: [(-0.48, 0.5), (0.42, 0.5), (-0.4, -0.5), (0.5, -0.5)],
}
CUSP_SLOPE = Uniform(0.45, 0.85)
CUSP_DEPTH_MM = Uniform(0, 0.8)
CUSP_ROUNDING_MM2 = 0.3
CUSP_TIP_OFFSET_MM = 0.55

SINGLE_ROOT = (_Root(0, 0, 1, 1),)
UPPER_PREMOLAR_ROOTS = (_Root(0, 0.55, 0.85, 0.48), _Root(0, -0.55, 0.85, 0.48))
UPPER_MOLAR_ROOTS = (_Root(-0.6, 0.6, 0.48, 0.62), _Root(0.62, 0.6, 0.45, 0.48), _Root(0.1, -0.85, 0.68, 0.5))
LOWER_MOLAR_ROOTS = (_Root(-0.68, 0, 0.45, 0.98), _Root(0.68, 0, 0.45, 0.88))
FUSED_ROOT_PROBABILITIES = {FIRST_MOLAR: 0.0, SECOND_MOLAR: 0.2, THIRD_MOLAR: 0.5}
BIFURCATION_PROBABILITIES = {FIRST_PREMOLAR: 0.6, SECOND_PREMOLAR: 0.15}

ROOT_LENGTH_SCALE = Uniform(0.9, 1)
TAPER_EXPONENT = Uniform(1.4, 2.4)
APEX_ROUNDING_EXPONENT = 0.62
MIN_TAPER = 1e-3
# A root's offset follows a sine arc along its length.
CERVICAL_DIVERGENCE = 0.7
DIVERGENCE_AMPLITUDE = 0.45
DIVERGENCE_SCALE = Uniform(0.75, 1.2)
DIVERGENCE_ARC_RADIANS = Uniform(1.6, 2.6)
APEX_DEFLECTION_MM = NormalVector(std=(0.7, 0.7), mean=(0.9, 0))
TRUNK_LENGTH_MM = Uniform(3.5, 6)
TRUNK_BLEND_EXPONENT = 1.5
MAX_NORMALISED_RADIUS = 2.5


def generate_procedural_tooth(rng: Generator, fdi: int) -> ToothShape:
    """Generate a random shape for the permanent tooth `fdi`."""
    reference = get_dimensions(fdi)
    size = Dimensions(*(np.array(reference) * DIMENSION_SCALE.sample_array(rng, len(reference))))
    half_extent = np.array([size.crown_width, size.crown_depth]) / 2 + LATERAL_MARGIN_MM
    grid = Grid.from_points(
        [[*-half_extent, 0], [*half_extent, size.crown_length + size.root_length]], TOOTH_VOXEL_MM, TOOTH_MARGIN_MM
    )
    z, y, x = (
        start + TOOTH_VOXEL_MM * indices
        for start, indices in zip(grid.affine[2::-1, 3], np.ogrid[tuple(map(slice, grid.shape))], strict=True)
    )
    mask = _generate_crown_mask(rng, fdi, size, x, y, z) | _generate_root_mask(rng, fdi, size, x, y, z)
    return ToothShape.from_mask(mask, grid, fdi)


def _generate_crown_mask(rng: Generator, fdi: int, size: Dimensions, x: Array, y: Array, z: Array) -> Array:
    position = get_tooth_position(fdi)
    length_fraction = z / size.crown_length
    half_width = size.crown_width / 2
    half_depth = size.crown_depth / 2
    if is_anterior(fdi):
        depth_profile = np.append(INCISAL_HALF_DEPTH_MM, np.multiply(ANTERIOR_DEPTH_PROFILE, half_depth))
        fossa_angle = np.pi * length_fraction.clip(0, LINGUAL_FOSSA_LENGTH_FRACTION) / LINGUAL_FOSSA_LENGTH_FRACTION
        y = y - LINGUAL_FOSSA_DEPTH_MM * np.sin(fossa_angle) * (1 - (x / half_width) ** 2)
    else:
        depth_profile = np.multiply(POSTERIOR_DEPTH_PROFILE, half_depth)
    radius_x = np.interp(length_fraction, WIDTH_KNOTS, [*np.multiply(WIDTH_PROFILE, half_width), size.neck_width / 2])
    radius_y = np.interp(length_fraction, DEPTH_KNOTS, [*depth_profile, size.neck_depth / 2])
    exponent = (MOLAR_SECTION_EXPONENT if position >= FIRST_MOLAR else NON_MOLAR_SECTION_EXPONENT).sample_value(rng)
    body = np.abs(x / radius_x) ** exponent + np.abs(y / radius_y) ** exponent < 1
    if position <= LATERAL_INCISOR:
        occlusal_z = INCISAL_ROUNDING_MM * (x / half_width) ** 4
    else:
        cusps = CUSP_POSITIONS[min(position, FIRST_MOLAR)]
        slope = CUSP_SLOPE.sample_value(rng)
        tip_depths = CUSP_DEPTH_MM.sample_array(rng, len(cusps))
        cusp_surfaces = []
        for (tip_x, tip_y), tip_z in zip(cusps, tip_depths - tip_depths.min(), strict=True):
            radius = np.sqrt((x - tip_x * half_width) ** 2 + (y - tip_y * half_depth) ** 2 + CUSP_ROUNDING_MM2)
            cusp_surfaces.append(tip_z + slope * (radius - CUSP_TIP_OFFSET_MM))
        occlusal_z = np.min(cusp_surfaces, axis=0)
    return body & (z > occlusal_z) & (length_fraction <= 1)


def _sample_roots(rng: Generator, fdi: int) -> tuple[_Root, ...]:
    position = get_tooth_position(fdi)
    if position >= FIRST_MOLAR and rng.random() > FUSED_ROOT_PROBABILITIES[position]:
        return UPPER_MOLAR_ROOTS if is_upper(fdi) else LOWER_MOLAR_ROOTS
    if is_upper(fdi) and rng.random() < BIFURCATION_PROBABILITIES.get(position, 0):
        return UPPER_PREMOLAR_ROOTS
    return SINGLE_ROOT


def _generate_root_mask(rng: Generator, fdi: int, size: Dimensions, x: Array, y: Array, z: Array) -> Array:
    half_width = size.neck_width / 2
    half_depth = size.neck_depth / 2
    depth = z - size.crown_length
    roots = _sample_roots(rng, fdi)
    amplitude = DIVERGENCE_AMPLITUDE * DIVERGENCE_SCALE.sample_value(rng)
    normalised_radii = []
    for root in roots:
        length_fraction = (depth / (size.root_length * ROOT_LENGTH_SCALE.sample_value(rng))).clip(0, 1)
        taper = (1 - length_fraction ** TAPER_EXPONENT.sample_value(rng)) ** APEX_ROUNDING_EXPONENT + MIN_TAPER
        divergence = CERVICAL_DIVERGENCE + amplitude * np.sin(
            length_fraction * DIVERGENCE_ARC_RADIANS.sample_value(rng)
        )
        deflection = APEX_DEFLECTION_MM.sample_value(rng)
        dx = x - root.offset_x * half_width * divergence - deflection[0] * length_fraction**3
        dy = y - root.offset_y * half_depth * divergence - deflection[1] * length_fraction**3
        radius = np.hypot(dx / (root.radius_x * half_width * taper), dy / (root.radius_y * half_depth * taper))
        normalised_radii.append(radius + (length_fraction == 1))
    exponent = TRUNK_SECTION_EXPONENT
    trunk_radius = (np.abs(x / half_width) ** exponent + np.abs(y / half_depth) ** exponent) ** (1 / exponent)
    root_radius = np.min(normalised_radii, axis=0).clip(0, MAX_NORMALISED_RADIUS)
    root_weight = (depth / TRUNK_LENGTH_MM.sample_value(rng)).clip(0, 1) ** TRUNK_BLEND_EXPONENT
    return ((1 - root_weight) * trunk_radius + root_weight * root_radius < 1) & (depth > 0)
