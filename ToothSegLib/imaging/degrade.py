"""Random scanner degradation of a clean image, over wider ranges than real scanners span.

Intensities are normalised as in `intensity`: soft tissue is 0 and dentine about 1.
"""

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from .distributions import LogUniform, Uniform
from .filters import blur_volume, generate_noise

# Some scanners show bone as bright as dentine, and some much darker.
GAMMA_PROBABILITY = 0.3
GAMMA = LogUniform(0.7, 1.5)
MIN_GAMMA_BASE = 1e-4

BLUR_SIGMA_MM = LogUniform(0.09, 0.55)
THICK_SLICE_PROBABILITY = 0.2
THICK_SLICE_SIGMA_MM = Uniform(0.3, 0.75)

SHARPENING_PROBABILITY = 0.35
SHARPENING_AMOUNT = Uniform(0.2, 1.0)
SHARPENING_SIGMA_RATIO = Uniform(1.2, 2.5)
MIN_SHARPENING_SIGMA_VOXELS = 0.6

GAIN_FIELD_AMPLITUDE = Uniform(0, 0.12)
GAIN_FIELD_GRAIN_MM = 25
OFFSET_FIELD_AMPLITUDE = Uniform(0, 0.09)
OFFSET_FIELD_GRAIN_MM = 18

# Noise averages out in voxels larger than NOISE_REFERENCE_VOXEL_MM.
NOISE_STD = LogUniform(0.012, 0.17)
NOISE_REFERENCE_VOXEL_MM = 0.35
NOISE_AVERAGING_EXPONENT = 0.6
NOISE_GRAIN_SIGMA_RATIO = Uniform(1.5, 3)
MIN_NOISE_GRAIN_MM = 0.3

AIR_CLIPPING_PROBABILITY = 0.15
CLIPPED_MIN_INTENSITY = Uniform(-0.5, -0.1)
UNCLIPPED_MIN_INTENSITY = -1.2
SATURATION_PROBABILITY = 0.3
SATURATED_MAX_INTENSITY = Uniform(1.15, 2)
UNSATURATED_MAX_INTENSITY = Uniform(1.8, 6)


def degrade_image(rng: Generator, image: Tensor, voxel_mm: float) -> Tensor:
    """Apply gamma, blur, edge enhancement, shading, noise and saturation to an image (slice, row, column)."""
    shape = tuple(image.shape)
    device = image.device
    if rng.random() < GAMMA_PROBABILITY:
        image = torch.where(
            (image > 0) & (image < 1), image.clamp(min=MIN_GAMMA_BASE) ** GAMMA.sample_value(rng), image
        )

    sigma_mm = np.full(3, BLUR_SIGMA_MM.sample_value(rng))
    if rng.random() < THICK_SLICE_PROBABILITY:
        sigma_mm[0] = max(sigma_mm[0], THICK_SLICE_SIGMA_MM.sample_value(rng))
    image = blur_volume(image, sigma_mm / voxel_mm)
    if rng.random() < SHARPENING_PROBABILITY:
        amount = SHARPENING_AMOUNT.sample_value(rng)
        sigma_voxels = max(
            MIN_SHARPENING_SIGMA_VOXELS, SHARPENING_SIGMA_RATIO.sample_value(rng) * sigma_mm[1] / voxel_mm
        )
        image = image + amount * (image - blur_volume(image, sigma_voxels))

    gain = 1 + GAIN_FIELD_AMPLITUDE.sample_value(rng) * generate_noise(
        rng, shape, GAIN_FIELD_GRAIN_MM / voxel_mm, device
    )
    offset = OFFSET_FIELD_AMPLITUDE.sample_value(rng) * generate_noise(
        rng, shape, OFFSET_FIELD_GRAIN_MM / voxel_mm, device
    )
    image = image * gain + offset

    noise_std = NOISE_STD.sample_value(rng) * min(1, (NOISE_REFERENCE_VOXEL_MM / voxel_mm) ** NOISE_AVERAGING_EXPONENT)
    grain_mm = np.maximum(sigma_mm * NOISE_GRAIN_SIGMA_RATIO.sample_value(rng), MIN_NOISE_GRAIN_MM)
    image = image + noise_std * generate_noise(rng, shape, grain_mm / voxel_mm, device)

    is_air_clipped = rng.random() < AIR_CLIPPING_PROBABILITY
    min_intensity = CLIPPED_MIN_INTENSITY.sample_value(rng) if is_air_clipped else UNCLIPPED_MIN_INTENSITY
    max_intensity = SATURATED_MAX_INTENSITY if rng.random() < SATURATION_PROBABILITY else UNSATURATED_MAX_INTENSITY
    return image.clamp(min_intensity, max_intensity.sample_value(rng))
