"""Mask losses. They take logits and targets from 0 to 1, with shape (batch, z, y, x)."""

import torch
import torch.nn.functional as F
from torch import Tensor

SPATIAL_AXES = (1, 2, 3)
# These prevent a loss near 1 for a few false positive voxels when the target is empty.
DICE_SMOOTHING_VOXELS = 200
EDGE_SMOOTHING_VOXELS = 1000
CROSS_ENTROPY_WEIGHT = 3


def compute_mask_loss(logits: Tensor, target: Tensor) -> Tensor:
    """Return cross-entropy plus a squared Dice loss. Both have their minimum at a fractional target."""
    probabilities = logits.sigmoid()
    denominator = (probabilities.square() + target.square()).sum(SPATIAL_AXES) + DICE_SMOOTHING_VOXELS
    dice_loss = (probabilities - target).square().sum(SPATIAL_AXES) / denominator
    return dice_loss.mean() + CROSS_ENTROPY_WEIGHT * F.binary_cross_entropy_with_logits(logits, target)


def compute_edge_loss(logits: Tensor, target: Tensor) -> Tensor:
    """Return the relative error of the mask's gradient, which weights a thin root by its surface, not its volume."""
    error_energy = _compute_gradient_energy(logits.sigmoid() - target)
    return (error_energy / (_compute_gradient_energy(target) + EDGE_SMOOTHING_VOXELS)).mean()


def _compute_gradient_energy(masks: Tensor) -> Tensor:
    return torch.stack([masks.diff(dim=axis).square().sum(SPATIAL_AXES) for axis in SPATIAL_AXES]).sum(0)
