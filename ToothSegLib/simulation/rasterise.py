"""Rasterising a phantom and its surroundings on a grid."""

import torch
from numpy.random import Generator
from torch import Tensor

from ..anatomy.fdi import IMPLANT
from ..core.volume import Grid, LabelledScan, Volume
from ..imaging.distributions import Choice, Uniform
from ..imaging.filters import generate_noise
from ..imaging.resample import resample_volume
from .air_spaces import generate_air_spaces
from .bone_intensity import generate_bone_intensity
from .hardware import generate_plate
from .patient_parameters import PatientParameters
from .phantom import MAX_DISTANCE_MM, DentalPhantom
from .streaks import simulate_streaks
from .surroundings import generate_bite_block, generate_ridge_resorption, generate_surrounding_bones
from .tooth_rasteriser import ToothRasteriser
from .traits import Trait

# Smooth fields are computed on a coarser grid.
COARSE_VOXEL_MM = 0.9
COARSE_MARGIN_MM = 0.5
MAX_OCCUPANCY = 255

BONE_NOISE_GRAIN_MM = Uniform(4, 8)
BONE_ROUGHNESS_MM = Uniform(0, 0.2)
BONE_DILATION_MM = Uniform(-0.1, 0.5)
JAW_TRANSITION_PER_MM = 0.2
ISLAND_INTENSITY = Uniform(0.8, 1.3)
ISLAND_EDGE_VOXELS = Uniform(1, 4)

# The periodontal ligament is a dark line between root and bone, too thin to resolve in many scans.
LIGAMENT_WIDTH_MM = Uniform(0.03, 0.33)
LIGAMENT_WIDTH_VARIATION = 0.3
RADIOLUCENCY_BONE_MARGIN_MM = 0.3
RADIOLUCENCY_CONTRAST = Uniform(0.6, 1)

AIR_CONTRAST = Uniform(0.35, 1.0)
AIR_UNDERSHOOT = Uniform(0, 0.15)
FAT_GRAIN_MM = Uniform(5, 12)
FAT_NOISE_THRESHOLD = 0.3
MAX_FAT_FRACTION = 0.5
FAT_CONTRAST = Uniform(0, 0.2)
BITE_BLOCK_INTENSITY = Uniform(-0.2, 0.95)
PLATE_COUNT = Choice((2, 3, 4, 5, 6))
MIN_METAL_INTENSITY = 0.01
DRY_SKULL_GAMMA = Uniform(0.6, 1)


def rasterise_phantom(
    rng: Generator, phantom: DentalPhantom, patient: PatientParameters, skull: Volume | None, grid: Grid
) -> LabelledScan:
    """Rasterise a sharp, noise-free scan with streaks. `imaging.degrade` adds the remaining scanner effects.

    Args:
        rng: The random generator.
        phantom: The teeth and jaws.
        patient: Their tissue properties and traits.
        skull: Signed distance to the skull, or None for a procedural cranial vault.
        grid: An isotropic, axis-aligned grid.
    """
    voxel_mm = float(grid.spacing_mm[0])
    coarse_grid = Grid.from_points(grid.corners_mm, max(COARSE_VOXEL_MM, voxel_mm), COARSE_MARGIN_MM)

    def upsample_field(field: Tensor) -> Tensor:
        return resample_volume(Volume(field.numpy(), coarse_grid.affine), grid)

    def compute_occupancy(distance: Tensor) -> Tensor:
        return (distance * (-1 / voxel_mm)).add_(0.5).clamp_(0, 1)

    teeth = ToothRasteriser(rng, phantom, patient, grid)
    maxilla, mandible = (resample_volume(jaw.bone, grid, MAX_DISTANCE_MM) for jaw in phantom.jaws)
    bone_noise = generate_noise(rng, grid.shape, BONE_NOISE_GRAIN_MM.sample_value(rng) / voxel_mm)
    bone = torch.minimum(
        torch.minimum(maxilla, mandible), upsample_field(generate_surrounding_bones(rng, coarse_grid, skull))
    )
    bone.add_(bone_noise, alpha=BONE_ROUGHNESS_MM.sample_value(rng)).sub_(BONE_DILATION_MM.sample_value(rng))
    bone = torch.minimum(bone, teeth.alveolar_bone)
    if Trait.TOOTHLESS in patient.traits:
        bone = torch.maximum(bone, upsample_field(generate_ridge_resorption(rng, coarse_grid, phantom)))

    coarse_bone = resample_volume(Volume(bone.numpy(), grid.affine), coarse_grid, MAX_DISTANCE_MM)
    air = generate_air_spaces(rng, coarse_grid, phantom, coarse_bone)
    air_intensity = -AIR_CONTRAST.sample_value(rng)
    fat_noise = generate_noise(rng, coarse_grid.shape, FAT_GRAIN_MM.sample_value(rng) / coarse_grid.spacing_mm[0])
    fat = (fat_noise - FAT_NOISE_THRESHOLD).clamp(0, MAX_FAT_FRACTION) * FAT_CONTRAST.sample_value(rng)
    image = compute_occupancy(upsample_field(air)).mul_(air_intensity).sub_(upsample_field(fat))
    if Trait.BITE_BLOCK in patient.traits:
        block_intensity = torch.tensor(BITE_BLOCK_INTENSITY.sample_value(rng))
        image.lerp_(block_intensity, compute_occupancy(upsample_field(generate_bite_block(rng, coarse_grid, phantom))))

    mandible_weight = ((maxilla - mandible) * JAW_TRANSITION_PER_MM).add_(0.5).clamp_(0, 1)
    bone_intensity = generate_bone_intensity(
        rng, bone, mandible_weight, bone_noise, teeth.distance, voxel_mm, is_dense=Trait.DENSE_BONE in patient.traits
    )
    island_intensity = torch.tensor(ISLAND_INTENSITY.sample_value(rng))
    bone_intensity.lerp_(island_intensity, compute_occupancy(teeth.bone_islands / ISLAND_EDGE_VOXELS.sample_value(rng)))
    image.lerp_(bone_intensity, compute_occupancy(bone))
    ligament = teeth.distance - LIGAMENT_WIDTH_MM.sample_value(rng) * (bone_noise * LIGAMENT_WIDTH_VARIATION).add_(1)
    ligament.masked_fill_(teeth.instance_labels >= IMPLANT, 1)
    radiolucency = compute_occupancy(torch.minimum(ligament, teeth.bone_cavities))
    radiolucency *= compute_occupancy(bone - RADIOLUCENCY_BONE_MARGIN_MM)
    image.mul_(1 - radiolucency * RADIOLUCENCY_CONTRAST.sample_value(rng))

    occupancy = compute_occupancy(teeth.distance)
    metal = compute_occupancy(teeth.appliances).mul_(patient.metal_intensity)
    for _ in range(PLATE_COUNT.sample_value(rng) * (Trait.PLATES in patient.traits)):
        plate = generate_plate(rng, Choice(phantom.teeth).sample_value(rng), bone, grid)
        metal = torch.maximum(metal, compute_occupancy(plate).mul_(patient.titanium_intensity))
    if Trait.DRY_SKULL in patient.traits:
        # Without soft tissue, normalisation maps air to 0 and raises the intensity of hard tissue.
        image.clamp_(min=0).pow_(DRY_SKULL_GAMMA.sample_value(rng))
        air_intensity = 0
    image = torch.where(metal > MIN_METAL_INTENSITY, torch.maximum(image, metal), image).lerp_(
        teeth.intensity, occupancy
    )
    image += simulate_streaks(rng, Volume((occupancy * teeth.intensity + metal).numpy(), grid.affine))
    image.clamp_(min=air_intensity - AIR_UNDERSHOOT.sample_value(rng))
    return LabelledScan(
        Volume(image.half().numpy(), grid.affine),
        teeth.instance_labels.numpy(),
        occupancy.mul_(MAX_OCCUPANCY).round_().byte().numpy(),
    )
