"""Axis-aligned 3D boxes, with shape (box, minimum or maximum corner, axis) in voxels. Voxel i spans i to i + 1."""

import math

import torch
from torch import Tensor

MAX_LOG_SCALE = 2.0


def get_centres(boxes: Tensor) -> Tensor:
    """Return the centres, with shape (box, axis)."""
    return boxes.mean(1)


def get_sizes(boxes: Tensor) -> Tensor:
    """Return the side lengths, with shape (box, axis)."""
    return boxes[:, 1] - boxes[:, 0]


def create_boxes(centres: Tensor, sizes: Tensor) -> Tensor:
    """Return the boxes with these centres and side lengths."""
    return torch.stack([centres - sizes / 2, centres + sizes / 2], 1)


def compute_iou(first: Tensor, second: Tensor) -> Tensor:
    """Return the intersection over union of every pair, with shape (first, second)."""
    min_corners = torch.maximum(first[:, None, 0], second[:, 0])
    max_corners = torch.minimum(first[:, None, 1], second[:, 1])
    intersection = (max_corners - min_corners).clamp(min=0).prod(-1)
    return intersection / (get_sizes(first).prod(-1)[:, None] + get_sizes(second).prod(-1) - intersection)


def encode_boxes(boxes: Tensor, anchors: Tensor) -> Tensor:
    """Return Faster R-CNN's regression targets, with shape (box, 6): a relative shift and a log scale."""
    shifts = (get_centres(boxes) - get_centres(anchors)) / get_sizes(anchors)
    return torch.cat([shifts, (get_sizes(boxes) / get_sizes(anchors)).log()], 1)


def decode_boxes(deltas: Tensor, anchors: Tensor) -> Tensor:
    """Invert `encode_boxes`, limiting the log scale to `MAX_LOG_SCALE`."""
    scales = deltas[:, 3:].clamp(-MAX_LOG_SCALE, MAX_LOG_SCALE).exp()
    return create_boxes(get_centres(anchors) + deltas[:, :3] * get_sizes(anchors), get_sizes(anchors) * scales)


def suppress_non_maxima(boxes: Tensor, iou_threshold: float) -> Tensor:
    """Return a mask of the boxes to keep. `boxes` must be in descending order of score."""
    overlap_matrix = (compute_iou(boxes, boxes) > iou_threshold).triu(1).cpu()
    keep_mask = torch.ones(len(boxes), dtype=torch.bool)
    for index, overlaps in enumerate(overlap_matrix):
        if keep_mask[index]:
            keep_mask &= ~overlaps
    return keep_mask.to(boxes.device)


def align_rois(features: Tensor, boxes: Tensor, shape: tuple[int, ...], window_size: int) -> Tensor:
    """Interpolate features at the centres of every box's cells (RoIAlign).

    Args:
        features: Shape (channel, z, y, x), at any stride.
        boxes: In the window's voxels.
        shape: The number of cells along every axis.
        window_size: The side of the cubic window that `features` covers, in voxels.

    Returns:
        Shape (box, channel, *shape).
    """
    samples = features.movedim(0, -1)[None]
    # Boxes are axis-aligned, so an axis takes one matrix product. On a CPU that is faster than `grid_sample`.
    for axis, (cell_count, size) in enumerate(zip(shape, features.shape[1:], strict=True)):
        fractions = (torch.arange(cell_count, device=boxes.device) + 0.5) / cell_count
        points = (boxes[:, :1, axis] + fractions * get_sizes(boxes)[:, axis, None]) * (size / window_size) - 0.5
        weights = (1 - (points[..., None] - torch.arange(size, device=boxes.device)).abs()).clamp(min=0)
        source = samples.reshape(len(samples), math.prod(shape[:axis]), size, -1)
        samples = (weights[:, None] @ source if axis else weights @ source[0, 0]).to(samples.dtype)
    return samples.reshape(len(boxes), *shape, len(features)).movedim(-1, 1)
