"""UNETR's and DEMAE's presets, stages and losses."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch.nn.functional as F
from numpy.random import Generator
from torch import Tensor

from ...anatomy.fdi import PERMANENT
from ...core.volume import LabelledScan
from ...imaging.field import Field
from ...imaging.intensity import NORMALISATION_VOXEL_MM
from ...inference.engines.unetr import UnetrEngine
from ...inference.serialisation import PositiveInt
from ...inference.stitching import TissueNormalisation
from ...io.model_manifest import ModelManifest
from ...io.model_options import INFERENCE_OPTION_PATHS
from ...networks.unetr.architecture import PredictorArchitecture, UnetrArchitecture
from ...networks.unetr.autoencoder import Autoencoder
from ...networks.unetr.segmenter import Segmenter, compute_class_logits
from ..batches import PatchData
from ..losses import compute_mask_loss
from ..samples import NARROW_CENTROID_WEIGHT, WIDE_CENTROID_WEIGHT, get_permanent_indices, sample_labelled_patch
from ..stage import AdamConfig, Stage, TrainingPlan
from . import resolve_settings
from .finder import DEFAULT_FINDER, create_finder_stage

WEIGHT_DECAY = 0.05
IDENTITY_WEIGHT = 0.5
ARCH_WIDTH_MM = 60
# The pooled scans are slightly finer than the patches, down to a limit.
SCAN_VOXEL_SCALE = 0.8
MIN_SCAN_VOXEL_MM = 0.3


@dataclass(frozen=True, kw_only=True)
class UnetrSettings:
    """The inference settings, and those of training and pre-training.

    Attributes:
        layer_decay: The ratio of the learning rates of consecutive encoder layers.
        adam_learning_rate: None selects the default optimisers, as does a `pretraining_learning_rate` of None.
        embedding_weight: The weight of DEMAE's embedding loss. With 0, DEMAE is MAE.
    """

    engine: UnetrEngine
    drop_path: float
    layer_decay: float
    adam_learning_rate: float | None
    batch_size: PositiveInt
    accumulation_count: PositiveInt
    step_count: int
    predictor: PredictorArchitecture
    embedding_weight: float
    pretraining_learning_rate: float | None
    epoch_windows_per_scan: float


OPTION_PATHS = {name: f"engine.{path}" for name, path in INFERENCE_OPTION_PATHS["unetr"].items()} | {
    "drop_path": "drop_path",
    "layer_decay": "layer_decay",
    "adam_rate": "adam_learning_rate",
    "batch": "batch_size",
    "accumulate": "accumulation_count",
    "steps": "step_count",
    "mask_ratio": "predictor.mask_ratio",
    "predictor_width": "predictor.width",
    "predictor_depth": "predictor.depth",
    "embedding_weight": "embedding_weight",
    "pretraining_adam_rate": "pretraining_learning_rate",
    "epoch_windows_per_scan": "epoch_windows_per_scan",
}

# ViT-B/16. Values that the paper omits are those of the original UNETR.
_PAPER = UnetrSettings(
    engine=UnetrEngine(
        normalisation=TissueNormalisation(method="tissue", voxel_mm=NORMALISATION_VOXEL_MM),
        classes=PERMANENT,
        finder=DEFAULT_FINDER,
        voxel_mm=0.3,
        window_strides=(32, 32, 32),
        mask_voxel_mm=0.35,
        duplicate_iou=0.2,
        blend_windows=False,
        min_segment_mm3=25,
        architecture=UnetrArchitecture(
            window_shape=(128, 128, 128),
            patch_size=16,
            width=768,
            depth=12,
            head_count=12,
            mlp_width=3072,
            decoder_widths=(16, 32, 64, 128),
            norm="instance",
        ),
    ),
    drop_path=0.1,
    layer_decay=0.75,
    adam_learning_rate=8e-3,
    batch_size=1,
    accumulation_count=256,
    # 100 epochs of 18,000 windows.
    step_count=7031,
    predictor=PredictorArchitecture(width=384, depth=8, mask_ratio=0.25),
    embedding_weight=1.0,
    pretraining_learning_rate=1.5e-3,
    epoch_windows_per_scan=150,
)
_COMPACT = replace(
    _PAPER,
    engine=replace(
        _PAPER.engine,
        voxel_mm=0.9,
        window_strides=(16, 24, 32),
        blend_windows=True,
        # On simulated scans, false positives are mostly smaller, and complete teeth at least 50% larger.
        min_segment_mm3=100,
        architecture=UnetrArchitecture(
            window_shape=(48, 64, 80),
            patch_size=8,
            width=192,
            depth=6,
            head_count=3,
            mlp_width=576,
            decoder_widths=(32, 64),
            norm="batch",
        ),
    ),
    drop_path=0.0,
    adam_learning_rate=None,
    batch_size=2,
    accumulation_count=1,
    step_count=5000,
    predictor=replace(_PAPER.predictor, width=96, depth=2),
    pretraining_learning_rate=None,
    epoch_windows_per_scan=1,
)
PRESETS = {"paper": _PAPER, "compact": _COMPACT}


def create_plan(options: Mapping[str, Any], start: ModelManifest | None) -> TrainingPlan:
    """Return UNETR's plan: the finder and the segmenter, with DEMAE as pre-training."""
    settings = resolve_settings(PRESETS, OPTION_PATHS, options, start)
    engine = replace(settings.engine, classes=PERMANENT)
    data = PatchData(
        sample_patch=partial(_sample_patch, engine),
        field=Field.JAWS,
        scan_voxel_mm=max(MIN_SCAN_VOXEL_MM, SCAN_VOXEL_SCALE * engine.voxel_mm),
        samples_per_scan=40,
        batch_size=settings.batch_size,
    )
    segmenter = Stage(
        create_network=partial(Segmenter, engine.architecture, settings.drop_path),
        compute_losses=compute_segmenter_losses,
        data=data,
        step_count=settings.step_count,
        adam=_create_adam_config(settings.adam_learning_rate),
        accumulation_count=settings.accumulation_count,
        get_learning_rate_scale=partial(_get_layer_scale, settings),
    )
    return TrainingPlan(
        engine=engine,
        stages={"finder": create_finder_stage(engine.finder), "segmenter": segmenter},
        create_pretraining_stage=partial(_create_pretraining_stage, settings, data),
    )


def compute_segmenter_losses(network: Segmenter, image: Tensor, occupancy: Tensor, labels: Tensor) -> dict[str, Tensor]:
    """Return cross-entropy plus Dice for both outputs. The class loss covers tooth voxels only."""
    tooth_logits, factor_logits = network(image)
    class_logits = compute_class_logits(factor_logits[labels > 0])
    target = F.one_hot(get_permanent_indices(labels[labels > 0]), len(PERMANENT)).float()
    probabilities = class_logits.softmax(1)
    is_present = target.sum(0) > 0
    dice = 2 * (probabilities * target).sum(0) / ((probabilities + target).sum(0) + 1)
    cross_entropy = F.cross_entropy(class_logits, target, reduction="sum") / max(len(target), 1)
    dice_loss = (1 - dice)[is_present].sum() / is_present.sum().clamp(min=1)
    return {
        "mask": compute_mask_loss(tooth_logits, occupancy),
        "identity": IDENTITY_WEIGHT * (cross_entropy + dice_loss),
    }


def _compute_autoencoder_losses(embedding_weight: float, network: Autoencoder, image: Tensor) -> dict[str, Tensor]:
    mask = network.sample_mask(image)
    voxels, embeddings = network(image, mask)
    losses = {"voxels": F.mse_loss(voxels, network.split_patches(image)[mask])}
    if embedding_weight:
        losses["embeddings"] = embedding_weight * F.mse_loss(embeddings, network.compute_target_embeddings(image)[mask])
    return losses


def _create_pretraining_stage(settings: UnetrSettings, data: PatchData, epoch_count: int, scan_count: int) -> Stage:
    window_count = epoch_count * scan_count * settings.epoch_windows_per_scan
    return Stage(
        create_network=partial(Autoencoder, settings.engine.architecture, settings.predictor),
        compute_losses=partial(_compute_autoencoder_losses, settings.embedding_weight),
        data=replace(data, sample_patch=lambda rng, scan: data.sample_patch(rng, scan)[:1], samples_per_scan=150),
        step_count=math.ceil(window_count / (settings.batch_size * settings.accumulation_count)),
        adam=_create_adam_config(settings.pretraining_learning_rate),
        accumulation_count=settings.accumulation_count,
    )


def _create_adam_config(learning_rate: float | None) -> AdamConfig | None:
    return AdamConfig(learning_rate, WEIGHT_DECAY, has_cosine_schedule=True) if learning_rate else None


def _sample_patch(engine: UnetrEngine, rng: Generator, scan: LabelledScan) -> tuple[Tensor, ...]:
    shape = engine.architecture.window_shape
    # A window that is narrower than an arch must stay on the alveolar ridge.
    centroid_weight = WIDE_CENTROID_WEIGHT if shape[-1] * engine.voxel_mm > ARCH_WIDTH_MM else NARROW_CENTROID_WEIGHT
    return sample_labelled_patch(rng, scan, shape, engine.voxel_mm, centroid_weight)


def _get_layer_scale(settings: UnetrSettings, parameter_name: str) -> float:
    """Return the layer-wise decay: an encoder layer has a lower learning rate than the next."""
    depth = settings.engine.architecture.depth
    match parameter_name.split("."):
        case ["encoder", "embedding", *_]:
            return settings.layer_decay ** (depth + 1)
        case ["encoder", "blocks", index, *_]:
            return settings.layer_decay ** (depth - int(index))
    return 1.0
