"""Beam hardening and photon starvation, by filtered back-projection of an error in each slice's sinogram."""

import numpy as np
import torch
import torch.nn.functional as F
from numpy.random import Generator
from torch import Tensor

from ..core.volume import Grid, Volume
from ..imaging.distributions import LogUniform, Uniform
from ..imaging.filters import blur_volume, generate_noise
from ..imaging.resample import resample_volume

MIN_VOXEL_MM = 0.6
METAL_THRESHOLD = 2.0
METAL_ATTENUATION_WEIGHT = 4
DENSE_SLICE_THRESHOLD = 0.3
BACKGROUND_THRESHOLD = 0.1
BACKGROUND_SIGMA_VOXELS = (0, 1, 1)

# A sinogram's axes are (view, detector bin, slice).
VIEW_COUNT = 90
VIEW_PHASE = Uniform(0.2, 0.8)
DETECTOR_PADDING_BINS = 4
DETECTOR_SIGMA_BINS = (0, 0.6, 0)
HARDENING_EXPONENT = Uniform(1.5, 2.2)
LINEAR_CORRECTION_SCALE = Uniform(0.75, 1.1)
MIN_SINOGRAM_ENERGY = 1e-6
PHOTON_NOISE_STD = LogUniform(0.02, 0.3)
PHOTON_NOISE_SIGMA_BINS = (0, 0.5, 1.2)
# A filter flatter than the true ramp gives the broad bands of scatter and of vendors' corrections.
RAMP_EXPONENT = Uniform(0.55, 1)
IN_PLANE_SIGMA_VOXELS = LogUniform(0.3, 1.1)
AXIAL_SIGMA_VOXELS = Uniform(0.4, 1.2)

# The amplitude is AMPLITUDE_QUANTILE of the absolute background error in the worst slice.
MIN_METAL_VOLUME_MM3 = 30
METAL_AMPLITUDE = Uniform(0.1, 0.9)
TOOTH_AMPLITUDE = Uniform(0.02, 0.2)
AMPLITUDE_QUANTILE = 0.96
MIN_UNSCALED_AMPLITUDE = 1e-9
SATURATION_AMPLITUDES = 2.2

# Effects adjacent to metal. Triples are (slice, row, column).
SCATTER_SIGMA_MM = Uniform(0.8, 2.2)
SCATTER_GAIN = Uniform(0, 2.5)
FLARE_SIGMA_MM = (0.6, 2.5, 2.5)
MAX_FLARE_WEIGHT = 0.25
FLARE_GRAIN_MM = (5, 3.5, 3.5)
FLARE_DARK_BIAS = 0.4
FLARE_GAIN = Uniform(0, 12)
STARVATION_PROBABILITY = 0.25
BLOOMING_SIGMA_MM = (0.2, 1, 1)
BLOOMING_GAIN = Uniform(2, 9)
VOID_GRAIN_MM = 1.8
VOID_NOISE_THRESHOLD = Uniform(0.9, 1.8)
MAX_VOID_WEIGHT = 0.3
MIN_VOID_SCATTER = 0.4
VOID_GAIN = 100


def simulate_streaks(rng: Generator, dense_objects: Volume) -> Tensor:
    """Return the additive artefacts of `dense_objects`: the intensity of teeth and metal alone, in axial slices."""
    grid = Grid.from_points(dense_objects.grid.corners_mm, max(MIN_VOXEL_MM, dense_objects.grid.spacing_mm[0]))
    intensity = resample_volume(dense_objects, grid)
    metal = (intensity - METAL_THRESHOLD).clamp(min=0)
    slice_mask = (intensity > DENSE_SLICE_THRESHOLD).flatten(1).any(1)
    if not slice_mask.any():
        return torch.zeros(dense_objects.voxels.shape)
    bins, bin_count = _sample_detector_bins(rng, grid.shape[1:])
    sinogram = _project_slices((intensity + METAL_ATTENUATION_WEIGHT * metal)[slice_mask], bins, bin_count)
    error = _sample_sinogram_error(rng, sinogram / sinogram.max())
    streaks = torch.zeros(grid.shape)
    streaks[slice_mask] = _back_project_sinogram(error, bins, RAMP_EXPONENT.sample_value(rng)).reshape(
        -1, *grid.shape[1:]
    )
    in_plane_sigma = IN_PLANE_SIGMA_VOXELS.sample_value(rng)
    streaks = blur_volume(streaks, (AXIAL_SIGMA_VOXELS.sample_value(rng), in_plane_sigma, in_plane_sigma))

    background = streaks * (blur_volume(intensity, BACKGROUND_SIGMA_VOXELS) < BACKGROUND_THRESHOLD)
    worst_slice = background[background.flatten(1).std(1).argmax()]
    amplitude = (
        METAL_AMPLITUDE if metal.sum() * grid.voxel_mm3 > MIN_METAL_VOLUME_MM3 else TOOTH_AMPLITUDE
    ).sample_value(rng)
    streaks *= amplitude / worst_slice.abs().quantile(AMPLITUDE_QUANTILE).clamp(min=MIN_UNSCALED_AMPLITUDE)
    limit = SATURATION_AMPLITUDES * amplitude
    streaks = limit * torch.tanh(streaks / limit)
    streaks += _simulate_local_artefacts(rng, metal.clamp(max=1), grid.spacing_mm[0]) * amplitude
    return resample_volume(Volume(streaks.numpy(), grid.affine), dense_objects.grid)


def _sample_sinogram_error(rng: Generator, sinogram: Tensor) -> Tensor:
    hardening = sinogram ** HARDENING_EXPONENT.sample_value(rng)
    # The component proportional to path length only changes the objects' intensity, so it is removed.
    energy = (sinogram * sinogram).sum((0, 1)).clamp(min=MIN_SINOGRAM_ENERGY)
    error = (
        sinogram * (hardening * sinogram).sum((0, 1)) / energy * LINEAR_CORRECTION_SCALE.sample_value(rng) - hardening
    )
    noise_std = hardening * PHOTON_NOISE_STD.sample_value(rng)
    white_noise = torch.from_numpy(rng.standard_normal(hardening.shape, np.float32))
    return error + noise_std * blur_volume(white_noise, PHOTON_NOISE_SIGMA_BINS)


def _simulate_local_artefacts(rng: Generator, metal: Tensor, voxel_mm: float) -> Tensor:
    """Return scatter, the flares in the slices that contain metal, and sometimes blooming with voids."""
    shape = tuple(metal.shape)
    scatter = blur_volume(metal, SCATTER_SIGMA_MM.sample_value(rng) / voxel_mm)
    flare_weight = blur_volume(metal, np.array(FLARE_SIGMA_MM) / voxel_mm).clamp(max=MAX_FLARE_WEIGHT) * (1 - metal)
    flares = generate_noise(rng, shape, np.array(FLARE_GRAIN_MM) / voxel_mm) - FLARE_DARK_BIAS
    artefacts = SCATTER_GAIN.sample_value(rng) * scatter + FLARE_GAIN.sample_value(rng) * flare_weight * flares
    if rng.random() < STARVATION_PROBABILITY:
        voids = generate_noise(rng, shape, VOID_GRAIN_MM / voxel_mm) - VOID_NOISE_THRESHOLD.sample_value(rng)
        voids = voids.clamp(0, MAX_VOID_WEIGHT) * (scatter > MIN_VOID_SCATTER)
        blooming = blur_volume(metal, np.array(BLOOMING_SIGMA_MM) / voxel_mm)
        artefacts += BLOOMING_GAIN.sample_value(rng) * blooming - VOID_GAIN * voids
    return artefacts


def _sample_detector_bins(rng: Generator, slice_shape: tuple[int, ...]) -> tuple[Tensor, int]:
    """Return indices (pixel, view) into a sinogram with flattened views and bins, and the bin count per view."""
    bin_count = int(np.linalg.norm(slice_shape)) + DETECTOR_PADDING_BINS
    y, x = torch.cartesian_prod(*[torch.arange(size) - (size - 1) / 2 for size in slice_shape]).T
    views = torch.arange(VIEW_COUNT)
    angles = (views + VIEW_PHASE.sample_value(rng)) * np.pi / VIEW_COUNT
    bins = (y[:, None] * angles.cos() + x[:, None] * angles.sin() + bin_count / 2).long()
    return bins + bin_count * views, bin_count


def _project_slices(slices: Tensor, bins: Tensor, bin_count: int) -> Tensor:
    """Return the sinogram of `slices`."""
    pixels = slices.flatten(1).T
    is_foreground = pixels.amax(1) > BACKGROUND_THRESHOLD
    values = pixels[is_foreground].contiguous()
    sinogram = torch.zeros(VIEW_COUNT * bin_count, len(slices))
    for view_bins in bins[is_foreground].T:
        sinogram.index_add_(0, view_bins, values)
    return blur_volume(sinogram.reshape(VIEW_COUNT, bin_count, -1), DETECTOR_SIGMA_BINS).clamp(min=0)


def _back_project_sinogram(sinogram: Tensor, bins: Tensor, ramp_exponent: float) -> Tensor:
    """Return the filtered back-projection, of shape (slice, pixel)."""
    bin_count = sinogram.shape[1]
    frequency = torch.fft.rfftfreq(bin_count)
    ramp = frequency**ramp_exponent * torch.cos(np.pi * frequency)
    filtered = torch.fft.irfft(torch.fft.rfft(sinogram, dim=1) * ramp[:, None], bin_count, dim=1)
    return F.embedding_bag(bins, filtered.reshape(VIEW_COUNT * bin_count, -1).contiguous(), mode="sum").T
