"""A stage's optimisers and learning rate schedule: the defaults, or those of its paper."""

import math
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import torch
from torch import nn
from torch.optim.lr_scheduler import LambdaLR

from .muon import Muon
from .stage import Stage

LEARNING_RATE = 3e-3
FINE_TUNING_RATE_SCALE = 0.15
WEIGHT_DECAY = 0.05
ADAM_BETAS = (0.9, 0.98)
WARM_UP_STEP_COUNT = 60
DECAY_FRACTION = 0.6
COSINE_WARM_UP_FRACTION = 0.1
# The key of a parameter group's learning rate scale. Checkpoints store it.
RATE_SCALE_KEY = "share"


def create_optimisers(network: nn.Module, stage: Stage) -> list[torch.optim.Optimizer]:
    """Return `stage.adam`'s optimiser, or Muon for the hidden layers' weights and Adam for the rest."""
    parameters = {name: parameter for name, parameter in network.named_parameters() if parameter.requires_grad}
    if stage.adam:
        return [torch.optim.AdamW(_group_parameters(parameters, stage, stage.adam.weight_decay))]
    hidden_weights = {
        name: parameter
        for name, parameter in parameters.items()
        if _is_weight_matrix(name, parameter) and "head.weight" not in name
    }
    remaining = {name: parameter for name, parameter in parameters.items() if name not in hidden_weights}
    return [
        Muon(_group_parameters(hidden_weights, stage, WEIGHT_DECAY)),
        torch.optim.Adam(_group_parameters(remaining, stage, 0), betas=ADAM_BETAS),
    ]


def create_scheduler(optimiser: torch.optim.Optimizer, stage: Stage, first_step: int, is_fine_tuning: bool) -> LambdaLR:
    """Return the schedule from `first_step` on. It has no stored state, so a resumed run may change `step_count`."""
    peak_rate = stage.adam.learning_rate if stage.adam else LEARNING_RATE
    for group in optimiser.param_groups:
        group["initial_lr"] = (
            peak_rate * group.get(RATE_SCALE_KEY, 1) * (FINE_TUNING_RATE_SCALE if is_fine_tuning else 1)
        )
    return LambdaLR(optimiser, lambda index: _compute_rate_factor(stage, first_step + index))


def _compute_rate_factor(stage: Stage, step: int) -> float:
    if step >= stage.step_count:
        return 0
    if stage.adam is None:
        return min((step + 1) / WARM_UP_STEP_COUNT, 1, (1 - step / stage.step_count) / DECAY_FRACTION)
    if not stage.adam.has_cosine_schedule:
        return 1
    warm_up_count = math.ceil(COSINE_WARM_UP_FRACTION * stage.step_count)
    if step < warm_up_count:
        return (step + 1) / warm_up_count
    return (1 + math.cos(math.pi * (step - warm_up_count) / (stage.step_count - warm_up_count))) / 2


def _group_parameters(
    parameters: Mapping[str, nn.Parameter], stage: Stage, weight_decay: float
) -> list[dict[str, Any]]:
    groups = defaultdict(list)
    for name, parameter in parameters.items():
        scale = stage.get_learning_rate_scale(name) if stage.get_learning_rate_scale else 1
        groups[scale, weight_decay * _is_weight_matrix(name, parameter)].append(parameter)
    return [{"params": group, RATE_SCALE_KEY: scale, "weight_decay": decay} for (scale, decay), group in groups.items()]


def _is_weight_matrix(name: str, parameter: nn.Parameter) -> bool:
    """Return False for a bias, a normalisation's scale or an embedding."""
    return parameter.ndim > 1 and name.endswith("weight")
