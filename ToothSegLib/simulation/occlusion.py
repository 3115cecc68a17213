"""Positioning the lower jaw against the upper."""

import numpy as np
from numpy.random import Generator

from ..anatomy.fdi import get_tooth_position
from ..core.volume import Array, create_affine
from ..imaging.distributions import NormalVector, Uniform
from .phantom import DentalPhantom
from .tooth_positions import FIRST_PREMOLAR, LATERAL_INCISOR, SECOND_MOLAR

HORIZONTAL_SHIFT_MM = NormalVector(std=(0.8, 1.3))
# The posterior crowns are compared as axial height maps with 1 mm cells, centred on the origin.
HEIGHT_MAP_RADIUS_MM = 80
CONTACT_PERCENTILE = Uniform(2, 15)
OVERBITE_MM = Uniform(0, 3.5)
# Limits on the incisors' elevation, relative to the posterior teeth's.
MAX_ANTERIOR_DEFICIT_MM = 0.5
MAX_ANTERIOR_EXCESS_MM = 2.5

NARROW_OPENING_PROBABILITY = 0.6
NARROW_OPENING_MM = Uniform(0.5, 5)
WIDE_OPENING_MM = Uniform(5, 16)
POSTERIOR_OPENING_FRACTION = 0.7


def sample_occlusion_transform(rng: Generator, phantom: DentalPhantom, *, closed: bool) -> Array:
    """Sample the 4x4 matrix that brings the lower jaw into contact and then, unless `closed`, opens it."""
    lower_shift = np.append(HORIZONTAL_SHIFT_MM.sample_value(rng), 0)
    height_maps = np.full((2, 2 * HEIGHT_MAP_RADIUS_MM, 2 * HEIGHT_MAP_RADIUS_MM), np.inf)
    for height_map, jaw, sign, shift in zip(height_maps, phantom.jaws, (1, -1), (0, lower_shift), strict=True):
        teeth = [tooth for tooth in jaw.teeth if FIRST_PREMOLAR <= get_tooth_position(tooth.fdi) <= SECOND_MOLAR]
        points = np.concatenate([tooth.crown_points_mm for tooth in teeth]) + shift
        np.minimum.at(height_map, tuple((points[:, :2] + HEIGHT_MAP_RADIUS_MM).astype(int).T), sign * points[:, 2])
    gaps = height_maps.sum(0)
    overlaps = np.isfinite(gaps)
    posterior_y = np.argwhere(overlaps)[:, 1].mean() - HEIGHT_MAP_RADIUS_MM
    posterior_elevation = np.percentile(gaps[overlaps], CONTACT_PERCENTILE.sample_value(rng))
    upper_incisors, lower_incisors = (
        np.mean([tooth.origin_mm for tooth in jaw.teeth if get_tooth_position(tooth.fdi) <= LATERAL_INCISOR], axis=0)
        for jaw in phantom.jaws
    )
    anterior_elevation = np.clip(
        upper_incisors[2] - lower_incisors[2] + OVERBITE_MM.sample_value(rng),
        posterior_elevation - MAX_ANTERIOR_DEFICIT_MM,
        posterior_elevation + MAX_ANTERIOR_EXCESS_MM,
    )
    if not closed:
        opening_mm = (NARROW_OPENING_MM if rng.random() < NARROW_OPENING_PROBABILITY else WIDE_OPENING_MM).sample_value(
            rng
        )
        anterior_elevation -= opening_mm
        posterior_elevation -= POSTERIOR_OPENING_FRACTION * opening_mm
    slope = (posterior_elevation - anterior_elevation) / (posterior_y - lower_incisors[1])
    shear = np.eye(3)
    shear[2, 1] = slope
    return create_affine(shear, lower_shift + np.array([0, 0, posterior_elevation - slope * posterior_y]))
