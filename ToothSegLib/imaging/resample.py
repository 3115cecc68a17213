"""Resampling voxels from one grid to another, on any PyTorch device."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from torch.types import Device

from ..core.volume import Array, Grid, Volume, create_affine

# Large scans are converted to float a slab at a time, so that memory follows the output's size.
SLAB_VOXELS = 1 << 22
# Grids count as axis-aligned if rotation displaces no voxel by more than this.
MAX_ALIGNED_DRIFT_VOXELS = 0.01
# Before an oblique interpolation, the source is downsampled to this multiple of the target's resolution.
OBLIQUE_OVERSAMPLING = 1.5
BOUNDS_TOLERANCE_VOXELS = 1e-4
MIN_WEIGHT_SUM = 1e-9


def resample_volume(
    volume: Volume, grid: Grid, fill: float = 0.0, clip: tuple[float, float] | None = None, device: Device = None
) -> Tensor:
    """Interpolate `volume` linearly onto `grid`, averaging where `grid` is coarser.

    Args:
        volume: The source, of any numeric or boolean type.
        grid: The target.
        fill: Value outside `volume`.
        clip: Minimum and maximum applied to the source values before interpolation.
        device: Device of the computation and the result; the CPU by default.

    Returns:
        A float32 tensor of `grid.shape`.
    """
    spacing_ratio = grid.spacing_mm.max() / volume.grid.spacing_mm
    source = volume.crop_to_box(volume.grid.get_bounding_box(grid.corners_mm, spacing_ratio))
    if source.voxels.size == 0:
        return torch.full(grid.shape, fill, device=device)
    to_source = np.linalg.inv(source.affine) @ grid.affine
    steps = np.abs(to_source[:3, :3])
    target_axes = steps.argmax(1)
    drift = (steps * grid.shape).sum(1) - steps.max(1) * np.take(grid.shape, target_axes)
    if drift.max() < MAX_ALIGNED_DRIFT_VOXELS and len(set(target_axes)) == 3:
        positions = [
            to_source[axis, target_axis] * np.arange(grid.shape[target_axis]) + to_source[axis, 3]
            for axis, target_axis in enumerate(target_axes)
        ]
        resampled = _resample_separably(source.voxels, positions, fill, clip, device)
        return resampled.permute(*np.argsort(target_axes).tolist()).contiguous()
    shape = np.ceil(np.array(source.voxels.shape) / np.maximum(spacing_ratio / OBLIQUE_OVERSAMPLING, 1)).astype(int)
    strides = source.voxels.shape / shape
    positions = [(np.arange(size) + 0.5) * stride - 0.5 for size, stride in zip(shape, strides, strict=True)]
    downsampled = _resample_separably(source.voxels, positions, fill, clip, device)
    to_downsampled = np.linalg.inv(create_affine(np.diag(strides), (strides - 1) / 2)) @ to_source
    index = create_coordinate_grid(grid.shape, to_downsampled, device)
    return sample_channels(downsampled[None], index)[0].masked_fill_(~is_in_bounds(index, downsampled.shape), fill)


def create_coordinate_grid(shape: tuple[int, ...], matrix: Array, device: Device = None) -> Tensor:
    """Map every index of a 3D array through a 4x4 `matrix`, giving a float32 tensor of shape (*shape, 3)."""
    affine = torch.tensor(matrix[:3], dtype=torch.float32, device=device)
    slices, rows, columns = (
        torch.arange(size, device=device)[:, None] * affine[:, axis] for axis, size in enumerate(shape)
    )
    return (slices + affine[:, 3])[:, None, None] + (rows[:, None] + columns)


def sample_channels(channels: Tensor, index: Tensor) -> Tensor:
    """Interpolate `channels` linearly at fractional indices, replicating the boundary values.

    Args:
        channels: Shape (channel, slice, row, column).
        index: Shape (*output_shape, 3), in the order slice, row, column, on the device of `channels`.

    Returns:
        A tensor of shape (channel, *output_shape).
    """
    scale = 2 / torch.tensor(channels.shape[1:], device=channels.device)
    normalised_index = torch.addcmul(scale / 2 - 1, index, scale).flip(-1)
    return F.grid_sample(channels[None], normalised_index[None], "bilinear", "border", align_corners=False)[0]


def is_in_bounds(index: Tensor, shape: tuple[int, ...]) -> Tensor:
    """Test which fractional indices (..., 3) lie within the voxels of an array of `shape`."""
    inside = [(index[..., axis] - (size - 1) / 2).abs() <= size / 2 for axis, size in enumerate(shape)]
    return inside[0] & inside[1] & inside[2]


def _resample_separably(
    voxels: Array, positions: list[Array], fill: float, clip: tuple[float, float] | None, device: Device
) -> Tensor:
    slices, rows, columns = (
        torch.tensor(_compute_tent_weights(axis_positions, size), dtype=torch.float32, device=device)
        for axis_positions, size in zip(positions, voxels.shape, strict=True)
    )
    planes = []
    thickness = max(1, SLAB_VOXELS // voxels[0].size)
    for start in range(0, len(voxels), thickness):
        slab = torch.as_tensor(voxels[start : start + thickness].astype(np.float32, order="C"), device=device)
        planes.append(rows @ ((slab.clamp_(*clip) if clip else slab).sub_(fill) @ columns.T))
    return torch.tensordot(slices, torch.cat(planes), 1).add_(fill)


def _compute_tent_weights(positions: Array, size: int) -> Array:
    """Return one tent filter per position, as wide as the step between positions. Rows outside the array are zero."""
    width = max(1.0, abs(positions[-1] - positions[0]) / max(len(positions) - 1, 1))
    weights = (1 - np.abs(positions[:, None] - np.arange(size)) / width).clip(0)
    weights *= (np.abs(positions - (size - 1) / 2) <= size / 2 + BOUNDS_TOLERANCE_VOXELS)[:, None]
    return weights / weights.sum(1, keepdims=True).clip(MIN_WEIGHT_SUM)
