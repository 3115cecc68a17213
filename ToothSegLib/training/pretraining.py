"""Training an engine's encoder on scans without labels."""

from collections.abc import Mapping
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from typing import Any

from ..errors import ToothSegError
from ..inference.device import CPU
from ..inference.weights import assign_weights, read_weights
from ..io.model_manifest import PRETRAINING_STAGE, get_weights_path, read_manifest
from ..visualization.reconstruction import draw_reconstruction
from .config import Flags, TrainingConfig
from .stage import Stage

# An epoch of simulated scans has the length of the paper's.
SIMULATED_SCAN_COUNT = 120


@dataclass(frozen=True, kw_only=True)
class PretrainingConfig(TrainingConfig):
    """A run whose only stage is the plan's pre-training stage."""

    epoch_count: int

    def _get_default_stages(self) -> Mapping[str, Stage]:
        if self.plan.create_pretraining_stage is None:
            raise ToothSegError(f"The engine {self.initialisation.manifest.engine} has no encoder to pre-train.")
        scan_count = len(self.real_data.training_cases) if self.real_data else SIMULATED_SCAN_COUNT
        return {PRETRAINING_STAGE: self.plan.create_pretraining_stage(self.epoch_count, scan_count)}

    def _get_flags(self) -> Flags:
        # Stored commands have this placeholder, and resuming compares them.
        scans = ["FOLDER"] if self.real_data else []
        return {"pretrain": [*scans, "-o", "ENCODER"], **self._get_common_flags(), "--epochs": [self.epoch_count]}


def render_preview(config: PretrainingConfig, directory: Path) -> bytes:
    """Return a PNG of one training window: unchanged, masked, and reconstructed by the encoder in `directory`."""
    stage = config.stages[PRETRAINING_STAGE]
    network: Any = stage.create_network().eval()
    path = get_weights_path(directory, PRETRAINING_STAGE)
    assign_weights(network, read_weights(path, read_manifest(directory)), path)
    (image,) = stage.data.create_batches(config.create_scan_sources()[0], config.seed + 1, 0, CPU)[0]
    stream = BytesIO()
    draw_reconstruction(network.reconstruct_window(image).numpy()).save(stream, "PNG")
    return stream.getvalue()
