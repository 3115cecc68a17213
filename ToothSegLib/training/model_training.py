"""Training an engine's stages into a model directory."""

from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import AbstractContextManager
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import nn

from ..errors import ToothSegError
from ..inference.weights import assign_weights
from ..io.model_manifest import get_weights_path
from .config import TrainingConfig
from .distributed import get_rank, is_main_process, wait_for_processes
from .loop import VALIDATION_INTERVAL, StageRun, StepCallback, flush_denormals, train_stage
from .model_directory import ModelDirectory


@flush_denormals()
def train_model(
    config: TrainingConfig,
    output_directory: Path,
    selected_stages: Sequence[str] | None,
    device: torch.device,
    open_reporter: Callable[[str, int], AbstractContextManager[StepCallback]],
) -> list[str]:
    """Train or resume the selected stages, or all of them, and return those that still have no weights.

    `open_reporter` takes a stage's name and its step count.
    """
    stages = config.stages
    _validate_names("stage", [*config.step_counts, *(selected_stages or ())], stages)
    _validate_names("patient", config.held_out, config.anatomy)
    directory = ModelDirectory(output_directory)
    if is_main_process():
        directory.start_run(config.manifest, stages, config.real_data.checksum if config.real_data else None)
    training_scans, validation_scans = config.create_scan_sources()
    for name, stage in stages.items():
        if selected_stages and name not in selected_stages:
            continue
        wait_for_processes()
        network = _initialise_network(config, name, output_directory)
        has_validation = validation_scans.cases if config.real_data else stage.step_count >= VALIDATION_INTERVAL
        is_validated = is_main_process() and stage.step_count > 0 and has_validation
        validation_batches = stage.data.create_validation_batches(validation_scans, device) if is_validated else ()
        batches = stage.data.create_batches(training_scans, config.seed, get_rank(), device)
        with open_reporter(name, stage.step_count) as report_step:
            checkpoint_path = directory.get_checkpoint_path(name)
            run = StageRun(
                checkpoint_path, device, report_step, validation_batches, config.initialisation.is_fine_tuning
            )
            train_stage(stage, network, batches, run)
        if is_main_process():
            directory.save_weights(name, network)
            # After every stage, so that the checksums are current if a resumed run is interrupted.
            if not _list_pending_stages(output_directory, stages):
                directory.save_manifest(config.manifest, stages)
    return _list_pending_stages(output_directory, stages)


def _list_pending_stages(directory: Path, stages: Iterable[str]) -> list[str]:
    return [stage for stage in stages if not get_weights_path(directory, stage).exists()]


def _initialise_network(config: TrainingConfig, name: str, directory: Path) -> nn.Module:
    torch.manual_seed(config.seed)
    stage = config.stages[name]
    network = stage.create_network()
    if config.initialisation.load_weights:
        config.initialisation.load_weights(network, config.stages, name)
    if stage.submodule_stage:
        path = get_weights_path(directory, stage.submodule_stage)
        if not path.exists():
            raise ToothSegError(f"The stage {name} builds on {stage.submodule_stage}, so train that first.")
        assign_weights(network.get_submodule(stage.submodule_stage), load_file(path), path)
    return network


def _validate_names(kind: str, names: Iterable[str], choices: Collection[str]) -> None:
    for name in names:
        if name not in choices:
            raise ToothSegError(f"There is no {kind} '{name}'; the choices are: {', '.join(choices) or 'none'}.")
