"""The cascade's default settings, stages and losses."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from ...anatomy.fdi import CLASSES, LABELS, NUMBERED, QUADRANT_COUNT, get_class_label, get_quadrant
from ...errors import ToothSegError
from ...imaging.field import Field
from ...imaging.intensity import DENTINE_PERCENTILE
from ...inference.engines.cascade.config import DentineNormalisation, LocatorConfig, RefinerConfig
from ...inference.engines.cascade.engine import CascadeEngine
from ...inference.engines.cascade.tooth_types import ToothTypes
from ...io.model_manifest import ModelManifest
from ...networks.unet import UNet, UNetArchitecture
from ..batches import PatchData
from ..losses import SPATIAL_AXES, compute_edge_loss, compute_mask_loss
from ..samples import ALL_LABELS, sample_labelled_patch
from ..stage import Stage, TrainingPlan
from . import DEFAULT_PRESET, resolve_settings
from .finder import DEFAULT_FINDER, create_finder_stage
from .refiner_samples import RefinerSampler

DEFAULT_ENGINE = CascadeEngine(
    normalisation=DentineNormalisation(
        method="tissue_dentine", dentine_percentile=DENTINE_PERCENTILE, trusted_dentine_range=(0.75, 1.5)
    ),
    classes=CLASSES,
    finder=DEFAULT_FINDER,
    locator=LocatorConfig(
        voxel_mm=0.9,
        architecture=UNetArchitecture(widths=(32, 64, 80, 96), depths=(1, 2, 3, 3)),
        offset_unit_voxels=4.0,
        # Low, since the refiner can reject a false positive but cannot recover a false negative.
        min_tooth_logit=-1.5,
        # Small enough to separate a child's lower incisors.
        peak_window=(7, 3, 3),
        min_peak_density=0.6,
        min_alignment_degrees=15.0,
    ),
    refiner=RefinerConfig(
        voxel_mm=0.35,
        architecture=UNetArchitecture(widths=(32, 64, 80), depths=(1, 2, 3)),
        # On simulated scans, true positives score above 0.9, and false positives mostly below this.
        min_objectness=0.7,
        # About half of correct masks in simulated scans exceed the first, and one in twenty the second.
        second_pass_uncertainty_mm=0.42,
        flag_uncertainty_mm=0.6,
        # Where metal is clipped to the intensity of enamel, the networks rely on the low prior of implants.
        implant_logit_bias=3.0,
    ),
)

LOCATOR_PATCH_SHAPE = (48, 64, 80)
# Small teeth are the ones that get merged, so a voxel's weight falls with its tooth's voxel count.
SIZE_WEIGHT_OFFSET = 100.0
SIZE_WEIGHT_EXPONENT = -0.7
OFFSET_AXIS_WEIGHTS = (0.6, 1, 1)
OFFSET_HUBER_VOXELS = 0.3
OFFSET_WEIGHT = 0.15
CLASS_WEIGHT = 0.3
EDGE_WEIGHT = 0.5
IMPLANT_WEIGHT = 0.15
# The initial logit of a class that the initial model lacks: negligible, but still trainable.
NEW_CLASS_BIAS = -10.0
# Cross-entropy ignores this target.
NO_QUADRANT = -100

_TOOTH_TYPES = ToothTypes(CLASSES)
_TYPE_INDEX_BY_LABEL = torch.tensor(
    [_TOOTH_TYPES.index_by_class.get(get_class_label(label), 0) for label in ALL_LABELS]
)
_QUADRANT_INDEX_BY_LABEL = torch.tensor(
    [get_quadrant(label) - 1 if label in NUMBERED else NO_QUADRANT for label in ALL_LABELS]
)


@dataclass(frozen=True)
class _Settings:
    engine: CascadeEngine


def create_plan(options: Mapping[str, Any], start: ModelManifest | None) -> TrainingPlan:
    """Return the cascade's plan. A model that lacks some classes gains them, and keeps its remaining settings."""
    engine = resolve_settings({DEFAULT_PRESET: _Settings(DEFAULT_ENGINE)}, {}, options, start).engine
    if engine.classes != CLASSES[: len(engine.classes)]:
        raise ToothSegError(f"Fine-tuning needs the model's classes in the order {list(CLASSES)}.")
    engine = replace(engine, classes=CLASSES)
    locator_data = PatchData(
        sample_patch=partial(
            sample_labelled_patch, shape=LOCATOR_PATCH_SHAPE, voxel_mm=engine.locator.voxel_mm, target_labels=LABELS
        ),
        field=Field.JAWS,
        scan_voxel_mm=0.7,
        samples_per_scan=20,
        batch_size=2,
    )
    refiner_data = PatchData(
        sample_patch=RefinerSampler(engine.refiner.voxel_mm, engine.locator.voxel_mm).sample_patch,
        field=Field.TEETH,
        scan_voxel_mm=0.3,
        samples_per_scan=100,
        batch_size=3,
    )
    stages = {
        "finder": create_finder_stage(engine.finder),
        "locator": Stage(
            create_network=engine.create_locator,
            compute_losses=partial(_compute_locator_losses, engine.locator.offset_unit_voxels),
            data=locator_data,
            step_count=27000,
            migrate_weights=_append_class_channels,
        ),
        "refiner": Stage(
            create_network=engine.create_refiner,
            compute_losses=_compute_refiner_losses,
            data=refiner_data,
            step_count=44000,
            migrate_weights=_append_class_channels,
        ),
    }
    return TrainingPlan(engine=engine, stages=stages)


def _append_class_channels(state: Mapping[str, Tensor], target_state: Mapping[str, Tensor]) -> Mapping[str, Tensor]:
    """Extend a head that lacks the last classes, without changing its existing outputs."""
    new_count = len(target_state["head.bias"]) - len(state["head.bias"])
    if new_count <= 0:
        return state
    return {
        **state,
        "head.weight": F.pad(state["head.weight"], (0, 0) * 4 + (0, new_count)),
        "head.bias": F.pad(state["head.bias"], (0, new_count), value=NEW_CLASS_BIAS),
    }


def _compute_locator_losses(
    offset_unit_voxels: float, network: UNet, image: Tensor, occupancy: Tensor, labels: Tensor
) -> dict[str, Tensor]:
    fine, coarse = network(image)
    foreground = labels.nonzero()
    sample_indices = foreground[:, 0]
    positions = foreground[:, 1:]
    voxel_labels = labels[labels > 0]
    instances = sample_indices * len(ALL_LABELS) + voxel_labels
    instance_count = len(labels) * len(ALL_LABELS)
    sizes = instances.bincount(minlength=instance_count)[instances]
    centres = fine.new_zeros(instance_count, 3).index_add_(0, instances, positions.float())[instances] / sizes[:, None]
    weights = (sizes + SIZE_WEIGHT_OFFSET) ** SIZE_WEIGHT_EXPONENT
    weights /= weights.sum() + 1
    votes = positions + offset_unit_voxels * fine.movedim(1, -1)[(sample_indices, *positions.T)][:, 1:]
    axis_errors = F.smooth_l1_loss(votes, centres, reduction="none", beta=OFFSET_HUBER_VOXELS)
    offset_errors = (axis_errors * fine.new_tensor(OFFSET_AXIS_WEIGHTS)).sum(1)
    class_logits = coarse.movedim(1, -1)[(sample_indices, *(positions // 2).T)]
    quadrant_logits, type_logits = class_logits.split([QUADRANT_COUNT, _TOOTH_TYPES.count], 1)

    def compute_class_loss(logits: Tensor, index_by_label: Tensor) -> Tensor:
        targets = index_by_label.to(voxel_labels)[voxel_labels]
        return CLASS_WEIGHT * (weights * F.cross_entropy(logits, targets, reduction="none")).sum()

    return {
        "mask": compute_mask_loss(fine[:, 0], occupancy),
        "offset": OFFSET_WEIGHT * (weights * offset_errors).sum(),
        "quadrant": compute_class_loss(quadrant_logits, _QUADRANT_INDEX_BY_LABEL),
        "type": compute_class_loss(type_logits, _TYPE_INDEX_BY_LABEL),
    }


def _compute_refiner_losses(network: UNet, inputs: Tensor, occupancy: Tensor, is_implant: Tensor) -> dict[str, Tensor]:
    fine, coarse = network(inputs)
    weights = occupancy[:, ::2, ::2, ::2]
    implant_logits = (coarse[:, 0] * weights).sum(SPATIAL_AXES) / (weights.sum(SPATIAL_AXES) + 1)
    return {
        "mask": compute_mask_loss(fine[:, 0], occupancy),
        "edge": EDGE_WEIGHT * compute_edge_loss(fine[:, 0], occupancy),
        "implant": IMPLANT_WEIGHT * F.binary_cross_entropy_with_logits(implant_logits, is_implant),
    }
