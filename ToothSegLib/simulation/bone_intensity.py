"""The intensity of bone: cortex, trabecular bone, dense islands, and the lamina dura of each socket."""

import torch
from numpy.random import Generator
from torch import Tensor

from ..imaging.distributions import Uniform
from ..imaging.filters import generate_noise

# Each MANDIBLE_ value is added to the maxilla's.
CORTEX_INTENSITY = Uniform(0.62, 0.95)
MANDIBLE_CORTEX_INTENSITY = Uniform(0, 0.25)
CORTEX_THICKNESS_MM = Uniform(0.4, 1.3)
MANDIBLE_CORTEX_THICKNESS_MM = Uniform(0.4, 1.9)
CORTEX_THICKNESS_VARIATION = 0.2
CORTEX_TRANSITION_MM = Uniform(0.3, 1)

MARROW_INTENSITY = Uniform(0.05, 0.5)
MANDIBLE_MARROW_INTENSITY = Uniform(-0.05, 0.2)
DENSE_MANDIBLE_MARROW_INTENSITY = Uniform(0, 0.3)
MARROW_VARIATION = Uniform(0.03, 0.14)

# Trabeculae average out in voxels larger than TRABECULAR_REFERENCE_VOXEL_MM.
TRABECULAR_GRAIN_MM = Uniform(0.6, 1.4)
TRABECULAR_NOISE_LIMITS = (-1, 1.6)
TRABECULAR_CONTRAST = Uniform(0.06, 0.28)
TRABECULAR_REFERENCE_VOXEL_MM = 0.4
TRABECULAR_AVERAGING_EXPONENT = 0.7

# Thresholds are in standard deviations of the noise.
ISLAND_THRESHOLD = Uniform(2, 3.5)
DENSE_ISLAND_THRESHOLD = Uniform(1, 2.2)
ISLAND_EDGE_SLOPE = 3
LAMINA_DURA_THICKNESS_MM = Uniform(0.5, 0.9)
LAMINA_DURA_WEIGHT = Uniform(0.1, 0.9)


def generate_bone_intensity(
    rng: Generator,
    bone: Tensor,
    mandible_weight: Tensor,
    noise: Tensor,
    tooth_distance: Tensor,
    voxel_mm: float,
    *,
    is_dense: bool,
) -> Tensor:
    """Return the intensity that each voxel has if it is bone. All tensors have the same shape.

    Args:
        rng: The random generator.
        bone: Signed distance to bone.
        mandible_weight: 0 in the maxilla and 1 in the mandible.
        noise: Smooth noise of unit variance.
        tooth_distance: Signed distance to the nearest tooth.
        voxel_mm: The isotropic spacing.
        is_dense: Whether the marrow is denser and has more islands.
    """
    cortex = (mandible_weight * MANDIBLE_CORTEX_INTENSITY.sample_value(rng)).add_(CORTEX_INTENSITY.sample_value(rng))
    marrow = MARROW_INTENSITY.sample_value(rng) + MANDIBLE_MARROW_INTENSITY.sample_value(rng) * mandible_weight
    marrow += MARROW_VARIATION.sample_value(rng) * noise
    if is_dense:
        marrow += DENSE_MANDIBLE_MARROW_INTENSITY.sample_value(rng) * mandible_weight
    trabeculae = generate_noise(rng, tuple(bone.shape), TRABECULAR_GRAIN_MM.sample_value(rng) / voxel_mm)
    attenuation = min(1, (TRABECULAR_REFERENCE_VOXEL_MM / voxel_mm) ** TRABECULAR_AVERAGING_EXPONENT)
    marrow.add_(trabeculae.clamp_(*TRABECULAR_NOISE_LIMITS), alpha=TRABECULAR_CONTRAST.sample_value(rng) * attenuation)

    thickness = (mandible_weight * MANDIBLE_CORTEX_THICKNESS_MM.sample_value(rng)).add_(
        CORTEX_THICKNESS_MM.sample_value(rng)
    )
    thickness.mul_((noise * CORTEX_THICKNESS_VARIATION).add_(1))
    shell = ((bone + thickness) / max(voxel_mm, CORTEX_TRANSITION_MM.sample_value(rng))).add_(0.5).clamp_(0, 1)
    island_threshold = (DENSE_ISLAND_THRESHOLD if is_dense else ISLAND_THRESHOLD).sample_value(rng)
    islands = ((noise - island_threshold) * ISLAND_EDGE_SLOPE).clamp_(0, 1)
    lamina_dura = ((LAMINA_DURA_THICKNESS_MM.sample_value(rng) - tooth_distance) / voxel_mm).add_(0.5).clamp_(0, 1)
    lamina_dura.mul_(LAMINA_DURA_WEIGHT.sample_value(rng))
    return marrow.lerp_(cortex, torch.maximum(torch.maximum(shell, islands), lamina_dura))
