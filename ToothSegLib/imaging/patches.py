"""Training patches: rotated, scaled, warped and degraded crops of a clean scan."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.random import Generator
from scipy.spatial.transform import Rotation
from torch import Tensor

from ..core.volume import Array, Box, Grid, create_affine
from .degrade import degrade_image
from .distributions import RANDOM_SIGN, LogUniform, Normal, NormalVector, Uniform
from .filters import generate_noise
from .intensity import MIN_INTENSITY
from .resample import create_coordinate_grid, is_in_bounds, sample_channels

ROTATION_DEGREES = NormalVector(std=(9, 4, 6))
LARGE_ROTATION_PROBABILITY = 0.3
LARGE_ROTATION_FACTOR = 2.3
EXTREME_ROTATION_PROBABILITY = 0.08
EXTREME_ROTATION_DEGREES = Uniform(-35, 35)

TYPICAL_SCALE_PROBABILITY = 0.9
TYPICAL_SCALE = LogUniform(0.87, 1.15)
EXTENDED_SCALE = LogUniform(0.87, 1.4)
AXIS_SCALE = Uniform(0.94, 1.06)
MIRROR_PROBABILITY = 0.5

WARP_GRAIN_MM = LogUniform(6, 20)
WARP_AMPLITUDE_GRAINS = Uniform(0, 0.06)
BOX_MARGIN_VOXELS = 2

# A real scan already has blur and noise.
UNDEGRADED_REAL_PROBABILITY = 0.6
INTENSITY_OFFSET = Normal(0, 0.07)
AIR_PADDING_PROBABILITY = 0.6
PADDING_INTENSITY = Uniform(MIN_INTENSITY, 0)

# The field of view's boundaries are offset from the patch's centre by fractions of its half extent.
AXIAL_TRUNCATION_PROBABILITY = 0.22
AXIAL_BOUNDARY_OFFSET = Uniform(-0.2, 1)
LATERAL_TRUNCATION_PROBABILITY = 0.18
LATERAL_BOUNDARY_OFFSET = Uniform(0.1, 1)
FOV_RADIUS_MM = Uniform(20, 60)
FOV_DIRECTION_RADIANS = Uniform(0, 2 * np.pi)
CYLINDRICAL_FOV_PROBABILITY = 0.6


@dataclass(frozen=True, eq=False)
class Patch:
    """The geometry of one augmented patch.

    Attributes:
        box: The region of the source that the patch reads.
        index: Fractional indices into `box`, of shape (*patch_shape, 3).
        fov_mask: Boolean field-of-view mask, of the patch's shape.
        voxel_mm: The patch's isotropic spacing.
        mirrored: Whether left and right are swapped.
    """

    box: Box
    index: Tensor
    fov_mask: Tensor
    voxel_mm: float
    mirrored: bool

    @classmethod
    def sample_geometry(
        cls, rng: Generator, source: Grid, centre_mm: Array, shape: tuple[int, ...], voxel_mm: float
    ) -> "Patch":
        """Sample a patch of `shape` (slice, row, column), centred on the LPS position `centre_mm` of `source`."""
        rotation = _sample_rotation(rng)
        scale_range = TYPICAL_SCALE if rng.random() < TYPICAL_SCALE_PROBABILITY else EXTENDED_SCALE
        scale = scale_range.sample_value(rng) * AXIS_SCALE.sample_array(rng, 3)
        mirrored = rng.random() < MIRROR_PROBABILITY
        linear = rotation * scale * (-1 if mirrored else 1, 1, 1)
        grid = Grid.from_centre(0, shape, voxel_mm).apply_transform(create_affine(linear, centre_mm))
        box = source.get_bounding_box(grid.corners_mm, BOX_MARGIN_VOXELS)
        index = create_coordinate_grid(shape, np.linalg.inv(source.crop_to_box(box).affine) @ grid.affine)
        grain_mm = WARP_GRAIN_MM.sample_value(rng)
        warp_voxels = WARP_AMPLITUDE_GRAINS.sample_value(rng) * grain_mm / source.spacing_mm[0]
        index += torch.stack([generate_noise(rng, shape, grain_mm / voxel_mm) for _ in range(3)], -1) * warp_voxels
        fov_mask = is_in_bounds(index, source.crop_to_box(box).shape) & _sample_fov_mask(rng, shape, voxel_mm)
        return cls(box, index, fov_mask, voxel_mm, mirrored)

    def sample_channels(self, *crops: Array) -> Tensor:
        """Interpolate arrays cropped to `box`, giving shape (len(crops), *patch_shape)."""
        return sample_channels(torch.stack([torch.from_numpy(crop).float() for crop in crops]), self.index)

    def sample_labels(self, crop: Array, mask: Tensor) -> Tensor:
        """Read the nearest label of an array cropped to `box` where `mask` is true, and 0 elsewhere."""
        labels = torch.zeros(mask.shape, dtype=torch.long)
        nearest_index = self.index[mask].round().long().numpy().clip(0, np.array(crop.shape) - 1)
        labels[mask] = torch.from_numpy(crop[tuple(nearest_index.T)]).long()
        return labels

    def simulate_acquisition(self, rng: Generator, clean: Tensor, gains: tuple[float, float], real: bool) -> Tensor:
        """Simulate acquisition: degradation, normalisation error, and padding outside the field of view.

        Args:
            rng: The random generator.
            clean: The patch's normalised intensities.
            gains: Minimum and maximum of the log-uniform intensity gain.
            real: Whether `clean` comes from a real scan, which is degraded less often.
        """
        skip_degradation = real and rng.random() < UNDEGRADED_REAL_PROBABILITY
        image = clean if skip_degradation else degrade_image(rng, clean, self.voxel_mm)
        image = image * LogUniform(*gains).sample_value(rng) + INTENSITY_OFFSET.sample_value(rng)
        padding = MIN_INTENSITY if rng.random() < AIR_PADDING_PROBABILITY else PADDING_INTENSITY.sample_value(rng)
        return image.masked_fill_(~self.fov_mask, padding)


def _sample_rotation(rng: Generator) -> Array:
    degrees = ROTATION_DEGREES.sample_value(rng) * (
        LARGE_ROTATION_FACTOR if rng.random() < LARGE_ROTATION_PROBABILITY else 1
    )
    if rng.random() < EXTREME_ROTATION_PROBABILITY:
        degrees = EXTREME_ROTATION_DEGREES.sample_array(rng, 3)
    return Rotation.from_rotvec(degrees, degrees=True).as_matrix()


def _sample_fov_mask(rng: Generator, shape: tuple[int, ...], voxel_mm: float) -> Tensor:
    z, y, x = ((torch.arange(size) - (size - 1) / 2) * voxel_mm for size in shape)
    half_extent_mm = np.array(shape) * voxel_mm / 2
    fov_mask = torch.ones(shape, dtype=torch.bool)
    if rng.random() < AXIAL_TRUNCATION_PROBABILITY:
        fov_mask &= (z * RANDOM_SIGN.sample_value(rng) < AXIAL_BOUNDARY_OFFSET.sample_value(rng) * half_extent_mm[0])[
            :, None, None
        ]
    if rng.random() < LATERAL_TRUNCATION_PROBABILITY:
        radius_mm = FOV_RADIUS_MM.sample_value(rng)
        angle = FOV_DIRECTION_RADIANS.sample_value(rng)
        axis_offset_mm = radius_mm - LATERAL_BOUNDARY_OFFSET.sample_value(rng) * half_extent_mm[1]
        y_distance = (y - axis_offset_mm * np.sin(angle))[:, None].abs()
        x_distance = (x - axis_offset_mm * np.cos(angle)).abs()
        norm = torch.hypot if rng.random() < CYLINDRICAL_FOV_PROBABILITY else torch.maximum
        fov_mask &= norm(y_distance, x_distance) < radius_mm
    return fov_mask
