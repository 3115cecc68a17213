"""Scans without a dental region, in which nothing should be detected."""

import numpy as np
from numpy.random import Generator
from torch import Tensor

from ..core.volume import Grid, LabelledScan, Volume
from ..imaging.distributions import LogUniform, Uniform
from ..imaging.filters import generate_noise

COARSE_GRAIN_MM = LogUniform(2, 25)
FINE_GRAIN_MM = 2.5
FINE_AMPLITUDE = Uniform(0, 0.4)
PLAIN_NOISE_PROBABILITY = 0.5
PLAIN_NOISE_SCALE = Uniform(0.3, 0.8)

# Thresholds are in standard deviations of the noise.
EDGE_SLOPE = 8
BONE_THRESHOLD = Uniform(0.3, 1.5)
BONE_INTENSITY = Uniform(0.8, 1.6)
MARROW_THRESHOLD = 1.7
MARROW_CONTRAST = Uniform(0, 0.8)
AIR_THRESHOLD = 0.8
AIR_CONTRAST = 0.7


def generate_negative_scan(rng: Generator, grid: Grid) -> LabelledScan:
    """Generate smooth noise, either plain or thresholded into air, soft tissue and bone, with empty labels."""
    voxel_mm = grid.spacing_mm[0]
    noise = generate_noise(rng, grid.shape, COARSE_GRAIN_MM.sample_value(rng) / voxel_mm)
    noise += FINE_AMPLITUDE.sample_value(rng) * generate_noise(rng, grid.shape, FINE_GRAIN_MM / voxel_mm)
    if rng.random() < PLAIN_NOISE_PROBABILITY:
        image = noise * PLAIN_NOISE_SCALE.sample_value(rng)
    else:
        bone = _threshold_noise(noise, BONE_THRESHOLD.sample_value(rng))
        bone -= MARROW_CONTRAST.sample_value(rng) * _threshold_noise(noise, MARROW_THRESHOLD)
        image = bone * BONE_INTENSITY.sample_value(rng) - AIR_CONTRAST * _threshold_noise(-noise, AIR_THRESHOLD)
    zeros = np.zeros(grid.shape, dtype=np.uint8)
    return LabelledScan(Volume(image.half().numpy(), grid.affine), zeros, zeros)


def _threshold_noise(noise: Tensor, threshold: float) -> Tensor:
    return ((noise - threshold) * EDGE_SLOPE).clamp(0, 1)
