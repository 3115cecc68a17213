"""Overlap and surface distances between two binary masks, computed by MONAI."""

from typing import NamedTuple

import torch
from monai.metrics import compute_average_surface_distance, compute_dice, compute_hausdorff_distance

from ..core.volume import Array, Box, pad_box

HAUSDORFF_PERCENTILE = 95


class MaskMetrics(NamedTuple):
    """Dice, the average symmetric surface distance and the 95th-percentile Hausdorff distance."""

    dice: float
    assd_mm: float
    hd95_mm: float


def compute_mask_metrics(predicted: Array, reference: Array, spacing_mm: Array) -> MaskMetrics:
    """Compare two non-empty boolean arrays on one grid. `spacing_mm` is the voxel size along the array axes."""
    tensors = [torch.from_numpy(mask)[None, None] for mask in (predicted, reference)]
    options = {"include_background": True, "spacing": spacing_mm.tolist()}
    return MaskMetrics(
        dice=float(compute_dice(*tensors)),
        assd_mm=float(compute_average_surface_distance(*tensors, symmetric=True, **options)),
        hd95_mm=float(compute_hausdorff_distance(*tensors, percentile=HAUSDORFF_PERCENTILE, **options)),
    )


def get_enclosing_box(first: Box, second: Box, shape: tuple[int, ...]) -> Box:
    """Return the bounding box of two boxes, with a margin of one voxel within `shape`."""
    ranges = zip(first, second, strict=True)
    return pad_box(tuple(slice(min(a.start, b.start), max(a.stop, b.stop)) for a, b in ranges), 1, shape)
