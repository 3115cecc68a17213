"""ToothNet's presets and stages (section 3.3)."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from numpy.random import Generator
from torch import Tensor

from ...anatomy.fdi import PERMANENT
from ...core.volume import LabelledScan
from ...imaging.field import Field
from ...imaging.intensity import NORMALISATION_VOXEL_MM
from ...inference.engines.toothnet import ToothNetEngine
from ...inference.stitching import TissueNormalisation
from ...io.model_manifest import ModelManifest
from ...io.model_options import INFERENCE_OPTION_PATHS
from ...networks.toothnet.detector import DetectorArchitecture
from ...networks.toothnet.edge_network import EdgeNetwork
from ..batches import PatchData
from ..samples import NARROW_CENTROID_WEIGHT, sample_labelled_patch
from ..stage import AdamConfig, Stage, TrainingPlan
from . import resolve_settings
from .finder import DEFAULT_FINDER, create_finder_stage
from .toothnet_losses import compute_detector_losses, compute_edge_map_losses, create_edge_map

# The pooled scans are slightly finer than the patches, down to a limit.
SCAN_VOXEL_SCALE = 0.9
MIN_SCAN_VOXEL_MM = 0.3


@dataclass(frozen=True, kw_only=True)
class ToothNetSettings:
    """The inference settings, and those of training. Without `adam_learning_rate`, the default optimisers apply."""

    engine: ToothNetEngine
    edge_sigma_voxels: float
    edge_step_count: int
    detector_step_count: int
    adam_learning_rate: float | None


OPTION_PATHS = {name: f"engine.{path}" for name, path in INFERENCE_OPTION_PATHS["toothnet"].items()} | {
    "edge_sigma_voxels": "edge_sigma_voxels",
    "edge_steps": "edge_step_count",
    "detector_steps": "detector_step_count",
    "adam_rate": "adam_learning_rate",
}

# The paper gives no widths, strides or anchor size.
_PAPER = ToothNetSettings(
    engine=ToothNetEngine(
        normalisation=TissueNormalisation(method="tissue", voxel_mm=NORMALISATION_VOXEL_MM),
        classes=PERMANENT,
        finder=DEFAULT_FINDER,
        voxel_mm=0.3,
        window_strides=(32, 32, 32),
        mask_voxel_mm=0.35,
        duplicate_iou=0.2,
        min_objectness=0.5,
        architecture=DetectorArchitecture(
            window_size=128,
            anchor_mm=(20.0, 9.5, 9.5),
            proposal_count=256,
            roi_count=16,
            nms_iou=0.2,
            width=32,
            shape_width=1024,
            trunk_strides=(2, 1, 2, 1, 1),
            trunk_dilations=(1, 1, 1, 1, 1),
            has_edge_network=True,
            has_similarity=True,
            has_relation=True,
            similarity_uses_positions=False,
        ),
    ),
    edge_sigma_voxels=0.1,
    # 10 epochs of 1800 patches per stage.
    edge_step_count=18000,
    detector_step_count=18000,
    adam_learning_rate=1e-3,
)
_COMPACT = ToothNetSettings(
    engine=replace(
        _PAPER.engine,
        voxel_mm=0.7,
        window_strides=(16, 40, 40),
        # On simulated scans, 99% of true positives score higher, and two thirds of false positives lower.
        min_objectness=0.85,
        architecture=replace(
            _PAPER.engine.architecture,
            window_size=64,
            proposal_count=128,
            roi_count=24,
            width=16,
            shape_width=192,
            trunk_strides=(2, 1, 1, 1, 1),
            trunk_dilations=(1, 1, 2, 3, 1),
            similarity_uses_positions=True,
        ),
    ),
    edge_sigma_voxels=0.6,
    edge_step_count=1500,
    detector_step_count=6000,
    adam_learning_rate=None,
)
PRESETS = {"paper": _PAPER, "compact": _COMPACT}


def create_plan(options: Mapping[str, Any], start: ModelManifest | None) -> TrainingPlan:
    """Return ToothNet's plan: the finder, the edge network if it has one, and the detector."""
    settings = resolve_settings(PRESETS, OPTION_PATHS, options, start)
    engine = replace(settings.engine, classes=PERMANENT)
    adam = AdamConfig(settings.adam_learning_rate) if settings.adam_learning_rate else None
    data = PatchData(
        sample_patch=partial(_sample_patch, engine),
        field=Field.JAWS,
        scan_voxel_mm=max(MIN_SCAN_VOXEL_MM, SCAN_VOXEL_SCALE * engine.voxel_mm),
        samples_per_scan=30,
        batch_size=1,
    )
    stages = {"finder": create_finder_stage(engine.finder)}
    if engine.architecture.has_edge_network:
        stages["edge"] = Stage(
            create_network=partial(EdgeNetwork, engine.architecture.width),
            compute_losses=compute_edge_map_losses,
            data=replace(data, sample_patch=partial(_sample_edge_patch, settings)),
            step_count=settings.edge_step_count,
            adam=adam,
        )
    stages["detector"] = Stage(
        create_network=engine.create_detector,
        compute_losses=compute_detector_losses,
        data=data,
        step_count=settings.detector_step_count,
        submodule_stage="edge" if "edge" in stages else None,
        adam=adam,
    )
    return TrainingPlan(engine=engine, stages=stages)


def _sample_patch(engine: ToothNetEngine, rng: Generator, scan: LabelledScan) -> tuple[Tensor, ...]:
    return sample_labelled_patch(rng, scan, engine.window_shape, engine.voxel_mm, NARROW_CENTROID_WEIGHT)


def _sample_edge_patch(settings: ToothNetSettings, rng: Generator, scan: LabelledScan) -> tuple[Tensor, ...]:
    image, occupancy, labels = _sample_patch(settings.engine, rng, scan)
    return image, create_edge_map(labels * (occupancy > 0.5), settings.edge_sigma_voxels)
