"""Gaussian smoothing and random fields, as matrix products: several times faster than convolutions on a CPU."""

import numpy as np
import torch
from numpy.random import Generator
from numpy.typing import ArrayLike
from scipy import ndimage
from torch import Tensor
from torch.types import Device

from ..core.volume import Array

MIN_SIGMA_VOXELS = 1e-3
KERNEL_RADIUS_SIGMAS = 4
# Bounding the exponent avoids denormal numbers, which are very slow.
MAX_SQUARED_SIGMAS = 20
DISTANCE_SIGMA_VOXELS = 0.7
# The sigma that interpolates white noise, in grains. It narrows as the grain approaches one voxel.
NOISE_SIGMA_GRAINS = 0.62
FINE_NOISE_SIGMA_REDUCTION = 0.4
NOISE_PADDING_GRAINS = 3


def blur_volume(voxels: Tensor, sigma_voxels: ArrayLike) -> Tensor:
    """Smooth a 3D float32 tensor on its device with a Gaussian, renormalised at the boundary.

    `sigma_voxels` is a scalar, or one value per array axis.
    """
    sigmas = np.broadcast_to(sigma_voxels, 3)
    kernels = [
        _create_gaussian_matrix(np.arange(size), size, sigma) for size, sigma in zip(voxels.shape, sigmas, strict=True)
    ]
    return _apply_axis_matrices(voxels, [kernel / kernel.sum(1, keepdims=True) for kernel in kernels])


def generate_noise(rng: Generator, shape: tuple[int, ...], grain_voxels: ArrayLike, device: Device = None) -> Tensor:
    """Generate smooth float32 noise of unit variance.

    Args:
        rng: Source of the underlying white noise, so a seed gives the same field on every device, up to rounding.
        shape: The three array dimensions.
        grain_voxels: Approximate feature width: a scalar, or one value per array axis.
        device: Device of the result; the CPU by default.
    """
    grains = np.maximum(np.broadcast_to(grain_voxels, 3), 1)
    kernels = [
        _create_gaussian_matrix(
            np.arange(size) / grain + 1,
            int(size / grain) + NOISE_PADDING_GRAINS,
            NOISE_SIGMA_GRAINS - FINE_NOISE_SIGMA_REDUCTION / grain**2,
        )
        for size, grain in zip(shape, grains, strict=True)
    ]
    white_noise = rng.standard_normal([kernel.shape[1] for kernel in kernels], dtype=np.float32)
    return _apply_axis_matrices(
        torch.as_tensor(white_noise, device=device),
        [kernel / np.linalg.norm(kernel, axis=1, keepdims=True) for kernel in kernels],
    )


def compute_signed_distance(mask: Array, voxel_mm: float) -> Tensor:
    """Compute the smoothed distance in millimetres to a boolean mask's surface, negative inside, on the CPU."""
    outside_voxels = ndimage.distance_transform_edt(~mask)
    inside_voxels = ndimage.distance_transform_edt(mask)
    distance_mm = np.where(mask, 0.5 - inside_voxels, outside_voxels - 0.5) * voxel_mm
    return blur_volume(torch.from_numpy(distance_mm).float(), DISTANCE_SIGMA_VOXELS)


def _create_gaussian_matrix(positions: Array, size: int, sigma: float) -> Array:
    """Return unnormalised weights of shape (len(positions), size)."""
    distance = (positions[:, None] - np.arange(size)) / max(sigma, MIN_SIGMA_VOXELS)
    return np.exp(-0.5 * np.minimum(distance**2, MAX_SQUARED_SIGMAS)) * (np.abs(distance) < KERNEL_RADIUS_SIGMAS)


def _apply_axis_matrices(voxels: Tensor, matrices: list[Array]) -> Tensor:
    slices, rows, columns = (torch.tensor(matrix, dtype=torch.float32, device=voxels.device) for matrix in matrices)
    return torch.tensordot(slices, rows @ (voxels @ columns.T), 1)
