"""The training loop of every stage."""

import logging
import pickle
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from ..errors import ToothSegError
from ..inference.device import use_mixed_precision
from .batches import Batch, BatchSource
from .distributed import is_main_process
from .optimisers import create_optimisers, create_scheduler
from .stage import Stage

# Small batches give noisy statistics, so the last steps use the running averages that inference will use.
FROZEN_NORM_FRACTION = 0.2
MIN_UNFROZEN_STEP_COUNT = 200
MAX_GRADIENT_NORM = 1.0
CHECKPOINT_INTERVAL = 200
VALIDATION_INTERVAL = 1000

# Takes the number of finished steps and the last step's losses.
type StepCallback = Callable[[int, dict[str, float]], None]
type Stateful = nn.Module | torch.optim.Optimizer

_logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class StageRun:
    """The environment in which a stage is trained."""

    checkpoint_path: Path
    device: torch.device
    report_step: StepCallback
    validation_batches: Sequence[Batch] = ()
    is_fine_tuning: bool = False


class _LossModule(nn.Module):
    """A network with its loss as `forward`, through which `DistributedDataParallel` must see every computation."""

    def __init__(self, network: nn.Module, stage: Stage, device: torch.device) -> None:
        super().__init__()
        self.network = network
        self._stage = stage
        self._device = device

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        with use_mixed_precision(self._device):
            return self._stage.compute_losses(self.network, *(tensor.to(self._device) for tensor in batch))


@contextmanager
def flush_denormals() -> Iterator[None]:
    """Treat denormal floats as 0, in threads that start later too. Tiny gradients are many times slower on a CPU."""
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)


@flush_denormals()
def train_stage(stage: Stage, network: nn.Module, batches: BatchSource, run: StageRun) -> None:
    """Train `network` up to `stage.step_count`, resuming from the checkpoint if there is one."""
    network.to(run.device, memory_format=torch.channels_last_3d)  # type: ignore[call-overload]
    optimisers = create_optimisers(network, stage)
    components: list[Stateful] = [network, *optimisers]
    first_step = _load_checkpoint(components, run.checkpoint_path)
    if first_step > stage.step_count:
        raise ToothSegError(f"{run.checkpoint_path} has had {first_step} steps already, so ask for at least as many.")
    _logger.info("Training steps %d to %d on %s", first_step, stage.step_count, run.device)
    schedulers = [create_scheduler(optimiser, stage, first_step, run.is_fine_tuning) for optimiser in optimisers]
    loss_module = _LossModule(network, stage, run.device)
    # A batch without teeth leaves some heads unused. They get a zero gradient, with which their momentum still applies.
    for parameter in network.parameters():
        parameter.grad = torch.zeros_like(parameter) if parameter.requires_grad else None
    replica = (
        DistributedDataParallel(loss_module, find_unused_parameters=True) if dist.is_initialized() else loss_module
    )
    for step in range(first_step, stage.step_count):
        network.train().zero_grad(set_to_none=False)
        is_final_phase = 1 - step / stage.step_count <= FROZEN_NORM_FRACTION and step >= MIN_UNFROZEN_STEP_COUNT
        if run.is_fine_tuning or is_final_phase:
            _freeze_norm_statistics(network)
        losses = _accumulate_gradients(replica, batches, step, stage.accumulation_count)
        nn.utils.clip_grad_norm_(network.parameters(), MAX_GRADIENT_NORM, error_if_nonfinite=True)
        for optimiser, scheduler in zip(optimisers, schedulers, strict=True):
            optimiser.step()
            scheduler.step()
        finished_count = step + 1
        is_last = finished_count == stage.step_count
        if run.validation_batches and (is_last or finished_count % VALIDATION_INTERVAL == 0):
            losses["validation"] = _compute_validation_loss(loss_module, run.validation_batches)
        if is_main_process() and (is_last or finished_count % CHECKPOINT_INTERVAL == 0):
            _save_checkpoint(components, finished_count, run.checkpoint_path)
        run.report_step(finished_count, losses)
    network.cpu()


def _accumulate_gradients(replica: nn.Module, batches: BatchSource, step: int, batch_count: int) -> dict[str, float]:
    """Return the last batch's losses. Processes average their gradients once, after that batch."""
    indices = range(step * batch_count, (step + 1) * batch_count)
    for index in indices:
        with (
            replica.no_sync() if isinstance(replica, DistributedDataParallel) and index < indices[-1] else nullcontext()
        ):
            losses = replica(batches[index])
            (torch.stack(list(losses.values())).sum() / batch_count).backward()
    return {name: loss.item() for name, loss in losses.items()}


def _freeze_norm_statistics(network: nn.Module) -> None:
    """Unlike `eval`, this leaves drop path active."""
    for module in network.modules():
        if getattr(module, "track_running_stats", False):
            module.eval()


def _save_checkpoint(components: Sequence[Stateful], step_count: int, path: Path) -> None:
    temporary_path = path.with_suffix(".part")
    torch.save((step_count, [component.state_dict() for component in components]), temporary_path)
    temporary_path.replace(path)


def _load_checkpoint(components: Sequence[Stateful], path: Path) -> int:
    """Return the number of finished steps."""
    if not path.exists():
        return 0
    try:
        step_count, states = torch.load(path, "cpu", weights_only=True)
        for component, state in zip(components, states, strict=True):
            component.load_state_dict(state)
    except (RuntimeError, ValueError, EOFError, pickle.UnpicklingError) as error:
        raise ToothSegError(
            f"{path} is damaged or belongs to a different network, so train into a new directory, "
            "with --from if the model was finished."
        ) from error
    return step_count


@torch.no_grad()
def _compute_validation_loss(loss_module: nn.Module, batches: Sequence[Batch]) -> float:
    loss_module.eval()
    return sum(float(loss) for batch in batches for loss in loss_module(batch).values()) / len(batches)
