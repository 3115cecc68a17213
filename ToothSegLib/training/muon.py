"""Muon: momentum with an orthogonalised update. PyTorch's implementation rejects convolution weights."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

from ..inference.device import use_mixed_precision

# From Jordan et al., "Muon: an optimizer for hidden layers" (2024).
NEWTON_SCHULZ_COEFFICIENTS = (3.4445, -4.7750, 2.0315)
NEWTON_SCHULZ_STEP_COUNT = 5
MOMENTUM = 0.92
# The typical root mean square of AdamW's update.
UPDATE_RMS = 0.2
# Checkpoints store this key.
MOMENTUM_KEY = "velocity"


class Muon(torch.optim.Optimizer):
    """An optimiser whose updates have AdamW's magnitude, so that the two can use one learning rate."""

    def __init__(self, groups: Iterable[dict[str, Any]]) -> None:
        super().__init__(groups, {"lr": 0.0, "weight_decay": 0.0})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        """Update the parameters, all of which must have a gradient."""
        for group in self.param_groups:
            for weight in group["params"]:
                momentum = self.state[weight].setdefault(MOMENTUM_KEY, torch.zeros_like(weight))
                momentum.lerp_(weight.grad, 1 - MOMENTUM)
                update = _orthogonalise_matrix(weight.grad.lerp(momentum, MOMENTUM).flatten(1))
                weight.mul_(1 - group["lr"] * group["weight_decay"])
                weight.sub_(update.reshape(weight.shape), alpha=group["lr"] * UPDATE_RMS * max(update.shape) ** 0.5)


def _orthogonalise_matrix(matrix: Tensor) -> Tensor:
    if matrix.shape[0] > matrix.shape[1]:
        return _orthogonalise_matrix(matrix.T).T
    linear, cubic, quintic = NEWTON_SCHULZ_COEFFICIENTS
    matrix = matrix / (matrix.norm() + 1e-12)
    with use_mixed_precision(matrix.device):
        for _ in range(NEWTON_SCHULZ_STEP_COUNT):
            gram = matrix @ matrix.T
            matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=cubic, alpha=quintic), matrix, beta=linear)
    return matrix
