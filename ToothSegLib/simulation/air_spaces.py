"""The air outside the face and in the oral cavity, pharynx and sinuses. Coordinates are the phantom's, in LPS."""

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from ..core.volume import Grid
from ..imaging.distributions import Choice, Uniform
from ..imaging.filters import blur_volume, generate_noise
from ..imaging.resample import create_coordinate_grid
from .phantom import MAX_DISTANCE_MM, DentalPhantom

NOISE_GRAIN_MM = Uniform(10, 24)
MAX_AIR_DISTANCE_MM = 4
SMOOTHING_SIGMA_VOXELS = 0.5

# The head is a superellipsoid. Each _SCALE_MM converts a dimensionless field to an approximate distance.
LIP_THICKNESS_MM = Uniform(7, 16)
HEAD_HALF_WIDTH_MM = Uniform(62, 82)
HEAD_HALF_LENGTH_MM = Uniform(90, 105)
HEAD_HALF_HEIGHT_MM = 135
HEAD_Z_MM = 30
HEAD_EXPONENTS = (1.8, 2.2, 5)
HEAD_SCALE_MM = 40
SKIN_ROUGHNESS_MM = 1.5
MIN_SKIN_THICKNESS_MM = 5
CHIN_DEPTH_MM = Uniform(48, 65)
NECK_Y_MM = Uniform(20, 35)
# The larger offset removes the air beneath the chin.
SUBMENTAL_OFFSET_MM = Choice((0, 3 * MAX_DISTANCE_MM))

# Air pockets are thresholded noise, and likeliest near the occlusal plane.
POCKET_THRESHOLD = Uniform(0.6, 2.6)
POCKET_OCCLUSAL_BIAS = 2.2
POCKET_HALF_HEIGHT_MM = Uniform(4, 10)
POCKET_SCALE_MM = 4
POCKET_MAX_X_MM = Uniform(28, 42)
PALATAL_WIDTH_RATIO = 1.2
PALATAL_LENGTH_RATIO = 1.7
PALATAL_Z_MM = Uniform(4, 14)
PALATAL_RADIUS_MM = Uniform(-4, 17)
PALATAL_ROUGHNESS_MM = 2
PHARYNX_WIDTH_RATIO = 1.8
PHARYNX_Y_MM = Uniform(36, 48)
PHARYNX_RADIUS_MM = Uniform(3, 8)
PHARYNX_ROUGHNESS_MM = 1.5
PHARYNX_MAX_Z_MM = 35
ORAL_MUCOSA_MM = Uniform(0.8, 2.2)
ORAL_Z_MM = 5
ORAL_HALF_HEIGHT_MM = 45

SINUS_FLOOR_Z_MM = Uniform(17, 25)
SINUS_ROUGHNESS_MM = 2
SINUS_MAX_X_MM = Uniform(32, 42)
SINUS_MAX_Y_MM = 40
SINUS_MAX_Z_MM = 62
SINUS_LIP_DISTANCE_MM = 22
SINUS_MUCOSA_MM = Uniform(-0.3, 1.2)
OPACITY_GRAIN_MM = 9
OPACITY_THRESHOLD = Uniform(0, 2)
OPACITY_SCALE_MM = 3


def generate_air_spaces(rng: Generator, grid: Grid, phantom: DentalPhantom, bone: Tensor) -> Tensor:
    """Return a field on `grid` that is negative in air, given the signed distance to `bone` on the same grid."""
    coordinates = create_coordinate_grid(grid.shape, grid.affine)
    lip_y = min(tooth.origin_mm[1] for tooth in phantom.teeth) - LIP_THICKNESS_MM.sample_value(rng)
    occlusal_z = float(np.mean([tooth.origin_mm[2] for tooth in phantom.teeth]))
    noise = generate_noise(rng, grid.shape, NOISE_GRAIN_MM.sample_value(rng) / grid.spacing_mm[0])
    exterior = torch.maximum(_generate_exterior(rng, coordinates, noise, lip_y), MIN_SKIN_THICKNESS_MM - bone)
    oral = torch.maximum(
        _generate_oral_air(rng, coordinates, noise, occlusal_z), ORAL_MUCOSA_MM.sample_value(rng) - bone
    )
    sinuses = _generate_sinuses(rng, coordinates, noise, lip_y, grid.spacing_mm[0])
    sinuses = torch.maximum(sinuses, SINUS_MUCOSA_MM.sample_value(rng) - bone)
    air = torch.minimum(torch.minimum(exterior, oral), sinuses)
    return blur_volume(air.clamp(-MAX_AIR_DISTANCE_MM, MAX_AIR_DISTANCE_MM), SMOOTHING_SIGMA_VOXELS)


def _generate_exterior(rng: Generator, coordinates: Tensor, noise: Tensor, lip_y: float) -> Tensor:
    x, y, z = coordinates.unbind(-1)
    half_width_mm = HEAD_HALF_WIDTH_MM.sample_value(rng)
    half_length_mm = HEAD_HALF_LENGTH_MM.sample_value(rng)
    head = (
        (x / half_width_mm).abs() ** HEAD_EXPONENTS[0]
        + ((y - lip_y - half_length_mm) / half_length_mm).abs() ** HEAD_EXPONENTS[1]
        + ((z - HEAD_Z_MM) / HEAD_HALF_HEIGHT_MM).abs() ** HEAD_EXPONENTS[2]
    )
    submental = torch.maximum(
        z + CHIN_DEPTH_MM.sample_value(rng), NECK_Y_MM.sample_value(rng) - y
    ) + SUBMENTAL_OFFSET_MM.sample_value(rng)
    return torch.minimum(HEAD_SCALE_MM * (1 - head) + SKIN_ROUGHNESS_MM * noise, submental)


def _generate_oral_air(rng: Generator, coordinates: Tensor, noise: Tensor, occlusal_z: float) -> Tensor:
    x, y, z = coordinates.unbind(-1)
    pockets = POCKET_THRESHOLD.sample_value(rng) - noise
    pockets -= POCKET_OCCLUSAL_BIAS * torch.exp(-(((z - occlusal_z) / POCKET_HALF_HEIGHT_MM.sample_value(rng)) ** 2))
    pockets = torch.maximum(POCKET_SCALE_MM * pockets, x.abs() - POCKET_MAX_X_MM.sample_value(rng))
    radius = torch.sqrt(
        (x / PALATAL_WIDTH_RATIO) ** 2 + (y / PALATAL_LENGTH_RATIO) ** 2 + (z - PALATAL_Z_MM.sample_value(rng)) ** 2
    )
    palatal = radius - PALATAL_RADIUS_MM.sample_value(rng) + PALATAL_ROUGHNESS_MM * noise
    pharynx = torch.hypot(x / PHARYNX_WIDTH_RATIO, y - PHARYNX_Y_MM.sample_value(rng)) - PHARYNX_RADIUS_MM.sample_value(
        rng
    )
    pharynx = torch.maximum(pharynx + PHARYNX_ROUGHNESS_MM * noise, z - PHARYNX_MAX_Z_MM)
    air = torch.minimum(torch.minimum(pockets, palatal), pharynx)
    return torch.maximum(air, (z - ORAL_Z_MM).abs() - ORAL_HALF_HEIGHT_MM)


def _generate_sinuses(rng: Generator, coordinates: Tensor, noise: Tensor, lip_y: float, voxel_mm: float) -> Tensor:
    x, y, z = coordinates.unbind(-1)
    boundaries = [
        SINUS_FLOOR_Z_MM.sample_value(rng) - z + SINUS_ROUGHNESS_MM * noise,
        z - SINUS_MAX_Z_MM,
        x.abs() - SINUS_MAX_X_MM.sample_value(rng),
        lip_y + SINUS_LIP_DISTANCE_MM - y,
        y - SINUS_MAX_Y_MM,
    ]
    opacity = generate_noise(rng, tuple(noise.shape), OPACITY_GRAIN_MM / voxel_mm) - OPACITY_THRESHOLD.sample_value(rng)
    return torch.maximum(torch.stack(boundaries).amax(0), OPACITY_SCALE_MM * opacity)
