"""ToothNet's targets and losses (equations 1 to 4)."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from ...imaging.filters import blur_volume
from ...networks.toothnet.boxes import (
    align_rois,
    compute_iou,
    create_boxes,
    decode_boxes,
    encode_boxes,
    get_centres,
    get_sizes,
)
from ...networks.toothnet.detector import Detector, Features, expand_mask_boxes
from ...networks.toothnet.edge_network import EdgeNetwork
from ..samples import get_permanent_indices

LOSS_TERMS = ("class", "box", "mask", "number", "similarity")
SIMILARITY_WEIGHT = 0.5
# The paper's eta.
MIN_SIMILARITY_IOU = 0.2
IGNORED_PAIR = -1
# Overlaps are smaller in 3D than in 2D, so these are below Faster R-CNN's.
MAX_NEGATIVE_ANCHOR_IOU = 0.2
MIN_POSITIVE_ANCHOR_IOU = 0.35
MIN_POSITIVE_ROI_IOU = 0.3
ANCHOR_DISTANCE_WEIGHT = 1e-3
BOX_JITTER_SIGMA = 0.1
BOX_HUBER_BETA = 1 / 9
HARD_NEGATIVE_COUNT = 64
MAX_MASK_COUNT = 8
MIN_TOOTH_VOXEL_COUNT = 25


class DetectionTargets(NamedTuple):
    """One window's FDI numbers and boxes, by tooth, and its labels and occupancy, by voxel."""

    numbers: Tensor
    boxes: Tensor
    labels: Tensor
    occupancy: Tensor


def create_edge_map(labels: Tensor, sigma_voxels: float) -> Tensor:
    """Return the blurred mask of the tooth voxels that are adjacent to a different label."""
    padded = F.pad(labels[None, None].float(), (1,) * 6, "replicate")[0, 0]
    differences = [padded.roll(step, axis) != padded for axis in range(3) for step in (-1, 1)]
    boundary = torch.stack(differences).any(0)[1:-1, 1:-1, 1:-1] & (labels > 0)
    return blur_volume(boundary.float(), sigma_voxels)


def compute_edge_map_losses(network: EdgeNetwork, image: Tensor, target: Tensor) -> dict[str, Tensor]:
    """Return equation 2, as a mean over voxels."""
    return {f"level {level}": F.mse_loss(edge_map[:, 0], target) for level, edge_map in enumerate(network(image))}


def create_similarity_target(proposals: Tensor, tooth_boxes: Tensor) -> Tensor:
    """Return 1 for a pair on one tooth, 0 for a pair on two teeth, and `IGNORED_PAIR` if a proposal has none."""
    iou, tooth_indices = compute_iou(proposals, tooth_boxes).max(1)
    has_tooth = iou > MIN_SIMILARITY_IOU
    return torch.where(has_tooth[:, None] & has_tooth, (tooth_indices[:, None] == tooth_indices).float(), IGNORED_PAIR)


def compute_similarity_loss(logits: Tensor, target: Tensor) -> Tensor:
    """Return equation 3, with the minus sign that it lacks, as a mean over pairs."""
    is_valid = target != IGNORED_PAIR
    total = F.binary_cross_entropy_with_logits(logits[is_valid], target[is_valid], reduction="sum")
    return total / is_valid.sum().clamp(min=1)


def create_detection_targets(labels: Tensor, occupancy: Tensor) -> DetectionTargets:
    """Return the targets of one window, without the teeth of which it has only a few voxels."""
    indices = labels.nonzero()
    voxel_labels = labels[labels > 0]
    numbers = (voxel_labels.bincount(minlength=1) >= MIN_TOOTH_VOXEL_COUNT).nonzero()[:, 0]
    teeth = (indices[voxel_labels == number] for number in numbers)
    boxes = [torch.stack([tooth.amin(0), tooth.amax(0) + 1]) for tooth in teeth]
    return DetectionTargets(
        numbers, torch.stack(boxes).float() if boxes else occupancy.new_zeros(0, 2, 3), labels, occupancy
    )


def compute_detector_losses(network: Detector, image: Tensor, occupancy: Tensor, labels: Tensor) -> dict[str, Tensor]:
    """Return equations 1 and 4, as means over the batch."""
    window_losses = [
        _compute_window_losses(network, features, create_detection_targets(*targets))
        for features, *targets in zip(network.extract_features(image), labels, occupancy, strict=True)
    ]
    zero = image.new_zeros(())
    return {term: torch.stack([losses.get(term, zero) for losses in window_losses]).mean() for term in LOSS_TERMS}


def _compute_window_losses(network: Detector, features: Features, targets: DetectionTargets) -> dict[str, Tensor]:
    proposals = network.propose_boxes(features)
    pair_logits = network.compute_pair_logits(features, proposals)
    rois = network.select_rois(proposals, pair_logits)
    if not len(targets.numbers):
        roi_loss = F.softplus(network.classify_rois(features, rois)[0]).mean()
        return {"class": _compute_hard_negative_loss(features.objectness) + roi_loss}

    rois = _add_missed_boxes(rois, targets.boxes, network.architecture.roi_count)
    tooth_logits, deltas, class_logits = network.classify_rois(features, rois)
    iou, tooth_indices = compute_iou(rois, targets.boxes).max(1)
    is_positive = iou > MIN_POSITIVE_ROI_IOU
    rpn_class_loss, rpn_box_loss = _compute_proposal_losses(features, network.anchors, targets.boxes)
    roi_class_loss = F.binary_cross_entropy_with_logits(tooth_logits, is_positive.float())
    losses = {"class": rpn_class_loss + roi_class_loss, "box": rpn_box_loss}
    if pair_logits is not None:
        pair_target = create_similarity_target(proposals, targets.boxes)
        losses["similarity"] = SIMILARITY_WEIGHT * compute_similarity_loss(pair_logits, pair_target)
    if is_positive.any():
        numbers = targets.numbers[tooth_indices[is_positive]]
        tooth_boxes = targets.boxes[tooth_indices[is_positive]]
        losses["box"] = rpn_box_loss + _compute_box_loss(deltas[is_positive], tooth_boxes, rois[is_positive])
        losses["number"] = F.cross_entropy(class_logits[is_positive], get_permanent_indices(numbers))
        boxes = decode_boxes(deltas.detach(), rois)[is_positive]
        losses["mask"] = _compute_roi_mask_loss(network, features, boxes, numbers, targets)
    return losses


def _add_missed_boxes(rois: Tensor, tooth_boxes: Tensor, max_count: int) -> Tensor:
    """Replace the last RoIs with jittered boxes of missed teeth, so that the heads learn before the proposals do."""
    missed_boxes = tooth_boxes[compute_iou(tooth_boxes, rois).amax(1) < MIN_POSITIVE_ROI_IOU]
    missed_boxes = missed_boxes[torch.randperm(len(missed_boxes))[: max_count // 2]]
    shifts, log_scales = BOX_JITTER_SIGMA * torch.randn(2, len(missed_boxes), 3).to(tooth_boxes.device)
    sizes = get_sizes(missed_boxes)
    jittered_boxes = create_boxes(get_centres(missed_boxes) + shifts * sizes, sizes * log_scales.exp())
    return torch.cat([rois[: max_count - len(missed_boxes)], jittered_boxes])


def _compute_proposal_losses(features: Features, anchors: Tensor, tooth_boxes: Tensor) -> tuple[Tensor, Tensor]:
    iou_matrix = compute_iou(anchors, tooth_boxes)
    iou, tooth_indices = iou_matrix.max(1)
    # A tooth that fits inside several anchors is assigned to the nearest.
    distances = (get_centres(anchors)[:, None] - get_centres(tooth_boxes)).norm(dim=-1)
    nearest_anchors = (iou_matrix - ANCHOR_DISTANCE_WEIGHT * distances).argmax(0)
    is_positive = iou > MIN_POSITIVE_ANCHOR_IOU
    is_positive[nearest_anchors] = True
    tooth_indices[nearest_anchors] = torch.arange(len(tooth_boxes), device=tooth_boxes.device)
    is_negative = (iou < MAX_NEGATIVE_ANCHOR_IOU) & ~is_positive
    assigned_teeth = tooth_indices[is_positive]
    # Teeth have equal weight, however many anchors they have.
    weights = 1 / (assigned_teeth.bincount()[assigned_teeth] * len(tooth_boxes))
    positive_loss = (weights * F.softplus(-features.objectness[is_positive])).sum()
    return (
        positive_loss + _compute_hard_negative_loss(features.objectness[is_negative]),
        _compute_box_loss(features.deltas[is_positive], tooth_boxes[assigned_teeth], anchors[is_positive]),
    )


def _compute_hard_negative_loss(logits: Tensor) -> Tensor:
    return F.softplus(logits.topk(min(HARD_NEGATIVE_COUNT, len(logits))).values).mean()


def _compute_box_loss(deltas: Tensor, tooth_boxes: Tensor, anchors: Tensor) -> Tensor:
    return (
        F.smooth_l1_loss(deltas, encode_boxes(tooth_boxes, anchors), reduction="none", beta=BOX_HUBER_BETA)
        .sum(1)
        .mean()
    )


def _compute_roi_mask_loss(
    network: Detector, features: Features, boxes: Tensor, numbers: Tensor, targets: DetectionTargets
) -> Tensor:
    selection = torch.randperm(len(boxes))[:MAX_MASK_COUNT]
    boxes = expand_mask_boxes(boxes[selection])
    logits = network.predict_masks(features, boxes)
    window_size = network.architecture.window_size
    masks = [
        align_rois((targets.occupancy * (targets.labels == number))[None], box[None], logits.shape[1:], window_size)
        for box, number in zip(boxes, numbers[selection], strict=True)
    ]
    return F.binary_cross_entropy_with_logits(logits, torch.cat(masks)[:, 0].clamp(0, 1))
