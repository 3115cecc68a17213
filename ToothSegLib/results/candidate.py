"""An engine's predictions, before the teeth are numbered."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ..anatomy.fdi import CLASSES, get_class_label
from ..core.volume import Array, Volume
from .structure import BoundaryQuality, Structure


@dataclass(frozen=True, eq=False)
class Candidate:
    """A predicted tooth or implant.

    Attributes:
        mask: Occupancy from 0 to 255.
        class_probabilities: By label of `fdi.CLASSES`. An absent class has probability 0.
        objectness: The probability that the mask is a tooth or an implant.
    """

    mask: Volume
    class_probabilities: Mapping[int, float]
    objectness: float
    boundary_quality: BoundaryQuality = BoundaryQuality.CLEAR

    def get_probability(self, label: int) -> float:
        """Return the probability of the class that `label` belongs to."""
        return self.class_probabilities.get(get_class_label(label), 0.0)


@dataclass(frozen=True, kw_only=True)
class Prediction:
    """An engine's output for one scan. Masks overlap only across layers of the label table.

    Attributes:
        candidates: Teeth and implants, largest first.
        structures: Structures outside the teeth layer, whose labels are final.
    """

    candidates: Sequence[Candidate] = ()
    structures: Sequence[Structure] = ()


def stack_class_probabilities(rows: Sequence[Mapping[int, float]]) -> Array:
    """Return a matrix with one column for every label of `fdi.CLASSES`."""
    return np.array([[row.get(label, 0.0) for label in CLASSES] for row in rows])
