"""Degradations that imitate unusual scanners and exports.

A degradation maps (rng, image, labels) to (image, labels). It may crop or rotate the labels, but never resamples them.
"""

from functools import partial

import numpy as np
import torch
from scipy.spatial.transform import Rotation
from toothseg import Grid, Volume
from toothseg.core.volume import create_affine
from toothseg.imaging.filters import blur_volume, generate_noise
from toothseg.imaging.resample import create_coordinate_grid, resample_volume
from toothseg.simulation.simulator import DENTINE_STORED_INTENSITY

# A crop's centre is a random tooth voxel, scaled towards the origin by these LPS factors.
CROP_CENTRE_SCALE = (0.8, 0.8, 0.5)
MAX_EXTENT_MM = 99
TILT_DEGREES = 40
FINE_VOXEL_MM = 0.075
FINE_HALF_WIDTH_MM = 20
CT_BLUR_MM = 0.35
CT_SPACING_MM = (1.25, 0.45, 0.45)
CT_INTENSITY_RANGE = (-1024, 3071)
NOISE_GRAIN_VOXELS = 1.5
LOW_DOSE_NOISE = 0.25 * DENTINE_STORED_INTENSITY
SOFT_TISSUE_NOISE = 0.04 * DENTINE_STORED_INTENSITY
MIN_TISSUE_INTENSITY = -0.1 * DENTINE_STORED_INTENSITY
MAX_CLIPPED_INTENSITY = 1.15 * DENTINE_STORED_INTENSITY
EIGHT_BIT_LEVELS_PER_DENTINE = 40
CYLINDER_RADIUS_MM = 50
PADDING_INTENSITY = -32768
AIRLESS_HALF_WIDTH_MM = 30


def crop_scan(image, labels, low_mm, high_mm):
    box = image.grid.get_bounding_box([low_mm, high_mm])
    return image.crop_to_box(box), labels.crop_to_box(box)


def crop_near_tooth(rng, image, labels, half_width_mm):
    centre_mm = labels.grid.map_index_to_lps(rng.choice(np.argwhere(labels.voxels))) * CROP_CENTRE_SCALE
    return crop_scan(image, labels, centre_mm - half_width_mm, centre_mm + half_width_mm)


def resample_image(image, spacing_mm):
    """Resample to `spacing_mm` (slice, row, column), averaging over every new voxel's extent."""
    scale = np.broadcast_to(spacing_mm, 3) / image.grid.spacing_mm
    shape = tuple((image.voxels.shape / scale).astype(int))
    grid = Grid(shape, image.affine @ create_affine(np.diag(scale), (scale - 1) / 2))
    return Volume(resample_volume(image, grid).short().numpy(), grid.affine)


def map_intensities(image, function):
    return Volume(function(torch.from_numpy(image.voxels).float()).numpy(), image.affine)


def crop_to_one_jaw(rng, image, labels):
    height_mm = rng.choice([-MAX_EXTENT_MM, MAX_EXTENT_MM])
    return crop_scan(image, labels, (-MAX_EXTENT_MM, -MAX_EXTENT_MM, 0), (MAX_EXTENT_MM, MAX_EXTENT_MM, height_mm))


def sample_rotation(rng, angle_degrees):
    """Return a 4x4 rotation by `angle_degrees` about a random axis."""
    axis = rng.normal(size=3)
    return create_affine(Rotation.from_rotvec(angle_degrees * axis / np.linalg.norm(axis), degrees=True).as_matrix())


def tilt_scan(rng, image, labels):
    rotation = sample_rotation(rng, TILT_DEGREES)
    return image.apply_transform(rotation), labels.apply_transform(rotation)


def upsample_scan(rng, image, labels):
    image, labels = crop_near_tooth(rng, image, labels, FINE_HALF_WIDTH_MM)
    return resample_image(image, FINE_VOXEL_MM), labels


def downsample_scan(_rng, image, labels, spacing_mm):
    return resample_image(image, spacing_mm), labels


def simulate_medical_ct(_rng, image, labels):
    sigma_voxels = CT_BLUR_MM / image.grid.spacing_mm
    blurred = map_intensities(image, lambda voxels: blur_volume(voxels, sigma_voxels).clamp(*CT_INTENSITY_RANGE))
    return resample_image(blurred, CT_SPACING_MM), labels


def add_low_dose_noise(rng, image, labels):
    noise = LOW_DOSE_NOISE * generate_noise(rng, image.voxels.shape, NOISE_GRAIN_VOXELS)
    return map_intensities(image, lambda voxels: voxels + noise), labels


def quantise_to_eight_bits(_rng, image, labels):
    scaled = map_intensities(
        image, lambda voxels: (voxels / DENTINE_STORED_INTENSITY + 1) * EIGHT_BIT_LEVELS_PER_DENTINE
    )
    return map_intensities(scaled, lambda voxels: voxels.clamp(0, np.iinfo(np.uint8).max).byte()), labels


def clip_intensities(_rng, image, labels):
    return map_intensities(image, lambda voxels: voxels.clamp(MIN_TISSUE_INTENSITY, MAX_CLIPPED_INTENSITY)), labels


def pad_outside_cylinder(_rng, image, labels):
    x, y, _ = (create_coordinate_grid(image.voxels.shape, image.affine) - torch.tensor(image.grid.centre_mm)).unbind(-1)
    outside = torch.hypot(x, y) > CYLINDER_RADIUS_MM
    return map_intensities(image, lambda voxels: voxels.masked_fill(outside, PADDING_INTENSITY)), labels


def remove_air(rng, image, labels):
    image, labels = crop_near_tooth(rng, image, labels, AIRLESS_HALF_WIDTH_MM)
    tissue = SOFT_TISSUE_NOISE * generate_noise(rng, image.voxels.shape, NOISE_GRAIN_VOXELS)
    return map_intensities(image, lambda voxels: torch.where(voxels < MIN_TISSUE_INTENSITY, tissue, voxels)), labels


DEGRADATIONS = {
    "45 mm field": partial(crop_near_tooth, half_width_mm=22.5),
    "one jaw": crop_to_one_jaw,
    f"tilt of {TILT_DEGREES}°": tilt_scan,
    f"{FINE_VOXEL_MM} mm voxels": upsample_scan,
    "1 mm voxels": partial(downsample_scan, spacing_mm=1),
    "2 mm slices": partial(downsample_scan, spacing_mm=(2, 0.3, 0.3)),
    "medical CT": simulate_medical_ct,
    "low dose": add_low_dose_noise,
    "8 bits": quantise_to_eight_bits,
    "clipped values": clip_intensities,
    f"padding of {PADDING_INTENSITY}": pad_outside_cylinder,
    "no air": remove_air,
}
