"""Stage two: a 3D Mask R-CNN on image and edge features, with a branch for the tooth's number (sections 3.1, 3.2)."""

import math
from dataclasses import dataclass
from typing import NamedTuple, Self

import torch
from torch import Tensor, nn

from ...imaging.intensity import scale_to_unit_range
from ..unet import Layer
from .boxes import align_rois, create_boxes, decode_boxes, get_centres, get_sizes, suppress_non_maxima
from .edge_network import EdgeNetwork
from .relation import Relation
from .similarity import Similarity, suppress_similar_proposals

SIMILARITY_ROI_SHAPE = (3, 3, 3)
SHAPE_ROI_SHAPE = (5, 4, 4)
MASK_ROI_SHAPE = (16, 10, 10)
# A mask may extend beyond a box that is too tight.
MASK_BOX_SCALE = 1.2
MASK_LAYER_COUNT = 4
BOX_DELTA_COUNT = 6
BOX_DELTA_SCALE = 0.1
# These balance a proposal's position and its features in the similarity network's input.
POSITION_UNIT_MM = 2.0
FEATURE_SCALE = 0.1


@dataclass(frozen=True, kw_only=True)
class DetectorArchitecture:
    """The detector's sizes and components.

    Attributes:
        window_size: The side of the cubic input, in voxels.
        anchor_mm: The size of the one anchor, as (z, y, x).
        nms_iou: The threshold of non-maximum suppression, which applies without the similarity matrix.
        shape_width: The width of the fully connected layers.
        similarity_uses_positions: Whether the similarity network gets box centres in addition to features.
    """

    window_size: int
    anchor_mm: tuple[float, float, float]
    proposal_count: int
    roi_count: int
    nms_iou: float
    width: int
    shape_width: int
    trunk_strides: tuple[int, ...]
    trunk_dilations: tuple[int, ...]
    has_edge_network: bool
    has_similarity: bool
    has_relation: bool
    similarity_uses_positions: bool


class Features(NamedTuple):
    """One window's features. `fine` joins those of the image and the edge map, and `deep` is the trunk's output."""

    fine: Tensor
    deep: Tensor
    objectness: Tensor
    deltas: Tensor


class Detector(nn.Module):
    """ToothNet's region proposal network and its four heads."""

    def __init__(self, architecture: DetectorArchitecture, voxel_mm: float, class_count: int) -> None:
        super().__init__()
        self.architecture = architecture
        self._voxel_mm = voxel_mm
        width = architecture.width
        shape_width = architecture.shape_width
        self.edge = EdgeNetwork(width).requires_grad_(False) if architecture.has_edge_network else None
        self.branches = nn.ModuleList(
            nn.Sequential(Layer(1, width, 4, 2), Layer(width, width), Layer(width, width))
            for _ in range(1 + architecture.has_edge_network)
        )
        fine_width = width * len(self.branches)
        trunk_width = 4 * width
        deep_width = 3 * width // 2
        trunk_layers = zip(architecture.trunk_strides, architecture.trunk_dilations, strict=True)
        self.trunk = nn.Sequential(
            *(
                Layer(trunk_width if index else fine_width, trunk_width, 4 if stride > 1 else 3, stride, dilation)
                for index, (stride, dilation) in enumerate(trunk_layers)
            )
        )
        self.narrow = Layer(trunk_width, deep_width, 1)
        self.rpn = Layer(trunk_width, trunk_width)
        self.rpn_head = nn.Conv3d(trunk_width, 1 + BOX_DELTA_COUNT, 1)
        descriptor_width = deep_width * math.prod(SIMILARITY_ROI_SHAPE) + 3 * architecture.similarity_uses_positions
        self.similarity = Similarity(descriptor_width) if architecture.has_similarity else None
        self.shape = _create_mlp(deep_width * math.prod(SHAPE_ROI_SHAPE), shape_width, shape_width)
        self.class_head = nn.Linear(shape_width, 1)
        self.box_head = nn.Linear(shape_width, BOX_DELTA_COUNT)
        self.relation = Relation(shape_width) if architecture.has_relation else None
        self.identify = _create_mlp(shape_width * (1 + architecture.has_relation), shape_width)
        self.number_head = nn.Linear(shape_width, class_count)
        self.mask = nn.Sequential(
            Layer(fine_width + deep_width, 2 * width, 1),
            *(Layer(2 * width, 2 * width) for _ in range(MASK_LAYER_COUNT)),
        )
        self.mask_head = nn.ConvTranspose3d(2 * width, 1, 2, 2)
        self.anchors: Tensor
        self.register_buffer("anchors", _create_anchors(architecture, voxel_mm), persistent=False)

    def train(self, mode: bool = True) -> Self:
        """Set the training mode of everything but the frozen edge network."""
        super().train(mode)
        if self.edge:
            self.edge.eval()
        return self

    def forward(self, image: Tensor) -> tuple[Tensor, ...]:
        """Return the mask boxes, objectness, class probabilities and mask logits of the teeth in one window."""
        (features,) = self.extract_features(image)
        proposals = self.propose_boxes(features)
        rois = self.select_rois(proposals, self.compute_pair_logits(features, proposals))
        tooth_logits, deltas, class_logits = self.classify_rois(features, rois)
        is_tooth = tooth_logits > 0
        boxes = expand_mask_boxes(decode_boxes(deltas, rois)[is_tooth])
        masks = self.predict_masks(features, boxes) if is_tooth.any() else boxes.new_zeros(0)
        return boxes, tooth_logits[is_tooth].sigmoid(), class_logits[is_tooth].softmax(1), masks

    def extract_features(self, image: Tensor) -> list[Features]:
        """Return the features of every window in a batch of shape (batch, 1, z, y, x)."""
        inputs = [scale_to_unit_range(image), *(self.edge(image, deepest_only=True) if self.edge else ())]
        inputs = [channel.contiguous(memory_format=torch.channels_last_3d) for channel in inputs]
        fine = torch.cat([branch(channel) for branch, channel in zip(self.branches, inputs, strict=True)], 1)
        deep = self.trunk(fine)
        rpn_output = self.rpn_head(self.rpn(deep)).float().flatten(2).transpose(1, 2)
        return list(map(Features, fine, self.narrow(deep), rpn_output[..., 0], rpn_output[..., 1:]))

    def propose_boxes(self, features: Features) -> Tensor:
        """Return the proposals, in descending order of objectness."""
        indices = features.objectness.topk(min(self.architecture.proposal_count, len(self.anchors))).indices
        return decode_boxes(features.deltas[indices].detach(), self.anchors[indices])

    def compute_pair_logits(self, features: Features, proposals: Tensor) -> Tensor | None:
        """Return the similarity matrix, if the detector has one."""
        if self.similarity is None:
            return None
        descriptors = self._align_rois(features.deep, proposals, SIMILARITY_ROI_SHAPE).flatten(1)
        if self.architecture.similarity_uses_positions:
            positions = (get_centres(proposals) - self.architecture.window_size / 2) * self._voxel_mm / POSITION_UNIT_MM
            descriptors = torch.cat([FEATURE_SCALE * descriptors, positions], 1)
        return self.similarity(descriptors)

    def select_rois(self, proposals: Tensor, pair_logits: Tensor | None) -> Tensor:
        """Remove duplicate proposals, and return at most `roi_count` of the rest."""
        if pair_logits is None:
            keep_mask = suppress_non_maxima(proposals, self.architecture.nms_iou)
        else:
            keep_mask = suppress_similar_proposals(pair_logits)
        return proposals[keep_mask][: self.architecture.roi_count]

    def classify_rois(self, features: Features, rois: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return the objectness logits, box deltas and class logits."""
        shapes = self.shape(self._align_rois(features.deep, rois, SHAPE_ROI_SHAPE).flatten(1))
        context = torch.cat([shapes, self.relation(shapes, rois)], 1) if self.relation else shapes
        class_logits = self.number_head(self.identify(context)).float()
        return self.class_head(shapes)[:, 0].float(), BOX_DELTA_SCALE * self.box_head(shapes).float(), class_logits

    def predict_masks(self, features: Features, boxes: Tensor) -> Tensor:
        """Return mask logits that span the boxes, at twice the resolution of `MASK_ROI_SHAPE`."""
        cells = torch.cat([self._align_rois(maps, boxes, MASK_ROI_SHAPE) for maps in (features.fine, features.deep)], 1)
        return self.mask_head(self.mask(cells.contiguous(memory_format=torch.channels_last_3d)))[:, 0].float()

    def _align_rois(self, features: Tensor, boxes: Tensor, shape: tuple[int, ...]) -> Tensor:
        return align_rois(features, boxes, shape, self.architecture.window_size)


def expand_mask_boxes(boxes: Tensor) -> Tensor:
    """Return the regions in which the masks of `boxes` are predicted."""
    return create_boxes(get_centres(boxes), get_sizes(boxes) * MASK_BOX_SCALE)


def _create_mlp(input_width: int, *widths: int) -> nn.Sequential:
    layers = nn.Sequential()
    for width in widths:
        layers.extend([nn.Linear(input_width, width), nn.LayerNorm(width), nn.ReLU()])
        input_width = width
    return layers


def _create_anchors(architecture: DetectorArchitecture, voxel_mm: float) -> Tensor:
    """Return one anchor per position, since teeth differ little in size."""
    stride = 2 * math.prod(architecture.trunk_strides)
    positions = torch.cartesian_prod(*[torch.arange(stride / 2, architecture.window_size, stride)] * 3)
    return create_boxes(positions, torch.tensor(architecture.anchor_mm) / voxel_mm)
