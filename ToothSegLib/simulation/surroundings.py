"""The structures that surround the teeth, as smooth fields on a grid. Coordinates are the phantom's, in LPS."""

import numpy as np
import torch
from numpy.random import Generator
from scipy.spatial.transform import Rotation
from torch import Tensor

from ..core.volume import Grid, Volume, create_affine
from ..imaging.distributions import Choice, NormalVector, Uniform
from ..imaging.filters import generate_noise
from ..imaging.resample import create_coordinate_grid, resample_volume
from .phantom import MAX_DISTANCE_MM, DentalPhantom

ROUGHNESS_GRAIN_MM = 6

# Distractors are random sheets and blobs of bone: negatives that are as bright as teeth. Thresholds are in standard
# deviations of noise, and each _SCALE_MM converts those to an approximate distance.
DISTRACTOR_GRAIN_MM = Uniform(9, 18)
DISTRACTOR_ROUGHNESS = 0.2
SHEET_SCALE_MM = 7
SHEET_HALF_THICKNESS_MM = Uniform(0, 1)
BLOB_THRESHOLD = Uniform(1.4, 2.4)
BLOB_SCALE_MM = 6
DISTRACTOR_MASK_GRAIN_MM = 22
DISTRACTOR_MASK_THRESHOLD = Uniform(-0.3, 1.8)
DISTRACTOR_MASK_SCALE_MM = 5
DENTAL_REGION_CENTRE_MM = (0, 2, -5)
DENTAL_REGION_HALF_SIZE_MM = (38, 36, 34)

SPINE_WIDTH_RATIO = 1.4
SPINE_Y_MM = Uniform(52, 68)
SPINE_RADIUS_MM = Uniform(6, 9)
SPINE_ROUGHNESS_MM = 1.2
SPINE_MAX_Z_MM = 25
# Intervertebral discs are the peaks of a cosine along z.
DISC_MM_PER_RADIAN = Uniform(2.4, 3)
DISC_PHASE_RADIANS = Uniform(0, 6)
DISC_THRESHOLD = 0.85
DISC_SCALE_MM = 4

PROCEDURAL_VAULT_PROBABILITY = 0.15
VAULT_Y_MM = 70
VAULT_Z_MM = 85
VAULT_WIDTH_RATIO = 0.8
VAULT_HEIGHT_RATIO = 0.75
VAULT_RADIUS_MM = Uniform(80, 92)
VAULT_HALF_THICKNESS_MM = Uniform(2, 3.5)
VAULT_ROUGHNESS_MM = 0.4
SKULL_ROTATION_DEGREES = NormalVector(std=(6, 2, 2))
SKULL_SCALE = Uniform(0.92, 1.12)
SKULL_SHIFT_MM = NormalVector(std=(2, 2, 2))

UPPER_RESORPTION_MM = Uniform(7, 12)
LOWER_RESORPTION_MM = Uniform(7, 14)
RESORPTION_FALLOFF_Y_MM = 10
RESORPTION_GRAIN_MM = 12

BLOCK_AT_RANDOM_TOOTH_PROBABILITY = 0.5
ANTERIOR_BLOCK_POSITION_MM = (0, -40, 0)
BLOCK_HALF_WIDTH_MM = Uniform(4, 12)
BLOCK_HALF_DEPTH_MM = Uniform(4, 18)
BLOCK_INDENTATION_MM = Uniform(-0.5, 0.8)
BLOCK_Y_SHIFT_MM = Uniform(-6, 3)
BLOCK_ROUGHNESS_MM = Uniform(0, 1.2)
BLOCK_GRAIN_MM = 5
BITE_PLATE_PROBABILITY = 0.3
BITE_PLATE_HALF_WIDTH_MM = Uniform(20, 36)
BITE_PLATE_HALF_THICKNESS_MM = Uniform(1, 3.5)
BITE_PLATE_ELEVATION_SCALE = Uniform(0, 2)


def generate_surrounding_bones(rng: Generator, grid: Grid, skull: Volume | None) -> Tensor:
    """Return the signed distance to distractors, the spine, and either `skull` or a procedural cranial vault."""
    coordinates = create_coordinate_grid(grid.shape, grid.affine)
    x, y, z = coordinates.unbind(-1)
    roughness = generate_noise(rng, grid.shape, ROUGHNESS_GRAIN_MM / grid.spacing_mm[0])
    distractors = _generate_distractors(rng, grid, roughness)
    offsets = (coordinates - torch.tensor(DENTAL_REGION_CENTRE_MM)).abs()
    dental_region = (offsets - torch.tensor(DENTAL_REGION_HALF_SIZE_MM)).amax(-1)
    spine = torch.hypot(x / SPINE_WIDTH_RATIO, y - SPINE_Y_MM.sample_value(rng)) - SPINE_RADIUS_MM.sample_value(rng)
    spine = torch.maximum(spine + SPINE_ROUGHNESS_MM * roughness, z - SPINE_MAX_Z_MM)
    discs = torch.cos(z / DISC_MM_PER_RADIAN.sample_value(rng) + DISC_PHASE_RADIANS.sample_value(rng))
    spine = torch.maximum(spine, DISC_SCALE_MM * (discs - DISC_THRESHOLD))
    bones = torch.minimum(torch.maximum(distractors, -dental_region), spine)
    if skull is None or rng.random() < PROCEDURAL_VAULT_PROBABILITY:
        radius = torch.sqrt(
            (x / VAULT_WIDTH_RATIO) ** 2 + (y - VAULT_Y_MM) ** 2 + ((z - VAULT_Z_MM) / VAULT_HEIGHT_RATIO) ** 2
        )
        vault = (radius - VAULT_RADIUS_MM.sample_value(rng)).abs() - VAULT_HALF_THICKNESS_MM.sample_value(rng)
        return torch.minimum(bones, vault + VAULT_ROUGHNESS_MM * roughness)
    rotation = Rotation.from_rotvec(SKULL_ROTATION_DEGREES.sample_value(rng), degrees=True).as_matrix()
    skull = skull.apply_transform(
        create_affine(rotation * SKULL_SCALE.sample_array(rng, 3), SKULL_SHIFT_MM.sample_value(rng))
    )
    return torch.minimum(bones, resample_volume(skull, grid, MAX_DISTANCE_MM))


def generate_ridge_resorption(rng: Generator, grid: Grid, phantom: DentalPhantom) -> Tensor:
    """Return a field that is positive where edentulous jaws are resorbed."""
    _, y, z = create_coordinate_grid(grid.shape, grid.affine).unbind(-1)
    upper_z, lower_z = (float(np.mean([tooth.origin_mm[2] for tooth in jaw.teeth])) for jaw in phantom.jaws)
    resorption = torch.minimum(
        upper_z + UPPER_RESORPTION_MM.sample_value(rng) - z, z - lower_z + LOWER_RESORPTION_MM.sample_value(rng)
    )
    resorption -= (y - RESORPTION_FALLOFF_Y_MM).clamp(min=0)
    return resorption + generate_noise(rng, grid.shape, RESORPTION_GRAIN_MM / grid.spacing_mm[0])


def generate_bite_block(rng: Generator, grid: Grid, phantom: DentalPhantom) -> Tensor:
    """Return the signed distance to a block between opposing teeth, or to a plate between the arches."""
    is_at_random_tooth = rng.random() < BLOCK_AT_RANDOM_TOOTH_PROBABILITY
    target = (
        Choice(phantom.upper.teeth).sample_value(rng).origin_mm if is_at_random_tooth else ANTERIOR_BLOCK_POSITION_MM
    )
    upper, lower = (
        min((tooth.origin_mm for tooth in jaw.teeth), key=lambda origin: float(np.linalg.norm(origin - target)))
        for jaw in phantom.jaws
    )
    half_gap_mm = max((upper[2] - lower[2]) / 2, 0.0)
    half_size = torch.tensor(
        [
            BLOCK_HALF_WIDTH_MM.sample_value(rng),
            BLOCK_HALF_DEPTH_MM.sample_value(rng),
            half_gap_mm + BLOCK_INDENTATION_MM.sample_value(rng),
        ]
    ).float()
    if rng.random() < BITE_PLATE_PROBABILITY:
        half_size[:2] = BITE_PLATE_HALF_WIDTH_MM.sample_value(rng)
        half_size[2] = min(float(half_size[2]), BITE_PLATE_HALF_THICKNESS_MM.sample_value(rng))
        upper, lower = (np.mean([tooth.origin_mm for tooth in jaw.teeth], axis=0) for jaw in phantom.jaws)
        clearance_mm = max(upper[2] - lower[2] - 2 * float(half_size[2]), 0)
        lower[2] += clearance_mm * BITE_PLATE_ELEVATION_SCALE.sample_value(rng)
    centre = torch.tensor((upper + lower) / 2 + (0, BLOCK_Y_SHIFT_MM.sample_value(rng), 0)).float()
    block = ((create_coordinate_grid(grid.shape, grid.affine) - centre).abs() - half_size).amax(-1)
    return block + BLOCK_ROUGHNESS_MM.sample_value(rng) * generate_noise(
        rng, grid.shape, BLOCK_GRAIN_MM / grid.spacing_mm[0]
    )


def _generate_distractors(rng: Generator, grid: Grid, roughness: Tensor) -> Tensor:
    voxel_mm = grid.spacing_mm[0]
    noise = (
        generate_noise(rng, grid.shape, DISTRACTOR_GRAIN_MM.sample_value(rng) / voxel_mm)
        + DISTRACTOR_ROUGHNESS * roughness
    )
    sheets = noise.abs() * SHEET_SCALE_MM - SHEET_HALF_THICKNESS_MM.sample_value(rng)
    blobs = (BLOB_THRESHOLD.sample_value(rng) - noise) * BLOB_SCALE_MM
    mask = generate_noise(
        rng, grid.shape, DISTRACTOR_MASK_GRAIN_MM / voxel_mm
    ) + DISTRACTOR_MASK_THRESHOLD.sample_value(rng)
    return torch.maximum(torch.minimum(sheets, blobs), DISTRACTOR_MASK_SCALE_MM * mask)
