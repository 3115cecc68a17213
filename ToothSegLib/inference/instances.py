"""The predicted mask of one tooth, and the resolution of overlaps between masks."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from ..core.volume import Array, Grid, Volume
from ..results.masks import MAX_OCCUPANCY

MIN_TOOTH_MM3 = 25
# A coarse mask's boundary may be inaccurate, so objectness comes from its more confident voxels.
OBJECTNESS_QUANTILE = 0.7
UNCERTAIN_OBJECTNESS_RANGE = (0.25, 0.97)
# A mask is a duplicate if larger masks cover more than this fraction of it.
MAX_OVERLAP_FRACTION = 0.5


def estimate_objectness(logits: Tensor) -> float:
    """Return the probability that the voxels with these logits contain a tooth."""
    return float(logits.quantile(OBJECTNESS_QUANTILE).sigmoid()) if len(logits) else 0.0


@dataclass(frozen=True, eq=False)
class InstancePrediction:
    """Mask logits, and the probability that they show a tooth or an implant rather than bone or a pontic."""

    logits: Volume
    objectness: float

    @classmethod
    def from_prompted_logits(cls, logits: Tensor, prompt_mask: Tensor, grid: Grid) -> "InstancePrediction":
        """Condition the voxels on the tooth's existence, so that an uncertain tooth has a complete mask."""
        objectness = estimate_objectness(logits[prompt_mask])
        if UNCERTAIN_OBJECTNESS_RANGE[0] < objectness < UNCERTAIN_OBJECTNESS_RANGE[1]:
            logits = (logits.sigmoid() / objectness).logit(1e-4)
        return cls(Volume(logits.numpy(), grid.affine), objectness)

    @cached_property
    def foreground(self) -> Array:
        """The binary mask."""
        return self.logits.voxels > 0

    @property
    def is_below_min_volume(self) -> bool:
        """Whether the mask is too small for a tooth."""
        return bool(np.count_nonzero(self.foreground) * self.logits.grid.voxel_mm3 < MIN_TOOTH_MM3)

    @cached_property
    def mask(self) -> Volume:
        """Occupancy from 0 to 255."""
        probabilities = torch.from_numpy(self.logits.voxels).sigmoid()
        return Volume(probabilities.mul_(MAX_OCCUPANCY).round_().byte().numpy(), self.logits.affine)


def resolve_overlaps[Instance: InstancePrediction](instances: list[Instance]) -> dict[Instance, InstancePrediction]:
    """Assign every voxel to the instance with the highest logit, and drop duplicates and small remainders.

    The instances must lie on one reference grid. The result maps an instance to its remainder, largest first.
    """
    competing_logits: dict[Instance, Array] = {}
    for instance in sorted(instances, key=lambda instance: -np.count_nonzero(instance.foreground)):
        grid = instance.logits.grid
        overlaps = [(neighbour, *grid.get_overlap_boxes(neighbour.logits.grid)) for neighbour in competing_logits]
        overlap_count = sum(
            np.count_nonzero(instance.foreground[box] & neighbour.foreground[neighbour_box])
            for neighbour, box, neighbour_box in overlaps
        )
        if overlap_count > MAX_OVERLAP_FRACTION * np.count_nonzero(instance.foreground):
            continue
        competing_logits[instance] = np.zeros(grid.shape, np.float32)
        for neighbour, box, neighbour_box in overlaps:
            for target, source in (
                (competing_logits[instance][box], neighbour.logits.voxels[neighbour_box]),
                (competing_logits[neighbour][neighbour_box], instance.logits.voxels[box]),
            ):
                np.maximum(target, source, out=target)
    remainders = {
        instance: InstancePrediction(
            Volume(instance.logits.voxels - logits, instance.logits.affine), instance.objectness
        )
        for instance, logits in competing_logits.items()
    }
    return {instance: remainder for instance, remainder in remainders.items() if not remainder.is_below_min_volume}
